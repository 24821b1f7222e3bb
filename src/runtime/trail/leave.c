/*
 * A thread may have been preempted in a hook, and may go on at any later time. So nothing that it can point
 * to is unmapped. The trail's mappings are replaced by private pages of zeros, which a hook treats like any
 * trail that has been overwritten.
 */
#include "runtime/trail/leave.h"

#include "runtime/core/heap.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/state.h"
#include "shm/attach_request.h"

#include <sys/mman.h>

/*
 * For how many joins a trail's addresses stay reserved. Those of the previous trail are still in use, by
 * threads that have not run a hook since.
 */
#define ADDRESS_LIFETIME 3

struct trail_mapping {
    struct trail_mapping *next;
    void *start;
    size_t size;
    uint32_t join_count;
};

void leave_note_mapping(void *start, size_t size)
{
    struct trail_mapping *mapping = heap_take(sizeof *mapping);
    if (mapping) {
        *mapping = (struct trail_mapping){trail_state.mappings, start, size, runtime.join_count};
        trail_state.mappings = mapping;
    }
}

size_t leave_stop_tracing(void)
{
    apply_nothing();
    size_t jumps_left = modules_release();
    STORE(pid_with_jumps, jumps_left ? LOAD(process.pid) : 0);
    return jumps_left;
}

void leave_forget_jumps(void)
{
    STORE(pid_with_jumps, 0);
}

void leave_trail(void)
{
    runtime_lock();
    STORE_RELEASE(runtime.joined, false);
    process_new_generation();
    process_leave();
    leave_note_mapping(runtime.trail.header, TRAIL_CATALOG_OFFSET);
    leave_note_mapping(runtime.trail.catalog, runtime.trail.catalog_mapped);
    for (struct trail_mapping *mapping = trail_state.mappings;
         mapping && mapping->join_count == runtime.join_count; mapping = mapping->next)
        (void)mmap(mapping->start, mapping->size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    runtime_unlock();
}

void leave_free_addresses(void)
{
    runtime_lock();
    struct trail_mapping **link = &trail_state.mappings;
    while (*link && runtime.join_count - (*link)->join_count < ADDRESS_LIFETIME)
        link = &(*link)->next;
    for (struct trail_mapping *mapping; (mapping = *link);) {
        *link = mapping->next;
        munmap(mapping->start, mapping->size);
        heap_give_back(mapping, sizeof *mapping);
    }
    runtime_unlock();
}
