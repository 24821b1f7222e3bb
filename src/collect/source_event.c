#include "collect/source_event.h"

#include "base/memory.h"
#include "event/event_rules.h"

#include <string.h>

static struct filter *copy_of(const struct filter *filter)
{
    return memcpy(allocate_zeroed(1, sizeof *filter), filter, sizeof *filter);
}

void source_event_init(struct source_event *event, const struct live_instance *instance,
                       const struct event_format *format)
{
    const struct settings *settings = &instance->settings;
    int id = trail_publish_event(&instance->live->trail, format->head, format->size);
    *event = (struct source_event){0};
    if (id < 0)
        return;
    event->id = (uint16_t)id;
    AUTO_FREE struct filter *filter = allocate_zeroed(1, sizeof *filter);
    for (int listener = 0; listener < LISTENER_COUNT; listener++) {
        event->is_on[listener] = rules_enable(&settings->events[listener], format);
        if (rules_filter(&settings->events[listener], format, filter).length)
            event->filters[listener] = copy_of(filter);
    }
    event->switches = triggers_switching_event(settings, format);
    FOR_EACH_SLOT (slot, triggers_of_event(settings, format)) {
        if (!trigger_compile(settings, slot, format, filter))
            continue;
        event->triggers |= slot_bit(slot);
        event->conditions[slot] = settings->trigger_texts[slot].filter[0] ? copy_of(filter) : NULL;
    }
}

void source_event_deinit(struct source_event *event)
{
    for (int listener = 0; listener < LISTENER_COUNT; listener++)
        free(event->filters[listener]);
    FOR_EACH_SLOT (slot, event->triggers)
        free(event->conditions[slot]);
    *event = (struct source_event){0};
}

static bool passes(const struct source_event *event, const struct filter *filter, const struct origin *origin,
                   struct event_record record)
{
    return !filter ||
           filter_accepts(filter, record,
                          &(struct filter_context){event->id, origin->tid, origin->cpu, origin->name});
}

void source_event_count(const struct source_event *event, const struct live_instance *instance,
                        const struct origin *origin, struct event_record record)
{
    if (event->is_on[LISTENER_COUNTERS] && passes(event, event->filters[LISTENER_COUNTERS], origin, record))
        FETCH_ADD(trail_counters(&instance->live->trail)[0][event->id], 1);
}

void source_event_fire(const struct source_event *event, const struct live_instance *instance,
                       const struct origin *origin, struct event_record record, record_writer *write,
                       void *context)
{
    struct trigger_context trigger_context = live_instance_trigger_context(instance);
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, event->triggers)
        slots |= passes(event, event->conditions[slot], origin, record) ? slot_bit(slot) : 0;
    triggers_fire_early(&trigger_context, slots, origin->time);
    if ((event->switches ? instance_has_switched_on(trigger_context.head, event->switches)
                         : event->is_on[LISTENER_RINGS]) &&
        origin_is_open(origin, instance) && passes(event, event->filters[LISTENER_RINGS], origin, record))
        write(context, origin, event->id, record);
    if (!slots)
        return;
    /* The programs have written on meanwhile, so it takes effect now. */
    struct snapshot_note cause = {
        .time = live_instance_now(instance), .tid = origin->tid, .event = event->id, .cpu = CPU_UNKNOWN};
    memcpy(cause.name, origin->name, sizeof cause.name);
    triggers_fire_late(&trigger_context, slots, &cause);
}
