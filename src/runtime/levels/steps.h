/* The facts on each function, and the moves of its site between levels. For use under the runtime's lock. */
#pragma once

#include "runtime/levels/state.h"

#define FOR_EACH_FACTS(each)                                                                                 \
    for (struct call_facts *each = levels_state.facts + 1; each < levels_state.facts + levels_state.count;   \
         each++)

/* Makes room for the facts of all loaded functions, and for the tables. False without the memory. */
bool steps_prepare(void);
/* Forgets all facts. The sites return to their first levels when their choices are next applied. */
void steps_forget(void);

/* The number of the function's facts, which are made if need be. 0 for an id that cannot be the process's. */
uint32_t steps_number(uint32_t function);

/* The facts of the only function that has been seen to call this one, or NULL. */
static inline struct call_facts *steps_only_caller(const struct call_facts *facts)
{
    return facts->caller && facts->caller != MANY_CALLERS ? &levels_state.facts[facts->caller] : NULL;
}

/* Copies each site's state into its facts, with the calls since the last survey that a budget counts. */
void steps_survey(void);

/* These two say which level a cause wants. The first also sets `held_until_ns`, unless it is CAUSE_LIGHT. */
void steps_lower(struct call_facts *facts, enum step_cause cause, enum call_level level);
void steps_raise(struct call_facts *facts, enum step_cause cause, enum call_level level);
/* Wants the steps down that other processes have taken since the last call. */
void steps_follow_others(void);

struct steps_taken {
    uint32_t count;
    bool needs_switch; /* modules_switch() must follow */
};

/* Moves the sites to the levels that are wanted, and lists that in the catalog. If that is full, none moves.
 */
struct steps_taken steps_take(void);

/* Gives memory to the call counters of the process's threads. */
void steps_provide_counters(void);

/* level_cost(), for the hooks that the process uses. */
uint32_t steps_cost(enum call_level level);
