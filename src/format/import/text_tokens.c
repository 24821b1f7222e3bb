#include "format/import/text_parser.h"

#include "base/text.h"

#include <string.h>

const char *past_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

bool take_word(const char **text, const char *word)
{
    const char *at = past_blanks(*text);
    size_t length = strlen(word);
    if (strncmp(at, word, length) != 0)
        return false;
    *text = at + length;
    return true;
}

bool take_integer(const char **text, uint64_t *value)
{
    const char *start = past_blanks(*text);
    const char *at = start;
    for (*value = 0; is_digit(*at) && *value < UINT64_MAX / 10 - 1; at++)
        *value = *value * 10 + digit_value(*at);
    if (at == start || is_digit(*at))
        return false;
    *text = at;
    return true;
}

bool take_decimal(const char **text, uint64_t scale, uint64_t *value, bool *has_fraction)
{
    const char *at = *text;
    uint64_t whole;
    if (!take_integer(&at, &whole))
        return false;
    *has_fraction = at[0] == '.' && is_digit(at[1]);
    *value = min_u64(whole, UINT64_MAX / 4 / scale) * scale;
    for (at += *has_fraction; *has_fraction && is_digit(*at); at++)
        *value += digit_value(*at) * (scale /= 10);
    *text = at;
    return true;
}

bool take_timestamp(const char **text, uint64_t *value, bool *is_seconds)
{
    const char *whole = *text;
    return take_decimal(text, NS_PER_S, value, is_seconds) && (*is_seconds || take_integer(&whole, value));
}

static bool take_letter(const char **text, const char *letters, const uint8_t *bits, uint16_t *flags)
{
    const char *found = strchr(letters, *(*text)++);
    *flags |= found ? bits[found - letters] : 0;
    return found;
}

/*
 * Mainline has: interrupts off, need-resched, in an interrupt, preempt-depth, and since 5.15 migrate-disable.
 * PREEMPT_RT has put need-resched-lazy after the second of those, and preempt-lazy-depth after the fourth.
 * Some older kernels have six columns too, but no lazy ones.
 */
static bool has_lazy_columns(const char *flags, size_t length)
{
    if (length == 6 && flags[2] == '.')
        return digit_value(flags[3]) >= 16;
    return length > 3 && (flags[2] == 'L' || (length == 7 && flags[2] == '.'));
}

bool take_flags(const char **text, uint16_t *context)
{
    const char *at = past_blanks(*text);
    const char *end = at + strcspn(at, BLANKS "|");
    if (end - at < 3 || end - at > 7)
        return false;
    bool is_lazy = has_lazy_columns(at, (size_t)(end - at));
    uint16_t flags = 0;
    if (!take_letter(&at, ".dbDX", (const uint8_t[]){0, 0x01, 0x80, 0x81, 0}, &flags) ||
        !take_letter(&at, ".npNlbLB", (const uint8_t[]){0, 0x04, 0x20, 0x24, 0x02, 0x06, 0x22, 0x26},
                     &flags) ||
        (is_lazy && !take_letter(&at, ".L", (const uint8_t[]){0, 0x02}, &flags)) ||
        !take_letter(&at, ".hsHzZ", (const uint8_t[]){0, 0x08, 0x10, 0x18, 0x40, 0x48}, &flags))
        return false;
    for (size_t count = 0; at + count < end; count++) {
        if (at[count] != '.' && !is_word_character(at[count]))
            return false;
        if (count == 0 || count == 1U + is_lazy)
            flags |= (uint16_t)(digit_value(at[count]) % 16 << (count ? 12 : 8));
    }
    *context = flags;
    *text = end;
    return true;
}

bool split_task(struct span text, struct span *name, uint32_t *tid)
{
    const char *start = past_blanks(text.start);
    const char *end = text.start + text.length;
    while (end > start && is_blank(end[-1]))
        end--;
    const char *digits = end;
    while (digits > start && is_digit(digits[-1]))
        digits--;
    uint64_t number;
    if (digits >= end || digits == start || digits[-1] != '-' || digits - start > TASK_MAX_BYTES)
        return false;
    *name = past_unknown_prefix(span_between(start, digits - 1));
    if (!take_integer(&digits, &number) || number > INT32_MAX)
        return false;
    *tid = (uint32_t)number;
    return true;
}

