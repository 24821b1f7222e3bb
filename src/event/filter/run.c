/* Runs a compiled filter on a record. */
#include "event/filter/filter.h"
#include "event/glob.h"

static uint64_t number_for(const struct filter_test *test, struct event_record record,
                           const struct filter_context *context)
{
    switch (test->source) {
    case SOURCE_FIELD:
        return range_fits(test->offset, test->size, record.size)
                   ? integer_at(record.bytes + test->offset, test->size, test->is_signed)
                   : 0;
    case SOURCE_ID:
        return context->event;
    case SOURCE_TID:
        return context->tid;
    case SOURCE_CPU:
        return context->cpu;
    default:
        return 0;
    }
}

/*
 * The runtime may be recompiling this filter on another thread, with no lock, so `low` and `span` are each
 * read once and kept within `text`.
 */
static struct span operand_of(const struct filter *filter, const struct filter_test *test)
{
    size_t start = min_u64(LOAD(test->low), FILTER_TEXT_BYTES);
    return (struct span){filter->text + start, min_u64(LOAD(test->span), FILTER_TEXT_BYTES - start)};
}

static bool text_holds(const struct filter *filter, const struct filter_test *test,
                       struct event_record record, const struct filter_context *context)
{
    struct span text = test->source == SOURCE_COMM ? span_of(context->comm)
                                                   : record_field(record, test->offset, test->size,
                                                                  test->source == SOURCE_DYNAMIC_FIELD);
    text.length = span_find(text, '\0');
    struct span wanted = operand_of(filter, test);
    return test->check == CHECK_GLOB ? glob_matches(wanted, text) : spans_equal(wanted, text);
}

static bool holds(const struct filter *filter, const struct filter_test *test, struct event_record record,
                  const struct filter_context *context)
{
    switch (test->check) {
    case CHECK_RANGE:
        return number_for(test, record, context) - test->low <= test->span;
    case CHECK_REAL_RANGE:
        return real_rank(number_for(test, record, context), test->size) - test->low <= test->span;
    case CHECK_BITS:
        return number_for(test, record, context) & test->low;
    case CHECK_FUNCTION:
        return context->is_in_function &&
               context->is_in_function(context, operand_of(filter, test), number_for(test, record, context));
    default:
        return text_holds(filter, test, record, context);
    }
}

bool filter_accepts(const struct filter *filter, struct event_record record,
                    const struct filter_context *context)
{
    size_t at = 0;
    while (at < FILTER_MAX_TESTS)
        at = filter->tests[at].next[holds(filter, &filter->tests[at], record, context)];
    return at == FILTER_ACCEPT;
}
