#include "runtime/hooks/secondary.h"

#include "base/pages.h"
#include "event/function_choice.h"
#include "runtime/hooks/state.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"

#include <errno.h>

struct secondary_call {
    uint64_t entered;
    uint32_t function;
    uint16_t frame_depth; /* of the shadow stack, with the call's frame on top */
    uint16_t flags;       /* FRAME_HIDDEN, FRAME_UNANNOUNCED or neither */
};

/* One thread's open calls in one instance. Each shadow stack has one of these, for whichever thread has it.
 */
struct secondary_calls {
    /* If any of these four is not the thread's, the calls mean nothing. */
    uint32_t thread;
    uint32_t join_count;
    uint32_t frames_epoch;
    uint32_t graph_epoch;
    /* These two tell which of the program's stacks the calls are on. */
    uint32_t stack;
    uint32_t resumes;
    uint32_t depth;
    struct secondary_call items[SHADOW_STACK_FRAMES];
};

int secondary_prepare_graph(unsigned instance)
{
    struct secondary_calls **calls = &hooks_state.secondary_calls[instance];
    if (!*calls)
        STORE_RELEASE(*calls, pages_create(SHADOW_STACK_COUNT * sizeof **calls));
    return *calls ? 0 : -ENOMEM;
}

/* NULL for a thread that has no shadow stack. */
static struct secondary_calls *place_of_calls(const struct thread *thread, unsigned instance)
{
    size_t index = shadow_stack_index(thread->shadow);
    return index < SHADOW_STACK_COUNT ? LOAD_ACQUIRE(hooks_state.secondary_calls[instance]) + index : NULL;
}

static bool are_current(const struct secondary_calls *calls, const struct thread *thread, unsigned instance)
{
    return calls->thread == thread->id && calls->join_count == thread->join_count &&
           calls->frames_epoch == thread->mode.epoch &&
           calls->graph_epoch == LOAD(runtime.instances[instance].graph_epoch);
}

static struct secondary_call *innermost(struct secondary_calls *calls)
{
    return calls && calls->depth ? &calls->items[calls->depth - 1] : NULL;
}

static void record(struct thread *thread, unsigned instance, struct pending_record pending)
{
    if (writer_is_open(thread, instance))
        writer_put(thread, instance, &pending);
    else
        writer_break_run(&thread->writers[instance]);
}

static bool is_shown(const struct thread *thread, unsigned instance, const struct secondary_call *call)
{
    return !call->flags ||
           (call->flags == FRAME_UNANNOUNCED && excess_over(writer_now(thread, instance), call->entered) >=
                                                    runtime.instances[instance].settings->thresh_ticks);
}

static void end_innermost(struct thread *thread, unsigned instance, struct secondary_calls *calls,
                          uint8_t type)
{
    uint32_t depth = calls->depth;
    struct secondary_call call = calls->items[depth - 1];
    bool has_true_end = type != WIDE_ABANDONED && type != WIDE_INFERRED;
    if ((has_true_end || !call.flags) && is_shown(thread, instance, &call))
        record(thread, instance,
               (struct pending_record){call.flags ? WIDE_SLOW_CALL : type, call.function, depth,
                                       .value = call.entered});
    SIGNAL_FENCE();
    calls->depth = depth - 1;
}

/*
 * Brings the thread's calls up to date, and returns them or NULL. They are not parked with a coroutine's
 * frames, so a switch of stacks ends them, as a longjmp would.
 */
static struct secondary_calls *calls_of(struct thread *thread, unsigned instance)
{
    struct secondary_calls *calls = place_of_calls(thread, instance);
    if (!calls)
        return NULL;
    if (!are_current(calls, thread, instance)) {
        if (calls->thread == thread->id && calls->depth)
            writer_break_run(&thread->writers[instance]);
        calls->depth = 0;
        SIGNAL_FENCE();
        calls->thread = thread->id;
        calls->join_count = thread->join_count;
        calls->frames_epoch = thread->mode.epoch;
        calls->graph_epoch = LOAD(runtime.instances[instance].graph_epoch);
    }
    while (calls->depth && (calls->stack != thread->running.id || calls->resumes != thread->running.resumes))
        end_innermost(thread, instance, calls, WIDE_ABANDONED);
    calls->stack = thread->running.id;
    calls->resumes = thread->running.resumes;
    return calls;
}

uint32_t secondary_shown_depth(const struct thread *thread, unsigned instance)
{
    struct secondary_calls *calls = place_of_calls(thread, instance);
    const struct secondary_call *top = innermost(calls);
    if (!top || !are_current(calls, thread, instance) || runtime.instances[instance].settings->thresh_ticks)
        return 0;
    return calls->depth - (top->flags & FRAME_HIDDEN ? 1 : 0);
}

/* The instance's settings, or NULL if it wants nothing of the function. */
static const struct settings *settings_for(const struct secondary_choice *choice, unsigned instance)
{
    return choice && choice->bits[instance] ? active_settings(instance) : NULL;
}

