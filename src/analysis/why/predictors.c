/*
 * Each value of a field gives up to three conditions: equal, at least, and at most. Fisher's exact test says
 * how likely chance is to put so many slow calls among those that meet one, and that is multiplied by the
 * number of conditions that were tried.
 */
#include "analysis/why/predictors.h"

#include "base/name_table.h"
#include "base/text.h"
#include "read/field_names.h"
#include "read/record_fields.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define CHANCE 0.001
#define MOST_FIELDS 64
#define MOST_PREDICTORS 3
/* A condition must hold for this share of the slow calls, and for them this many times as often. */
#define LEAST_COVERAGE 0.25
#define LEAST_LIFT 1.5
/* A field that passes all its earlier values, one way, in this share of its steps is a counter or a clock. */
#define STEADY_SHARE 0.5
/* Without debug information, a register that holds less than this is taken for a number. */
#define LEAST_ADDRESS 0x400000

struct observation {
    double rounded; /* a number's value, by which two differ unless they are large integers */
    uint64_t bits;  /* an integer's; or for a text, its number among the texts */
    uint8_t kind;   /* an enum field_kind */
    bool is_slow;
};

struct field_observations {
    ARRAY(struct observation) all;
    /* Of the other calls, in order of time: how often it has changed, and been the most or the least so far.
     */
    uint64_t steps;
    uint64_t rises;
    uint64_t falls;
    struct observation most;
    struct observation least;
};

struct observer {
    struct name_table names;
    struct name_table texts;
    struct field_observations fields[MOST_FIELDS]; /* by the number of a name */
    uint64_t seen;                                 /* a bit for each that the call has had */
    bool is_slow;
};

struct candidate_condition {
    const struct observation *value;
    const char *relation;
    uint64_t slow;
    uint64_t others;
    double log_chance;
};

struct condition_search {
    /* Only the calls that have the field count, since slow ones may be likelier to have it. */
    uint64_t slow;
    uint64_t others;
    double tried;
    struct candidate_condition best;
};

