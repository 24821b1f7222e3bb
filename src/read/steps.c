#include "read/steps.h"

#include "base/text.h"
#include "read/quality.h"
#include "shm/catalog.h"

#include <stdio.h>

static uint32_t pack(struct coverage coverage)
{
    return (uint32_t)coverage.reasons << 8 | coverage.level;
}

struct coverage steps_coverage(const struct steps *steps, uint32_t function)
{
    const struct id_map_cell *cell = id_map_find(&steps->coverages, function);
    return cell ? (struct coverage){(uint8_t)cell->value, (uint16_t)(cell->value >> 8)}
                : (struct coverage){0};
}

static void add_step(struct steps *steps, struct level_step step)
{
    ARRAY_PUSH(steps->all, step);
    uint16_t reason = step.cause == CAUSE_BACKLOG ? REASON_BACKLOG : REASON_BUDGET;
    struct coverage coverage =
        coverage_worse(steps_coverage(steps, step.function),
                       (struct coverage){step.level, step.level >= LEVEL_COUNTED ? reason : 0});
    if (!id_map_find(&steps->coverages, step.function))
        id_map_add(&steps->coverages, step.function, 0);
    id_map_find(&steps->coverages, step.function)->value = pack(coverage);
    steps->reasons |= coverage.reasons;
}

bool steps_add(struct steps *steps, uint32_t type, struct cursor payload)
{
    struct catalog_steps head;
    cursor_read(&payload, sizeof head, &head);
    for (struct catalog_step step; head.count-- && cursor_read(&payload, sizeof step, &step);) {
        if (!step.function || step.level >= LEVEL_COUNT || step.cause >= CAUSE_COUNT)
            return false;
        add_step(steps, (struct level_step){head.time, head.pid, step.function,
                                            type == CATALOG_DROPS ? LEVEL_OFF : step.level, step.cause});
    }
    return !payload.failed;
}

void steps_deinit(struct steps *steps)
{
    free(steps->all.items);
    id_map_deinit(&steps->coverages);
}

const char *level_name(enum call_level level)
{
    static const char *const names[LEVEL_COUNT] = {"timed", "untimed", "counted", "off"};
    return names[level];
}

const char *step_cause_name(enum step_cause cause)
{
    static const char *const names[CAUSE_COUNT] = {"the budget", "--light", "the recorder's backlog"};
    return names[cause];
}

char *steps_summary(const struct steps *steps, enum call_level from_level)
{
    bool has_acted[CAUSE_COUNT] = {0};
    for (size_t i = 0; i < steps->all.count; i++)
        has_acted[steps->all.items[i].cause] |= steps->all.items[i].level >= from_level;
    char causes[128] = "";
    for (enum step_cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (has_acted[cause])
            text_append(causes, sizeof causes, " and ", step_cause_name(cause));
    size_t functions[LEVEL_COUNT] = {0};
    for (size_t i = 0; i < steps->coverages.capacity; i++)
        if (steps->coverages.cells[i].id)
            functions[steps_coverage(steps, steps->coverages.cells[i].id).level]++;
    char levels[128] = "";
    for (enum call_level level = from_level; level < LEVEL_COUNT; level++) {
        const char *noun = functions[level] == 1 ? " function" : " functions";
        char part[64];
        snprintf(part, sizeof part, "%zu%s to %s", functions[level], *levels ? "" : noun, level_name(level));
        if (functions[level])
            text_append(levels, sizeof levels, ", ", part);
    }
    return *levels ? string_format("%s stepped down %s", causes, levels) : NULL;
}
