/*
 * Compiles a filter's text by recursive descent. The error messages, and the columns of their carets, are
 * those of Linux 6.12.
 */
#include "event/field_symbols.h"
#include "event/filter/filter.h"
#include "event/filter/number.h"

#include <errno.h>
#include <string.h>

/*
 * A set of branches whose targets are not known yet. Bit 2 * test + outcome stands for that outcome of that
 * test.
 */
typedef unsigned __int128 branches;

struct exits {
    branches when[2]; /* those taken when the expression is false, and when it is true */
};

struct compiler {
    struct filter *filter;
    const struct event_format *format;
    struct span text;
    size_t at;
    size_t text_used;
    struct filter_failure *failure;
};

static bool fail_at_column(struct compiler *compiler, const char *message, size_t column)
{
    *compiler->failure = (struct filter_failure){message, min_u64(column, compiler->text.length), false};
    return false;
}

/* The kernel's caret is one column past the error, unless the error is at the very start. */
static bool fail(struct compiler *compiler, const char *message, size_t at)
{
    return fail_at_column(compiler, message, at + (at > 0));
}

static char peek(const struct compiler *compiler)
{
    return compiler->at < compiler->text.length ? compiler->text.start[compiler->at] : '\0';
}

static void skip_blanks(struct compiler *compiler)
{
    while (is_blank(peek(compiler)))
        compiler->at++;
}

static bool take(struct compiler *compiler, const char *mark)
{
    skip_blanks(compiler);
    bool found = span_starts_with(span_after(compiler->text, compiler->at), mark);
    compiler->at += found ? strlen(mark) : 0;
    return found;
}

static bool check_pairs(struct compiler *compiler)
{
    size_t opened[FILTER_MAX_NESTING];
    size_t depth = 0;
    for (size_t at = 0; at < compiler->text.length; at++) {
        char c = compiler->text.start[at];
        if (c == '"' || c == '\'') {
            size_t end = at + 1 + span_find(span_after(compiler->text, at + 1), c);
            if (end == compiler->text.length)
                return fail_at_column(compiler, "Missing matching quote", at);
            at = end;
        } else if (c == '(') {
            if (depth == FILTER_MAX_NESTING)
                return fail_at_column(compiler, "Too many '('", at);
            opened[depth++] = at;
        } else if (c == ')' && !depth--) {
            return fail_at_column(compiler, "Too few '('", at);
        }
    }
    return !depth || fail_at_column(compiler, "Too many '('", opened[depth - 1]);
}

/* Fills in where the test's value comes from, and returns the field that describes it, or NULL. */
static const struct catalog_field *find_field(struct compiler *compiler, struct span name,
                                              struct filter_test *test)
{
    static const struct catalog_field number = {.size = 4, .item_size = 4, .kind = FTRAIL_KIND_SIGNED};
    static const struct catalog_field text = {.item_size = 1, .shape = FTRAIL_SHAPE_ARRAY};
    static const struct {
        const char *name;
        uint8_t source;
    } common[] = {
        {"common_type", SOURCE_ID}, {"common_flags", SOURCE_ZERO}, {"common_preempt_count", SOURCE_ZERO},
        {"common_pid", SOURCE_TID}, {"common_cpu", SOURCE_CPU},    {"CPU", SOURCE_CPU},
        {"cpu", SOURCE_CPU},        {"COMM", SOURCE_COMM},         {"comm", SOURCE_COMM},
    };
    const struct catalog_field *field = event_format_field(compiler->format, name);
    if (field) {
        test->source = field->shape == FTRAIL_SHAPE_DYNAMIC ? SOURCE_DYNAMIC_FIELD : SOURCE_FIELD;
        test->offset = field->offset;
        test->size = field->size;
        return field;
    }
    for (size_t i = 0; i < COUNT_OF(common); i++) {
        if (span_is(name, common[i].name)) {
            test->source = common[i].source;
            compiler->filter->needs_context = true;
            return test->source == SOURCE_COMM ? &text : &number;
        }
    }
    return NULL;
}

static enum comparison take_comparison(struct compiler *compiler)
{
    static const char marks[COMPARISON_COUNT][3] = {
        [IS_EQUAL] = "==", [IS_NOT_EQUAL] = "!=", [IS_AT_MOST] = "<=", [IS_AT_LEAST] = ">=",
        [IS_LESS] = "<",   [IS_MORE] = ">",       [HAS_BITS] = "&",    [MATCHES_GLOB] = "~",
    };
    enum comparison comparison = 0;
    while (comparison < COMPARISON_COUNT && !take(compiler, marks[comparison]))
        comparison++;
    return comparison;
}

