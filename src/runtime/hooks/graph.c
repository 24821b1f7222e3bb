/*
 * A thread's shadow stack can go stale: longjmp and some unwinders leave calls without passing a hook. Each
 * hook compares its stack pointer with the stored ones, and records the calls that it finds dead as
 * abandoned. But first it makes sure that they are the calls of the stack that it runs on
 * (coroutine/switches.h).
 *
 * A call whose return address must stay as it is (return_address.h) ends in the same way, but is recorded as
 * inferred. While it is the innermost, every hook and event comes here to check whether it is over.
 *
 * A frame is pushed before its entry is recorded and popped after its exit is, so a signal handler in between
 * finds a whole stack. The handler's sync record may then count one call more than the records show, so
 * readers go by the records.
 */
#include "runtime/hooks/graph.h"

#include "arch/call.h"
#include "arch/cpu.h"
#include "arch/injection.h"
#include "event/function_choice.h"
#include "runtime/coroutine/parking.h"
#include "runtime/coroutine/switches.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/hooks/function_profile.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"

#define FRAME_NO_ENTRY (FRAME_HIDDEN | FRAME_UNANNOUNCED | FRAME_SILENT)
/* How many nested calls can be found to have returned together, by their return addresses alone. */
#define FINGERPRINTS_CHECKED 8
/* Between two timed samples lie from 2 ** this many untimed calls, up to twice as many. */
#define SAMPLE_GAP_BITS 5

static struct writer_state *writer_of(struct thread *thread)
{
    return &thread->writers[thread->mode.instance];
}

static uint64_t now(const struct thread *thread)
{
    return writer_now(thread, thread->mode.instance);
}

static void record(struct thread *thread, struct pending_record pending)
{
    if (thread->mode.calls == CALLS_AS_GRAPH && writer_is_open(thread, thread->mode.instance))
        writer_put(thread, thread->mode.instance, &pending);
    else
        writer_break_run(writer_of(thread));
}

void graph_start_run(struct thread *thread)
{
    if (thread->mode.calls == CALLS_AS_GRAPH)
        record(thread, (struct pending_record){WIDE_NOTHING,
                                               .depth = thread_shown_depth(thread, thread->mode.instance)});
}

/* If the handler recorded anything, readers learn at once that it is over. */
static void leave_handler(struct thread *thread)
{
    bool has_recorded = writer_of(thread)->expected != NO_COMMIT;
    thread_set_handlers(thread, thread->handlers - (thread->handlers > 0));
    if (has_recorded)
        graph_start_run(thread);
}

/* Records the end of the stored frame at `depth` - 1, and pops it together with any frames above it. */
static void close_frame(struct thread *thread, uint32_t depth, uint8_t type)
{
    const struct frame *frame = &thread_frames(thread)[depth - 1];
    struct pending_record pending = {.type = type,
                                     .function = frame->function,
                                     .depth = depth,
                                     .value = frame->entered,
                                     .inherited = frame->flags & FRAME_INHERITED,
                                     .is_untimed = frame->inference & FRAME_IS_UNTIMED};
    if (type == WIDE_ABANDONED && (frame->inference & FRAME_END_IS_INFERRED))
        pending.type = WIDE_INFERRED;
    /* A short exit would close the innermost call, and that is one of the unstored ones above. */
    if (type == WIDE_EXIT && LOAD(thread->shadow->depth) > depth)
        pending.type = PENDING_NAMED_EXIT;
    if (UNLIKELY(thread->mode.profiles))
        function_profile_end_call(thread, frame, type == WIDE_ABANDONED);
    INJECT("slow:exit_found");
    if (!(frame->flags & FRAME_NO_ENTRY)) {
        record(thread, pending);
    } else if (!(frame->flags & (FRAME_HIDDEN | FRAME_SILENT)) && type != WIDE_ABANDONED &&
               excess_over(now(thread), frame->entered) >=
                   (frame->flags & FRAME_TIMED ? LOAD(runtime.quick_ticks) : runtime.thresh_ticks)) {
        if (frame->inference & FRAME_WAS_SUSPENDED)
            record(thread, (struct pending_record){WIDE_SUSPENDED, frame->function, depth,
                                                   .value = parking_time_suspended(thread, depth - 1)});
        pending.type = WIDE_SLOW_CALL;
        record(thread, pending);
    }
    INJECT("slow:exit_recorded");
    struct frame closed = *frame;
    SIGNAL_FENCE();
    thread->shadow->depth = depth - 1;
    INJECT("slow:frame_popped");
    if (closed.flags & FRAME_HIDDEN)
        thread_limit_depth(thread);
    if (UNLIKELY(closed.inference & ~FRAME_IS_UNTIMED))
        thread_choose_path(thread);
    if (UNLIKELY(closed.flags & FRAME_TIMED) && type != WIDE_ABANDONED)
        triggers_end_call(thread, closed,
                          closed.flags & FRAME_NO_ENTRY ? now(thread) : writer_of(thread)->last_time);
    if (UNLIKELY(closed.flags & FRAME_HANDLER))
        leave_handler(thread);
}

