/*
 * Each value of a field gives up to three conditions: equal, at least, and at most. Fisher's exact test says
 * how likely chance is to put so many slow calls among those that meet one, and that is multiplied by the
 * number of conditions that were tried.
 */
#include "analysis/why/predictors.h"

#include "base/name_table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define CHANCE 0.001
#define MOST_FIELDS 64
#define MOST_PREDICTORS 3
/* A condition must hold for this share of the slow calls, and for them this many times as often. */
#define LEAST_COVERAGE 0.25
#define LEAST_LIFT 1.5
/* A field that moves one way in this share of its steps is a counter or a clock. */
#define STEADY_SHARE 0.9

struct observation {
    const struct subject_field *field;
    bool is_slow;
};

struct field_observations {
    ARRAY(struct observation) all;
    /* From each of the other calls to the next. */
    uint64_t rises;
    uint64_t falls;
};

struct candidate_condition {
    const struct subject_field *value;
    const char *relation;
    uint64_t slow;
    uint64_t others;
    double log_chance;
};

struct condition_search {
    uint64_t slow;
    uint64_t others;
    double tried;
    struct candidate_condition best;
};

static int compare_values(const struct subject_field *first, const struct subject_field *second)
{
    if (first->text && second->text)
        return strcmp(first->text, second->text);
    if (first->text || second->text)
        return first->text ? 1 : -1;
    return (first->number > second->number) - (first->number < second->number);
}

static int compare_observations(const void *a, const void *b)
{
    return compare_values(((const struct observation *)a)->field, ((const struct observation *)b)->field);
}

static double log_choose(double n, double k)
{
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
}

static double log_fisher(const struct condition_search *search, double slow, double others)
{
    double all_slow = (double)search->slow;
    double all_others = (double)search->others;
    double first = log_choose(all_slow, slow) + log_choose(all_others, others) -
                   log_choose(all_slow + all_others, slow + others);
    /* The terms fall ever faster, so a geometric series bounds their sum. */
    double ratio = (all_slow - slow) * others / ((slow + 1) * (all_others - others + 1));
    return ratio < 1 ? first - log1p(-ratio) : 0;
}

static void try_condition(struct condition_search *search, struct candidate_condition condition)
{
    double coverage = (double)condition.slow / (double)search->slow;
    search->tried++;
    if (coverage < LEAST_COVERAGE ||
        coverage < LEAST_LIFT * (double)condition.others / (double)search->others)
        return;
    condition.log_chance = log_fisher(search, (double)condition.slow, (double)condition.others);
    if (condition.log_chance < search->best.log_chance)
        search->best = condition;
}

/* A bound on a counter says only when the calls were slow, and slow calls come in bursts by chance. */
static bool takes_bounds(const struct field_observations *field, const struct subject_field *value)
{
    uint64_t steps = field->rises + field->falls;
    bool is_steady = steps && (double)max_u64(field->rises, field->falls) >= STEADY_SHARE * (double)steps;
    return !value->text && value->kind != FIELD_POINTER && !is_steady;
}

static void search_field(struct condition_search *search, struct field_observations *field)
{
    const struct observation *items = field->all.items;
    qsort(field->all.items, field->all.count, sizeof *items, compare_observations);
    uint64_t numbers[2] = {0};
    uint64_t below[2] = {0};
    for (size_t i = 0; i < field->all.count; i++)
        numbers[items[i].is_slow] += !items[i].field->text;
    for (size_t first = 0, end = 0; first < field->all.count; first = end) {
        const struct subject_field *value = items[first].field;
        uint64_t equal[2] = {0};
        for (; end < field->all.count && compare_values(items[end].field, value) == 0; end++)
            equal[items[end].is_slow]++;
        /* A bound that no slow call lies on is never the best, but chance could have put one there. */
        search->tried += equal[true] ? 0 : 3;
        if (equal[true])
            try_condition(search,
                          (struct candidate_condition){value, "==", equal[true], .others = equal[false]});
        if (equal[true] && takes_bounds(field, value)) {
            try_condition(search, (struct candidate_condition){value, ">=", numbers[true] - below[true],
                                                               .others = numbers[false] - below[false]});
            try_condition(search, (struct candidate_condition){value, "<=", below[true] + equal[true],
                                                               .others = below[false] + equal[false]});
        }
        below[false] += equal[false];
        below[true] += equal[true];
    }
}

