/* Skips what dmesg, the journal and mail put before each line. Prefixes can nest, as in a quoted journal. */
#include "format/import/text_parser.h"

#include <string.h>

#define DIGITS "0123456789"
/* A date, a long host name and the word "kernel". */
#define JOURNAL_MAX_BYTES 128

/* Each of these gives the end of the prefix that `text` starts with, or NULL. */

static const char *past_quote(const char *text)
{
    return *text == '>' ? text + 1 : NULL;
}

/*
 * A time in any of dmesg's styles, such as "[  412.100010]" or "[Tue Mar  3 10:00:00 2026]", or the id of
 * printk's caller, such as "[T812]".
 */
static const char *past_brackets(const char *text)
{
    if (*text != '[')
        return NULL;
    size_t length = strcspn(text, "]");
    const char *colon = memchr(text, ':', length);
    bool is_clock = colon && is_digit(colon[-1]) && is_digit(colon[1]);
    bool is_number = strspn(text + 1, DIGITS " .+<>TC") == length - 1 && strcspn(text, DIGITS) < length;
    return (is_clock || is_number) && text[length] && text[length + 1] != '-' ? text + length + 1 : NULL;
}

/* "<4>", as dmesg -r and pstore have it. systrace gives a task without a name the name "<4>". */
static const char *past_level(const char *text)
{
    size_t digits = *text == '<' ? strspn(text + 1, DIGITS) : 0;
    return digits && text[digits + 1] == '>' && text[digits + 2] != '-' ? text + digits + 2 : NULL;
}

/* "kern  :emerg : ", from dmesg -x. */
static const char *past_facility(const char *text)
{
    static const char facility[] = "kern  :";
    const char *end =
        strncmp(text, facility, strlen(facility)) == 0 ? strchr(text + strlen(facility), ':') : NULL;
    return end ? end + 1 : NULL;
}

/* "4,1021,412100010,-;", from /dev/kmsg and netconsole. */
static const char *past_kmsg_fields(const char *text)
{
    for (int field = 0; field < 3; field++) {
        size_t digits = strspn(text, DIGITS);
        if (!digits || text[digits] != ',')
            return NULL;
        text += digits + 1;
    }
    const char *end = strchr(text, ';');
    return end ? end + 1 : NULL;
}

/* "2026-03-03T10:00:00,100010+00:00" */
static const char *past_iso_time(const char *text)
{
    bool is_date = strspn(text, DIGITS) == strlen("2026") &&
                   strspn(text, DIGITS "-") == strlen("2026-03-03") && text[strlen("2026-03-03")] == 'T';
    return is_date ? text + strspn(text, DIGITS "-T:,.+Z") : NULL;
}

/* "Mar 03 10:00:00 host kernel:". If "kernel:" is part of a record's text, a colon or a bar comes first. */
static const char *past_journal(const char *text)
{
    static const char tag[] = "kernel:";
    const char *found = memmem(text, strnlen(text, JOURNAL_MAX_BYTES), tag, strlen(tag));
    if (!found || (found > text && found[-1] != ' ') || (found[strlen(tag)] && !is_blank(found[strlen(tag)])))
        return NULL;
    size_t length = (size_t)(found - text);
    bool is_in_record =
        memmem(text, length, ": ", 2) || memchr(text, '|', length) || memmem(text, length, "/*", 2);
    return is_in_record ? NULL : found + strlen(tag);
}

const char *past_prefixes(const char *line)
{
    static const char *(*const kinds[])(const char *) = {
        past_quote, past_brackets, past_level, past_facility, past_kmsg_fields, past_iso_time, past_journal};
    const char *text = past_blanks(line);
    for (size_t kind = 0; kind < COUNT_OF(kinds);) {
        const char *end = kinds[kind](text);
        kind = end ? 0 : kind + 1;
        if (end) {
            /* Any further blanks are the line's own indentation. */
            line = end + (*end == ' ');
            text = past_blanks(line);
        }
    }
    return line;
}

struct span past_unknown_prefix(struct span name)
{
    for (size_t at = name.length; name.length >= THREAD_NAME_BYTES && at > 2; at--) {
        const char *pair = name.start + at - 3;
        if (is_blank(pair[1]) && (is_blank(pair[0]) || pair[0] == ':' || pair[0] == ']'))
            return span_after(name, at - 1);
    }
    return name;
}
