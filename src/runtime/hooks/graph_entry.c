/* Opens calls, and sees to it that their ends will be noticed. */
#include "arch/injection.h"
#include "elf/functions.h"
#include "event/function_choice.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/hooks/frames.h"
#include "runtime/hooks/function_profile.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stubs.h"
#include "runtime/values/record.h"
#include "runtime/waits/usage.h"

/* These bound the search for a cycle of tail calls, which runs in a hook. */
#define CYCLE_MAX_JUMPS 6
#define CYCLE_MAX_EXITS 256

static void push_frame(struct thread *thread, uint32_t depth, struct frame frame, uint32_t fingerprint)
{
    /*
     * A signal handler that runs before the depth is raised overwrites the frame with its own. One that runs
     * just after that may take the overwritten frame for a dead call, and pop it. The second round repairs
     * both.
     */
    for (int round = 0; round < 2; round++) {
        thread_frames(thread)[depth] = frame;
        thread->call_fingerprints[depth] = fingerprint;
        INJECT("slow:frame_filled");
        SIGNAL_FENCE();
        thread->shadow->depth = depth + 1;
        SIGNAL_FENCE();
        INJECT("slow:frame_pushed");
    }
}

struct entering_call {
    const struct hooked_call *hooked;
    const struct value_plan *values; /* NULL if it has none */
    uint32_t fingerprint;
};

static uint64_t enter_now(struct thread *thread, uint32_t depth, const struct frame *frame,
                          const struct entering_call *call)
{
    if (frame->flags & FRAME_NO_ENTRY)
        return graph_now(thread);
    return values_put_entry(thread, call->values, call->hooked,
                            &(struct pending_record){.type = PENDING_ENTRY,
                                                     .function = frame->function,
                                                     .depth = thread_primary_depth(thread, depth),
                                                     .is_untimed = frame->inference & FRAME_IS_UNTIMED});
}

static void open_call(struct thread *thread, uint32_t depth, struct frame frame,
                      const struct entering_call *call)
{
    /*
     * Readers take a thread's starting depth from its first run. So the first entry is recorded before its
     * frame is pushed, or a signal handler in between would start that run one call too deep.
     */
    INJECT("slow:depth_read");
    bool is_first = !LOAD(graph_writer(thread)->runs);
    frame.entered = is_first ? enter_now(thread, depth, &frame, call) : graph_writer(thread)->last_time;
    bool stored = depth < thread->capacity;
    if (stored)
        push_frame(thread, depth, frame, call->fingerprint);
    else
        thread->shadow->depth = depth + 1;
    SIGNAL_FENCE();

    INJECT("slow:before_entry");
    if (frame.flags & FRAME_HIDDEN) {
        thread_limit_depth(thread);
    } else if (!is_first) {
        uint64_t entered = enter_now(thread, depth, &frame, call);
        INJECT("slow:entry_recorded");
        if (stored)
            thread_frames(thread)[depth].entered = entered;
    }
    if (UNLIKELY(call->values) && (frame.flags & FRAME_UNANNOUNCED))
        values_keep(thread, call->values, call->hooked, &thread_frames(thread)[depth]);
    if (UNLIKELY(frame.flags & FRAME_TIMED))
        usage_record(thread, &frame, false);
}

/* Links a tail call to the frame of its caller, or ends that frame to make room. Returns the new depth. */
static uint32_t chain_tail_call(struct thread *thread, uint32_t depth, struct frame *frame)
{
    if (depth > thread->capacity) {
        frame_close_unstored(thread, depth);
        return depth - 1;
    }
    const struct frame *top = depth ? &thread_frames(thread)[depth - 1] : NULL;
    bool linked = top && top->stack_pointer == frame->stack_pointer;
    uint8_t below = linked ? top->tail_calls : 0;
    if (!linked || (below < TAIL_CHAIN_MAX && depth < thread->capacity)) {
        frame->tail_calls = below + 1;
        return depth;
    }
    frame->tail_calls = below;
    frame->inference =
        (frame->inference & FRAME_IS_SECONDARY) | (top->inference & FRAME_PARENTS_END_IS_INFERRED);
    frame->flags |= FRAME_REPLACED;
    frame_close(thread, depth, WIDE_EXIT);
    return depth - 1;
}

