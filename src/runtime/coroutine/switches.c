/*
 * A switch is *intercepted* if it goes through a wrapper, as those of ucontext, longjmp() and Boost.Context's
 * library do. Any other switch shows only at the next hook, whose stack pointer is not on the stack of the
 * stored calls.
 *
 * Most coroutines' bounds are not known, and their stacks often lie side by side. So an address counts as on
 * a stack if it is among or just below that stack's calls, or if unwinding from there arrives at the
 * innermost of them.
 *
 * Every switch starts a run, whose sync record names the stack.
 */
#include "runtime/coroutine/switches.h"

#include "runtime/core/confinement.h"
#include "runtime/coroutine/parking.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/writer.h"
#include "runtime/patch/choice.h"
#include "runtime/unwind/walk.h"

#include <signal.h>

/*
 * A stack without calls is assumed to extend by the first distance. For a stack with calls, the runtime
 * unwinds over the second distance at most to find out.
 */
#define EMPTY_REACH (64 * KB)
#define UNWINDING_REACH MB
/* The kernel maps nothing this far below the main stack, whose limit the program may raise. */
#define MAIN_STACK_GAP (128 * MB)
/* How far below a switch a signal handler that interrupts it may run. */
#define HANDLER_REACH (64 * KB)

void switches_limit_fast_path(struct thread *thread)
{
    const struct stack_state *running = &thread->running;
    size_t margin = running->has_bounds ? 0 : STACK_NEAR_BYTES;
    thread->fast_reach = -(uintptr_t)(running->id ? running->reach : STACK_MOST_REACH);
    thread->fast_start = running->id ? running->low - margin : thread->stack.top - thread->stack.bytes;
    thread->fast_bytes = running->id ? running->high - running->low + 2 * margin : thread->stack.bytes;
}

static uint32_t new_id(void)
{
    uint32_t id = FETCH_ADD(runtime.trail.header->stacks_named, 1) + 1;
    return id ? id : UINT32_MAX;
}

void switches_rename(struct thread *thread)
{
    if (thread->running.id)
        thread->running.id = new_id();
}

void switches_end_thread(struct thread *thread)
{
    uint32_t ticket = __atomic_exchange_n(&thread->own_ticket, 0, __ATOMIC_RELAXED);
    if (ticket)
        parking_discard(ticket);
}

bool switches_are_interrupted(struct thread *thread)
{
    uintptr_t here = hook_stack_origin(arch_stack_pointer());
    /* A signal handler may have left the switch by longjmp(), so that it never finished. */
    if (stack_kind(thread, here) != SIGNAL_STACK && thread->switching_at - here > HANDLER_REACH)
        thread->switching_at = 0;
    return thread->switching_at;
}

enum unwind_finding {
    UNDECIDED,
    WITHIN,
    OUTSIDE,
};

struct call_search {
    uintptr_t innermost;
    uintptr_t outermost;
    enum unwind_finding finding;
};

static bool look_at_frame(void *context, uintptr_t return_address, uintptr_t stack_pointer)
{
    (void)return_address;
    struct call_search *search = context;
    uintptr_t entered_at = stack_pointer - CALL_PUSHED_BYTES;
    if (entered_at == search->innermost || entered_at == search->outermost)
        search->finding = WITHIN;
    else if (entered_at > search->outermost)
        search->finding = OUTSIDE;
    return search->finding == UNDECIDED;
}

/* Whether the hook at `stack_pointer` runs within either call, given their entry stack pointers. */
static enum unwind_finding unwind_to(struct thread *thread, uintptr_t stack_pointer, uintptr_t innermost,
                                     uintptr_t outermost)
{
    struct call_search search = {innermost, outermost, UNDECIDED};
    /* Unwinding makes system calls. */
    if (confinement_is_possible())
        return innermost - stack_pointer < STACK_MOST_REACH ? WITHIN : UNDECIDED;
    if (outermost - stack_pointer <= UNWINDING_REACH)
        stack_walk(thread, stack_pointer, 0, look_at_frame, &search);
    return search.finding;
}

static bool is_own_address(const struct thread *thread, uintptr_t address)
{
    return stack_kind(thread, address) == OWN_STACK ||
           (thread->stack.top == runtime.main_stack_top && thread->stack.top - address < MAIN_STACK_GAP);
}

/*
 * The stack pointer of the innermost call, or an estimate if that is not stored. 0 if the stack has no calls.
 */
static uintptr_t innermost_call(const struct thread *thread)
{
    uint32_t stored = thread_stored_depth(thread);
    uintptr_t bottom = thread->stack.top - thread->stack.bytes;
    if (LOAD(thread->shadow->depth) > stored)
        return thread->running.id || thread->running.low - 1 < bottom ? thread->running.low : bottom;
    return stored ? thread_frames(thread)[stored - 1].stack_pointer : 0;
}

