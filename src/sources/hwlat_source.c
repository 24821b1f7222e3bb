#include "sources/hwlat_source.h"

#include "base/memory.h"
#include "select/event_rules.h"
#include "sources/hwlat.h"
#include "sources/noise_events.h"
#include "sources/pool_writer.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAIL_CHECK_NS (250 * NS_PER_MS)

/* An event, and what the settings want of it. */
struct noise {
    int id;
    bool is_enabled;
    bool is_filtered;
    uint64_t triggers;
    uint64_t switches;
    struct filter filter;
    struct filter conditions[TRIGGER_LIMIT];
};

struct source {
    struct live_instance *instance;
    struct noise noises[NOISE_EVENTS];
    struct sync_payload threads[BANK_MAX_CPUS];
};

static int publish(struct trail *trail, enum noise_event event, struct format_buffer *buffer,
                   struct event_format *format)
{
    *format = noise_format(event, buffer);
    return trail_publish_event(trail, format->head, format->size);
}

void hwlat_source_publish(struct trail *trail)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format;
    for (int event = 0; event < NOISE_EVENTS; event++)
        publish(trail, event, buffer, &format);
}

static void prepare_noise(struct noise *noise, const struct live_instance *instance, enum noise_event event)
{
    const struct settings *settings = &instance->settings;
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format;
    noise->id = publish(&instance->live->trail, event, buffer, &format);
    noise->is_enabled = rules_enable(&settings->events[LISTENER_RINGS], &format);
    noise->is_filtered = rules_filter(&settings->events[LISTENER_RINGS], &format, &noise->filter).length;
    noise->switches = triggers_switching_event(settings, &format);
    FOR_EACH_SLOT (slot, triggers_of_event(settings, &format))
        noise->triggers |=
            trigger_compile(settings, slot, &format, &noise->conditions[slot]) ? slot_bit(slot) : 0;
}

static void put(struct source *source, const struct hwlat_sampler *sampler, uint16_t event,
                const void *fields, size_t size)
{
    struct sync_payload *sync = &source->threads[sampler->index];
    if (!pool_is_open(source->instance, sampler->cpu))
        return;
    if (!sync->thread) {
        *sync = (struct sync_payload){
            .thread = FETCH_ADD(source->instance->live->trail.header->threads_named, 1) + 1,
            .tid = sampler->tid,
            .pid = (uint32_t)getpid()};
        memcpy(sync->name, sampler->name, sizeof sync->name);
    }
    sync->cpu = (uint16_t)sampler->cpu;
    pool_write(source->instance, (struct pool_record){*sync, event, fields, size, false});
    sync->run++;
}

static void take_gap(void *context, const struct hwlat_sampler *sampler, const struct gap *gap)
{
    struct source *source = context;
    const struct noise *noise = &source->noises[gap->cause == GAP_INTERRUPT ? NOISE_IRQ : NOISE_THREAD];
    if (gap->cause == GAP_HARDWARE || noise->id < 0)
        return;
    struct noise_record fields = {
        {0}, clock_ns(CLOCK_MONOTONIC) - gap->ns, gap->ns, gap->is_inner, gap->was_stopped};
    struct event_record record = {fields.common, sizeof fields};
    struct filter_context common = {(uint32_t)noise->id, sampler->tid, sampler->cpu, sampler->name};
    struct scene scene = live_instance_scene(source->instance);
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, noise->triggers)
        if (!scene.settings->trigger_texts[slot].filter[0] ||
            filter_accepts(&noise->conditions[slot], record, &common))
            slots |= slot_bit(slot);
    triggers_fire_early(&scene, slots);
    if ((noise->switches ? instance_has_switched_on(scene.head, noise->switches) : noise->is_enabled) &&
        (!noise->is_filtered || filter_accepts(&noise->filter, record, &common)))
        put(source, sampler, (uint16_t)noise->id, &fields.start, sizeof fields - sizeof fields.common);
    struct snapshot_note cause = {.time = live_instance_now(source->instance),
                                  .tid = sampler->tid,
                                  .event = (uint16_t)noise->id,
                                  .cpu = CPU_UNKNOWN};
    memcpy(cause.name, sampler->name, sizeof cause.name);
    triggers_fire_late(&scene, slots, &cause);
}

static void take_window(void *context, const struct hwlat_sampler *sampler, struct hwlat_window *window)
{
    struct source *source = context;
    struct hwlat_payload *record = &window->record;
    if (!record->count || !pool_is_open(source->instance, sampler->cpu))
        return;
    record->number = FETCH_ADD(source->instance->head->source.samples, 1) + 1;
    instance_note_latency(source->instance->head, max_u64(record->inner_us, record->outer_us) * NS_PER_US);
    put(source, sampler, EVENT_ID_HWLAT, record, sizeof *record);
}

static bool is_orphaned(const struct live_trail *live)
{
    struct stat status;
    return fstat(live->fd, &status) < 0 || !status.st_nlink ||
           (!live_is_changeable(live) && !owner_is_alive(LOAD(live->trail.header->owner_pid)));
}

int hwlat_source_run(struct live_instance *instance, uint32_t serial, struct error *error)
{
    AUTO_FREE struct source *source = allocate_zeroed(1, sizeof *source);
    struct source_state *state = &instance->head->source;
    source->instance = instance;
    pool_prepare(instance);
    for (int event = 0; event < NOISE_EVENTS; event++)
        prepare_noise(&source->noises[event], instance, event);
    struct hwlat_request request = {instance->settings.hwlat,
                                    instance->settings.thresh_ns,
                                    !LOAD(state->is_blind),
                                    take_gap,
                                    take_window,
                                    source,
                                    &instance->head->on};
    struct hwlat *hwlat;
    int result = hwlat_start(&request, &hwlat, error);
    if (result < 0)
        return result;
    while (LOAD(state->serial) == serial && !is_orphaned(instance->live))
        futex_wait(&state->serial, serial, TRAIL_CHECK_NS);
    hwlat_stop(hwlat);
    return 0;
}