/* In C++ and Rust, blanks stand within brackets, and after "operator". */
static const char *end_of_name(const char *start)
{
    const char *at = start;
    for (int depth = 0;
         *at && (depth > 0 || !is_blank(*at) || (at - start >= 8 && strncmp(at - 8, "operator", 8) == 0));
         at++)
        if (at - start < 8 || !memmem(at - 8 - (at - start > 8), 8 + (at - start > 8), "operator", 8))
            depth += (strchr("<({", *at) != NULL) - (strchr(">)}", *at) && depth > 0);
    return at;
}

/* The arguments follow a C name, and perhaps its offset. In a C++ name, parentheses have another meaning. */
static const char *end_before_arguments(const char *start, const char *end)
{
    const char *open = start;
    while (is_word_character(*open) || *open == '.' || *open == '+' || *open == '/')
        open++;
    bool has_arguments = open > start && open < end && *open == '(' &&
                         strchrnul(end_of_arguments(open), ')') == end - 1 &&
                         !span_is(span_between(start, open), "operator");
    return has_arguments ? open : end;
}

/* Steps over the " (FILE:LINE)" of "ftrail report --lines", if that comes next. */
static const char *past_source(const char *text)
{
    struct span rest = span_of(text);
    if (!span_starts_with(rest, " (") || span_starts_with(rest, " (repeats:") ||
        span_starts_with(rest, " (count:"))
        return text;
    const char *close = strchrnul(text, ')');
    const char *digits = close;
    while (is_digit(digits[-1]))
        digits--;
    return *close && digits < close && digits[-1] == ':' ? close + 1 : text;
}

const char *end_of_arguments(const char *open)
{
    const char *at = open + 1;
    while (is_word_character(*at))
        at++;
    if (*at != '=')
        return open + 1 + strcspn(open + 1, "()");
    /* A string may hold any character, so only what follows a quote tells that it is the last. */
    unsigned depth = 0;
    for (bool is_in_string = false; *at; at++) {
        if (*at == '"')
            is_in_string =
                is_in_string ? !strchr(",)}", at[1]) && strncmp(at + 1, " [", 2) != 0 : at[-1] == '=';
        else if (!is_in_string && *at == '(')
            depth++;
        else if (!is_in_string && *at == ')' && !depth--)
            break;
    }
    return at;
}

uint32_t take_call(struct log *log, const char **text, struct span *arguments)
{
    *arguments = span_of("");
    const char *start = past_blanks(*text);
    const char *end = end_before_arguments(start, end_of_name(start));
    if (end == start || !(is_word_character(*start) || strchr("<(.$", *start)))
        return NO_NAME;
    const char *offset = memmem(start, (size_t)(end - start), "+0x", 3);
    int length = (int)((offset && memchr(offset, '/', (size_t)(end - offset)) ? offset : end) - start);
    const char *tag = past_blanks(end);
    size_t tag_length = *tag == '[' ? strcspn(tag, "]" BLANKS) : 0;
    bool has_tag = tag_length > 1 && tag[tag_length] == ']';
    *text = has_tag ? tag + tag_length + 1 : end;
    const char *address = *text;
    if (take_word(&address, "<") && address[strspn(address, "0123456789abcdef")] == '>')
        *text = strchr(address, '>') + 1;
    *text = past_source(*text);
    const char *close = **text == '(' ? strchr(end_of_arguments(*text), ')') : NULL;
    if (close) {
        *arguments = span_between(*text + 1, close);
        *text = close + 1;
    }
    if (!has_tag)
        return name_table_number(&log->functions, (struct span){start, (size_t)length});
    AUTO_FREE char *name = string_format("%.*s %.*s]", length, start, (int)tag_length, tag);
    return name_table_number(&log->functions, span_of(name));
}

uint32_t take_function(struct log *log, const char **text)
{
    struct span arguments;
    return take_call(log, text, &arguments);
}