static bool traces(const struct thread *thread, const struct secondary_choice *choice, unsigned instance)
{
    return (choice->bits[instance] & CHOICE_TRACE) && !(thread->muted_tracers >> instance & 1) &&
           writer_is_open(thread, instance);
}

static bool graph_admits(struct thread *thread, unsigned instance, unsigned bits)
{
    struct secondary_calls *calls = calls_of(thread, instance);
    uint32_t limit = runtime.instances[instance].settings->max_graph_depth;
    if (!calls)
        runtime_count(LOSS_TOO_DEEP, 1);
    if (!calls || (limit && calls->depth >= limit))
        return false;
    return calls->depth ? !(innermost(calls)->flags & FRAME_HIDDEN) : !(bits & CHOICE_ONLY_NESTED);
}

static struct trigger_place place_of_entry(struct thread *thread, unsigned instance, const struct site *site,
                                           const struct hooked_call *call)
{
    return (struct trigger_place){
        thread, instance, {.inner = call_caller_stack_pointer(call), .function = site->function}};
}

unsigned secondary_before_entry(struct thread *thread, const struct site *site,
                                const struct hooked_call *call)
{
    /* Pairs with the release in choice_apply(). */
    const struct secondary_choice *choice = LOAD_ACQUIRE(site->secondary);
    unsigned graphs = 0;
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        const struct settings *settings = settings_for(choice, instance);
        if (!settings)
            continue;
        struct trigger_place place = place_of_entry(thread, instance, site, call);
        if (choice->triggers[instance])
            triggers_before_entry(&place, choice->triggers[instance] & settings->function_triggers);
        if ((thread->secondary_graphs >> instance & 1) && traces(thread, choice, instance) &&
            graph_admits(thread, instance, choice->bits[instance]))
            graphs |= 1U << instance;
    }
    return graphs;
}

/* The order of the steps is that of open_call() in graph_entry.c, and for the same reasons. */
static void open_call(struct thread *thread, unsigned instance, struct secondary_call call)
{
    struct secondary_calls *calls = calls_of(thread, instance);
    if (!calls || calls->depth == SHADOW_STACK_FRAMES)
        return;
    uint32_t depth = calls->depth;
    struct pending_record entry = {PENDING_ENTRY, call.function, .depth = depth};
    bool is_first = !call.flags && !LOAD(thread->writers[instance].runs);
    call.entered = is_first ? writer_put(thread, instance, &entry) : writer_now(thread, instance);
    for (int round = 0; round < 2; round++) {
        calls->items[depth] = call;
        SIGNAL_FENCE();
        calls->depth = depth + 1;
        SIGNAL_FENCE();
    }
    if (!call.flags && !is_first)
        calls->items[depth].entered = writer_put(thread, instance, &entry);
}

void secondary_enter(struct thread *thread, const struct site *site, const struct hooked_call *call,
                     unsigned graphs)
{
    const struct secondary_choice *choice = LOAD_ACQUIRE(site->secondary);
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        const struct settings *settings = settings_for(choice, instance);
        if (!settings)
            continue;
        bool is_listed = settings->tracer.calls == CALLS_AS_LIST && traces(thread, choice, instance);
        if (graphs >> instance & 1)
            open_call(
                thread, instance,
                (struct secondary_call){.function = site->function,
                                        .frame_depth = (uint16_t)thread_stored_depth(thread),
                                        .flags = (choice->bits[instance] & CHOICE_HIDE ? FRAME_HIDDEN : 0) |
                                                 (settings->thresh_ticks ? FRAME_UNANNOUNCED : 0)});
        else if (is_listed)
            writer_put(thread, instance,
                       &(struct pending_record){WIDE_CALLER, site->function,
                                                .value = stub_look_behind(arch_return_address(call))});
        struct trigger_place place = place_of_entry(thread, instance, site, call);
        bool wants_stack = is_listed && (settings->options & OPTION_FUNC_STACK_TRACE);
        if (choice->triggers[instance] || wants_stack)
            triggers_after_entry(&place, choice->triggers[instance] & settings->function_triggers,
                                 wants_stack);
    }
}

void secondary_record_result(struct thread *thread, uint32_t depth, uint64_t result)
{
    FOR_EACH_SLOT (instance, thread->secondary_graphs) {
        struct secondary_calls *calls = calls_of(thread, instance);
        const struct secondary_call *call = innermost(calls);
        if (call && call->frame_depth == depth &&
            (runtime.instances[instance].settings->options & OPTION_GRAPH_RETVAL) &&
            is_shown(thread, instance, call))
            record(thread, instance,
                   (struct pending_record){WIDE_RESULT, call->function, calls->depth, .value = result});
    }
}

void secondary_end_call(struct thread *thread, uint32_t depth, uint8_t type)
{
    FOR_EACH_SLOT (instance, thread->secondary_graphs) {
        struct secondary_calls *calls = calls_of(thread, instance);
        for (const struct secondary_call *call; (call = innermost(calls)) && call->frame_depth >= depth;)
            end_innermost(thread, instance, calls, call->frame_depth == depth ? type : WIDE_ABANDONED);
    }
}
