#include "runtime/events/synthetic_events.h"

#include "event/synthetic/definition.h"
#include "runtime/core/heap.h"
#include "runtime/events/event_writers.h"
#include "runtime/events/state.h"
#include "runtime/hooks/triggers.h"

static struct event_registry *const events = &events_state.events;

void synthetic_events_connect(void)
{
    const struct settings *top = active_settings(TOP_INSTANCE);
    struct synthetic_definition *definition = &events->synthetic;
    for (const char *rest = top ? top->synthetic_events : ""; synthetic_list_next(&rest, definition);) {
        struct event_format format;
        struct runtime_event *event = synthetic_format(definition, &events->buffer, &format) == 0
                                          ? events_connect_format(&format)
                                          : NULL;
        struct synthetic_link **link = &events->first_synthetic;
        while (*link && (*link)->key != definition->key)
            link = &(*link)->next;
        struct synthetic_link *added = event && !*link ? heap_take(sizeof *added) : NULL;
        if (added) {
            *added = (struct synthetic_link){.key = definition->key, .event = event};
            STORE_RELEASE(*link, added);
        }
    }
}

static __attribute__((noinline)) void generate(const struct runtime_event *event, size_t most_bytes,
                                               const struct synthetic_values *values,
                                               struct event_origin origin)
{
    uint64_t record[most_bytes / sizeof(uint64_t)];
    event_write_generated(event, record, synthetic_fill(&event->format, values, (uint8_t *)record), origin);
}

void synthetic_events_generate(const struct firing *firing, uint64_t key,
                               const struct synthetic_values *values)
{
    /* These acquires pair with the release in synthetic_events_connect(). */
    const struct synthetic_link *link = LOAD_ACQUIRE(events->first_synthetic);
    while (link && link->key != key)
        link = LOAD_ACQUIRE(link->next);
    if (!link || !LOAD(link->event->listeners))
        return;
    const struct trigger_place *place = firing->context;
    struct event_origin origin = {.stack = &place->stack, .nesting = firing->nesting + 1};
    size_t most_bytes = synthetic_most_bytes(&link->event->format);
    if (event_may_generate(origin, most_bytes))
        generate(link->event, most_bytes, values, origin);
}
