/*
 * All time first goes to the innermost call, as running. A pause or a wait is known only once it is over, and
 * then moves its time to another cell of that call.
 */
#include "analysis/why/ledger.h"

#include "read/calls.h"

#include <math.h>

/* A thread that goes to sleep as soon as this after a fault is waiting for the page. */
#define MAJOR_FAULT_NS 200000.0
/* To wake an idle CPU takes less than this. */
#define LATE_WAKEUP_NS 200000.0
/* A system call that has run for this long, as fork does, is preempted because of its own work. */
#define BUSY_CALL_NS 200000.0

void ledger_context_init(struct ledger_context *context, struct trace *trace, struct paths *paths)
{
    uint64_t ticks = UINT64_C(1) << 32;
    *context = (struct ledger_context){
        .trace = trace,
        .paths = paths,
        .names = allocate_zeroed(trace->symbols.id_limit, sizeof *context->names),
        .ns_per_tick = (double)timeline_duration(&trace->timeline, ticks) / (double)ticks,
        .has_switches = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH) != 0};
}

void ledger_context_deinit(struct ledger_context *context)
{
    free(context->names);
}

/*
 * A function that lacks records in a part of the trace is left out of all of it. Otherwise the calls that
 * still show it would seem to take a path that the others do not.
 */
static uint32_t name_of(struct ledger_context *context, uint32_t function)
{
    struct symbols *symbols = &context->trace->symbols;
    function = function < symbols->id_limit ? function : 0;
    if (UNLIKELY(!context->names[function]))
        context->names[function] =
            1 + (steps_coverage(&symbols->steps, function).level >= LEVEL_COUNTED
                     ? 0
                     : paths_name_number(context->paths, symbols_label(symbols, function)->text));
    return context->names[function] - 1;
}

static struct account_cell *running_cell(const struct ledger *ledger)
{
    uint32_t index =
        ledger->frames.count ? ledger->frames.items[ledger->frames.count - 1].cell : ledger->root_cell;
    return &ledger->account.cells.items[index];
}

static double ns_of(const struct ledger *ledger, uint64_t ticks)
{
    return (double)ticks * ledger->context->ns_per_tick;
}

static struct time_range clipped(const struct ledger *ledger, uint64_t from, uint64_t to)
{
    return (struct time_range){max_u64(from, ledger->range.from), min_u64(to, ledger->range.to)};
}

static double ns_within(const struct ledger *ledger, uint64_t from, uint64_t to)
{
    struct time_range range = clipped(ledger, from, to);
    return ns_of(ledger, excess_over(range.to, range.from));
}

static struct account_cell *move_time(struct ledger *ledger, enum time_use from, enum time_use to, double ns)
{
    uint32_t node = running_cell(ledger)->node;
    account_cell(&ledger->account, node, from)->ns -= ns;
    struct account_cell *cell = account_cell(&ledger->account, node, to);
    cell->ns += ns;
    return cell;
}

static void end_fault(struct ledger *ledger, uint64_t time)
{
    double ns = ns_within(ledger, ledger->last_fault, time);
    move_time(ledger, USE_RUNNING, USE_FAULTS, time_of_faults(1, ns))->count++;
    ledger->last_fault = 0;
}

static void advance(struct ledger *ledger, uint64_t time)
{
    if (UNLIKELY(ledger->last_fault))
        end_fault(ledger, time);
    time = min_u64(time, ledger->range.to);
    running_cell(ledger)->ns += ns_of(ledger, excess_over(time, ledger->now));
    ledger->now = max_u64(ledger->now, time);
    ledger->pauses.count = 0;
}

static void enter(struct ledger *ledger, uint32_t depth, uint32_t function, bool is_whole)
{
    uint32_t name = name_of(ledger->context, function);
    uint32_t node = paths_callee(ledger->context->paths, running_cell(ledger)->node, name);
    uint32_t cell = account_add_cell(&ledger->account, node, USE_RUNNING);
    ledger->account.cells.items[cell].count += paths_function(ledger->context->paths, node) == name;
    ARRAY_PUSH(ledger->frames, (struct ledger_frame){depth, cell, is_whole});
}

static void leave_from(struct ledger *ledger, uint32_t depth)
{
    while (ledger->frames.count && ledger->frames.items[ledger->frames.count - 1].depth >= depth)
        ledger->frames.count--;
}