/* Whether the address is on the running stack, as far as that can be told without unwinding. */
static bool is_plainly_running(const struct thread *thread, uintptr_t address)
{
    const struct stack_state *running = &thread->running;
    if (running->has_bounds)
        return address >= running->low && address < running->high;
    uintptr_t innermost = innermost_call(thread);
    /*
     * The thread's own stack may be larger than it seems. And a signal handler's calls count as on it if the
     * signal stack is not known.
     */
    if (!running->id)
        return is_own_address(thread, address) ||
               ((thread->stack.top == runtime.main_stack_top || !stack_is_own(thread, innermost)) &&
                innermost - address < UNWINDING_REACH);
    return innermost && address >= innermost - running->reach &&
           address < thread_frames(thread)[0].stack_pointer + STACK_NEAR_BYTES;
}

/* Widens the known range of the running stack, which has been found to hold the address. */
static void extend_to(struct thread *thread, uintptr_t address)
{
    struct stack_state *running = &thread->running;
    size_t step = excess_over(innermost_call(thread), address);
    if (running->has_bounds)
        return;
    running->low = running->low ? min_u64(running->low, address) : address;
    running->high = max_u64(running->high, address);
    running->reach =
        (uint32_t)min_u64(max_u64(running->reach, step + STACK_NEAR_BYTES / 4), STACK_MOST_REACH);
    switches_limit_fast_path(thread);
}

/* Where a switch leads. With neither a ticket nor `is_own`, it is a stack without calls. */
struct switch_destination {
    uintptr_t address;
    bool is_own;
    uint32_t ticket;
    const struct stack_switch *intercepted; /* or NULL */
    bool is_reused; /* the ticket's calls are those of a coroutine that had the stack before */
};

static void park(struct thread *thread, const struct stack_switch *intercepted)
{
    uint32_t ticket = intercepted ? parking_store(thread, intercepted->from, intercepted->from_context)
                                  : parking_store(thread, innermost_call(thread), 0);
    if (ticket && thread->running.id && parking_publish(ticket) < 0) {
        parking_discard(ticket);
        ticket = 0;
    }
    if (!thread->running.id) {
        thread->own_ticket = ticket;
        thread->own_resumes = thread->running.resumes;
    }
    if (!ticket)
        graph_abandon_all(thread);
    thread->shadow->depth = 0;
    thread->handlers = 0;
}

static void resume(struct thread *thread, struct switch_destination to)
{
    struct stack_state *running = &thread->running;
    if (to.is_own) {
        *running = (struct stack_state){.resumes = thread->own_resumes};
        to.ticket = __atomic_exchange_n(&thread->own_ticket, 0, __ATOMIC_RELAXED);
    } else {
        *running = (struct stack_state){new_id(), 0, to.address, to.address, .reach = STACK_NEAR_BYTES};
    }
    if (to.ticket)
        parking_restore(thread, to.ticket);
    running->resumes++;
    running->was_intercepted = to.intercepted;
    if (!to.is_own && to.intercepted && to.intercepted->bytes) {
        running->low = to.intercepted->start;
        running->high = to.intercepted->start + to.intercepted->bytes;
        running->reach = STACK_MOST_REACH;
        running->has_bounds = true;
    }
    extend_to(thread, to.address);
}

static void switch_to(struct thread *thread, struct switch_destination to)
{
    bool had_calls = LOAD(thread->shadow->depth);
    /* A ucontext whose function returns goes on to its uc_link inside libc, past the wrappers. */
    bool may_have_ended = thread->running.has_bounds && !had_calls;
    uint32_t generation = thread->generation;
    /*
     * If signals cannot be blocked, NO_GENERATION sends a handler's hooks to thread_refresh(), which drops
     * their records while `switching_at` is set.
     */
    uint64_t signals;
    bool has_blocked = !hook_stack_holds(arch_stack_pointer()) && hook_block_signals(&signals);
    thread->switching_at = hook_stack_origin(arch_stack_pointer());
    SIGNAL_FENCE();
    thread->generation = tls.fast_generation = NO_GENERATION;
    SIGNAL_FENCE();
    park(thread, to.intercepted);
    resume(thread, to);
    switches_limit_fast_path(thread);
    thread_limit_depth(thread);
    thread->writers[thread->mode.instance].expected = NO_COMMIT;
    SIGNAL_FENCE();
    thread->generation = generation;
    thread_choose_path(thread);
    SIGNAL_FENCE();
    thread->switching_at = 0;
    /* The wrappers may pass over a switch between two stacks without calls. */
    bool has_calls = had_calls || LOAD(thread->shadow->depth);
    if (has_calls && !to.intercepted && !may_have_ended)
        runtime_count(LOSS_UNSEEN_SWITCH, 1);
    if (has_calls && !LOAD(runtime.thresh_ticks))
        graph_start_run(thread);
    if (to.is_reused) {
        graph_abandon_all(thread);
        thread_limit_depth(thread);
    }
    if (has_blocked)
        hook_restore_signals(signals);
}

/*
 * Without room to park calls, a coroutine's calls are recorded as nested in those of the thread's own stack.
 */
static bool can_follow(struct thread *thread)
{
    if (thread->capacity && parking_reserve() == 0)
        return true;
    thread->fast_start = 0;
    thread->fast_bytes = SIZE_MAX;
    return false;
}

