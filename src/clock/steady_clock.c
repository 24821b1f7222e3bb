#include "clock/steady_clock.h"

#include "base/system_call.h"

#include <fcntl.h>

/* The smallest difference that counts as a step. Reading two clocks one after the other takes less. */
#define LEAST_STEP_NS NS_PER_MS
/*
 * The counter and the raw clock may come from different crystals, which drift by far less than 1 in this
 * many.
 */
#define DRIFT_PARTS 256
/* A coarse clock may be this late. */
#define COARSE_NS (20 * NS_PER_MS)
#define COMPARE_TICKS (UINT64_C(1) << 30)
#define ANCHOR_MAX_AGE_NS NS_PER_S
#define LEAST_SAMPLES 4
#define MOST_TRIES 16
#define UNDISTURBED_TICKS (UINT64_C(1) << 16)
/* Ends steady_rate()'s loop if another process keeps damaging the log. */
#define MOST_CALIBRATIONS 100000

static uint64_t distance(uint64_t a, uint64_t b)
{
    return min_u64(a - b, b - a);
}

bool clock_has_stepped(uint64_t wall_gap, uint64_t earlier_gap)
{
    return distance(wall_gap, earlier_gap) > LEAST_STEP_NS;
}

uint64_t clock_wall_gap(vdso_clock *vdso)
{
    uint64_t gap = 0;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        uint64_t mono = clock_read(vdso, CLOCK_MONOTONIC_COARSE);
        gap = clock_read(vdso, CLOCK_REALTIME_COARSE) - mono;
        if (clock_read(vdso, CLOCK_MONOTONIC_COARSE) - mono < LEAST_STEP_NS / 4)
            break;
    }
    return gap;
}

/* Gives the next number of the text, and passes over what comes before it. */
static uint64_t take_number(const char **text)
{
    bool is_negative = false;
    for (; **text && (**text < '0' || **text > '9'); ++*text)
        is_negative = **text == '-';
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint64_t)(**text - '0');
    return is_negative ? -number : number;
}

/*
 * Reads how far the process's time namespace has moved the clocks, and returns whether that has changed. The
 * file has seconds and nanoseconds, first for "monotonic" and then for "boottime".
 */
static bool read_shifts(struct steady_clock *clock)
{
    long fd = SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)"/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char text[96] = "";
    long size = SYSTEM_CALL(SYS_read, fd, (long)text, sizeof text - 1);
    SYSTEM_CALL(SYS_close, fd);
    if (size <= 0)
        return false;
    const char *rest = text;
    bool has_changed = false;
    uint64_t *shifts[] = {&clock->mono_shift, &clock->boot_shift};
    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        uint64_t shift = take_number(&rest) * NS_PER_S;
        shift += take_number(&rest);
        has_changed |= __atomic_exchange_n(shifts[i], shift, __ATOMIC_RELAXED) != shift;
    }
    return has_changed;
}

void steady_init(struct steady_clock *clock, struct steady_log *log, vdso_clock *vdso,
                 const bool *is_confined)
{
    const uint64_t never = UINT64_C(1) << 63;
    *clock = (struct steady_clock){
        .checked_at = never, .compared_at = never, .log = log, .vdso = vdso, .is_confined = is_confined};
    read_shifts(clock);
}

static bool is_confined(const struct steady_clock *clock)
{
    return clock->is_confined && LOAD(*clock->is_confined);
}

static uint64_t state_check(const struct steady_state *state)
{
    return hash_bytes(HASH_SEED, state, offsetof(struct steady_state, check));
}

/* Copies the current state, and returns its number. If it is damaged, the copy has only our own offset. */
static uint32_t load_state(const struct steady_clock *clock, struct steady_state *state)
{
    uint32_t current = 0;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        /* Pairs with the compare-exchange in publish(). */
        current = LOAD_ACQUIRE(clock->log->current);
        *state = clock->log->states[current % STEADY_STATES];
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (LOAD(clock->log->current) == current && state->check == state_check(state))
            return current;
    }
    *state = (struct steady_state){.offset = LOAD(clock->offset)};
    return current;
}

static bool publish(struct steady_log *log, uint32_t current, const struct steady_state *old,
                    struct steady_state *next)
{
    /* Processes that race to end this epoch all store the same values. */
    if (next->earlier_epochs != old->earlier_epochs)
        log->epochs[old->earlier_epochs % STEADY_EPOCHS] = old->epoch;
    uint32_t claim = FETCH_ADD(log->claimed, 1) + 1;
    if ((claim - current) % STEADY_STATES == 0 || LOAD(log->current) != current)
        return false;
    next->check = state_check(next);
    log->states[claim % STEADY_STATES] = *next;
    return __atomic_compare_exchange_n(&log->current, &current, claim, false, __ATOMIC_RELEASE,
                                       __ATOMIC_RELAXED);
}