void ledger_init(struct ledger *ledger, struct ledger_context *context, struct time_range range,
                 uint32_t root)
{
    *ledger = (struct ledger){.context = context, .range = range, .now = range.from};
    ledger->root_cell = account_add_cell(&ledger->account, root, USE_RUNNING);
    running_cell(ledger)->count = 1;
}

static void follow_stack(struct ledger *ledger, const struct event *event)
{
    ledger->stack = event->task->index;
    ledger->gaps = thread_of(event)->stack.gaps;
    ledger->frames.count = 0;
}

void ledger_adopt_stack(struct ledger *ledger, const struct event *event)
{
    const struct call_stack *stack = &thread_of(event)->stack;
    follow_stack(ledger, event);
    for (size_t i = 0; i < stack->open.count && stack->open.items[i].entry.depth < event->depth; i++)
        enter(ledger, stack->open.items[i].entry.depth, stack->open.items[i].entry.function, false);
    if (event->kind == EVENT_EXIT && event->function)
        enter(ledger, event->depth, event->function, false);
}

void ledger_begin_call(struct ledger *ledger, const struct event *event)
{
    follow_stack(ledger, event);
    ARRAY_PUSH(ledger->frames, (struct ledger_frame){event->depth, ledger->root_cell, true});
}

static void end_call(struct ledger *ledger, const struct event *event)
{
    advance(ledger, event_end(event));
    leave_from(ledger, event->depth + 1);
    const struct ledger_frame *frame =
        ledger->frames.count ? &ledger->frames.items[ledger->frames.count - 1] : NULL;
    if (frame && frame->depth == event->depth && frame->is_whole && event_end(event) <= ledger->range.to) {
        running_cell(ledger)->ns -= ns_of(ledger, event->self_overhead);
        ledger->account.reasons |= event->self_reasons;
    }
    leave_from(ledger, event->depth);
}

void ledger_take_call(struct ledger *ledger, const struct event *event)
{
    ledger->account.has_gap |= thread_of(event)->stack.gaps != ledger->gaps;
    if (event->kind != EVENT_EXIT) {
        advance(ledger, event->time);
        if (event->time > ledger->range.to)
            return;
        leave_from(ledger, event->depth);
        enter(ledger, event->depth, event->function, event->time >= ledger->range.from);
    }
    if (event->kind != EVENT_ENTRY)
        end_call(ledger, event);
}

static void note_wait(struct account_cell *cell, double ns, const char *call, struct blame blame)
{
    cell->count++;
    if (ns <= cell->longest)
        return;
    cell->longest = ns;
    cell->call = call;
    cell->blame = blame;
}

static enum time_use use_of_pause(const struct event *event)
{
    if (event->kind == EVENT_SWITCH)
        return USE_SUSPENDED;
    return event->flags & EVENT_PREEMPTED ? USE_PREEMPTED : USE_SLEEP;
}

void ledger_take_pause(struct ledger *ledger, const struct event *event, struct blame blame)
{
    uint64_t start = event->kind == EVENT_SWITCH ? excess_over(event->time, event->duration) : event->time;
    double ns = ns_within(ledger, start, start + event->duration);
    enum time_use use = use_of_pause(event);
    if (use == USE_SLEEP && ledger->last_fault &&
        ns_within(ledger, ledger->last_fault, start) < MAJOR_FAULT_NS)
        use = USE_FAULTS;
    if (ledger->last_fault)
        end_fault(ledger, start);
    if (ns == 0)
        return;
    struct account_cell *cell = move_time(ledger, USE_RUNNING, use, ns);
    if (use == USE_FAULTS)
        return;
    blame.range = clipped(ledger, blame.range.from, blame.range.to);
    note_wait(cell, ns, NULL, blame);
    if (use != USE_SUSPENDED)
        ARRAY_PUSH(ledger->pauses, *event);
}

/* A condition's wait counts as one for its mutex if taking that again was the longer part. */
static enum time_use use_of_wait(const struct ledger *ledger, const struct wait *wait, struct blame *blame)
{
    bool is_lock = wait->kind == WAIT_MUTEX || wait->kind == WAIT_RWLOCK;
    *blame = (struct blame){wait->woken_at ? wait->waker : 0, clipped(ledger, wait->begin, wait->woken_at)};
    if (wait->held_until &&
        (is_lock || 2 * excess_over(wait->held_until, wait->held_from) > wait->end - wait->begin)) {
        *blame = (struct blame){wait->holder,
                                clipped(ledger, max_u64(wait->held_from, wait->begin), wait->held_until)};
        return USE_LOCK;
    }
    if (is_lock)
        return USE_LOCK;
    return wait->woken_at ? USE_WAIT : USE_SLEEP;
}