static bool is_filtered_out(const struct thread *thread, const struct site *site, uint32_t depth)
{
    uint32_t limit = function_settings()->max_graph_depth;
    uint32_t own_depth = thread_primary_depth(thread, depth);
    if (limit && own_depth >= limit && !LOAD(site->frame_flags))
        return true;
    return own_depth ? thread_is_hiding(thread, depth) : (site->choice & CHOICE_ONLY_NESTED) != 0;
}

/* Returns whether the call's return address is a stub now. `site` may be NULL. */
static bool put_stub(struct hooked_call *call, const struct site *site)
{
    if (stub_at(arch_return_address(call)))
        return true;
    uintptr_t stub = site && site->reads_return_address ? 0 : stub_for(arch_return_address(call));
    if (stub)
        arch_set_return_address(call, stub);
    else
        runtime_count(stubs_have_run_out() ? LOSS_NO_STUB : LOSS_INFERRED, 1);
    return stub;
}

/* Whether at most `jumps` direct jumps lead from one function to the start of `site`. */
static bool jumps_lead_to(const struct site *from, const struct site *site, unsigned jumps,
                          unsigned *exits_left)
{
    for (uint32_t i = 0; jumps && i < from->exit_count && *exits_left; i++) {
        const struct site_exit *exit = &from->exits[i];
        --*exits_left;
        if (exit->target == site ? exit->kind == EXIT_TAIL_CALL
                                 : exit->target && jumps_lead_to(exit->target, site, jumps - 1, exits_left))
            return true;
    }
    return false;
}

/*
 * A frame with this very stack pointer and return address could also be that of a call which a jump has left
 * unseen, if a loop is now repeating it. A function's jump to itself always passes a hook, which puts a stub.
 * But its way back through other functions may pass none, and leaves no frame if they are not recorded.
 */
bool graph_is_tail_call(const struct thread *thread, const struct site *site, const struct hooked_call *call)
{
    uint32_t depth = thread_stored_depth(thread);
    const struct frame *top = &thread_frames(thread)[depth] - 1;
    return stub_at(arch_return_address(call)) ||
           (depth && top->stack_pointer == arch_entry_stack_pointer(call) &&
            !(top->inference & FRAME_END_IS_INFERRED) &&
            frame_has_return_address(thread, depth - 1, arch_return_address(call)) &&
            (top->function != site->function ||
             jumps_lead_to(site, site, CYCLE_MAX_JUMPS, &(unsigned){CYCLE_MAX_EXITS})));
}

/*
 * Decides whether a call of an untimed function goes without the clock. The gaps between the samples vary, so
 * that they cannot fall into step with a loop.
 */
static bool skips_clock(struct thread *thread, uint32_t depth, const struct frame *frame)
{
    if (frame->flags & ~FRAME_REPLACED || frame->inference & FRAME_END_IS_INFERRED || thread->mode.profiles ||
        depth >= thread->capacity)
        return false;
    if (--thread->untimed_left >= 0)
        return true;
    thread->untimed_left =
        (1 << SAMPLE_GAP_BITS) + (int32_t)hash_address(graph_writer(thread)->last_time, SAMPLE_GAP_BITS);
    return false;
}

bool graph_would_show(const struct thread *thread, const struct site *site)
{
    return !is_filtered_out(thread, site, LOAD(thread->shadow->depth));
}

uint16_t graph_frame_flags(const struct site *site, enum frame_use use)
{
    if (use == USE_FOR_SECONDARY)
        return FRAME_SILENT;
    return (site->choice & CHOICE_HIDE ? FRAME_HIDDEN : 0) | (runtime.thresh_ticks ? FRAME_UNANNOUNCED : 0) |
           (use == USE_FOR_TIMING ? FRAME_SILENT : 0) | LOAD(site->frame_flags);
}

void graph_open_frame(struct thread *thread, struct frame frame, uint32_t fingerprint)
{
    uint32_t depth = LOAD(thread->shadow->depth);
    open_call(thread, depth, frame, &(struct entering_call){.fingerprint = fingerprint});
    if (UNLIKELY(frame.inference))
        thread_choose_path(thread);
    if (UNLIKELY(thread->mode.profiles))
        function_profile_begin_call(thread, depth);
}

