#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const uint8_t *text, size_t left)
{
    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7f;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i == left || (text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    /* The two-byte minimum leaves out the C1 controls, which terminals obey. */
    static const uint32_t smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

size_t text_printable_bytes(struct span text)
{
    return printable_length((const uint8_t *)text.start, text.length);
}

char *text_put_escaped(char *out, struct span text)
{
    for (const uint8_t *at = (const uint8_t *)text.start, *end = at + text.length; at < end;) {
        size_t length = printable_length(at, (size_t)(end - at));
        if (length == 1)
            *out++ = (char)*at;
        else if (length)
            out = mempcpy(out, at, length);
        else
            out = mempcpy(out,
                          (char[]){'\\', 'x', "0123456789abcdef"[*at / 16], "0123456789abcdef"[*at % 16]}, 4);
        at += length ? length : 1;
    }
    return out;
}

char *text_escape(const char *text)
{
    AUTO_FREE char *roomy = allocate_zeroed(strlen(text) + 1, strlen("\\xNN"));
    text_put_escaped(roomy, span_of(text));
    return string_copy(roomy);
}

#define DISTANCE_MAX_LENGTH 128

/* Levenshtein distance, ignoring case. `a` is at most DISTANCE_MAX_LENGTH long. */
static size_t edit_distance(const char *a, size_t a_length, const char *b)
{
    size_t row[DISTANCE_MAX_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++)
        row[i] = i;
    for (; *b; b++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= a_length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)*b));
            diagonal = row[i];
            row[i] = min_u64(replaced, min_u64(row[i], row[i - 1]) + 1);
        }
    }
    return row[a_length];
}

/* Whether `wanted` is the name without its template arguments, and perhaps without its outer scopes. */
static bool is_short_for(const char *wanted, const char *name)
{
    size_t left = strlen(wanted);
    size_t depth = 0;
    for (size_t at = strlen(name); at--;) {
        if (name[at] == '>' || depth)
            depth += (size_t)((name[at] == '>') - (name[at] == '<'));
        else if (!left)
            return at && name[at] == ':' && name[at - 1] == ':';
        else if (name[at] != wanted[--left])
            return false;
    }
    return !left;
}

/* How far `candidate` is from `wanted`; SIZE_MAX if it is no likely match. */
static size_t nearness(const char *wanted, const char *candidate)
{
    if (is_short_for(wanted, candidate))
        return 0;
    size_t length = strlen(wanted);
    size_t candidate_length = strlen(candidate);
    size_t allowed = 1 + length / 4;
    if (length <= DISTANCE_MAX_LENGTH && candidate_length <= length + allowed) {
        size_t distance = edit_distance(wanted, length, candidate);
        if (distance <= allowed)
            return distance;
    }
    return length >= 3 && strcasestr(candidate, wanted) ? allowed + candidate_length - length : SIZE_MAX;
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
    size_t distance = nearness(suggestions->wanted, candidate);
    if (distance == SIZE_MAX)
        return;
    for (size_t i = 0; i < suggestions->count; i++)
        if (strcmp(suggestions->names[i], candidate) == 0)
            return;
    size_t at = suggestions->count;
    if (at < SUGGESTION_LIMIT)
        suggestions->count++;
    else if (distance >= suggestions->distances[--at])
        return;
    for (; at > 0 && suggestions->distances[at - 1] > distance; at--) {
        memcpy(suggestions->names[at], suggestions->names[at - 1], sizeof suggestions->names[at]);
        suggestions->distances[at] = suggestions->distances[at - 1];
    }
    snprintf(suggestions->names[at], sizeof suggestions->names[at], "%s", candidate);
    suggestions->distances[at] = distance;
}

char *suggestions_phrase(const struct suggestions *suggestions)
{
    char names[512] = "";
    for (size_t i = 0; i < suggestions->count; i++)
        text_append(names, sizeof names, ", ", suggestions->names[i]);
    return suggestions->count ? string_format(" (did you mean %s?)", names) : string_copy("");
}

void text_append(char *out, size_t size, const char *separator, const char *word)
{
    size_t length = strlen(out);
    snprintf(out + length, size - length, "%s%s", length ? separator : "", word);
}

char *text_of_duration(uint64_t ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; ns && ns % 1000 == 0 && unit + 1 < COUNT_OF(units); unit++)
        ns /= 1000;
    return string_format("%llu%s", (unsigned long long)ns, units[unit]);
}

struct size_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"KB", "MB", "GB", "TB"};
    double amount = (double)bytes / KB;
    size_t unit = 0;
    for (; amount >= KB && unit + 1 < COUNT_OF(units); unit++)
        amount /= KB;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.1f %s", amount, units[unit]);
    return size;
}
