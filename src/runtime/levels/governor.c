/*
 * The control thread works in *rounds*. They follow each other closely while levels are changing, and then
 * ever more seldom. A function that turns hot meanwhile fills sub-buffers, and the writers wake the thread
 * after a number of those. So it reacts within milliseconds, and yet costs a quiet program almost nothing.
 *
 * A process that has forked also takes the steps down that other processes have taken. Otherwise each of many
 * short-lived children would pay to find the same ones.
 */
#include "runtime/levels/governor.h"

#include "runtime/core/confinement.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/levels/backlog.h"
#include "runtime/levels/budget.h"
#include "runtime/levels/light.h"
#include "runtime/levels/steps.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/modules.h"

/* A round comes after this much time or this many bytes of records. Both double while nothing changes. */
#define SHORTEST_PAUSE_NS NS_PER_MS
#define LONGEST_PAUSE_NS (250 * NS_PER_MS)
#define FEWEST_PAUSE_BYTES (64 * KB)
#define MOST_PAUSE_BYTES (2 * MB)
/* Under a budget, the most is this for each percent, which is about half a millisecond of timed calls. */
#define PAUSE_BYTES_PER_PERCENT (256 * KB)

#define MOST_ROUNDS_PUT_OFF 12
/*
 * The jumps are switched in the round of a step, and in a later one, since a call that was open at the first
 * may have needed its function's patches to stay.
 */
#define SWITCHING_ROUNDS (1 | 1 << 4)

static struct levels_state *const state = &levels_state;

static bool is_light(void)
{
    const struct settings *settings = function_settings();
    return (settings->options & OPTION_LIGHT) && !settings_time_every_call(settings) &&
           settings->buffer.clock.source != TICKS_COUNTER;
}

static bool minds_backlog(void)
{
    return runtime.lossy && settings_allow_counted(top_settings());
}

bool governor_is_needed(void)
{
    return top_settings()->budget || is_light() || minds_backlog();
}

uint32_t governor_wake_bit(void)
{
    return 1U << LOAD(process.pid) % 32;
}

/* A hook gets here, and makes a system call: at most one for each sub-buffer, and none that can block. */
void governor_note_sub_buffer(const struct ring *ring, uint64_t commit)
{
    uint32_t bits = 0;
    if (LOAD(state->counts_bytes) &&
        FETCH_ADD(state->bytes_until_round, -(int64_t)ring->sub_bytes) <= ring->sub_bytes)
        bits = governor_wake_bit();
    if (LOAD(state->minds_backlog)) {
        uint64_t number = LOAD(ring_current(ring, commit)->number);
        uint32_t backlog = backlog_of(ring, number);
        /* Every process that writes to the ring has a part in this. */
        if (backlog >= BACKLOG_BEHIND &&
            (backlog >= BACKLOG_PARTS || backlog / 2 != backlog_of(ring, number - 1) / 2))
            bits = UINT32_MAX;
    }
    if (bits && !confinement_is_likely())
        futex_wake_some(&runtime.trail.header->generation, bits);
}

static void begin(uint32_t parts)
{
    state->birth = process.birth;
    state->catalog_seen = LOAD(runtime.trail.header->catalog_bytes);
    state->pause_ns = SHORTEST_PAUSE_NS;
    state->pause_bytes = FEWEST_PAUSE_BYTES;
    if (parts)
        budget_begin(parts);
}

/*
 * The budget's round looks at every site. It waits until the program has earned that by running, and has made
 * enough calls to go by.
 */
static bool budget_is_due(void)
{
    return LOAD(state->bytes_until_round) <= 0 || budget_time_used() >= state->pause_ns / 2 ||
           ++state->rounds_put_off > MOST_ROUNDS_PUT_OFF;
}

/* Returns whether the next round should come soon. */
static bool choose_levels(uint32_t parts, uint32_t backlog)
{
    struct sample_size size;
    const struct sample_size *sample = NULL;
    if (is_light() || backlog >= BACKLOG_BEHIND) {
        size = sample_take();
        sample = &size;
    }
    if (is_light())
        light_round();
    bool is_urgent = false;
    if (parts && budget_is_due()) {
        state->rounds_put_off = 0;
        is_urgent = budget_round(parts, sample);
    }
    if (minds_backlog())
        backlog_round(backlog, sample);
    if (state->parent_birth == process.birth)
        steps_follow_others();
    return is_urgent;
}

static void plan_next_round(uint32_t parts, bool is_urgent)
{
    uint64_t most_bytes =
        parts ? max_u64(parts / (BUDGET_PARTS / 100), 1) * PAUSE_BYTES_PER_PERCENT : UINT32_MAX;
    most_bytes = is_light() ? min_u64(most_bytes, MOST_PAUSE_BYTES) : most_bytes;
    state->pause_ns = is_urgent ? SHORTEST_PAUSE_NS : min_u64(2 * state->pause_ns, LONGEST_PAUSE_NS);
    state->pause_bytes = is_urgent ? FEWEST_PAUSE_BYTES : min_u64(2 * state->pause_bytes, most_bytes);
    STORE(state->bytes_until_round, (int64_t)state->pause_bytes);
}

uint64_t governor_round(void)
{
    bool may_run = choice_hooks_any() && !LOAD(runtime.confined) && !LOAD(runtime.clock_lost);
    uint32_t parts = top_settings()->budget;
    bool has_rounds = may_run && (parts || is_light());
    uint32_t backlog = may_run && minds_backlog() ? backlog_now() : 0;
    STORE(state->counts_bytes, has_rounds);
    STORE(state->minds_backlog, may_run && minds_backlog());
    if (!has_rounds && backlog < BACKLOG_BEHIND && !(may_run && state->has_backlog_steps))
        return 0;

    runtime_lock();
    struct steps_taken taken = {0};
    bool is_urgent = false;
    if (steps_prepare()) {
        if (state->birth != process.birth)
            begin(parts);
        is_urgent = choose_levels(parts, backlog);
        taken = steps_take();
        steps_provide_counters();
    }
    plan_next_round(parts, is_urgent || (taken.count && is_light()));
    uint64_t pause_ns = state->pause_ns;
    state->switches_due = state->switches_due >> 1 | (taken.needs_switch ? SWITCHING_ROUNDS : 0);
    bool switches = state->switches_due & 1;
    runtime_unlock();
    if (switches)
        modules_switch();
    return pause_ns;
}

void governor_follow_settings(void)
{
    uint64_t key = active_settings(TOP_INSTANCE) ? (uint64_t)runtime.join_count << 33 |
                                                       (uint64_t)is_light() << 32 | top_settings()->budget
                                                 : 0;
    if (key != state->settings_key) {
        steps_forget();
        state->birth = 0;
    }
    state->settings_key = key;
}

void governor_after_fork_in_parent(void)
{
    state->parent_birth = process.birth;
}
