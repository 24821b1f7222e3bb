#include "runtime/events.h"

#include "runtime/event_writers.h"
#include "runtime/heap.h"
#include "runtime/lock.h"
#include "runtime/publish.h"
#include "runtime/runtime.h"
#include "runtime/sites.h"
#include "select/conversion.h"
#include "select/event_rules.h"

#include <string.h>

/* Under the runtime's lock. */
static struct {
    struct event *by_id[EVENT_ID_LIMIT];
    struct format_buffer buffer;
    struct filter filter;
} events;

static void plan_marker(struct event *event, const char *printf_format)
{
    const struct catalog_field *fields = event->format.fields;
    event->step_count = (uint8_t)event->format.head->field_count;
    for (size_t i = 0; i < event->step_count; i++) {
        bool is_string = fields[i].shape == FTRAIL_SHAPE_DYNAMIC;
        size_t next = i + 1 < event->step_count ? fields[i + 1].offset : event->fixed_bytes;
        event->steps[i] = (struct marker_step){fields[i].offset, is_string ? 0 : (uint8_t)fields[i].size,
                                               next - fields[i].offset == sizeof(uint64_t), 0};
        event->string_count += is_string;
    }
    struct marker_step *step = event->steps;
    for (struct conversion conversion; conversion_next(&printf_format, &conversion);) {
        if (conversion.type != CONVERTS_NOTHING) {
            step += (conversion.width == NUMBER_IS_ARGUMENT) + (conversion.precision == NUMBER_IS_ARGUMENT);
            step++->precision = (int16_t)conversion.precision;
        }
    }
}

static const struct filter *update_filter(struct event *event, unsigned listener,
                                          const struct event_rules *rules)
{
    struct span text = rules_filter(rules, &event->format, &events.filter);
    const struct filter *current = event->filters[listener];
    uint64_t hash = hash_bytes(HASH_SEED, text.start, text.length);
    if (!text.length || (current && hash == event->filter_hashes[listener]))
        return text.length ? current : NULL;
    struct filter **pair = &event->filter_pairs[listener];
    if (!*pair && !(*pair = heap_take(2 * sizeof **pair))) {
        publish_note("%s:%s is not filtered: out of memory", event->format.system, event->format.name);
        return NULL;
    }
    event->filter_hashes[listener] = hash;
    return memcpy(*pair + (current == *pair), &events.filter, sizeof events.filter);
}

static bool listens(struct event *event, unsigned listener)
{
    bool counts = listener == COUNTERS_LISTEN;
    const struct settings *settings = runtime.instances[counts ? TOP_INSTANCE : listener].settings;
    if (!settings || !settings->bank.serial)
        return false;
    if (event_is_printk(&event->format))
        return listener == TOP_INSTANCE && !(settings->options & OPTION_NO_PRINTK);
    const struct event_rules *rules = &settings->events[counts ? LISTENER_COUNTERS : LISTENER_RINGS];
    if (!rules_enable(rules, &event->format))
        return false;
    STORE_RELEASE(event->filters[listener], update_filter(event, listener, rules));
    return true;
}

static void apply_to_event(struct event *event)
{
    uint16_t listeners = 0;
    for (unsigned listener = 0; listener < LISTENERS; listener++)
        listeners |= (uint16_t)(listens(event, listener) << listener);
    STORE_RELEASE(event->listeners, listeners);
    STORE_RELEASE(event->write, event_writer_for(event));
}

static struct event *create_event(const struct event_format *format, uint16_t id)
{
    struct event *event = heap_take(sizeof *event + format->size);
    if (!event)
        return NULL;
    struct catalog_event *head = memcpy(event + 1, format->head, format->size);
    head->id = event->id = id;
    event->fixed_bytes = head->fixed_bytes;
    event_format_open(&event->format, cursor_over(head, format->size));
    return event;
}

static struct event *event_for(const struct site_table *table, const struct ftrail_site *site)
{
    struct event_format format;
    if (!site_describe(table, site, &events.buffer, &format)) {
        const char *system = site_target(&site->names);
        bool is_printk = site->type == FTRAIL_SITE_PRINTK;
        publish_note(
            "%s%s%s is not traced: %s", is_printk ? "a trace_printk() in " : system, is_printk ? "" : ":",
            is_printk ? (const char *)site_target(&site->detail) : system + strlen(system) + 1,
            site->version != FTRAIL_SITE_VERSION ? "it was built for a later ftrail"
            : site->type == FTRAIL_SITE_EVENT    ? "it has more than 256 fields, or 50 KB of format"
                                                 : "its arguments do not fit its format, or it numbers them");
        return NULL;
    }
    uint16_t id = publish_event(&format);
    struct event *event = events.by_id[id];
    /* Only a scribbled trail gives one id to two events. */
    if (!id || event)
        return event && event->format.head->key == format.head->key ? event : NULL;
    event = events.by_id[id] = create_event(&format, id);
    if (event && site->type != FTRAIL_SITE_EVENT)
        plan_marker(event, site_target(&site->text));
    if (event)
        apply_to_event(event);
    return event;
}

static void apply_to_sites(const struct ftrail_module *module)
{
    for (struct ftrail_site *site = module->first; site < module->end; site++) {
        const struct event *event = site->event;
        if (!event)
            continue;
        ftrail_writer *write = site->type == FTRAIL_SITE_EVENT ? event->write : event_write_marker;
        STORE_RELEASE(site->write, event->listeners ? write : NULL);
        site_update_gate(site);
    }
}

static void connect_module(void *context)
{
    const struct ftrail_module *module = context;
    struct site_table table = sites_of(module);
    for (struct ftrail_site *site = module->first; site < module->end; site++)
        if (site_is_event(site) && !site->event)
            site->event = event_for(&table, site);
    apply_to_sites(module);
}

void events_connect(const struct ftrail_module *module)
{
    if (!LOAD(runtime.confined))
        runtime_work_aside(connect_module, (void *)module);
}

void events_apply(void)
{
    for (size_t id = 0; id < EVENT_ID_LIMIT && sites_modules(); id++)
        if (events.by_id[id])
            apply_to_event(events.by_id[id]);
    for (const struct ftrail_module *module = sites_modules(); module; module = module->next)
        apply_to_sites(module);
}