bool graph_enter(struct thread *thread, const struct site *site, struct hooked_call *call, enum frame_use use)
{
    struct frame frame = {
        .stack_pointer = arch_entry_stack_pointer(call),
        .function = site->function,
        .flags = graph_frame_flags(site, use),
        .inference = use == USE_FOR_SECONDARY ? FRAME_IS_SECONDARY : 0,
    };
    bool is_tail_call = graph_is_tail_call(thread, site, call);
    uint32_t depth = LOAD(thread->shadow->depth);
    if (thread->mode.calls == CALLS_AS_GRAPH && use != USE_FOR_SECONDARY &&
        is_filtered_out(thread, site, depth))
        return false;
    /* Only a stored frame can be hidden or timed. */
    if (frame.flags && depth >= thread->capacity) {
        runtime_count(LOSS_TOO_DEEP, !(frame.flags & FRAME_HIDDEN));
        function_profile_count_unstored(thread, &frame);
        return false;
    }

    if (UNLIKELY(thread_infers_an_end(thread)))
        frame.inference |= FRAME_PARENTS_END_IS_INFERRED;
    if (is_tail_call)
        depth = chain_tail_call(thread, depth, &frame);
    uintptr_t return_address = stub_look_behind(arch_return_address(call));
    struct entering_call entering = {
        call, frame.flags & (FRAME_HIDDEN | FRAME_SILENT) ? NULL : values_plan_of(site),
        (uint32_t)return_address};
    /* An exit in place can tell that its call was recorded only by the call's frame. */
    if (UNLIKELY(depth >= thread->capacity)) {
        function_profile_count_unstored(thread, &frame);
        if (put_stub(call, site))
            open_call(thread, depth, frame, &entering);
        else
            frame_record(thread,
                         (struct pending_record){WIDE_ENTRY_ONLY, site->function, depth, .value = depth});
        return false;
    }
    bool is_inferred = false;
    bool needs_stub = LOAD(site->needs_stub) || (site->choice & CHOICE_DIVERT);
    if (needs_stub)
        is_inferred = !put_stub(call, site);
    else if (frame.tail_calls)
        arch_set_return_address(call, return_address);
    frame.inference |= is_inferred ? FRAME_END_IS_INFERRED : 0;
    if (UNLIKELY(return_address == runtime.restorer) && !is_tail_call && thread->handlers < UINT8_MAX) {
        frame.flags |= FRAME_HANDLER;
        thread_set_handlers(thread, thread->handlers + 1);
    }
    if (UNLIKELY(entering.values))
        frame.inference |= entering.values->frame_result;
    else if (LOAD(site->level) == LEVEL_UNTIMED && skips_clock(thread, depth, &frame))
        frame.inference |= FRAME_IS_UNTIMED;
    open_call(thread, depth, frame, &entering);
    /* exits_release() sets `needs_stub` before it looks for frames, so it finds this one or the call gets a
     * stub. */
    if (UNLIKELY(!needs_stub && LOAD(site->needs_stub)))
        is_inferred = !put_stub(call, site);
    if (UNLIKELY(is_inferred))
        frames_infer_ends(thread, depth + 1, frame.stack_pointer);
    else if (UNLIKELY(frame.inference & ~(FRAME_IS_UNTIMED | FRAME_RESULT_MASK)))
        thread_choose_path(thread);
    if (UNLIKELY(frame.flags & FRAME_PROBED))
        fetch_keep_arguments(&thread_frames(thread)[depth], call);
    if (UNLIKELY(thread->mode.profiles))
        function_profile_begin_call(thread, depth);
    return true;
}

struct watched_call {
    struct hooked_call *call;
    const struct site *site;
};

static void watch_return(void *context)
{
    const struct watched_call *watched = context;
    uintptr_t stack_pointer = arch_entry_stack_pointer(watched->call);
    struct thread *thread = thread_current();
    uint32_t depth = thread ? frames_follow_to(thread, stack_pointer, arch_return_address(watched->call)) : 0;
    if (!depth || put_stub(watched->call, watched->site))
        return;
    frames_abandon_down_to(thread, depth);
    frames_infer_ends(thread, depth, stack_pointer);
}

void graph_watch_return(struct hooked_call *call, const struct site *site)
{
    hook_call_with_room(watch_return, &(struct watched_call){call, site});
}
