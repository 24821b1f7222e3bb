/*
 * The latest wakes are kept in a ring, and those of one object are chained, the newest first. When a wait
 * ends, the wakes of its object since its start are its candidates. How one is chosen depends on the action,
 * and where the records leave a doubt, none is.
 */
#include "read/waits.h"

#include "read/trace.h"

#define WAKE_LIMIT (1U << 16)
#define CHAIN_BITS 12
/* The last writer may also go away unseen, by an exec or a signal. So an old close has ended no wait. */
#define CLOSE_TAKES_NS (250 * NS_PER_MS)

struct kept_wake {
    uint64_t key;
    uint64_t time;
    uint64_t earlier; /* the number of the next wake in its chain */
    uint32_t task;
    uint32_t signals;
    bool wakes_all;
    bool is_used;
    bool is_doubtful; /* it may have ended a wait that was given no waker */
};

struct waits {
    struct trace *trace;
    uint16_t wait_id;
    uint16_t wake_id;
    uint16_t fault_id;
    uint16_t usage_id;
    struct kept_wake *wakes; /* NULL until the first */
    uint64_t count;          /* they are numbered from 1 */
    uint64_t forgotten;      /* those up to this number came before a loss */
    uint64_t known_since;    /* no wake is missing from this time on */
    uint64_t chains[1 << CHAIN_BITS];
};

struct waits *waits_create(struct trace *trace)
{
    struct waits *waits = allocate_zeroed(1, sizeof *waits);
    waits->trace = trace;
    waits->wait_id = symbols_builtin_id(&trace->symbols, BUILTIN_WAIT_END);
    waits->wake_id = symbols_builtin_id(&trace->symbols, BUILTIN_WAKE);
    waits->fault_id = symbols_builtin_id(&trace->symbols, BUILTIN_PAGE_FAULT);
    waits->usage_id = symbols_builtin_id(&trace->symbols, BUILTIN_USAGE);
    return waits;
}

void waits_destroy(struct waits *waits)
{
    if (waits)
        free(waits->wakes);
    free(waits);
}

void waits_start_at(struct waits *waits, uint64_t time)
{
    waits->forgotten = waits->count;
    waits->known_since = time;
}

const char *wait_call_name(unsigned call)
{
#define X(number, name) [number] = #name,
    static const char *const names[] = {WAIT_CALLS(X)};
#undef X
    return call < COUNT_OF(names) ? names[call] : "syscall";
}

static uint64_t key_of(const struct waits *waits, const struct task *task, uint64_t object, unsigned action,
                       unsigned flags)
{
    uint64_t owner = flags & WAIT_IS_SHARED ? 0 : task->pid;
    uintptr_t recording = (uintptr_t)trace_recording_of(waits->trace, task->image);
    return hash_mix((action == WAKE_SIGNAL ? object >> 32 : object) ^ hash_mix(owner << 8 | action)) ^
           hash_mix(recording);
}

static void keep_wake(struct waits *waits, const struct event *event)
{
    struct wake_record record = {0};
    record_copy(event->record, &record, sizeof record);
    if (!waits->wakes)
        waits->wakes = allocate_zeroed(WAKE_LIMIT, sizeof *waits->wakes);
    uint64_t key = key_of(waits, event->task, record.object, record.action, record.flags);
    uint64_t *chain = &waits->chains[key >> (64 - CHAIN_BITS)];
    struct kept_wake *wake = &waits->wakes[++waits->count % WAKE_LIMIT];
    waits->known_since = max_u64(waits->known_since, wake->time);
    *wake = (struct kept_wake){.key = key,
                               .time = event->time,
                               .earlier = *chain,
                               .task = event->task->id,
                               .signals = record.action == WAKE_SIGNAL ? (uint32_t)record.object : UINT32_MAX,
                               .wakes_all = record.flags & WAIT_WAKES_ALL};
    *chain = waits->count;
}

/* The wakes of one object by other threads since a time. */
struct candidates {
    struct waits *waits;
    uint64_t key;
    uint64_t since;
    uint32_t signals;
    uint32_t waiter;
};

/* The candidate before `later`, or with NULL, the latest. */
static struct kept_wake *candidate_before(const struct candidates *candidates, const struct kept_wake *later)
{
    const struct waits *waits = candidates->waits;
    uint64_t number = later ? later->earlier : waits->chains[candidates->key >> (64 - CHAIN_BITS)];
    while (number > max_u64(waits->forgotten, excess_over(waits->count, WAKE_LIMIT))) {
        struct kept_wake *wake = &waits->wakes[number % WAKE_LIMIT];
        if (wake->time < candidates->since)
            break;
        if (wake->key == candidates->key && wake->task != candidates->waiter &&
            (wake->signals & candidates->signals))
            return wake;
        number = wake->earlier;
    }
    return NULL;
}

#define FOR_EACH_CANDIDATE(wake, candidates)                                                                 \
    for (struct kept_wake *wake = NULL; (wake = candidate_before(candidates, wake));)

/* The latest, if the same thread made all of them. */
static const struct kept_wake *only_waker(const struct candidates *candidates)
{
    const struct kept_wake *latest = candidate_before(candidates, NULL);
    FOR_EACH_CANDIDATE (wake, candidates)
        if (wake->task != latest->task)
            return NULL;
    return latest;
}

