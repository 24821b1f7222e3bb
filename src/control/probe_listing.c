#include "control/probe_listing.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

static void append(char **line, struct span name, struct span value)
{
    AUTO_FREE char *earlier = *line;
    *line = string_format("%s %.*s%s%.*s", earlier, (int)name.length, name.start, name.length ? "=" : "",
                          (int)value.length, value.start);
}

/* The kernel writes an offset in a file with all of its digits. */
static char *head_of(const struct probe_definition *definition, struct span place)
{
    static const char *const suffixes[] = {"%return", "+0"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (span_is(span_after(place, excess_over(place.length, strlen(suffixes[i]))), suffixes[i]))
            place.length -= strlen(suffixes[i]);
    AUTO_FREE char *text = string_format("%.*s", (int)place.length, place.start);
    char *offset = strstr(text, ":0x");
    char *end = NULL;
    uint64_t number = offset ? strtoull(offset + 1, &end, 16) : 0;
    AUTO_FREE char *whole = end && !*end
                                ? string_format("%.*s:0x%016" PRIx64, (int)(offset - text), text, number)
                                : string_copy(text);
    bool is_fprobe = definition->kind == 'f';
    const char *kind = definition->is_return ? "r" : "p";
    return string_format("%s:%s/%s %s%s", is_fprobe ? "f" : kind, definition->system, definition->name, whole,
                         is_fprobe && definition->is_return ? "%return" : "");
}

/* An equals sign may also be among the enumerators of a type. */
static struct span name_in(struct span word)
{
    size_t equals = span_find(word, '=');
    return (struct span){word.start, equals < span_find(word, '{') ? equals : 0};
}

static struct span without_members(struct span name)
{
    return (struct span){name.start, span_find(name, '.')};
}

/* A struct takes a fetch for each member, which is named NAME.MEMBER. Returns the index after the last. */
static size_t end_of_value(const struct probe_definition *definition, size_t first, struct span name)
{
    size_t end = first + 1;
    for (; name.length && end < definition->fetch_count; end++) {
        struct span next = definition->fetches[end].name;
        if (next.length <= name.length || next.start[name.length] != '.' ||
            !spans_equal((struct span){next.start, name.length}, name))
            break;
    }
    return end;
}

/* Appends the argument that the fetch `first` begins, and returns the index of the next one's. */
static size_t append_argument(char **line, const struct probe_definition *definition, size_t first,
                              struct span word)
{
    struct span given = name_in(word);
    struct span name = given.length ? given : without_members(definition->fetches[first].name);
    AUTO_FREE char *numbered = string_format("arg%zu", first + 1);
    append(line, name.length ? name : span_of(numbered),
           span_after(word, given.length + (given.length != 0)));
    return end_of_value(definition, first, name);
}

/* Whether ftrail has made the name up, for a parameter that has none, or whose own was taken. */
static bool is_made_up(struct span name)
{
    while (name.length && is_digit(name.start[name.length - 1]))
        name.length--;
    return !name.length || span_is(name, "param") || span_is(name, "arg");
}

/* Lists the parameters that $arg* stands for by their names. Returns false if that would not define them. */
static bool append_parameters(char **line, const struct probe_definition *definition, size_t *next,
                              size_t words_left)
{
    size_t values = 0;
    for (size_t at = *next; at < definition->fetch_count; values++)
        at = end_of_value(definition, at, without_members(definition->fetches[at].name));
    for (; values > words_left; values--) {
        struct span name = without_members(definition->fetches[*next].name);
        if (is_made_up(name))
            return false;
        *next = append_argument(line, definition, *next, name);
    }
    return true;
}

char *probe_normal_form(const struct probe_definition *definition, struct span written)
{
    probe_take_word(&written);
    AUTO_FREE char *head = head_of(definition, probe_take_word(&written));
    AUTO_FREE char *line = string_copy(head);
    size_t words_left = 0;
    for (struct span rest = written; probe_take_word(&rest).length;)
        words_left++;
    size_t next = 0;
    bool is_named = true;
    for (struct span rest = written, word; is_named && (word = probe_take_word(&rest)).length;) {
        words_left--;
        if (span_is(word, "$arg*"))
            is_named = append_parameters(&line, definition, &next, words_left);
        else if ((is_named = next < definition->fetch_count && word.start[word.length - 1] != '*'))
            next = append_argument(&line, definition, next, word);
    }
    return is_named && next == definition->fetch_count
               ? string_copy(line)
               : string_format("%s%.*s", head, (int)written.length, written.start);
}
