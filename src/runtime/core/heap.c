#include "runtime/core/heap.h"

#include "base/pages.h"
#include "runtime/core/state.h"

#include <string.h>

#define SMALLEST_CLASS 5
#define BATCH_BYTES (16 * KB)

static unsigned class_of(size_t size)
{
    unsigned class = SMALLEST_CLASS;
    while ((size_t)1 << class < size)
        class ++;
    return class;
}

void *heap_take(size_t size)
{
    unsigned class = class_of(size);
    size = (size_t)1 << class;
    if (!core_state.free_blocks[class]) {
        size_t batch_bytes = max_u64(size, BATCH_BYTES);
        char *batch = pages_create(batch_bytes);
        if (!batch)
            return NULL;
        for (size_t at = size; at < batch_bytes; at += size)
            heap_give_back(batch + at, size);
        return batch;
    }
    void *block = core_state.free_blocks[class];
    core_state.free_blocks[class] = *(void **)block;
    return memset(block, 0, size);
}

void heap_give_back(void *block, size_t size)
{
    *(void **)block = core_state.free_blocks[class_of(size)];
    core_state.free_blocks[class_of(size)] = block;
}
