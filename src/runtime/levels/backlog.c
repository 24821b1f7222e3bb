/*
 * An untimed call takes as much room as a timed one, so functions go straight to LEVEL_COUNTED. Their rates
 * come from the sample, which spares the hooks the budget's shared counts.
 */
#include "runtime/levels/backlog.h"

#include "runtime/core/runtime.h"
#include "runtime/levels/ranking.h"
#include "runtime/levels/steps.h"

/* Each time that the backlog has grown by this much, the records are cut again. */
#define GROWTH (BACKLOG_PARTS / 16)
/* They are cut by the first factor, or by the second once half of a ring waits. */
#define FIRST_CUT 2
#define LATER_CUT 8
/* Functions go back up when the recorder has not been behind for this long. */
#define CALM_NS (500 * NS_PER_MS)

static struct levels_state *const state = &levels_state;

uint32_t backlog_now(void)
{
    const struct buffer_mapping *mapping = runtime_current_buffer(runtime.functions.instance);
    uint32_t backlog = 0;
    for (uint32_t stream = 0; mapping && stream < mapping->buffer.streams; stream++) {
        const struct ring *ring = &mapping->items[stream].ring;
        uint64_t newest = ring_newest(ring);
        backlog = newest ? (uint32_t)max_u64(backlog, backlog_of(ring, newest)) : backlog;
    }
    return backlog;
}

static void cut(struct ranking *ranking, unsigned factor, struct sample_size sample)
{
    steps_survey();
    uint64_t calls = 0;
    FOR_EACH_FACTS(facts)
    {
        facts->calls = facts->sampled_calls;
        calls += facts->levels & ranking->needed_level ? facts->calls * ranking->costs[facts->level] : 0;
    }
    ranking->allowed = calls / factor;
    ranking->unsampled_ns = sample.timed_calls ? 0 : NS_PER_MS;
    ranking_lower(ranking);
}

void backlog_round(uint32_t backlog, const struct sample_size *sample)
{
    struct ranking ranking = {.cause = CAUSE_BACKLOG, .costs = {1, 1}, .needed_level = 1 << LEVEL_COUNTED};
    uint64_t now_ns = clock_read(NULL, CLOCK_MONOTONIC);
    state->backlog_at_cut = (uint32_t)min_u64(state->backlog_at_cut, backlog);
    if (backlog >= BACKLOG_BEHIND) {
        state->behind_at_ns = now_ns;
        if (backlog < min_u64(state->backlog_at_cut + GROWTH, BACKLOG_PARTS - GROWTH))
            return;
        state->backlog_at_cut = backlog;
        state->has_backlog_steps = true;
        cut(&ranking, backlog < BACKLOG_PARTS / 2 ? FIRST_CUT : LATER_CUT, sample ? *sample : sample_take());
    } else if (now_ns - state->behind_at_ns >= CALM_NS) {
        /* Only a try can tell how much the recorder can take now. */
        state->has_backlog_steps = false;
        FOR_EACH_FACTS(facts)
        {
            const struct call_facts *caller = steps_only_caller(facts);
            if (facts->wanted[CAUSE_BACKLOG] && facts->held_until_ns <= now_ns &&
                !(caller && caller->wanted[CAUSE_BACKLOG] && caller->held_until_ns > now_ns))
                steps_raise(facts, CAUSE_BACKLOG, LEVEL_TIMED);
            state->has_backlog_steps |= facts->wanted[CAUSE_BACKLOG];
        }
    }
}
