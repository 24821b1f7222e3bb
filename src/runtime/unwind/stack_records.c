#include "runtime/unwind/stack_records.h"

#include "runtime/hooks/stacks.h"
#include "runtime/hooks/writer.h"
#include "runtime/unwind/walk.h"

#define DEEP_GROWTH_DIVISOR 100

/* The main thread's stack pointer at the start of the process. */
extern void *__libc_stack_end;

struct collection {
    struct stack_payload payload;
    size_t count;
};

static bool collect(void *context, uintptr_t return_address, uintptr_t stack_pointer)
{
    (void)stack_pointer;
    struct collection *collection = context;
    if (collection->count == STACK_RECORD_FRAMES)
        return false;
    collection->payload.return_addresses[collection->count++] = return_address;
    return true;
}

void stack_record(struct thread *thread, unsigned instance, struct stack_start start, bool is_users)
{
    struct collection collection;
    collection.count = 0;
    collection.payload.function = start.function;
    collection.payload.is_users = is_users;
    collection.payload.is_cut = !stack_walk(thread, start.inner, start.skipped, collect, &collection);
    writer_put(thread, instance,
               &(struct pending_record){.type = PENDING_EVENT,
                                        .function = EVENT_ID_STACK,
                                        .depth = thread_shown_depth(thread, instance),
                                        .fields = &collection.payload.function,
                                        .value = offsetof(struct stack_payload, return_addresses) +
                                                 collection.count * sizeof(uint64_t)});
}

struct address_list {
    uint64_t *next;
    uint64_t *end;
};

static bool add_address(void *context, uintptr_t return_address, uintptr_t stack_pointer)
{
    (void)stack_pointer;
    struct address_list *list = context;
    *list->next++ = return_address;
    return list->next < list->end;
}

size_t stack_collect(struct thread *thread, struct stack_start start, uint64_t *addresses, size_t most)
{
    struct address_list list = {addresses, addresses + most};
    stack_walk(thread, start.inner, start.skipped, add_address, &list);
    return (size_t)(list.next - addresses);
}

struct measurement {
    struct deep_stack *copy;
    uintptr_t top;
    uint32_t count;
};

static bool measure(void *context, uintptr_t return_address, uintptr_t stack_pointer)
{
    struct measurement *measurement = context;
    measurement->copy->addresses[measurement->count] = return_address;
    measurement->copy->depths[measurement->count] = (uint32_t)excess_over(measurement->top, stack_pointer);
    return ++measurement->count < DEEP_STACK_FRAMES;
}

static struct deep_stack *take_copy(struct deep_stacks *stacks)
{
    for (struct deep_stack *copy = stacks->copies; copy < stacks->copies + DEEP_STACK_COPIES; copy++)
        if (COMPARE_EXCHANGE(copy->is_taken, false, true))
            return copy;
    return NULL;
}

void stack_check_use(struct thread *thread, struct stack_start start)
{
    struct deep_stacks *stacks = &runtime.trail.header->deep_stacks;
    uintptr_t top =
        thread->stack.top == runtime.main_stack_top ? (uintptr_t)__libc_stack_end : thread->stack.top;
    /* This includes a return address that the call has pushed. */
    uint64_t bytes = excess_over(top, start.inner - CALL_PUSHED_BYTES);
    uint64_t deepest = LOAD(stacks->deepest);
    if (bytes <= deep_stack_bytes(deepest) || !stack_is_own(thread, start.inner))
        return;
    /* A walk at every step of a deep recursion would take seconds, so a stack that is only a little deeper
     * than a full copy shares that copy. */
    const struct deep_stack *last = deep_stack_copy(stacks, deepest);
    if (last && last->count == DEEP_STACK_FRAMES && bytes - last->bytes < last->bytes / DEEP_GROWTH_DIVISOR &&
        deep_stack_replace(stacks, deepest, bytes, last))
        return;
    struct measurement measurement = {take_copy(stacks), top, 0};
    struct deep_stack *copy = measurement.copy;
    if (copy) {
        stack_walk(thread, start.inner, start.skipped, measure, &measurement);
        copy->function = start.function;
        copy->image = LOAD(runtime.image);
        copy->bytes = bytes;
        copy->count = measurement.count;
    }
    /* If no copy was free, only the size is kept. */
    for (uint64_t old; bytes > deep_stack_bytes(old = LOAD(stacks->deepest));)
        if (deep_stack_replace(stacks, old, bytes, copy))
            return;
    /* This pairs with the compare-exchange in take_copy(). */
    if (copy)
        STORE_RELEASE(copy->is_taken, false);
}
