#include "event/hist/actions.h"

#include "event/hist/sealed.h"
#include "event/synthetic/generate.h"

struct hist_parameters {
    const struct hist_value *values;
    const uint8_t *steps;
};

static struct synthetic_value parameter_value(const void *context, size_t field)
{
    const struct hist_parameters *parameters = context;
    struct hist_value value = parameters->values[parameters->steps[field]];
    return hist_has_bytes(value.head) ? (struct synthetic_value){0, {value.bytes, value.head.length}}
                                      : (struct synthetic_value){value.number, {"", 0}};
}

/* A synthetic event cannot say that a number is missing, and 0 would be wrong. So it counts as a lost record.
 */
static void generate_event(const struct hist_hit *hit, const struct hist_compiled_action *action)
{
    struct hist_parameters parameters = {hit->values, &hit->program->parameters[action->first_parameter]};
    for (size_t i = 0; i < action->parameter_count; i++) {
        if (UNLIKELY(hit->values[parameters.steps[i]].head.flags & HIST_LACKS_NUMBER)) {
            FETCH_ADD(hit->firing->instance.head->dropped, 1);
            return;
        }
    }
    synthetic_generate(hit->firing, action->synthetic_key, parameter_value, &parameters);
}

static __attribute__((noinline)) void save_fields(const struct hist_hit *hit, size_t index)
{
    const struct hist_compiled_action *action = &hit->program->actions[index];
    struct hist_room room = hit->program->layout.tracks[index];
    struct hist_value saved[1 + HIST_MAX_SAVED];
    saved[0] = hit->values[action->tracked];
    for (size_t i = 0; i < action->parameter_count; i++)
        saved[1 + i] = hist_hit_cell(hit, FIRST_SAVED_CELL + i);
    track_save(hit->entry + room.at, room.words, saved, 1 + action->parameter_count);
}

/* A snapshot is for a value that is new to the whole table, and not only to its entry. */
static __attribute__((noinline)) void ask_for_snapshot(const struct hist_hit *hit, size_t index)
{
    const struct hist_program *program = hit->program;
    const struct hist_compiled_action *action = &program->actions[index];
    struct hist_room room = program->layout.snapshots[index];
    struct hist_value cause[1 + HIST_MAX_KEYS + 1] = {hit->values[action->tracked]};
    struct firing *firing = hit->firing;
    if (!snapshot_is_possible(&firing->instance) ||
        !track_update(hit->bank + room.at, *cause, action->handler == HANDLER_ONCHANGE))
        return;
    size_t count = 1;
    for (size_t i = 0; i < program->layout.table.key_count; i++)
        cause[count++] = hist_hit_cell(hit, FIRST_KEY_CELL + i);
    cause[count++] = hist_thread_name(firing);
    track_save(hit->bank + room.at, room.words, cause, count);
    bool is_ranked = program->ranks_snapshots && action->handler == HANDLER_ONMAX;
    firing->wants_snapshot[is_ranked ? SNAPSHOT_WORST : SNAPSHOT_NUMBERED] = true;
    if (is_ranked)
        firing->new_maximum = cause->number;
}

/* onmatch needs no test here: the hit has found all the variables that the trigger reads. */
static bool is_due(const struct hist_hit *hit, size_t index)
{
    const struct hist_compiled_action *action = &hit->program->actions[index];
    if (action->handler == HANDLER_ONMATCH)
        return true;
    struct hist_value value = hit->values[action->tracked];
    return value.head.kind == HIST_INTEGER && track_update(hit->entry + hit->program->layout.tracks[index].at,
                                                           value, action->handler == HANDLER_ONCHANGE);
}

void hist_run_actions(const struct hist_hit *hit)
{
    const struct hist_program *program = hit->program;
    for (size_t i = 0; i < program->action_count; i++) {
        const struct hist_compiled_action *action = &program->actions[i];
        if (!is_due(hit, i))
            continue;
        if (action->deed == DEED_SAVE)
            save_fields(hit, i);
        else if (action->deed == DEED_SNAPSHOT)
            ask_for_snapshot(hit, i);
        else
            generate_event(hit, action);
    }
}
