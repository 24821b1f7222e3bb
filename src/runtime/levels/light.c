#include "runtime/levels/light.h"

#include "runtime/levels/steps.h"

/* A function becomes untimed if this many calls took less than QUICK_NS on average. */
#define QUICK_NS 200
#define QUICK_CALLS 64
/* Each time that it has been moved back, it needs twice as many, so that it cannot keep changing. */
#define MOST_DOUBLINGS 8
/* Its timed sample moves it back by either of these. The gap to QUICK_NS allows for noise. */
#define SLOW_NS 400
#define SLOW_CALLS 16
#define VERY_SLOW_NS 4000
#define VERY_SLOW_CALLS 3

static void consider_timed(struct call_facts *facts)
{
    if (facts->evidence.count < (uint32_t)QUICK_CALLS << facts->slow_spells)
        return;
    if (timed_calls_mean(facts->evidence) < QUICK_NS)
        steps_lower(facts, CAUSE_LIGHT, LEVEL_UNTIMED);
    facts->evidence = (struct timed_calls){0};
}

static void consider_untimed(struct call_facts *facts)
{
    uint32_t count = facts->evidence.count;
    bool is_slow = count >= VERY_SLOW_CALLS &&
                   timed_calls_mean(facts->evidence) > (count < SLOW_CALLS ? VERY_SLOW_NS : SLOW_NS);
    if (is_slow) {
        steps_raise(facts, CAUSE_LIGHT, LEVEL_TIMED);
        facts->slow_spells += facts->slow_spells < MOST_DOUBLINGS;
    }
    if (is_slow || count >= SLOW_CALLS)
        facts->evidence = (struct timed_calls){0};
}

void light_round(void)
{
    FOR_EACH_FACTS(facts)
    {
        timed_calls_add(&facts->evidence, facts->sampled);
        if (facts->wanted[CAUSE_LIGHT] == LEVEL_TIMED)
            consider_timed(facts);
        else
            consider_untimed(facts);
    }
}