/* Ends a call beyond the shadow stack, of which only the depth is known. */
static void close_unstored(struct thread *thread, uint32_t depth, uint32_t function)
{
    if (!runtime.thresh_ticks)
        record(thread, (struct pending_record){WIDE_DEEP_EXIT, function, depth, .value = depth - 1});
    SIGNAL_FENCE();
    thread->shadow->depth = depth - 1;
}

static void abandon_down_to(struct thread *thread, uint32_t depth)
{
    for (uint32_t open = thread_stored_depth(thread); open > depth; open--)
        close_frame(thread, open, WIDE_ABANDONED);
}

void graph_abandon_all(struct thread *thread)
{
    abandon_down_to(thread, 0);
    thread->shadow->depth = 0;
}

/*
 * A call that has returned may still seem open by its stack pointer, if its caller has gone deeper since
 * through untraced code. But that has overwritten its return address.
 */
static void end_overwritten_calls(struct thread *thread, uintptr_t stack_pointer)
{
    uint32_t depth = thread_stored_depth(thread);
    uint32_t open = depth;
    /* The search gives up after a few intact frames in a row, so that deep recursion stays cheap. */
    for (; depth > excess_over(open, FINGERPRINTS_CHECKED); depth--) {
        const struct frame *frame = &thread_frames(thread)[depth - 1];
        uintptr_t entered_at = LOAD(frame->stack_pointer);
        if (!(frame->inference & FRAME_END_IS_INFERRED) || entered_at < stack_pointer ||
            !stack_is_own(thread, entered_at))
            break;
        if (arch_call_fingerprint(entered_at) != thread->call_fingerprints[depth - 1])
            open = depth - 1;
    }
    abandon_down_to(thread, open);
}

void graph_end_dead_calls(struct thread *thread, uintptr_t stack_pointer, bool is_tail_call)
{
    for (uint32_t depth = thread_stored_depth(thread); depth; depth--) {
        const struct frame *top = &thread_frames(thread)[depth - 1];
        if (top->stack_pointer == stack_pointer ? is_tail_call
                                                : encloses(thread, top->stack_pointer, stack_pointer))
            break;
        close_frame(thread, depth, WIDE_ABANDONED);
    }
    if (UNLIKELY(thread_infers_an_end(thread)) && stack_is_own(thread, stack_pointer))
        end_overwritten_calls(thread, stack_pointer);
}

static void push_frame(struct thread *thread, uint32_t depth, struct frame frame)
{
    /*
     * A signal handler that runs before the depth is raised overwrites the frame with its own. One that runs
     * just after that may take the overwritten frame for a dead call, and pop it. The second round repairs
     * both.
     */
    for (int round = 0; round < 2; round++) {
        thread_frames(thread)[depth] = frame;
        INJECT("slow:frame_filled");
        SIGNAL_FENCE();
        thread->shadow->depth = depth + 1;
        SIGNAL_FENCE();
        INJECT("slow:frame_pushed");
    }
}

