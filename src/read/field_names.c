/* The spelling is in the print format, where a struct has braces: req->len=%d req->at={x=%d, y=%d}. */
#include "read/field_names.h"

#include "base/text.h"
#include "event/probe/fetch.h"

#include <string.h>

static bool is_spelling_of(const char *spelling, const char *field)
{
    char room[FETCH_NAME_BYTES];
    return span_is(fetch_name(&(struct fetch){.name = span_of(spelling)}, 0, room), field);
}

static bool find_spelling(const struct event_format *format, const char *field, char found[FETCH_NAME_BYTES])
{
    size_t length = 0; /* of the names of the structs that are open, each with its dot */
    for (const char *at = format->print, *word = at; at && *at; at++) {
        size_t size = (size_t)(at - word);
        if (*at == '=' && size) {
            if (length + size + 1 >= FETCH_NAME_BYTES)
                return false;
            *(char *)mempcpy(found + length, word, size) = '\0';
            if (at[1] == '{') {
                length += size;
                found[length++] = '.';
            } else if (is_spelling_of(found, field)) {
                return true;
            }
        }
        for (length -= *at == '}' && length; length && found[length - 1] != '.';)
            length--;
        if (!is_word_character(*at) && *at != '-' && *at != '>')
            word = at + 1;
    }
    return false;
}

char *field_name_in_source(const struct symbols *symbols, const char *field)
{
    char found[FETCH_NAME_BYTES];
    for (size_t i = 0; i < symbols->signatures.decoders.count; i++)
        if (find_spelling(&symbols->signatures.decoders.items[i]->type.format, field, found))
            return string_copy(found);
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if ((format->head->flags & (EVENT_IS_PROBE | EVENT_IS_SPAN)) && find_spelling(format, field, found))
            return string_copy(found);
    }
    return string_copy(field);
}
