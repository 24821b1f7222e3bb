/* The stack tracer's files. */
#include "control/files/handlers.h"
#include "views/locations.h"

#include <errno.h>
#include <inttypes.h>

#define COPY_ATTEMPTS 100

static struct deep_stacks *stacks_of(const struct file_request *request)
{
    return &request->control->live->trail.header->deep_stacks;
}

int read_stack_size(const struct file_request *request)
{
    return print_number(request, deep_stack_bytes(LOAD(stacks_of(request)->deepest)));
}

void forget_deepest_stack(struct trail_header *header, uint64_t bytes)
{
    while (!deep_stack_replace(&header->deep_stacks, LOAD(header->deep_stacks.deepest), bytes, NULL))
        continue;
}

int write_stack_size(const struct file_request *request)
{
    uint64_t bytes;
    if (take_number(request, UINT32_MAX, "a number of bytes", &bytes) < 0)
        return -EINVAL;
    forget_deepest_stack(request->control->live->trail.header, bytes);
    return 0;
}

/*
 * Copies the deepest stack, and returns its size, or 0 if there is none. The first load of `deepest` pairs
 * with the exchange in deep_stack_replace(). The second shows whether a thread may have refilled the copy
 * meanwhile.
 */
static uint64_t copy_deepest(struct deep_stacks *stacks, struct deep_stack *stack)
{
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        uint64_t deepest = LOAD_ACQUIRE(stacks->deepest);
        if (!deep_stack_copy(stacks, deepest))
            break;
        *stack = *deep_stack_copy(stacks, deepest);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (LOAD(stacks->deepest) == deepest)
            return stack->bytes;
    }
    return 0;
}

int read_stack_trace(const struct file_request *request)
{
    AUTO_FREE struct deep_stack *stack = allocate_zeroed(1, sizeof *stack);
    uint64_t depth = copy_deepest(stacks_of(request), stack);
    size_t entries = depth ? min_u64(stack->count, DEEP_STACK_FRAMES) + 1 : 0;
    fprintf(request->out,
            "        Depth    Size   Location    (%zu entries)\n        -----    ----   --------\n", entries);
    if (!entries && !request->control->settings->traces_stack_use)
        fputs("#\n#  Stack tracer disabled\n#\n# Write 1 to stack_tracer_enabled to start it\n#\n",
              request->out);
    struct symbols *symbols = control_catalog(request->control);
    AUTO_FREE char *text = allocate_zeroed(LOCATION_MAX_BYTES, 1);
    for (size_t i = 0; i < entries; i++) {
        struct location location = i ? symbols_locate_caller(symbols, stack->image, stack->addresses[i - 1])
                                     : symbols_locate_function(symbols, stack->image, stack->function);
        uint64_t below = i + 1 < entries ? stack->depths[i] : 0;
        *put_location(text, symbols, &location, OPTION_SYM_OFFSET) = '\0';
        fprintf(request->out, "%3zu) %8" PRIu64 "   %5" PRIu64 "   %s\n", i, depth, excess_over(depth, below),
                text);
        depth = below;
    }
    if (entries > DEEP_STACK_FRAMES)
        fputs("# the last size includes all the frames beyond it\n", request->out);
    return 0;
}
