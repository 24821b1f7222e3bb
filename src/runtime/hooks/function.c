#include "runtime/hooks/function.h"

#include "arch/call.h"
#include "event/function_choice.h"
#include "runtime/coroutine/switches.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/secondary.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"
#include "runtime/unwind/caller_frame.h"
#include "runtime/values/record.h"

/*
 * Brings the shadow stack up to date at a call's entry. An inferred call may have returned although it lies
 * above the new one, if the caller's frame has since grown past it, as by alloca(). So with `may_have_grown`,
 * this ends every call below the caller's own return address.
 */
ALWAYS_INLINE void end_returned_calls(struct thread *thread, const struct site *site,
                                      const struct hooked_call *call, bool may_have_grown)
{
    switches_follow(thread, arch_entry_stack_pointer(call), arch_return_address(call) == runtime.restorer);
    bool is_tail_call = graph_is_tail_call(thread, site, call);
    bool has_frame_pointer = !(site->changes >> DWARF_FRAME_POINTER & 1);
    uintptr_t caller =
        may_have_grown && !is_tail_call && has_frame_pointer ? caller_entry_stack_pointer(call) : 0;
    if (caller > arch_entry_stack_pointer(call) &&
        stack_kind(thread, caller) == stack_kind(thread, arch_entry_stack_pointer(call)))
        graph_end_dead_calls(thread, caller, true);
    else
        graph_end_dead_calls(thread, arch_entry_stack_pointer(call), is_tail_call);
}

static void count_call(struct thread *thread, const struct site *site)
{
    struct call_counters *counters = trail_call_counters(&runtime.trail);
    size_t row = shadow_stack_index(thread->shadow);
    if (!thread->call_counts && row < SHADOW_STACK_COUNT &&
        LOAD_ACQUIRE(runtime.trail.header->call_counters.has_memory[row]))
        thread->call_counts = counters->own[row];
    FETCH_ADD((thread->call_counts ? thread->call_counts : counters->shared)[LOAD(site->counter)], 1);
}

/*
 * `is_up_to_date` says that end_returned_calls() has run for this entry. Sets `is_listed` if the function
 * tracer has recorded the call. Returns whether the call has got a stored frame.
 */
static bool trace_call(struct thread *thread, const struct site *site, struct hooked_call *call,
                       bool is_up_to_date, bool *is_listed)
{
    bool is_open = writer_is_open(thread, thread->mode.instance);
    bool is_traced = LOAD(site->choice) & CHOICE_TRACE;
    uint8_t calls = is_open && is_traced ? thread->mode.calls : CALLS_NOT_RECORDED;
    /* Pairs with the release in choice_apply(), which follows the store to `counter`. */
    if (LOAD_ACQUIRE(site->level) == LEVEL_COUNTED) {
        if (calls == CALLS_AS_GRAPH && !is_up_to_date)
            end_returned_calls(thread, site, call, false);
        if (calls == CALLS_AS_LIST || (calls == CALLS_AS_GRAPH && graph_would_show(thread, site)))
            count_call(thread, site);
        return false;
    }
    *is_listed = calls == CALLS_AS_LIST || (calls == CALLS_WITHIN_HOLDS && thread->held_count);
    /*
     * A signal handler gets its frame before its record, so that the record is flagged as within a handler.
     */
    bool needs_frame = calls == CALLS_AS_GRAPH || (thread->mode.profiles && is_traced) ||
                       (LOAD(site->frame_flags) & (is_open ? UINT32_MAX : FRAME_PROBED)) ||
                       (*is_listed && arch_return_address(call) == runtime.restorer);
    if (needs_frame && !is_up_to_date)
        end_returned_calls(thread, site, call, false);
    bool has_frame = needs_frame && graph_enter(thread, site, call,
                                                calls == CALLS_AS_GRAPH ? USE_FOR_GRAPH : USE_FOR_TIMING);
    if (*is_listed)
        values_put_entry(thread, values_plan_of(site), call,
                         &(struct pending_record){.type = WIDE_CALLER,
                                                  .function = site->function,
                                                  .value = stub_look_behind(arch_return_address(call))});
    return has_frame;
}

static void enter(const struct site *site, struct hooked_call *call)
{
    const struct instance_head *head = runtime.instances[LOAD(runtime.functions.instance)].head;
    unsigned choice = LOAD(site->choice);
    bool matters = LOAD(head->on) || LOAD(runtime.functions.profiles) ||
                   (choice & (CHOICE_STACK_USE | CHOICE_TRIGGERS | CHOICE_ENTRY_PROBE | CHOICE_RETURN_PROBE |
                              CHOICE_SECONDARY));
    struct thread *thread = matters ? thread_current() : NULL;
    if (!thread)
        return;
    bool infers_an_end = thread_infers_an_end(thread);
    bool is_up_to_date = infers_an_end || ((choice & CHOICE_SECONDARY) && thread->secondary_graphs);
    if (UNLIKELY(is_up_to_date))
        end_returned_calls(thread, site, call, infers_an_end);
    uint64_t triggers = LOAD(site->triggers) & ~TIMING_TRIGGERS;
    struct trigger_place place = {
        .thread = thread,
        .instance = thread->mode.instance,
        .stack = {.inner = call_caller_stack_pointer(call), .function = site->function},
    };
    if (UNLIKELY(choice & CHOICE_STACK_USE))
        stack_check_use(thread, place.stack);
    if (UNLIKELY(triggers))
        triggers_before_entry(&place, triggers);
    bool wants_stack = false;
    unsigned graphs = UNLIKELY(choice & CHOICE_SECONDARY) ? secondary_before_entry(thread, site, call) : 0;
    bool has_frame = !thread->functions_muted && trace_call(thread, site, call, is_up_to_date, &wants_stack);
    if (UNLIKELY(graphs) && !has_frame && !graph_enter(thread, site, call, USE_FOR_SECONDARY))
        graphs = 0;
    if (UNLIKELY(choice & CHOICE_SECONDARY))
        secondary_enter(thread, site, call, graphs);
    if (UNLIKELY(choice & CHOICE_ENTRY_PROBE))
        fetch_at_entry(thread, site->function, call);
    wants_stack &= (runtime.instances[place.instance].settings->options & OPTION_FUNC_STACK_TRACE) != 0;
    if (UNLIKELY(triggers || wants_stack))
        triggers_after_entry(&place, triggers, wants_stack);
}

struct entry {
    const struct site *site;
    struct hooked_call *call;
};

static void take_entry(void *context)
{
    const struct entry *entry = context;
    enter(entry->site, entry->call);
}

uintptr_t function_enter(struct hooked_call *call, const struct site *site)
{
    hook_call_with_room(take_entry, &(struct entry){site, call});
    return LOAD(site->choice) & CHOICE_DIVERT ? site->diverted_to : 0;
}
