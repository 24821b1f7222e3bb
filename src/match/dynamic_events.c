#include "match/dynamic_events.h"

#include "event/synthetic/definition.h"
#include "match/probes.h"

static void add_synthetic_events(struct symbols *symbols, const struct settings *top)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct synthetic_definition definition;
    struct event_format format;
    uint64_t keys[SYNTHETIC_LIMIT] = {0};
    const char *rest = top->synthetic_events;
    for (size_t i = 0; i < SYNTHETIC_LIMIT && synthetic_list_next(&rest, &definition); i++) {
        if (synthetic_format(&definition, buffer, &format) == 0) {
            keys[i] = format.head->key;
            symbols_add_format(symbols, &format);
        }
    }
    /* The trail's catalog keeps removed events, so that their records can be read. This copy hides them. */
    for (size_t i = 0; i < symbols->events.count; i++) {
        struct catalog_event *head = (struct catalog_event *)symbols->events.items[i].format.head;
        bool is_defined = false;
        for (size_t each = 0; each < SYNTHETIC_LIMIT; each++)
            is_defined |= keys[each] == head->key;
        if (head->flags & EVENT_IS_SYNTHETIC)
            head->flags = EVENT_IS_SYNTHETIC | (is_defined ? 0 : EVENT_IS_TRACERS);
    }
}

void dynamic_events_add(struct symbols *symbols, const struct settings *top)
{
    probes_add_events(symbols, top);
    add_synthetic_events(symbols, top);
}
