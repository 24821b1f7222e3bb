#include "runtime/events/events.h"

#include "event/conversion.h"
#include "event/event_rules.h"
#include "event/probe/format.h"
#include "runtime/core/heap.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/events/event_writers.h"
#include "runtime/events/hists.h"
#include "runtime/events/markers.h"
#include "runtime/events/sites.h"
#include "runtime/events/span_roles.h"
#include "runtime/events/state.h"
#include "runtime/events/synthetic_events.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/publish.h"

#include <string.h>

static struct event_registry *const events = &events_state.events;

/*
 * Stores `events->filter`, which was compiled from `text`, in `kept`. An empty text means no filter. Returns
 * whether `kept` now matches the text.
 */
static bool keep_filter(const struct runtime_event *event, struct kept_filter *kept, struct span text)
{
    uint64_t hash = hash_bytes(HASH_SEED, text.start, text.length);
    if (text.length && kept->current && hash == kept->hash)
        return true;
    if (text.length && !kept->pair && !(kept->pair = heap_take(2 * sizeof *kept->pair))) {
        publish_note("%s:%s is not filtered: out of memory", event->format.system, event->format.name);
        apply_note_failure(APPLY_NO_MEMORY);
        return false;
    }
    kept->hash = hash;
    STORE_RELEASE(kept->current, text.length ? memcpy(kept->pair + (kept->current == kept->pair),
                                                      &events->filter, sizeof events->filter)
                                             : NULL);
    return true;
}

/* Returns whether the instance wants anything of the event besides its record. */
static bool update_extras(struct runtime_event *event, unsigned instance, bool is_enabled)
{
    const struct settings *settings = runtime.instances[instance].settings;
    uint64_t triggers = triggers_of_event(settings, &event->format);
    uint64_t switches = triggers_switching_event(settings, &event->format);
    uint64_t stacks = is_enabled || switches ? settings->options & STACK_OPTIONS : 0;
    if (!triggers && !switches && !stacks)
        return false;
    struct event_extras *extras = event->extras[instance];
    if (!extras && !(extras = event->extras[instance] = heap_take(sizeof *extras))) {
        publish_note("%s:%s fires no triggers: out of memory", event->format.system, event->format.name);
        apply_note_failure(APPLY_NO_MEMORY);
        return false;
    }
    FOR_EACH_SLOT (slot, triggers) {
        struct span text = span_of(settings->trigger_texts[slot].filter);
        if (trigger_compile(settings, slot, &event->format, &events->filter) < 0 ||
            !keep_filter(event, &extras->conditions[slot], text))
            triggers &= ~slot_bit(slot);
        STORE_RELEASE(extras->plan.conditions[slot], extras->conditions[slot].current);
        bool is_hist = settings->triggers[slot].action == TRIGGER_HIST;
        const struct hist_program *program =
            is_hist ? hists_program(event, instance, slot, extras->plan.hists[slot]) : NULL;
        triggers &= is_hist && !program ? ~slot_bit(slot) : UINT64_MAX;
        STORE_RELEASE(extras->plan.hists[slot], program);
    }
    STORE(extras->plan.is_enabled, is_enabled);
    STORE(extras->plan.wants_stack, (stacks & OPTION_STACKTRACE) != 0);
    STORE(extras->plan.wants_user_stack, (stacks & OPTION_USER_STACKTRACE) != 0);
    STORE(extras->plan.switches, switches);
    STORE_RELEASE(extras->plan.triggers, triggers);
    return true;
}

static bool prints_code_names(const struct event_format *format)
{
    for (size_t i = 0; i < format->head->field_count; i++)
        if (field_is_stack(format, &format->fields[i]))
            return true;
    const char *rest = format->print;
    for (struct conversion conversion; conversion_next(&rest, &conversion);)
        if (conversion.letter == 'p' && conversion.whole.start[conversion.whole.length - 1] != 'p')
            return true;
    return false;
}

/*
 * In a trail whose settings can change, names are asked for before the event is switched on, so that not even
 * its first records lack them.
 */
static void ask_for_names(const struct runtime_event *event, uint16_t listeners)
{
    bool is_programs = !(event->format.head->flags & (EVENT_IS_BUILTIN | EVENT_IS_PROBE));
    bool may_record = runtime.changeable || (listeners & ~(1U << COUNTERS_LISTEN));
    if (!events->name_code && is_programs && may_record && prints_code_names(&event->format)) {
        events->name_code = true;
        STORE(runtime.names_callers, true);
    }
}

bool events_name_code(void)
{
    return events->name_code;
}

static void apply_to_event(struct runtime_event *event)
{
    uint16_t listeners = 0;
    uint16_t with_extras = 0;
    for (unsigned listener = 0; listener < LISTENERS; listener++) {
        bool counts = listener == COUNTERS_LISTEN;
        const struct settings *settings = active_settings(counts ? TOP_INSTANCE : listener);
        if (!settings)
            continue;
        const struct event_rules *rules = &settings->events[counts ? LISTENER_COUNTERS : LISTENER_RINGS];
        bool is_enabled = event_is_printk(&event->format)
                              ? listener == TOP_INSTANCE && !(settings->options & OPTION_NO_PRINTK)
                              : rules_enable(rules, &event->format);
        bool has_extras = !counts && update_extras(event, listener, is_enabled);
        if (!is_enabled && !has_extras)
            continue;
        keep_filter(event, &event->filters[listener], rules_filter(rules, &event->format, &events->filter));
        listeners |= (uint16_t)(1U << listener);
        with_extras |= (uint16_t)(has_extras << listener);
    }
    listeners |= (uint16_t)(span_roles_update(event) << SPANS_LISTEN);
    ask_for_names(event, listeners);
    /*
     * A listener's extras may say that the event is off, so a writer must never find the listener without
     * them. Listeners are therefore removed before `with_extras` changes, and added after. These releases
     * pair with the acquires in write_to_listeners().
     */
    STORE_RELEASE(event->listeners, event->listeners & listeners);
    STORE_RELEASE(event->with_extras, with_extras | (event->with_extras & ~listeners));
    STORE_RELEASE(event->listeners, listeners);
    STORE_RELEASE(event->write, event_choose_writer(event));
}

