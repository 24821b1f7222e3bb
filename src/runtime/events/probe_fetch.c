#include "runtime/events/probe_fetch.h"

#include "arch/call.h"
#include "arch/vectors.h"
#include "base/pages.h"
#include "event/probe/format.h"
#include "runtime/events/probe_points.h"
#include "runtime/events/state.h"
#include "runtime/fetch/fetch.h"
#include "runtime/hooks/stubs.h"

#include <string.h>

struct kept_arguments {
    uint64_t entered; /* of the frame that they belong to */
    struct call_arguments values;
};

/* Only the pages that are used take memory. */
#define KEPT_BYTES (sizeof(struct kept_arguments) * SHADOW_STACK_COUNT * SHADOW_STACK_FRAMES)

void fetch_prepare_arguments(void)
{
    if (!events_state.kept_arguments)
        STORE_RELEASE(events_state.kept_arguments, pages_create(KEPT_BYTES));
}

static struct kept_arguments *arguments_of(const struct frame *frame)
{
    struct kept_arguments *kept = LOAD_ACQUIRE(events_state.kept_arguments);
    size_t index = shadow_stack_index(frame);
    if (!kept || index >= SHADOW_STACK_COUNT)
        return NULL;
    return &kept[index * SHADOW_STACK_FRAMES + (size_t)(frame - runtime.trail.shadow_stacks[index].frames)];
}

static size_t stack_words_of(const struct fetch_path *path)
{
    return path->source == FETCH_STACK_ARGUMENT ? path->number + 1U : 0;
}

/* The stack may end right above the return address, so no more of it is read than some probe asks for. */
static size_t stack_words_wanted(uint32_t function)
{
    size_t count = 0;
    for (const struct point *point = points_first(); point; point = point->next) {
        const struct probe_definition *definition = &point->definition;
        for (size_t i = 0; LOAD_ACQUIRE(point->function) == function && i < definition->fetch_count; i++)
            count = max_u64(count, max_u64(stack_words_of(&definition->fetches[i].value),
                                           stack_words_of(&definition->fetches[i].count)));
    }
    return count;
}

void fetch_keep_arguments(const struct frame *frame, const struct hooked_call *hooked)
{
    struct kept_arguments *kept = arguments_of(frame);
    if (!kept)
        return;
    struct call_arguments *arguments = &kept->values;
    for (unsigned i = 0; i < ARGUMENT_REGISTER_COUNT; i++)
        arguments->words[i] = arch_entry_argument(hooked, i);
    vectors_read_arguments(arguments->reals);
    size_t count = stack_words_wanted(frame->function);
    bool has_stack = count && fetch_memory(thread_if_any(), arch_entry_stack_pointer(hooked),
                                           call_caller_stack_pointer(hooked),
                                           count * sizeof *arguments->stack, arguments->stack);
    arguments->stack_count = has_stack ? count : 0;
    kept->entered = frame->entered;
}

struct probed_call {
    const struct thread *thread;
    const struct hooked_call *hooked;
    const struct call_arguments *arguments; /* at a return; NULL if they were not kept */
};

static __attribute__((noinline)) void fire(const struct probed_call *call, const struct point *point,
                                           const struct runtime_event *event)
{
    const struct probe_definition *definition = &point->definition;
    struct fetch_inputs inputs;
    if (definition->is_return)
        fetch_inputs_at_return(&inputs, call->thread, call->hooked, call->arguments);
    else
        fetch_inputs_at_entry(&inputs, call->thread, call->hooked, point->address);
    inputs.function = point->address;

    /* The common bytes come first, then the function's address, and at a return the caller's. */
    uint64_t head[] = {0, point->address, stub_look_behind(arch_return_address(call->hooked))};
    _Alignas(uint64_t) char record[sizeof head + FETCHED_MAX_BYTES + FETCH_SPARE_BYTES];
    memcpy(record, head, sizeof head);
    size_t size =
        fetch_values(&inputs, definition->fetches, definition->fetch_count, record,
                     event->format.fields[probe_faults_field(definition)].offset, FETCHED_MAX_BYTES);
    LOAD_ACQUIRE(event->write)(&point->site, record, size);
}

static void fire_all(struct probed_call call, uint32_t function, bool is_return)
{
    for (const struct point *point = points_first(); point; point = point->next) {
        if (LOAD_ACQUIRE(point->function) != function || point->definition.is_return != is_return)
            continue;
        const struct runtime_event *event = LOAD_ACQUIRE(point->site.event);
        if (LOAD(event->listeners))
            fire(&call, point, event);
    }
}

void fetch_at_entry(struct thread *thread, uint32_t function, const struct hooked_call *hooked)
{
    fire_all((struct probed_call){thread, hooked, NULL}, function, false);
}

void fetch_at_return(struct thread *thread, const struct frame *frame, const struct hooked_call *hooked)
{
    const struct kept_arguments *kept = arguments_of(frame);
    fire_all(
        (struct probed_call){thread, hooked, kept && kept->entered == frame->entered ? &kept->values : NULL},
        frame->function, true);
}

void *fetch_kept_arguments(const struct frame *frame, size_t *size)
{
    *size = sizeof(struct kept_arguments);
    return arguments_of(frame);
}