static bool keep_text(struct compiler *compiler, struct span text, struct filter_test *test)
{
    if (!range_fits(compiler->text_used, text.length, FILTER_TEXT_BYTES))
        return false;
    memcpy(compiler->filter->text + compiler->text_used, text.start, text.length);
    test->low = compiler->text_used;
    test->span = text.length;
    compiler->text_used += text.length;
    return true;
}

/*
 * The next three functions return the kernel's error message, or NULL on success. `field` is NULL if only the
 * syntax is being checked.
 */

static const char *take_text(struct compiler *compiler, const struct catalog_field *field,
                             enum comparison comparison, struct filter_test *test, bool *inverted)
{
    struct span text = span_after(compiler->text, compiler->at + 1);
    text.length = span_find(text, peek(compiler));
    compiler->at += text.length + 2;
    if (comparison != IS_EQUAL && comparison != IS_NOT_EQUAL && comparison != MATCHES_GLOB)
        return "Illegal operation for field type";
    if (field && !field_is_text(field))
        return "Expecting numeric field";
    bool is_negated_glob = comparison == MATCHES_GLOB && span_starts_with(text, "!");
    text = span_after(text, is_negated_glob);
    test->check = comparison == MATCHES_GLOB ? CHECK_GLOB : CHECK_TEXT;
    *inverted = comparison == IS_NOT_EQUAL || is_negated_glob;
    return keep_text(compiler, text, test) ? NULL : "Operand too long";
}

static const char *take_function(struct compiler *compiler, const struct catalog_field *field,
                                 enum comparison comparison, struct filter_test *test, bool *inverted)
{
    if (field && (field->size != sizeof(uint64_t) || field->shape != FTRAIL_SHAPE_SINGLE))
        return "Illegal operation for field type";
    if (comparison != IS_EQUAL && comparison != IS_NOT_EQUAL)
        return "Invalid operator";
    struct span rest = span_after(compiler->text, compiler->at);
    struct span operand = filter_take_function(&rest);
    compiler->at = compiler->text.length - rest.length;
    /* Only a program's addresses can be looked up, and not the kernel's. */
    if (!operand.length || (compiler->format && is_for_kernel(span_of(compiler->format->system))))
        return FILTER_NO_FUNCTION;
    test->check = CHECK_FUNCTION;
    compiler->filter->needs_context = true;
    *inverted = comparison == IS_NOT_EQUAL;
    return keep_text(compiler, operand, test) ? NULL : "Operand too long";
}

static const char *take_number(struct compiler *compiler, const struct catalog_field *field,
                               enum comparison comparison, struct filter_test *test, bool *inverted)
{
    size_t start = compiler->at++;
    while (is_word_character(peek(compiler)) || peek(compiler) == '.' ||
           ((peek(compiler) == '-' || peek(compiler) == '+') &&
            (compiler->text.start[compiler->at - 1] | 0x20) == 'e'))
        compiler->at++;
    if (field && field_is_text(field))
        return "Expecting string field";
    if (comparison == MATCHES_GLOB)
        return "Illegal operation for field type";
    struct span number = {compiler->text.start + start, compiler->at - start};
    return field ? filter_compare_number(test, field, comparison, number, inverted) : NULL;
}

/* The name of one of the field's values, with or without quotes. */
static const char *take_symbol(struct compiler *compiler, const struct catalog_field *field,
                               enum comparison comparison, struct filter_test *test, bool *inverted)
{
    char quote = is_word_character(peek(compiler)) ? '\0' : peek(compiler);
    struct span name = span_after(compiler->text, compiler->at + (quote != 0));
    size_t length = quote ? span_find(name, quote) : 0;
    while (!quote && length < name.length && is_word_character(name.start[length]))
        length++;
    name.length = length;
    compiler->at += length + (quote ? 2 : 0);
    struct span number = field_symbol_number(compiler->format, field, name);
    if (comparison == MATCHES_GLOB)
        return "Illegal operation for field type";
    return number.length ? filter_compare_number(test, field, comparison, number, inverted)
                         : "The field has no value of this name";
}