static struct runtime_event *create_event(const struct event_format *format)
{
    struct runtime_event *event = heap_take(sizeof *event + format->size);
    if (!event)
        return NULL;
    struct catalog_event *head = memcpy(event + 1, format->head, format->size);
    event->next = events->first;
    events->first = event;
    event->fixed_bytes = head->fixed_bytes;
    event_format_open(&event->format, cursor_over(head, format->size));
    return event;
}

static void register_event(struct runtime_event *event, uint16_t id)
{
    STORE(event->id, id);
    STORE_RELEASE(events->by_id[id], event);
    apply_to_event(event);
}

/* `printf_format` is a marker's, or NULL. */
static struct runtime_event *event_with_format(const struct event_format *format, const char *printf_format)
{
    uint16_t id = publish_event(format);
    struct runtime_event *event = events->by_id[id];
    /* Two events have one id only if the trail has been overwritten. */
    if (!id || event)
        return event && event->format.head->key == format->head->key ? event : NULL;
    for (event = runtime.join_count > 1 ? events->first : NULL;
         event && event->format.head->key != format->head->key;)
        event = event->next;
    if (!event && !(event = create_event(format)))
        return NULL;
    if (printf_format)
        marker_plan(event, printf_format);
    register_event(event, id);
    return event;
}

static const char *why_not_described(const struct ftrail_site *site)
{
    if (site->version != FTRAIL_SITE_VERSION)
        return "it was built for a later ftrail";
    if (site->type == FTRAIL_SITE_EVENT)
        return "it has more than 256 fields, or 50 KB of format";
    return "its arguments do not fit its format, or it numbers them";
}

static void note_untraced_site(const struct ftrail_site *site)
{
    const char *system = site_target(&site->names);
    if (site->type == FTRAIL_SITE_PRINTK)
        publish_note("a trace_printk() in %s is not traced: %s", (const char *)site_target(&site->detail),
                     why_not_described(site));
    else
        publish_note("%s:%s is not traced: %s", system, system + strlen(system) + 1, why_not_described(site));
}

static struct runtime_event *event_for(const struct site_table *table, const struct ftrail_site *site)
{
    struct event_format format;
    if (site_describe(table, site, &events->buffer, &format) < 0) {
        note_untraced_site(site);
        return NULL;
    }
    return event_with_format(&format, site->type != FTRAIL_SITE_EVENT ? site_target(&site->text) : NULL);
}

struct runtime_event *events_connect_builtin(enum builtin_event builtin)
{
    struct event_format format = builtin_format(builtin, &events->buffer);
    return event_with_format(&format, NULL);
}

struct runtime_event *events_connect_probe(const struct probe_definition *definition)
{
    struct event_format format;
    return probe_format(definition, &events->buffer, &format) == 0 ? event_with_format(&format, NULL) : NULL;
}

struct runtime_event *events_connect_format(const struct event_format *format)
{
    return event_with_format(format, NULL);
}

struct runtime_event *events_connect_usdt(const struct usdt_note *note, const struct usdt_shape *shape)
{
    struct event_format format;
    return usdt_event_format(note, shape, &events->buffer, &format) == 0 ? event_with_format(&format, NULL)
                                                                         : NULL;
}

bool events_want_usdt(void)
{
    const struct runtime_event *event = events->first;
    while (event && !((event->format.head->flags & EVENT_IS_USDT) && event->listeners))
        event = event->next;
    return event;
}

void events_rejoin(void)
{
    events->name_code = false;
    for (const struct runtime_event *event = events->first; event; event = event->next)
        events->by_id[event->id] = NULL;
    for (struct runtime_event *event = events->first; event; event = event->next) {
        /* A dynamic event is registered again later, if this trail defines it too. */
        uint16_t id = event_is_dynamic(&event->format) ? 0 : publish_event(&event->format);
        if (id)
            register_event(event, id);
    }
}

static void apply_to_sites(const struct ftrail_module *module)
{
    for (struct ftrail_site *site = module->first; site < module->end; site++) {
        const struct runtime_event *event = site->event;
        if (!event)
            continue;
        ftrail_writer *write = site->type == FTRAIL_SITE_EVENT ? event->write : marker_writer_for(event);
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
        runtime_call_on_stack(connect_module, (void *)module);
}

bool events_apply(void)
{
    synthetic_events_connect();
    bool has_switched_usdt = false;
    for (struct runtime_event *event = events->first; event; event = event->next) {
        bool was_on = event->listeners;
        if (events->by_id[event->id] == event)
            apply_to_event(event);
        has_switched_usdt |= (event->format.head->flags & EVENT_IS_USDT) && was_on != (event->listeners != 0);
    }
    for (const struct ftrail_module *module = sites_modules(); module; module = module->next)
        apply_to_sites(module);
    return has_switched_usdt;
}