static int compare_observations(const void *a, const void *b)
{
    const struct observation *first = a;
    const struct observation *second = b;
    if ((first->kind == FIELD_TEXT) != (second->kind == FIELD_TEXT))
        return first->kind == FIELD_TEXT ? 1 : -1;
    if (first->rounded != second->rounded)
        return first->rounded > second->rounded ? 1 : -1;
    return (first->bits > second->bits) - (first->bits < second->bits);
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
static bool takes_bounds(const struct field_observations *field, const struct observation *value)
{
    bool is_steady =
        field->steps && (double)max_u64(field->rises, field->falls) > STEADY_SHARE * (double)field->steps;
    return value->kind != FIELD_TEXT && value->kind != FIELD_POINTER && !is_steady;
}

static void search_field(struct condition_search *search, struct field_observations *field)
{
    const struct observation *items = field->all.items;
    qsort(field->all.items, field->all.count, sizeof *items, compare_observations);
    uint64_t numbers[2] = {0};
    uint64_t below[2] = {0};
    search->slow = 0;
    for (size_t i = 0; i < field->all.count; i++) {
        numbers[items[i].is_slow] += items[i].kind != FIELD_TEXT;
        search->slow += items[i].is_slow;
    }
    search->others = field->all.count - search->slow;
    if (!search->slow || !search->others)
        return;
    for (size_t first = 0, end = 0; first < field->all.count; first = end) {
        const struct observation *value = &items[first];
        uint64_t equal[2] = {0};
        for (; end < field->all.count && compare_observations(&items[end], value) == 0; end++)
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

static char *condition_text(const struct observer *observer, const char *name,
                            const struct candidate_condition *condition)
{
    const struct observation *value = condition->value;
    if (value->kind == FIELD_TEXT)
        return string_format("%s == %s", name, observer->texts.names.items[value->bits]);
    if (value->kind == FIELD_POINTER)
        return string_format("%s == 0x%" PRIx64, name, value->bits);
    if (value->kind == FIELD_REAL)
        return string_format("%s %s %g", name, condition->relation, value->rounded);
    return string_format(value->kind == FIELD_SIGNED ? "%s %s %" PRId64 : "%s %s %" PRIu64, name,
                         condition->relation, value->bits);
}

static void take_value(void *context, const struct field_value *value)
{
    struct observation *observation = context;
    observation->kind = value->is_hexadecimal && value->bits >= LEAST_ADDRESS ? FIELD_POINTER : value->kind;
    observation->bits = value->kind == FIELD_REAL ? 0 : value->bits;
    observation->rounded = value->kind == FIELD_SIGNED ? (double)(int64_t)value->bits : (double)value->bits;
    if (value->kind == FIELD_REAL)
        observation->rounded = value->real;
    if (value->kind == FIELD_TEXT || value->is_boolean)
        *observation = (struct observation){.kind = FIELD_TEXT};
}

static void follow_trend(struct field_observations *field, const struct observation *next)
{
    if (!field->all.count) {
        field->most = field->least = *next;
        return;
    }
    field->steps += compare_observations(next, &field->all.items[field->all.count - 1]) != 0;
    if (compare_observations(next, &field->most) > 0) {
        field->most = *next;
        field->rises++;
    } else if (compare_observations(next, &field->least) < 0) {
        field->least = *next;
        field->falls++;
    }
}

static void observe_field(void *context, const struct call_field *field)
{
    struct observer *observer = context;
    uint32_t number = name_table_number(&observer->names, span_of(field->name));
    struct observation observation = {.rounded = NAN};
    if (number < MOST_FIELDS && !(observer->seen >> number & 1))
        record_visit_field(field->type, field->field, field->record, take_value, &observation);
    if (isnan(observation.rounded))
        return;
    observer->seen |= UINT64_C(1) << number;
    observation.is_slow = observer->is_slow;
    if (observation.kind == FIELD_TEXT) {
        AUTO_FREE char *text = call_field_text(field);
        observation.bits = name_table_number(&observer->texts, span_of(text));
    }
    struct field_observations *earlier = &observer->fields[number];
    if (!observer->is_slow)
        follow_trend(earlier, &observation);
    ARRAY_PUSH(earlier->all, observation);
}

static void observe(struct observer *observer, struct symbols *symbols, const struct call_list *calls,
                    bool are_slow)
{
    observer->is_slow = are_slow;
    for (size_t i = 0; i < calls->all.count; i++) {
        observer->seen = 0;
        kept_fields_visit(calls->all.items[i]->fields, symbols, observe_field, observer);
    }
}

static int compare_predictors(const void *a, const void *b)
{
    const struct predictor *first = a;
    const struct predictor *second = b;
    if (first->log_chance != second->log_chance)
        return first->log_chance < second->log_chance ? -1 : 1;
    if (first->is_indirect != second->is_indirect)
        return first->is_indirect ? 1 : -1;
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

void predictors_init(struct predictors *predictors, struct symbols *symbols, const struct call_list *slow,
                     const struct call_list *others)
{
    *predictors = (struct predictors){.slow = slow->all.count, .others = others->all.count};
    if (!predictors->slow || !predictors->others)
        return;
    struct observer observer = {0};
    observe(&observer, symbols, others, false);
    observe(&observer, symbols, slow, true);
    struct condition_search search = {0};
    for (size_t i = 0; i < MOST_FIELDS; i++) {
        search.best = (struct candidate_condition){0};
        if (observer.fields[i].all.count)
            search_field(&search, &observer.fields[i]);
        if (search.best.value) {
            AUTO_FREE char *spelling = field_name_in_source(symbols, observer.names.names.items[i]);
            char *name = text_escape(spelling);
            bool is_indirect =
                search.best.value->kind == FIELD_POINTER || span_starts_with(span_of(name), "retval");
            ARRAY_PUSH(predictors->all,
                       (struct predictor){name, condition_text(&observer, name, &search.best),
                                          search.best.slow, search.best.others, search.best.log_chance,
                                          is_indirect});
        }
        free(observer.fields[i].all.items);
    }
    name_table_deinit(&observer.names);
    name_table_deinit(&observer.texts);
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