static uint64_t enter_now(struct thread *thread, uint32_t depth, const struct frame *frame)
{
    if (frame->flags & FRAME_NO_ENTRY)
        return now(thread);
    return writer_put(thread, thread->mode.instance,
                      &(struct pending_record){.type = PENDING_ENTRY,
                                               .function = frame->function,
                                               .depth = depth,
                                               .is_untimed = frame->inference & FRAME_IS_UNTIMED});
}

static void open_call(struct thread *thread, uint32_t depth, struct frame frame)
{
    /*
     * Readers take a thread's starting depth from its first run. So the first entry is recorded before its
     * frame is pushed, or a signal handler in between would start that run one call too deep.
     */
    INJECT("slow:depth_read");
    bool is_first = !LOAD(writer_of(thread)->runs);
    frame.entered = is_first ? enter_now(thread, depth, &frame) : writer_of(thread)->last_time;
    bool stored = depth < thread->capacity;
    if (stored)
        push_frame(thread, depth, frame);
    else
        thread->shadow->depth = depth + 1;
    SIGNAL_FENCE();

    INJECT("slow:before_entry");
    if (frame.flags & FRAME_HIDDEN) {
        thread_limit_depth(thread);
    } else if (!is_first) {
        uint64_t entered = enter_now(thread, depth, &frame);
        INJECT("slow:entry_recorded");
        if (stored)
            thread_frames(thread)[depth].entered = entered;
    }
}