static char *condition_text(const struct candidate_condition *condition)
{
    const struct subject_field *value = condition->value;
    if (value->text)
        return string_format("%s == \"%s\"", value->name, value->text);
    if (value->kind == FIELD_POINTER)
        return string_format("%s == 0x%" PRIx64, value->name, (uint64_t)value->number);
    return string_format(value->kind == FIELD_REAL ? "%s %s %Lg" : "%s %s %.0Lf", value->name,
                         condition->relation, value->number);
}

static void observe(struct field_observations *fields, struct name_table *names,
                    const struct call_list *calls, bool is_slow)
{
    for (size_t i = 0; i < calls->all.count; i++) {
        const struct subject_call *call = calls->all.items[i];
        uint64_t seen = 0;
        for (const struct subject_field *value = call->fields.items;
             value < call->fields.items + call->fields.count; value++) {
            uint32_t number = name_table_number(names, span_of(value->name));
            if (number >= MOST_FIELDS || (seen >> number & 1) || isnan(value->number))
                continue;
            seen |= UINT64_C(1) << number;
            struct field_observations *field = &fields[number];
            int order = !is_slow && field->all.count
                            ? compare_values(value, field->all.items[field->all.count - 1].field)
                            : 0;
            field->rises += order > 0;
            field->falls += order < 0;
            ARRAY_PUSH(field->all, (struct observation){value, is_slow});
        }
    }
}

static int compare_predictors(const void *a, const void *b)
{
    const struct predictor *first = a;
    const struct predictor *second = b;
    if (first->log_chance != second->log_chance)
        return first->log_chance < second->log_chance ? -1 : 1;
    return strcmp(first->field, second->field);
}

static void keep_first(struct predictors *predictors, size_t count)
{
    while (predictors->all.count > count) {
        struct predictor *last = &predictors->all.items[--predictors->all.count];
        free(last->field);
        free(last->condition);
    }
}

void predictors_init(struct predictors *predictors, const struct call_list *slow,
                     const struct call_list *others)
{
    *predictors = (struct predictors){.slow = slow->all.count, .others = others->all.count};
    if (!predictors->slow || !predictors->others)
        return;
    struct field_observations fields[MOST_FIELDS] = {0};
    struct name_table names = {0};
    observe(fields, &names, others, false);
    observe(fields, &names, slow, true);
    struct condition_search search = {predictors->slow, .others = predictors->others};
    for (struct field_observations *field = fields; field < fields + MOST_FIELDS; field++) {
        search.best = (struct candidate_condition){0};
        if (field->all.count)
            search_field(&search, field);
        if (search.best.value)
            ARRAY_PUSH(predictors->all,
                       (struct predictor){string_copy(search.best.value->name), condition_text(&search.best),
                                          search.best.slow, search.best.others, search.best.log_chance});
        free(field->all.items);
    }
    name_table_deinit(&names);
    if (predictors->all.count)
        qsort(predictors->all.items, predictors->all.count, sizeof *predictors->all.items,
              compare_predictors);
    size_t count = 0;
    while (count < min_u64(predictors->all.count, MOST_PREDICTORS) &&
           predictors->all.items[count].log_chance + log(search.tried) < log(CHANCE))
        count++;
    keep_first(predictors, count);
}

void predictors_deinit(struct predictors *predictors)
{
    keep_first(predictors, 0);
    free(predictors->all.items);
}