/* The earliest that has not ended another wait. `wakes` is how many there must be, if none is missing. */
static struct kept_wake *first_wake(const struct candidates *candidates, uint32_t wakes, bool skips_used)
{
    struct kept_wake *first = NULL;
    uint32_t seen = 0;
    FOR_EACH_CANDIDATE (wake, candidates) {
        first = skips_used && wake->is_used ? first : wake;
        seen++;
    }
    return seen >= wakes && (wakes || candidates->since >= candidates->waits->known_since) ? first : NULL;
}

/*
 * Among several waiters, each wake ends one wait, unless it wakes them all. If the wakes that are left over
 * come from different threads, nothing shows which one ended this wait, or which will end the next.
 */
static const struct kept_wake *share_of_wakes(const struct candidates *candidates, bool takes)
{
    struct kept_wake *chosen = NULL;
    bool is_unsure = false;
    FOR_EACH_CANDIDATE (wake, candidates) {
        if (wake->is_used)
            continue;
        if (!chosen || wake->wakes_all) {
            chosen = wake;
            is_unsure = false;
        }
        is_unsure |= wake->task != chosen->task || wake->is_doubtful;
    }
    if (!chosen || !takes)
        return is_unsure ? NULL : chosen;
    if (is_unsure)
        FOR_EACH_CANDIDATE (wake, candidates)
            wake->is_doubtful |= !wake->wakes_all;
    chosen->is_used = !chosen->wakes_all;
    return is_unsure ? NULL : chosen;
}

static const struct kept_wake *find_waker(const struct candidates *candidates,
                                          const struct wait_record *record, uint64_t end)
{
    const struct kept_wake *latest = candidate_before(candidates, NULL);
    if (!latest)
        return NULL;
    switch (record->action) {
    case WAKE_CLOSE:
        return timeline_duration(&candidates->waits->trace->timeline, excess_over(end, latest->time)) <
                       CLOSE_TAKES_NS
                   ? latest
                   : NULL;
    case WAKE_READ:
        return only_waker(candidates);
    case WAKE_SIGNAL: {
        if (record->flags & WAIT_RAN_HANDLER)
            return only_waker(candidates);
        struct kept_wake *first = first_wake(candidates, 0, true);
        if (first)
            first->is_used = true;
        return first;
    }
    case WAKE_NOTIFY:
    case WAKE_POST:
    case WAKE_FUTEX:
    case WAKE_WRITE:
        return record->flags & WAIT_WAS_ALONE ? first_wake(candidates, record->wakes, false)
                                              : share_of_wakes(candidates, record->kind != WAIT_POLL);
    default:
        return latest;
    }
}

/* Each hold is taken to last from the release before it, or from the start of the wait. */
static void find_longest_hold(const struct candidates *releases, struct wait *wait)
{
    uint64_t start = max_u64(releases->since, releases->waits->known_since);
    for (const struct kept_wake *release = candidate_before(releases, NULL), *earlier; release;
         release = earlier) {
        earlier = candidate_before(releases, release);
        uint64_t from = earlier ? earlier->time : start;
        if (excess_over(release->time, from) > wait->held_until - wait->held_from) {
            wait->holder = release->task;
            wait->held_from = from;
            wait->held_until = release->time;
        }
    }
}

static void take_wait(struct waits *waits, const struct event *event, struct wait *wait)
{
    struct wait_record record = {0};
    record_copy(event->record, &record, sizeof record);
    *wait = (struct wait){
        .kind = min_u64(record.kind, WAIT_OTHER),
        .call = wait_call_name(record.call),
        .begin = excess_over(event->time, ns_to_ticks(waits->trace->timeline.rate, record.wait_ns)),
        .end = event->time,
    };
    if (record.kind == WAIT_SLEEP && record.action == WAKE_NONE && record.object)
        wait->due =
            wait->begin + ns_to_ticks(waits->trace->timeline.rate, min_u64(record.object, record.wait_ns));
    if (record.action == WAKE_NONE || !trace_has_durations(waits->trace))
        return;
    struct candidates candidates = {
        .waits = waits,
        .key = key_of(waits, event->task, record.object, record.action, record.flags),
        .since = wait->begin,
        .signals = record.action == WAKE_SIGNAL ? (uint32_t)record.object : UINT32_MAX,
        .waiter = event->task->id,
    };
    const struct kept_wake *wake = find_waker(&candidates, &record, wait->end);
    if (!wake)
        return;
    wait->waker = wake->task;
    wait->woken_at = wake->time;
    if (record.mutex) {
        candidates.key = key_of(waits, event->task, record.mutex, WAKE_UNLOCK, record.flags);
        candidates.since = wake->time;
    }
    if (record.mutex || record.action == WAKE_UNLOCK)
        find_longest_hold(&candidates, wait);
}

enum wait_news waits_take(struct waits *waits, const struct event *event, union wait_details *details)
{
    if (event->kind == EVENT_LOST)
        waits_start_at(waits, max_u64(waits->known_since, event->time));
    if (event->kind != EVENT_RECORD || !event->function)
        return NEWS_NONE;
    if (event->function == waits->wake_id) {
        keep_wake(waits, event);
    } else if (event->function == waits->wait_id) {
        take_wait(waits, event, &details->wait);
        return NEWS_WAIT;
    } else if (event->function == waits->usage_id) {
        struct usage_record record = {0};
        record_copy(event->record, &record, sizeof record);
        details->usage = (struct thread_usage){record.cpu_ns, record.sleeps, record.preemptions,
                                               record.faults, record.is_exit};
        return NEWS_USAGE;
    }
    return event->function == waits->fault_id ? NEWS_FAULT : NEWS_NONE;
}
