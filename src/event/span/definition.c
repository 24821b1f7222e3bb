#include "event/span/definition.h"

#include "event/event_rules.h"

#include <errno.h>

#define SIZE_MARK "size="

static int refuse(struct span_failure *failure, const char *reason, const char *at)
{
    *failure = (struct span_failure){reason, at};
    return -EINVAL;
}

static struct span trimmed(struct span text)
{
    while (text.length && is_blank(*text.start))
        text = span_after(text, 1);
    while (text.length && is_blank(text.start[text.length - 1]))
        text.length--;
    return text;
}

/* The position of the first `mark` outside of quotes and parentheses, or the text's length. */
static size_t find_outside(struct span text, const char *mark)
{
    size_t depth = 0;
    char quote = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.start[at];
        if (!quote && !depth && span_starts_with(span_after(text, at), mark))
            return at;
        if (quote)
            quote = (char)(c == quote ? 0 : quote);
        else if (c == '"' || c == '\'')
            quote = c;
        else
            depth = excess_over(depth + (c == '('), c == ')');
    }
    return text.length;
}

/* A C++ function may have blanks and parentheses among its template arguments, and may be operator(). */
static size_t target_length(struct span text)
{
    static const char call_operator[] = "operator()";
    size_t depth = 0;
    size_t at = 0;
    while (at < text.length && (depth || (text.start[at] != '(' && !is_blank(text.start[at])))) {
        depth = excess_over(depth + (text.start[at] == '<'), text.start[at] == '>');
        at += span_starts_with(span_after(text, at), call_operator) ? sizeof call_operator - 1 : 1;
    }
    return at;
}

/* `text` starts after the opening parenthesis, and is advanced past the closing one. */
static int parse_keys(struct span_end *end, struct span *text, struct span_failure *failure)
{
    struct span list = {text->start, find_outside(*text, ")")};
    if (list.length == text->length)
        return refuse(failure, "No ')' after the key", text->start - 1);
    *text = span_after(*text, list.length + 1);
    for (bool is_last = !trimmed(list).length; !is_last;) {
        size_t length = find_outside(list, ",");
        struct span key = trimmed((struct span){list.start, length});
        if (!key.length)
            return refuse(failure, "A key is missing", key.start);
        if (end->key_count == SPAN_MAX_KEYS)
            return refuse(failure, "Too many keys (3 at most)", key.start);
        for (size_t i = 0; i < key.length; i++)
            if (is_blank(key.start[i]))
                return refuse(failure, "A key is one field; put a comma between two", key.start + i);
        end->keys[end->key_count++] = key;
        is_last = length == list.length;
        list = span_after(list, length + !is_last);
    }
    return 0;
}

/* The position of the word "if", or the text's length. */
static size_t find_condition(struct span text)
{
    for (size_t at = 0; at < text.length; at++)
        if ((!at || is_blank(text.start[at - 1])) && span_starts_with(span_after(text, at), "if") &&
            (at + 2 == text.length || is_blank(text.start[at + 2]) || text.start[at + 2] == '('))
            return at;
    return text.length;
}

static int parse_end(struct span_end *end, struct span text, struct span_failure *failure)
{
    text = trimmed(text);
    *end = (struct span_end){.target = {text.start, target_length(text)}};
    if (!end->target.length)
        return refuse(failure, "An event or a function is missing", text.start);
    text = trimmed(span_after(text, end->target.length));
    if (span_starts_with(text, "(")) {
        text = span_after(text, 1);
        if (parse_keys(end, &text, failure) < 0)
            return -EINVAL;
    }
    size_t condition = find_condition(text);
    end->arguments = trimmed((struct span){text.start, condition});
    end->filter = trimmed(span_after(text, min_u64(condition + 2, text.length)));
    if (condition < text.length && !end->filter.length)
        return refuse(failure, "No filter after 'if'", text.start + condition);
    return 0;
}

/* Takes the size off the end of `text`, if it is there. */
static int parse_size(struct span_definition *definition, struct span *text, struct span_failure *failure)
{
    size_t at = text->length;
    while (at && !is_blank(text->start[at - 1]))
        at--;
    struct span word = span_after(*text, at);
    definition->entries = SPAN_DEFAULT_ENTRIES;
    /* A probe's argument may be called size too, but its value never starts with a digit. */
    if (!at || !span_starts_with(word, SIZE_MARK) || word.length < sizeof SIZE_MARK ||
        !is_digit(word.start[sizeof SIZE_MARK - 1]))
        return 0;
    uint64_t size = 0;
    for (size_t i = sizeof SIZE_MARK - 1; i < word.length && size <= SPAN_MOST_ENTRIES; i++)
        size = is_digit(word.start[i]) ? size * 10 + digit_value(word.start[i]) : UINT32_MAX;
    if (!size || size > SPAN_MOST_ENTRIES)
        return refuse(failure, "The size must be a number from 1 to 16777216",
                      word.start + sizeof SIZE_MARK - 1);
    for (definition->entries = SPAN_LEAST_ENTRIES; definition->entries < size;)
        definition->entries *= 2;
    text->length = at;
    return 0;
}

int span_parse(struct span_definition *definition, struct span line, struct span_failure *failure)
{
    line = trimmed(line);
    struct span name = {line.start, 0};
    while (name.length < line.length && is_word_character(line.start[name.length]) &&
           !(line.start[name.length] & 0x80))
        name.length++;
    struct span rest = trimmed(span_after(line, name.length));
    if (!name.length || is_digit(*name.start) || name.length >= SPAN_NAME_BYTES)
        return refuse(failure,
                      "A name has up to 47 letters, digits and underscores, and starts with no digit",
                      line.start);
    if (!span_starts_with(rest, "="))
        return refuse(failure, "No '=' after the span's name", rest.start);
    definition->name = name;
    rest = span_after(rest, 1);
    if (parse_size(definition, &rest, failure) < 0)
        return -EINVAL;
    size_t dots = find_outside(rest, "..");
    if (dots == rest.length)
        return refuse(failure, "No '..' between a start and an end, outside of parentheses",
                      rest.start + dots);
    struct span_end *ends = definition->ends;
    struct span second = span_after(rest, dots + 2);
    if (find_outside(second, "..") < second.length)
        return refuse(failure, "A span has only two ends", second.start + find_outside(second, ".."));
    if (parse_end(&ends[SPAN_START], (struct span){rest.start, dots}, failure) < 0 ||
        parse_end(&ends[SPAN_END], second, failure) < 0)
        return -EINVAL;
    if (ends[SPAN_START].key_count != ends[SPAN_END].key_count)
        return refuse(failure, "Both ends must have the same number of keys", ends[SPAN_END].target.start);
    return 0;
}

bool span_end_selects(const struct span_end *end, const struct event_format *format)
{
    return !(format->head->flags & EVENT_IS_SPAN) && pattern_selects(end->target, format);
}

bool spans_use_event(const struct settings *top, const struct event_format *format)
{
    struct span_definition definition;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++)
        if (span_in_slot(top, slot, &definition) && (span_end_selects(&definition.ends[SPAN_START], format) ||
                                                     span_end_selects(&definition.ends[SPAN_END], format)))
            return true;
    return false;
}
