#include "read/filter_refusal.h"

#include "base/text.h"
#include "event/glob.h"

#include <errno.h>
#include <string.h>

void filter_refusal_add(struct filter_refusal *refusal, const struct event_format *format,
                        struct filter_failure failure)
{
    const struct event_format *blamed = refusal->blamed;
    refusal->is_of_several |=
        blamed && (strcmp(blamed->system, format->system) != 0 || strcmp(blamed->name, format->name) != 0);
    /* The failure of an event that has the fields says more about what is wrong. */
    if (!blamed || (refusal->failure.lacks_field && !failure.lacks_field)) {
        refusal->blamed = format;
        refusal->failure = failure;
    }
}

int filter_refusal_word(const struct filter_refusal *refusal, struct span pattern, struct span filter,
                        struct error *error)
{
    /* For three errors, the kernel returns its parser's own codes as errnos, and ftrail does the same. */
    static const struct {
        const char *message;
        int code;
    } codes[] = {{"Too few '('", EPERM}, {"Too many '('", ENOENT}, {"Missing matching quote", ESRCH}};
    const struct event_format *format = refusal->blamed;
    struct filter_failure failure = refusal->failure;
    if (refusal->is_of_several && failure.lacks_field)
        failure =
            (struct filter_failure){"Couldn't find or set field in one of a subsystem's events", 0, false};
    int code = EINVAL;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        code = strcmp(failure.message, codes[i].message) == 0 ? codes[i].code : code;
    char fields[512] = "";
    for (size_t i = 0; format && failure.lacks_field && i < format->head->field_count; i++)
        text_append(fields, sizeof fields, ", ", format->strings + format->fields[i].name);
    error_format(error, "bad filter for %.*s%s%s", (int)min_u64(pattern.length, 100), pattern.start,
                 *fields ? ", whose fields are " : "", fields);
    error_point(error, failure.message, filter, failure.caret);
    return -code;
}

static bool may_be_function(const struct symbols *symbols, struct span operand)
{
    if (filter_function_address(operand, &(uint64_t){0}) || memmem(operand.start, operand.length, ":mod:", 5))
        return true;
    struct function_name name;
    for (uint32_t id = 1; id < symbols->id_limit; id++)
        if (symbols_name(symbols, id, &name) && glob_selects_as(operand, &name, MATCH_CLONES))
            return true;
    return false;
}

int filter_check_functions(const struct symbols *symbols, struct span filter, struct error *error)
{
    for (struct span rest = filter, operand; filter_next_function(&rest, &operand);) {
        if (may_be_function(symbols, operand))
            continue;
        error_format(error, "a filter names '%.*s'; if that is in a library, write NAME:mod:LIBRARY",
                     (int)min_u64(operand.length, 100), operand.start);
        error_point(error, FILTER_NO_FUNCTION, filter,
                    min_u64((size_t)(rest.start - filter.start), filter.length));
        return -EINVAL;
    }
    return 0;
}
