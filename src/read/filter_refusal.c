#include "read/filter_refusal.h"

#include "base/text.h"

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