/* A signal handler may have run within the wait, so only its part since the last return or wait counts. */
void ledger_take_wait(struct ledger *ledger, const struct wait *wait)
{
    uint64_t begin = max_u64(wait->begin, max_u64(ledger->now, ledger->waited_until));
    if (ledger->last_fault)
        end_fault(ledger, max_u64(begin, ledger->last_fault));
    double ns = ns_within(ledger, begin, wait->end);
    if (ns == 0)
        return;
    double running = ns;
    double preempted = 0;
    for (size_t i = 0; i < ledger->pauses.count; i++) {
        const struct event *pause = &ledger->pauses.items[i];
        double shared =
            ns_within(ledger, max_u64(pause->time, begin), min_u64(pause->time + pause->duration, wait->end));
        running -= shared;
        if (pause->flags & EVENT_PREEMPTED) {
            preempted += shared;
        } else if (shared > 0) {
            move_time(ledger, USE_SLEEP, USE_RUNNING, shared);
            struct account_cell *sleep =
                account_cell(&ledger->account, running_cell(ledger)->node, USE_SLEEP);
            sleep->count--;
            sleep->longest = sleep->call ? sleep->longest : 0;
        }
    }
    ledger->pauses.count = 0;
    struct blame blame;
    enum time_use use = use_of_wait(ledger, wait, &blame);
    if (use == USE_SLEEP && running >= BUSY_CALL_NS && preempted > 0)
        move_time(ledger, USE_PREEMPTED, USE_RUNNING, preempted);
    else
        ns -= preempted;
    /* Once it has been woken, or its time is up, it waits only for a CPU. */
    uint64_t ready = wait->woken_at ? max_u64(wait->woken_at, wait->held_until) : wait->due;
    double late = ready ? fmin(ns_within(ledger, max_u64(ready, begin), wait->end), ns) : 0;
    if (late >= LATE_WAKEUP_NS && wait->kind != WAIT_JOIN && wait->kind != WAIT_CHILD) {
        enum time_use late_use = wait->woken_at ? USE_PREEMPTED : USE_OVERSLEPT;
        note_wait(move_time(ledger, USE_RUNNING, late_use, late), late, NULL, (struct blame){0});
        ns -= late;
    }
    note_wait(move_time(ledger, USE_RUNNING, use, ns), ns, wait->call, blame);
    ledger->waited_until = wait->end;
}

void ledger_take_fault(struct ledger *ledger, uint64_t time)
{
    if (ledger->last_fault)
        end_fault(ledger, time);
    if (time >= ledger->range.from && time <= ledger->range.to)
        ledger->last_fault = time;
}

void ledger_take_usage(struct ledger *ledger, uint64_t time, const struct thread_usage *usage)
{
    if (!ledger->first_usage_at) {
        ledger->first_usage_at = time;
        ledger->first_usage = *usage;
        return;
    }
    if (ledger->context->has_switches)
        return;
    struct account *account = &ledger->account;
    double off_cpu = ns_of(ledger, excess_over(time, ledger->first_usage_at)) -
                     (double)excess_over(usage->cpu_ns, ledger->first_usage.cpu_ns);
    double sleeps = (double)excess_over(usage->sleeps, ledger->first_usage.sleeps);
    for (size_t i = 0; i < account->cells.count; i++) {
        const struct account_cell *cell = &account->cells.items[i];
        off_cpu -= cell->use == USE_RUNNING ? 0 : cell->ns;
        sleeps -= cell->use == USE_RUNNING ? 0 : cell->count;
    }
    bool was_preempted = usage->preemptions > ledger->first_usage.preemptions;
    account->unplaced_use = sleeps > 0 ? USE_SLEEP : USE_PREEMPTED;
    /* Without a switch, it is time that a hypervisor or an interrupt took. */
    account->unplaced_ns = sleeps > 0 || was_preempted ? fmax(off_cpu, 0) : 0;
    account->unplaced_faults = (double)excess_over(usage->faults, ledger->first_usage.faults);
}

void ledger_finish(struct ledger *ledger)
{
    advance(ledger, ledger->range.to);
    for (size_t i = 0; i < ledger->account.cells.count; i++)
        ledger->account.cells.items[i].ns = fmax(ledger->account.cells.items[i].ns, 0);
    free(ledger->frames.items);
    free(ledger->pauses.items);
}