static bool compile_test(struct compiler *compiler, struct exits *exits)
{
    struct filter *filter = compiler->filter;
    skip_blanks(compiler);
    size_t start = compiler->at;
    while (is_word_character(peek(compiler)))
        compiler->at++;
    if (compiler->at == start)
        return fail(compiler,
                    peek(compiler) && peek(compiler) != ')' ? "Field not found"
                                                            : "Meaningless filter expression",
                    start);
    if (filter->count == FILTER_MAX_TESTS)
        return fail(compiler, "Too many terms in predicate expression", start);

    struct filter_test *test = &filter->tests[filter->count];
    *test = (struct filter_test){0};
    struct span name = {compiler->text.start + start, compiler->at - start};
    const struct catalog_field *field = compiler->format ? find_field(compiler, name, test) : NULL;
    if (compiler->format && !field) {
        fail(compiler, "Field not found", compiler->at);
        compiler->failure->lacks_field = true;
        return false;
    }
    bool is_function = peek(compiler) == '.' && take(compiler, FILTER_FUNCTION_SUFFIX);
    enum comparison comparison = take_comparison(compiler);
    if (comparison == COMPARISON_COUNT)
        return fail(compiler, "Invalid operator", compiler->at);

    skip_blanks(compiler);
    start = compiler->at;
    char first = peek(compiler);
    bool inverted = false;
    const char *message = "Invalid value (did you forget quotes)?";
    bool is_quoted = first == '"' || first == '\'';
    if (is_function)
        message = take_function(compiler, field, comparison, test, &inverted);
    else if (field && test->source == SOURCE_FIELD &&
             (is_quoted || (is_word_character(first) && !is_digit(first))) &&
             field_has_symbols(compiler->format, field))
        message = take_symbol(compiler, field, comparison, test, &inverted);
    else if (is_quoted)
        message = take_text(compiler, field, comparison, test, &inverted);
    else if (is_digit(first) || first == '-' || first == '.')
        message = take_number(compiler, field, comparison, test, &inverted);
    if (message)
        return fail(compiler, message, start);
    exits->when[inverted] = (branches)1 << (2 * filter->count);
    exits->when[!inverted] = (branches)2 << (2 * filter->count++);
    return true;
}

static void set_targets(struct filter *filter, branches open, size_t target)
{
    for (size_t branch = 0; branch < 2 * (size_t)filter->count; branch++)
        if (open >> branch & 1)
            filter->tests[branch / 2].next[branch % 2] = (uint8_t)target;
}

static bool compile_list(struct compiler *compiler, bool is_conjunction, struct exits *exits);

static bool compile_operand(struct compiler *compiler, struct exits *exits)
{
    bool negated = false;
    while (take(compiler, "!"))
        negated = !negated;
    bool grouped = take(compiler, "(");
    if (!(grouped ? compile_list(compiler, false, exits) : compile_test(compiler, exits)))
        return false;
    if (grouped && !take(compiler, ")"))
        return fail(compiler, "Too many terms in predicate expression", compiler->at);
    if (negated)
        *exits = (struct exits){{exits->when[true], exits->when[false]}};
    return true;
}

/*
 * Compiles operands that are joined by "&&", or else by "||". Evaluation of "&&" goes on to the next operand
 * after a true one, and that of "||" after a false one.
 */
static bool compile_list(struct compiler *compiler, bool is_conjunction, struct exits *exits)
{
    branches decided = 0;
    for (;;) {
        if (!(is_conjunction ? compile_operand(compiler, exits) : compile_list(compiler, true, exits)))
            return false;
        decided = exits->when[!is_conjunction] |= decided;
        if (!take(compiler, is_conjunction ? "&&" : "||"))
            return true;
        set_targets(compiler->filter, exits->when[is_conjunction], compiler->filter->count);
    }
}

int filter_compile(struct filter *filter, struct span text, const struct event_format *format,
                   struct filter_failure *failure)
{
    filter->count = 0;
    filter->needs_context = false;
    struct compiler compiler = {.filter = filter, .format = format, .text = text, .failure = failure};
    struct exits exits;
    if (!check_pairs(&compiler) || !compile_list(&compiler, false, &exits))
        return -EINVAL;
    skip_blanks(&compiler);
    if (compiler.at < text.length) {
        fail(&compiler, "Too many terms in predicate expression", compiler.at);
        return -EINVAL;
    }
    set_targets(filter, exits.when[false], FILTER_REJECT);
    set_targets(filter, exits.when[true], FILTER_ACCEPT);
    filter->is_one_range = filter->count == 1 && filter->tests[0].check == CHECK_RANGE &&
                           filter->tests[0].source == SOURCE_FIELD;
    return 0;
}