/* Links a tail call to the frame of its caller, or ends that frame to make room. Returns the new depth. */
static uint32_t chain_tail_call(struct thread *thread, uint32_t depth, struct frame *frame)
{
    if (depth > thread->capacity) {
        close_unstored(thread, depth, 0);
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
    frame->inference = top->inference & FRAME_PARENTS_END_IS_INFERRED;
    frame->flags |= FRAME_REPLACED;
    close_frame(thread, depth, WIDE_EXIT);
    return depth - 1;
}

static bool is_filtered_out(const struct thread *thread, const struct site *site, uint32_t depth)
{
    uint32_t limit = function_settings()->max_graph_depth;
    if (limit && depth >= limit && !LOAD(site->frame_flags))
        return true;
    if (depth == 0)
        return (site->choice & CHOICE_ONLY_NESTED) != 0;
    return depth <= thread->capacity && (thread_frames(thread)[depth - 1].flags & FRAME_HIDDEN);
}

/* For a call that has no stub. False if it is too deep to be stored. */
static bool leave_end_to_inference(struct thread *thread, uint32_t depth, struct frame *frame)
{
    runtime_count(stubs_have_run_out() ? LOSS_NO_STUB : LOSS_INFERRED, 1);
    if (depth >= thread->capacity)
        return false;
    frame->inference |= FRAME_END_IS_INFERRED;
    thread->call_fingerprints[depth] = arch_call_fingerprint(frame->stack_pointer);
    return true;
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
        (1 << SAMPLE_GAP_BITS) + (int32_t)hash_address(writer_of(thread)->last_time, SAMPLE_GAP_BITS);
    return false;
}

bool graph_would_show(const struct thread *thread, const struct site *site)
{
    return !is_filtered_out(thread, site, LOAD(thread->shadow->depth));
}

uintptr_t graph_enter(struct thread *thread, const struct site *site, const struct hooked_call *call,
                      bool silent)
{
    struct frame frame = {
        .stack_pointer = arch_entry_stack_pointer(call),
        .function = site->function,
        .flags = (site->choice & CHOICE_HIDE ? FRAME_HIDDEN : 0) |
                 (runtime.thresh_ticks ? FRAME_UNANNOUNCED : 0) | (silent ? FRAME_SILENT : 0) |
                 LOAD(site->frame_flags),
    };
    bool is_tail_call = stub_at(arch_return_address(call));
    uint32_t depth = LOAD(thread->shadow->depth);
    if (thread->mode.calls == CALLS_AS_GRAPH && is_filtered_out(thread, site, depth))
        return 0;
    /* Only a stored frame can be hidden or timed. */
    if (frame.flags && depth >= thread->capacity) {
        runtime_count(LOSS_TOO_DEEP, !(frame.flags & FRAME_HIDDEN));
        function_profile_count_unstored(thread, &frame);
        return 0;
    }

    uintptr_t stub = is_tail_call ? 0 : stub_for(site, arch_return_address(call));
    if (UNLIKELY(thread_infers_an_end(thread)))
        frame.inference = FRAME_PARENTS_END_IS_INFERRED;
    if (is_tail_call)
        depth = chain_tail_call(thread, depth, &frame);
    if (UNLIKELY(depth >= thread->capacity))
        function_profile_count_unstored(thread, &frame);
    if (!is_tail_call && !stub && !leave_end_to_inference(thread, depth, &frame)) {
        if (!(frame.flags & FRAME_NO_ENTRY))
            record(thread, (struct pending_record){WIDE_ENTRY_ONLY, site->function, depth, .value = depth});
        return 0;
    }
    if (UNLIKELY(arch_return_address(call) == runtime.restorer) && depth < thread->capacity &&
        thread->handlers < UINT8_MAX) {
        frame.flags |= FRAME_HANDLER;
        thread_set_handlers(thread, thread->handlers + 1);
    }
    if (LOAD(site->level) == LEVEL_UNTIMED && skips_clock(thread, depth, &frame))
        frame.inference |= FRAME_IS_UNTIMED;
    open_call(thread, depth, frame);
    if (UNLIKELY(frame.inference & ~FRAME_IS_UNTIMED))
        thread_choose_path(thread);
    if (UNLIKELY(frame.flags & FRAME_PROBED) && depth < thread->capacity)
        fetch_keep_arguments(&thread_frames(thread)[depth], call);
    return stub;
}

/* The depth at which the call that returns through `stack_pointer` is the top one; 0 if it is not stored. */
static uint32_t find_frame(const struct thread *thread, uint32_t function, uintptr_t stack_pointer)
{
    uint32_t depth = thread_stored_depth(thread);
    for (; depth; depth--) {
        const struct frame *frame = &thread_frames(thread)[depth - 1];
        if (frame->stack_pointer == stack_pointer &&
            (frame->function == function || frame->tail_calls || (frame->flags & FRAME_REPLACED)))
            break;
    }
    return depth;
}

static void record_result(struct thread *thread, uint32_t depth, const struct hooked_call *call)
{
    const struct frame *frame = &thread_frames(thread)[depth - 1];
    if (frame->flags & FRAME_PROBED)
        fetch_at_return(thread, frame, call);
    bool is_shown = !(frame->flags & FRAME_NO_ENTRY) ||
                    (!(frame->flags & (FRAME_HIDDEN | FRAME_SILENT)) &&
                     excess_over(now(thread), frame->entered) >= runtime.thresh_ticks);
    if (thread->mode.records_results && is_shown)
        record(thread, (struct pending_record){WIDE_RESULT, frame->function, depth,
                                               .value = arch_exit_register(call, RESULT_REGISTER)});
}

struct ended_call {
    uintptr_t stack_pointer;
    uint32_t function;
    const struct hooked_call *returned; /* NULL if the call has ended without returning */
};

static void leave(void *context)
{
    const struct ended_call *ending = context;
    uint32_t function = ending->function;
    uintptr_t stack_pointer = ending->stack_pointer;
    struct thread *thread = thread_current();
    if (!thread)
        return;
    if (!find_frame(thread, function, stack_pointer))
        switches_follow(thread, stack_pointer, false);
    for (uint32_t depth; (depth = find_frame(thread, function, stack_pointer));) {
        bool ends_its_caller_too = thread_frames(thread)[depth - 1].tail_calls;
        abandon_down_to(thread, depth);
        if (ending->returned)
            record_result(thread, depth, ending->returned);
        close_frame(thread, depth, WIDE_EXIT);
        if (!ends_its_caller_too)
            return;
    }

    graph_end_dead_calls(thread, stack_pointer, false);
    uint32_t depth = LOAD(thread->shadow->depth);
    if (depth > thread->capacity) {
        close_unstored(thread, depth, function);
        return;
    }
    if (thread->forgotten) {
        thread->forgotten--;
        return;
    }
    const struct settings *settings = function_settings();
    if (runtime.join_count == 1 && (runtime.thresh_ticks || settings->globs[GLOBS_GRAPH_FUNCTION][0] ||
                                    settings->globs[GLOBS_GRAPH_NOTRACE][0]))
        runtime_count(LOSS_RESUMED, 1);
    if (!runtime.thresh_ticks)
        record(thread, (struct pending_record){WIDE_STRAY_EXIT, runtime.has_stale_stubs ? 0 : function,
                                               .depth = depth});
}

void graph_return(uint32_t function, const struct hooked_call *call)
{
    hook_call_with_room(leave, &(struct ended_call){arch_entry_stack_pointer(call), function, call});
}

void graph_leave(uint32_t function, uintptr_t stack_pointer)
{
    hook_call_with_room(leave, &(struct ended_call){stack_pointer, function, NULL});
}

void graph_prepare_jump(struct thread *thread, uintptr_t from)
{
    switches_follow(thread, from, false);
    if (thread_infers_an_end(thread))
        graph_end_dead_calls(thread, from, true);
}

struct long_jump {
    uintptr_t from;
    uintptr_t to;
};

static void jump(void *context)
{
    uintptr_t from = ((const struct long_jump *)context)->from;
    uintptr_t to = ((const struct long_jump *)context)->to;
    struct thread *thread = thread_current();
    if (!thread)
        return;
    graph_prepare_jump(thread, from);
    writer_release_abandoned(thread, to);
    switches_take(thread, &(struct stack_switch){.from = from, .to = to});
    /*
     * A jump to a stack that could not be identified may only suspend the calls, so they get no proper exit.
     */
    bool ends_calls =
        thread->running.id || (stack_kind(thread, to) == OWN_STACK &&
                               (stack_kind(thread, from) != OTHER_STACK || thread->running.resumes));
    for (uint32_t depth = thread_stored_depth(thread); depth; depth--) {
        if (encloses(thread, thread_frames(thread)[depth - 1].stack_pointer, to))
            break;
        /*
         * The exit names its function. A signal handler may be jumping out of a hook whose entry was not yet
         * recorded, or whose exit already was, and a short exit would then close the wrong call.
         */
        close_frame(thread, depth, ends_calls ? PENDING_NAMED_EXIT : WIDE_ABANDONED);
    }
}

void graph_jump(uintptr_t from, uintptr_t to)
{
    const struct thread *thread = thread_if_any();
    if (thread && thread->shadow && to)
        hook_call_with_room(jump, &(struct long_jump){from, to});
}

struct context_stack {
    uintptr_t start;
    uintptr_t end;
    uintptr_t stack_pointer; /* of the caller of makecontext() */
};

static void note_context_stack(void *context)
{
    const struct context_stack *stack = context;
    struct thread *thread = thread_current();
    if (!thread || stack_kind(thread, stack->start) != OWN_STACK)
        return;
    /* Earlier local stacks are gone if the stack has since shrunk past them. */
    bool keeps_earlier = thread->local_stacks_end && (stack_kind(thread, stack->stack_pointer) != OWN_STACK ||
                                                      thread->local_stacks_end > stack->stack_pointer);
    thread->local_stacks_start =
        keeps_earlier ? min_u64(thread->local_stacks_start, stack->start) : stack->start;
    thread->local_stacks_end = keeps_earlier ? max_u64(thread->local_stacks_end, stack->end) : stack->end;
}

void graph_note_context_stack(uintptr_t start, size_t size)
{
    hook_call_with_room(note_context_stack,
                        &(struct context_stack){start, start + size, arch_stack_pointer()});
}