/* Claims the match's ticket for `to`, if the hook is running on that parked stack. */
static void claim_for_hook(struct thread *thread, const struct parked_match *match,
                           struct switch_destination *to)
{
    bool is_among = to->address + STACK_NEAR_BYTES / 4 >= match->position;
    enum unwind_finding finding = WITHIN;
    if (to->address != match->innermost)
        finding = unwind_to(thread, to->address, match->innermost, match->outermost);
    if ((is_among || finding != UNDECIDED) && parking_claim(match)) {
        to->ticket = match->ticket;
        to->is_reused = finding == OUTSIDE;
    }
}

/* Whether the running stack extends to an address that is not plainly on it, nor on a parked stack. */
static bool extends_to(struct thread *thread, uintptr_t stack_pointer, bool has_neighbour)
{
    const struct stack_state *running = &thread->running;
    uint32_t stored = thread_stored_depth(thread);
    if (!running->id || running->has_bounds)
        return false;
    if (stored) {
        uintptr_t innermost = thread_frames(thread)[stored - 1].stack_pointer;
        return unwind_to(thread, stack_pointer, innermost, innermost) == WITHIN;
    }
    return !has_neighbour && stack_pointer + EMPTY_REACH > running->high &&
           stack_pointer < running->low + EMPTY_REACH;
}

/*
 * Asks the kernel for a signal stack that was set up past libc, or before an attach. Returns whether the
 * stack pointer is on it.
 */
static bool finds_signal_stack(uintptr_t stack_pointer)
{
    stack_t stack = {0};
    if (tls.signal_stack_bytes || confinement_is_possible() ||
        SYSTEM_CALL(SYS_sigaltstack, 0, (long)&stack) < 0)
        return false;
    tls.signal_stack = (uintptr_t)stack.ss_sp;
    tls.signal_stack_bytes = stack.ss_flags & SS_DISABLE ? 0 : stack.ss_size;
    return stack_pointer - tls.signal_stack < tls.signal_stack_bytes;
}

void switches_look(struct thread *thread, uintptr_t stack_pointer, bool is_handler)
{
    if (stack_kind(thread, stack_pointer) == SIGNAL_STACK || hook_stack_holds(stack_pointer))
        return;
    if (is_plainly_running(thread, stack_pointer)) {
        extend_to(thread, stack_pointer);
        return;
    }
    if ((!parking_is_reserved() && finds_signal_stack(stack_pointer)) || !can_follow(thread))
        return;
    struct switch_destination to = {stack_pointer, .is_own = is_own_address(thread, stack_pointer)};
    struct parked_match match = to.is_own ? (struct parked_match){0} : parking_find(stack_pointer, 0);
    if (match.ticket)
        claim_for_hook(thread, &match, &to);
    bool is_known = to.is_own || to.ticket;
    if (!is_known && extends_to(thread, stack_pointer, match.ticket))
        extend_to(thread, stack_pointer);
    else if (is_known || (!finds_signal_stack(stack_pointer) && (!is_handler || thread->running.id)))
        switch_to(thread, to);
}

void switches_take(struct thread *thread, const struct stack_switch *change)
{
    uintptr_t address = change->to;
    bool is_in_own = is_own_address(thread, address);
    /* A coroutine's stack may be a local array. */
    bool may_be_inset = is_in_own && is_on_local_stack(thread, address);
    bool is_own = is_in_own && !may_be_inset;
    /* A jump within one stack leads outwards. */
    bool stays = address >= change->from && is_plainly_running(thread, address) && !change->is_sure &&
                 (!change->bytes || change->from - change->start < change->bytes);
    if (stack_kind(thread, address) == SIGNAL_STACK ||
        (!thread->running.id && (is_own || (stays && !is_in_own))) || !can_follow(thread))
        return;
    struct switch_destination to = {address, .intercepted = change};
    struct parked_match match = is_own ? (struct parked_match){0} : parking_find(address, change->to_context);
    bool is_where_left = parked_was_left_at(&match, address);
    bool is_on_it = match.has_context || match.position - change->start < change->bytes ||
                    address + STACK_NEAR_BYTES >= match.position;
    if (match.ticket && (stays ? is_where_left : is_on_it) && parking_claim(&match)) {
        to.ticket = match.ticket;
        to.is_reused = address >= match.outermost && address > match.position + sizeof(uintptr_t);
    }
    to.is_own = is_in_own && !to.ticket && !(may_be_inset && change->bytes);
    if (to.ticket || (to.is_own ? thread->running.id : !stays))
        switch_to(thread, to);
}

static void take_switch(void *change)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    graph_prepare_jump(thread, ((const struct stack_switch *)change)->from);
    switches_take(thread, change);
}

void switches_intercept(struct stack_switch change)
{
    const struct thread *thread = thread_if_any();
    bool has_calls = thread && thread->shadow && LOAD(thread->shadow->depth);
    if (LOAD_ACQUIRE(runtime.joined) && (has_calls || (parking_is_reserved() && choice_hooks_any())))
        hook_call_with_room(take_switch, &change);
}
