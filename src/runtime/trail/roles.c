#include "runtime/trail/roles.h"

#include "runtime/hooks/secondary.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/state.h"

static struct applied_settings *const applied = &trail_state.applied;

static unsigned graphs_among(unsigned instances)
{
    FOR_EACH_SLOT (index, instances)
        if (runtime.instances[index].settings->tracer.calls != CALLS_AS_GRAPH)
            instances &= ~(1U << index);
    return instances;
}

/*
 * Until the functions have been patched again, their hooks record the old primary instance's choice in the
 * new one. So the role moves only when it must, and an instance that has just stopped keeps it for one more
 * round, in which its hooks are taken out.
 */
static uint8_t choose_primary(unsigned hooking)
{
    FOR_EACH_SLOT (index, hooking)
        if (settings_must_be_primary(runtime.instances[index].settings))
            return (uint8_t)index;
    uint8_t current = runtime.functions.instance;
    if (runtime.joined && hooking && ((hooking | applied->hooking) >> current & 1))
        return current;
    unsigned best = graphs_among(hooking) ? graphs_among(hooking) : hooking;
    return best ? (uint8_t)__builtin_ctz(best) : TOP_INSTANCE;
}

struct roles roles_choose(unsigned hooking)
{
    struct roles roles = {.primary = choose_primary(hooking)};
    applied->hooking = (uint8_t)hooking;
    roles.primary_is_idle = !(hooking >> roles.primary & 1);
    roles.secondaries = (uint8_t)(hooking & ~(1U << roles.primary));
    unsigned graphs = graphs_among(roles.secondaries);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        bool is_graph = graphs >> index & 1;
        if (is_graph && secondary_prepare_graph(index) < 0)
            apply_note_failure(APPLY_NO_MEMORY);
        else if (is_graph)
            roles.secondary_graphs |= (uint8_t)(1U << index);
        uint64_t hash = is_graph ? settings_hash_for_frames(HASH_SEED, runtime.instances[index].settings) : 0;
        if (hash != applied->graph_hashes[index])
            FETCH_ADD(runtime.instances[index].graph_epoch, 1);
        applied->graph_hashes[index] = hash;
    }
    return roles;
}

bool roles_are_provisional(void)
{
    return applied->hooking && !(applied->hooking >> runtime.functions.instance & 1);
}