/* Reads the clocks several times, and keeps the quickest reading, which nothing has interrupted. */
static struct clock_reading take_reading(const struct steady_clock *clock)
{
    struct clock_reading best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int tries = 0; tries < MOST_TRIES && (tries < LEAST_SAMPLES || narrowest > UNDISTURBED_TICKS);
         tries++) {
        uint64_t before = cpu_ticks();
        uint64_t mono = clock_read(clock->vdso, CLOCK_MONOTONIC);
        uint64_t raw = clock_read(clock->vdso, CLOCK_MONOTONIC_RAW);
        uint64_t boot = clock_read(clock->vdso, CLOCK_BOOTTIME);
        uint64_t wall = clock_read(clock->vdso, CLOCK_REALTIME);
        uint64_t width = cpu_ticks() - before;
        if (width >= narrowest)
            continue;
        narrowest = width;
        best = (struct clock_reading){before + width / 2,
                                      raw - LOAD(clock->mono_shift),
                                      mono - LOAD(clock->mono_shift),
                                      boot - LOAD(clock->boot_shift),
                                      wall,
                                      width};
    }
    return best;
}

static uint64_t wall_gap_of(const struct clock_reading *reading)
{
    return reading->wall_ns - reading->mono_ns;
}

static bool has_slept(const struct clock_reading *now, const struct clock_reading *earlier)
{
    return clock_has_stepped(now->boot_ns - now->mono_ns, earlier->boot_ns - earlier->mono_ns);
}

static struct tick_rate rate_of(const struct steady_state *state)
{
    return tick_rate_of(state->measured.ticks, state->measured.ns);
}

/* By how many ticks `now` may differ from what the anchor and the rate predict, if nothing has jumped. */
static uint64_t tolerance(const struct steady_state *state, const struct clock_reading *now)
{
    uint64_t elapsed = now->raw_ns - state->anchor.raw_ns;
    uint64_t of_rate =
        ns_to_ticks(tick_rate_of(state->measured_uncertainty + 1, state->measured.ns), elapsed);
    return state->anchor.uncertainty + now->uncertainty + of_rate +
           ns_to_ticks(rate_of(state), elapsed / DRIFT_PARTS + NS_PER_US);
}

struct steady_state steady_advance(struct steady_state state, struct clock_reading now)
{
    now.ticks += state.offset;
    if (!state.anchor.raw_ns)
        return (struct steady_state){.offset = state.offset, .anchor = now, .epoch = now};
    /* A reading is behind the anchor only in a process that cannot learn its time namespace's shifts. */
    if (now.raw_ns <= state.anchor.raw_ns)
        return state;

    uint64_t elapsed = now.raw_ns - state.anchor.raw_ns;
    bool was_suspended = has_slept(&now, &state.epoch);
    bool begins_epoch = was_suspended || clock_has_stepped(wall_gap_of(&now), wall_gap_of(&state.epoch));
    uint64_t expected = state.anchor.ticks + ns_to_ticks(rate_of(&state), elapsed);
    /*
     * If there was no suspend, a jump is any difference that the readings' errors cannot explain. It must be
     * taken out of the ticks. Readers take their rate from points on both sides of it, so it would otherwise
     * rescale every duration.
     */
    uint64_t jump = excess_over(distance(now.ticks, expected), was_suspended ? 0 : tolerance(&state, &now));
    uint64_t jump_ns = state.measured.ns ? ticks_to_ns(rate_of(&state), jump) : 0;
    if (jump_ns > LEAST_STEP_NS) {
        state.offset += expected - now.ticks;
        now.ticks = expected;
    } else if (!begins_epoch && elapsed < min_u64(state.measured.ns / 8, ANCHOR_MAX_AGE_NS)) {
        return state;
    } else if (!was_suspended && !jump_ns && now.ticks > state.anchor.ticks) {
        state.measured_uncertainty += state.anchor.uncertainty + now.uncertainty;
        state.measured.ticks += now.ticks - state.anchor.ticks;
        state.measured.ns += elapsed;
    }
    state.anchor = now;
    if (begins_epoch) {
        state.epoch = now;
        state.earlier_epochs++;
    }
    return state;
}

static uint64_t adopt(struct steady_clock *clock, uint64_t offset, uint64_t counter, uint64_t wall_gap)
{
    uint64_t earlier = __atomic_exchange_n(&clock->offset, offset, __ATOMIC_RELAXED);
    if (earlier != offset)
        STORE(clock->earlier_offset, earlier);
    /*
     * Pairs with steady_check()'s load of `wall_gap`: a thread that sees the new gap sees the new offset too.
     */
    STORE_RELEASE(clock->wall_gap, wall_gap);
    STORE(clock->compared_at, counter + offset);
    STORE(clock->checked_at, counter + offset);
    return counter + offset;
}

