#include "runtime/hooks/stacks.h"

#include "base/pages.h"
#include "runtime/hooks/state.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#define USUAL_STACK_BYTES (8 * MB)
#define LARGEST_STACK_BYTES (1024 * MB)
#define SMALLEST_STACK_BYTES (16 * KB)

/* glibc's descriptor of a thread is larger than this, and lies at the top of the thread's stack. */
#define DESCRIPTOR_MIN_BYTES (2 * KB)
#define DESCRIPTOR_MAX_BYTES (16 * KB)

static struct stack_bounds known_bounds(uintptr_t top, uintptr_t bottom)
{
    return (struct stack_bounds){top, excess_over(top, bottom), true};
}

void stacks_init(void)
{
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    size_t bytes = is_limited ? min_u64(limit.rlim_cur, LARGEST_STACK_BYTES) : USUAL_STACK_BYTES;
    /* The limit counts from the end of the mapping, where the kernel has put the program's path. */
    uintptr_t end =
        round_up(max_u64(getauxval(AT_EXECFN), runtime.main_stack_top), page_bytes()) + page_bytes();
    hooks_state.main_stack = known_bounds(runtime.main_stack_top, excess_over(end, bytes));
}

/* These are members of glibc's descriptor of a thread. Their place in it differs between versions. */
struct stack_block {
    uintptr_t start;
    size_t bytes;
    size_t guard_bytes;
    size_t reported_guard_bytes;
};

static bool holds_descriptor(const struct stack_block *block, uintptr_t descriptor)
{
    size_t above = block->start + block->bytes - descriptor;
    return block->start >= SMALLEST_PAGE_BYTES && block->start < descriptor &&
           block->bytes >= SMALLEST_STACK_BYTES && above >= DESCRIPTOR_MIN_BYTES &&
           above <= DESCRIPTOR_MAX_BYTES && block->guard_bytes < block->bytes &&
           block->guard_bytes % SMALLEST_PAGE_BYTES == 0 && block->reported_guard_bytes <= block->guard_bytes;
}

/* pthread_getattr_np() would know, but it allocates and takes a lock. */
struct stack_bounds stack_find_bounds(bool is_main)
{
    uintptr_t descriptor = (uintptr_t)__builtin_thread_pointer();
    for (size_t at = 0; at + sizeof(struct stack_block) <= DESCRIPTOR_MIN_BYTES; at += sizeof(uintptr_t)) {
        const struct stack_block *block = (const struct stack_block *)(descriptor + at);
        if (holds_descriptor(block, descriptor))
            return known_bounds(descriptor, block->start + block->guard_bytes);
    }
    return is_main ? hooks_state.main_stack
                   : (struct stack_bounds){.top = descriptor, .bytes = hooks_state.main_stack.bytes};
}
