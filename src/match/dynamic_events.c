#include "match/dynamic_events.h"

#include "event/span/format.h"
#include "event/synthetic/definition.h"
#include "match/events.h"
#include "match/probes.h"

/* Adds formats of one kind, and remembers which they were. */
struct format_adder {
    struct symbols *symbols;
    struct format_buffer *buffer;
    ARRAY(uint64_t) keys;
};

static void add_format(struct format_adder *adder, const struct event_format *format)
{
    ARRAY_PUSH(adder->keys, format->head->key);
    symbols_add_format(adder->symbols, format);
}

/* The trail's catalog keeps removed events, so that their records can be read. This copy hides them. */
static void hide_others(struct format_adder *adder, uint16_t kind)
{
    for (size_t i = 0; i < adder->symbols->events.count; i++) {
        struct catalog_event *head = (struct catalog_event *)adder->symbols->events.items[i].format.head;
        bool is_defined = false;
        for (size_t each = 0; each < adder->keys.count; each++)
            is_defined |= adder->keys.items[each] == head->key;
        if (head->flags & kind)
            head->flags = kind | (is_defined ? 0 : EVENT_IS_TRACERS);
    }
}

static void add_synthetic_events(struct format_adder *adder, const struct settings *top)
{
    struct synthetic_definition definition;
    struct event_format format;
    for (const char *rest = top->synthetic_events; synthetic_list_next(&rest, &definition);)
        if (synthetic_format(&definition, adder->buffer, &format) == 0)
            add_format(adder, &format);
    hide_others(adder, EVENT_IS_SYNTHETIC);
}

/* The result holds copies, since the symbols' own array grows meanwhile. */
static struct event_format *formats_of_end(const struct symbols *symbols, const struct span_end *end,
                                           size_t *count)
{
    struct event_format *formats = allocate_zeroed(SPAN_LAYOUT_LIMIT, sizeof *formats);
    *count = 0;
    for (size_t i = 0; i < symbols->events.count && *count < SPAN_LAYOUT_LIMIT; i++)
        if (span_end_selects(end, &symbols->events.items[i].format))
            formats[(*count)++] = symbols->events.items[i].format;
    return formats;
}

static void add_span(struct format_adder *adder, const struct span_definition *definition, bool with_partial)
{
    size_t start_count;
    size_t end_count;
    AUTO_FREE struct event_format *starts =
        formats_of_end(adder->symbols, &definition->ends[SPAN_START], &start_count);
    AUTO_FREE struct event_format *ends =
        formats_of_end(adder->symbols, &definition->ends[SPAN_END], &end_count);
    if (!with_partial && !(start_count && end_count))
        return;
    size_t rows = start_count ? start_count : 1;
    size_t pairs = min_u64(rows * max_u64(end_count, 1), SPAN_LAYOUT_LIMIT);
    struct event_format format;
    for (size_t pair = 0; pair < pairs; pair++)
        if (span_format(definition->name, start_count ? &starts[pair % rows] : NULL,
                        end_count ? &ends[pair / rows] : NULL, adder->buffer, &format,
                        &(struct span_layout){0}) == 0)
            add_format(adder, &format);
}

void dynamic_events_add(struct symbols *symbols, const struct settings *top, bool with_partial)
{
    probes_add_events(symbols, top);
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct format_adder adder = {.symbols = symbols, .buffer = buffer};
    add_synthetic_events(&adder, top);
    struct span_definition definition;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++)
        if (span_in_slot(top, slot, &definition))
            add_span(&adder, &definition, with_partial);
    hide_others(&adder, EVENT_IS_SPAN);
    free(adder.keys.items);
}

void spans_say_unmatched(const struct symbols *symbols, const struct settings *top, caveat_callback *say)
{
    struct span_definition definition;
    for (size_t i = 0; i < SPAN_LIMIT * SPAN_SIDES; i++) {
        struct error error;
        if (!span_in_slot(top, i / SPAN_SIDES, &definition) ||
            events_check_pattern(symbols, definition.ends[i % SPAN_SIDES].target, &error) == 0)
            continue;
        AUTO_FREE char *sentence =
            string_format("the span %.*s has no %s: %s", (int)definition.name.length, definition.name.start,
                          i % SPAN_SIDES ? "end" : "start", error.text);
        say(sentence);
    }
}