/*
 * For a process that must make no system call. The vDSO makes one for the exact clocks under some clock
 * sources, and never for the coarse ones. What they show is too rough to publish.
 */
static uint64_t compare_coarsely(struct steady_clock *clock)
{
    struct steady_state state;
    load_state(clock, &state);
    uint64_t counter = cpu_ticks();
    if (!clock->vdso)
        return adopt(clock, state.offset, counter, 0);
    uint64_t gap = clock_wall_gap(clock->vdso);
    uint64_t shift = LOAD(clock->mono_shift);
    if (!state.measured.ns || !clock_has_stepped(gap + shift, wall_gap_of(&state.epoch)))
        return adopt(clock, state.offset, counter, gap);
    if (!clock_has_stepped(gap, LOAD(clock->wall_gap)))
        return adopt(clock, LOAD(clock->offset), counter, gap);

    struct tick_rate rate = rate_of(&state);
    uint64_t mono = clock_read(clock->vdso, CLOCK_MONOTONIC_COARSE) - shift;
    uint64_t expected = state.anchor.ticks + ns_to_ticks(rate, excess_over(mono, state.anchor.mono_ns));
    bool has_jumped = ticks_to_ns(rate, distance(counter + state.offset, expected)) > COARSE_NS;
    return adopt(clock, has_jumped ? expected - counter : state.offset, counter, gap);
}

uint64_t steady_compare(struct steady_clock *clock)
{
    if (is_confined(clock))
        return compare_coarsely(clock);
    for (int tries = 1;; tries++) {
        struct steady_state old;
        uint32_t current = load_state(clock, &old);
        struct clock_reading now = take_reading(clock);
        struct steady_state next = steady_advance(old, now);
        /* A move to another time namespace looks like a jump. */
        bool is_news = next.offset != old.offset || next.earlier_epochs != old.earlier_epochs ||
                       now.raw_ns < old.anchor.raw_ns;
        bool is_settled = !(is_news && read_shifts(clock)) && (next.anchor.raw_ns == old.anchor.raw_ns ||
                                                               publish(clock->log, current, &old, &next));
        if (is_settled || tries == MOST_TRIES)
            return adopt(clock, next.offset, now.ticks, wall_gap_of(&now) - LOAD(clock->mono_shift));
    }
}

uint64_t steady_check(struct steady_clock *clock)
{
    /* If the gap is the same after the counter was read, no suspend came before that. */
    uint64_t gap = LOAD_ACQUIRE(clock->wall_gap);
    uint64_t ticks = cpu_ticks() + LOAD(clock->offset);
    if (ticks - LOAD(clock->compared_at) >= COMPARE_TICKS || (!clock->vdso && is_confined(clock)) ||
        clock_has_stepped(clock_wall_gap(clock->vdso), gap))
        return steady_compare(clock);
    STORE(clock->checked_at, ticks);
    return ticks;
}

uint64_t steady_ticks_at(const struct steady_clock *clock, uint64_t counter)
{
    uint64_t recent = LOAD(clock->checked_at);
    uint64_t after = counter + LOAD(clock->offset);
    uint64_t before = counter + LOAD(clock->earlier_offset);
    return distance(before, recent) < distance(after, recent) ? before : after;
}

struct tick_rate steady_rate(struct steady_clock *clock, uint64_t least_ns)
{
    struct steady_state state;
    load_state(clock, &state);
    for (int rounds = 0; state.measured.ns < least_ns && rounds < MOST_CALIBRATIONS; rounds++) {
        steady_compare(clock);
        load_state(clock, &state);
    }
    return rate_of(&state);
}

uint64_t steady_epoch_count(const struct steady_clock *clock)
{
    struct steady_state state;
    load_state(clock, &state);
    return state.anchor.raw_ns ? state.earlier_epochs + 1 : 0;
}

bool steady_epoch(const struct steady_clock *clock, uint64_t number, struct clock_reading *epoch)
{
    struct steady_state state;
    load_state(clock, &state);
    if (!state.anchor.raw_ns || state.earlier_epochs - number >= STEADY_EPOCHS)
        return false;
    *epoch = number == state.earlier_epochs ? state.epoch : clock->log->epochs[number % STEADY_EPOCHS];
    epoch->raw_ns += LOAD(clock->mono_shift);
    epoch->mono_ns += LOAD(clock->mono_shift);
    epoch->boot_ns += LOAD(clock->boot_shift);
    return true;
}
