#include "collect/collected_event.h"

#include "base/memory.h"
#include "event/event_rules.h"
#include "event/hist/save.h"
#include "event/synthetic/definition.h"
#include "event/synthetic/generate.h"

#include <string.h>

static struct filter *copy_of(const struct filter *filter)
{
    return memcpy(allocate_zeroed(1, sizeof *filter), filter, sizeof *filter);
}

/* Returns whether the trigger fits the event. */
static bool add_hist(struct collected_event *event, const struct live_instance *instance, unsigned slot)
{
    AUTO_FREE struct hist_compilation *compilation = allocate_zeroed(1, sizeof *compilation);
    AUTO_FREE char *synthetic_events = hist_copy_synthetic_events(instance);
    compilation->format = &event->format;
    compilation->synthetic_events = synthetic_events;
    if (!event->tables)
        event->tables = allocate_zeroed(1, sizeof *event->tables);
    event->tables->instance = instance;
    if (hist_build(compilation, &instance->settings, slot, live_hist_map, event->tables) < 0)
        return false;
    size_t size = sizeof compilation->program;
    event->plan.hists[slot] = memcpy(allocate_zeroed(1, size), &compilation->program, size);
    return true;
}

static void init_alone(struct collected_event *event, const struct live_instance *instance,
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
        if (trigger_compile(settings, slot, format, filter) < 0 ||
            (settings->triggers[slot].action == TRIGGER_HIST && !add_hist(event, instance, slot)))
            continue;
        event->plan.triggers |= slot_bit(slot);
        event->plan.conditions[slot] = settings->trigger_texts[slot].filter[0] ? copy_of(filter) : NULL;
    }
}

static void add_synthetic_events(struct collected_event *event, const struct live_instance *instance)
{
    AUTO_FREE struct settings *top = allocate_zeroed(1, sizeof *top);
    trail_read_settings(&instance->live->trail, TOP_INSTANCE, top);
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct synthetic_definition definition;
    struct event_format format;
    for (const char *rest = top->synthetic_events;
         event->synthetic_count < SYNTHETIC_LIMIT && synthetic_list_next(&rest, &definition);) {
        if (synthetic_format(&definition, buffer, &format) < 0 ||
            !settings_want_event(&instance->settings, &format))
            continue;
        if (!event->synthetic)
            event->synthetic = allocate_zeroed(SYNTHETIC_LIMIT, sizeof *event->synthetic);
        struct collected_event *added = &event->synthetic[event->synthetic_count++];
        init_alone(added, instance, &format);
        added->definition_key = definition.key;
    }
}

void collected_event_init(struct collected_event *event, const struct live_instance *instance,
                          const struct event_format *format)
{
    init_alone(event, instance, format);
    if (event->plan.triggers)
        add_synthetic_events(event, instance);
}

void collected_event_deinit(struct collected_event *event)
{
    for (size_t i = 0; i < event->synthetic_count; i++)
        collected_event_deinit(&event->synthetic[i]);
    free(event->synthetic);
    for (int listener = 0; listener < LISTENER_COUNT; listener++)
        free(event->filters[listener]);
    FOR_EACH_SLOT (slot, event->plan.triggers) {
        free((void *)event->plan.conditions[slot]);
        free((void *)event->plan.hists[slot]);
    }
    if (event->tables)
        live_hists_unmap(event->tables);
    free(event->tables);
    free((void *)event->format.head);
    *event = (struct collected_event){0};
}

static struct filter_context common_fields(const struct collected_event *event, const struct origin *origin)
{
    return (struct filter_context){event->id, origin->tid, origin->cpu, origin->name, NULL};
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
    const struct collected_event *first_cause;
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

static void generate(const struct firing *firing, uint64_t key, const struct synthetic_values *values);

static void fire(const struct collected_event *event, const struct destination *to,
                 struct event_record record, unsigned nesting)
{
    static const struct firing_ops ops = {.time = time_of_phase, .record = write_cause, .generate = generate};
    struct firing firing = {
        .ops = &ops,
        .context = to,
        .instance = live_instance_trigger_context(to->instance),
        .cause = {&event->format, record, common_fields(event, to->origin), .is_in_pool = true},
        .nesting = nesting,
    };
    event_dispatch(&firing, &event->plan, event->filters[LISTENER_RINGS]);
}

static void generate(const struct firing *firing, uint64_t key, const struct synthetic_values *values)
{
    const struct destination *to = firing->context;
    for (size_t i = 0; i < to->first_cause->synthetic_count; i++) {
        const struct collected_event *event = &to->first_cause->synthetic[i];
        if (!event->id || event->definition_key != key)
            continue;
        if (firing->nesting == SYNTHETIC_MAX_NESTING) {
            FETCH_ADD(to->instance->head->dropped, 1);
            return;
        }
        _Alignas(uint64_t) uint8_t bytes[FTRAIL_RECORD_MAX_BYTES];
        struct event_record record = {bytes, synthetic_fill(&event->format, values, bytes)};
        collected_event_count(event, to->instance, to->origin, record);
        fire(event, to, record, firing->nesting + 1);
    }
}

void collected_event_fire(const struct collected_event *event, const struct live_instance *instance,
                          const struct origin *origin, struct event_record record, record_writer *write,
                          void *context)
{
    fire(event, &(struct destination){event, instance, origin, write, context}, record, 0);
}
