#include "collect/collected_event.h"

#include "base/memory.h"
#include "event/event_rules.h"

#include <string.h>

static struct filter *copy_of(const struct filter *filter)
{
    return memcpy(allocate_zeroed(1, sizeof *filter), filter, sizeof *filter);
}

void collected_event_init(struct collected_event *event, const struct live_instance *instance,
                          const struct event_format *format)
{
    const struct settings *settings = &instance->settings;
    int id = trail_publish_event(&instance->live->trail, format->head, format->size);
    *event = (struct collected_event){0};
    if (id < 0)
        return;
    event->id = (uint16_t)id;
    void *bytes = memcpy(allocate_zeroed(1, format->size), format->head, format->size);
    event_format_open(&event->format, cursor_over(bytes, format->size));
    AUTO_FREE struct filter *filter = allocate_zeroed(1, sizeof *filter);
    for (int listener = 0; listener < LISTENER_COUNT; listener++)
        if (rules_filter(&settings->events[listener], format, filter).length)
            event->filters[listener] = copy_of(filter);
    event->is_counted = rules_enable(&settings->events[LISTENER_COUNTERS], format);
    event->plan.is_enabled = rules_enable(&settings->events[LISTENER_RINGS], format);
    event->plan.switches = triggers_switching_event(settings, format);
    FOR_EACH_SLOT (slot, triggers_of_event(settings, format)) {
        if (trigger_compile(settings, slot, format, filter) < 0)
            continue;
        event->plan.triggers |= slot_bit(slot);
        event->plan.conditions[slot] = settings->trigger_texts[slot].filter[0] ? copy_of(filter) : NULL;
    }
}

void collected_event_deinit(struct collected_event *event)
{
    for (int listener = 0; listener < LISTENER_COUNT; listener++)
        free(event->filters[listener]);
    FOR_EACH_SLOT (slot, event->plan.triggers)
        free((void *)event->plan.conditions[slot]);
    free((void *)event->format.head);
    *event = (struct collected_event){0};
}

static struct filter_context common_fields(const struct collected_event *event, const struct origin *origin)
{
    return (struct filter_context){event->id, origin->tid, origin->cpu, origin->name};
}

void collected_event_count(const struct collected_event *event, const struct live_instance *instance,
                           const struct origin *origin, struct event_record record)
{
    const struct filter *filter = event->filters[LISTENER_COUNTERS];
    struct filter_context common = common_fields(event, origin);
    if (event->is_counted && (!filter || filter_accepts(filter, record, &common)))
        FETCH_ADD(trail_counters(&instance->live->trail)[0][event->id], 1);
}

/* What this file's firing_ops find in `firing->context`. */
struct destination {
    const struct live_instance *instance;
    const struct origin *origin;
    record_writer *write;
    void *context;
};

/*
 * The traced programs have gone on writing since the event happened, so an action that comes after its record
 * can only take effect from now.
 */
static uint64_t time_of_phase(const struct firing *firing, enum trigger_phase phase)
{
    const struct destination *to = firing->context;
    return phase == PHASE_BEFORE_RECORD ? to->origin->time : live_instance_now(to->instance);
}

static bool write_cause(const struct firing *firing)
{
    const struct destination *to = firing->context;
    if (!origin_is_open(to->origin, to->instance))
        return false;
    to->write(to->context, to->origin, (uint16_t)firing->cause.common.event, firing->cause.record);
    return true;
}

void collected_event_fire(const struct collected_event *event, const struct live_instance *instance,
                          const struct origin *origin, struct event_record record, record_writer *write,
                          void *context)
{
    static const struct firing_ops ops = {.time = time_of_phase, .record = write_cause};
    struct firing firing = {
        .ops = &ops,
        .context = &(struct destination){instance, origin, write, context},
        .instance = live_instance_trigger_context(instance),
        .cause = {&event->format, record, common_fields(event, origin), .is_in_pool = true},
    };
    event_dispatch(&firing, &event->plan, event->filters[LISTENER_RINGS]);
}
