#include "collect/hwlat/hwlat_collector.h"

#include "base/memory.h"
#include "collect/collected_event.h"
#include "collect/hwlat/hwlat.h"
#include "collect/pool_writer.h"
#include "event/builtin_events.h"

#include <string.h>
#include <unistd.h>

#define TRAIL_CHECK_NS (250 * NS_PER_MS)

struct hwlat_collector {
    struct live_instance *instance;
    struct collected_event irq_noise;
    struct collected_event thread_noise;
    const struct hwlat_sampler *sampler; /* whose gap is being recorded */
    struct sync_payload threads[BUFFER_MAX_CPUS];
};

static void prepare_noise(struct collected_event *noise, const struct live_instance *instance,
                          enum builtin_event event)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format = builtin_format(event, buffer);
    collected_event_init(noise, instance, &format);
}

static void put(struct hwlat_collector *collector, const struct hwlat_sampler *sampler, uint16_t event,
                const void *fields, size_t size)
{
    struct sync_payload *sync = &collector->threads[sampler->index];
    if (!pool_is_open(collector->instance, sampler->cpu))
        return;
    if (!sync->thread) {
        *sync = (struct sync_payload){
            .thread = FETCH_ADD(collector->instance->live->trail.header->threads_named, 1) + 1,
            .tid = sampler->tid,
            .pid = (uint32_t)getpid()};
        memcpy(sync->name, sampler->name, sizeof sync->name);
    }
    sync->cpu = (uint16_t)sampler->cpu;
    pool_write(collector->instance, (struct pool_record){*sync, event, fields, size, false});
    sync->run++;
}

static void put_noise(void *context, const struct origin *origin, uint16_t id, struct event_record record)
{
    (void)origin;
    struct hwlat_collector *collector = context;
    put(collector, collector->sampler, id, record.bytes + FTRAIL_COMMON_BYTES,
        record.size - FTRAIL_COMMON_BYTES);
}

static void take_gap(void *context, const struct hwlat_sampler *sampler, const struct gap *gap)
{
    struct hwlat_collector *collector = context;
    if (gap->cause == GAP_HARDWARE)
        return;
    struct noise_record fields = {
        {0}, clock_ns(CLOCK_MONOTONIC) - gap->ns, gap->ns, gap->is_inner, gap->was_stopped};
    struct origin origin = {
        .time = live_instance_now(collector->instance), .tid = sampler->tid, .cpu = (uint16_t)sampler->cpu};
    memcpy(origin.name, sampler->name, sizeof origin.name);
    collector->sampler = sampler;
    collected_event_fire(gap->cause == GAP_INTERRUPT ? &collector->irq_noise : &collector->thread_noise,
                         collector->instance, &origin, (struct event_record){fields.common, sizeof fields},
                         put_noise, collector);
}

static void take_window(void *context, const struct hwlat_sampler *sampler, struct hwlat_window *window)
{
    struct hwlat_collector *collector = context;
    struct hwlat_payload *record = &window->record;
    if (!record->count || !pool_is_open(collector->instance, sampler->cpu))
        return;
    record->number = FETCH_ADD(collector->instance->head->tracer_samples, 1) + 1;
    max_latency_raise(collector->instance->head, max_u64(record->inner_us, record->outer_us) * NS_PER_US);
    put(collector, sampler, EVENT_ID_HWLAT, record, sizeof *record);
}

int hwlat_collector_run(struct live_instance *instance, uint32_t serial, struct error *error)
{
    AUTO_FREE struct hwlat_collector *collector = allocate_zeroed(1, sizeof *collector);
    struct collector_process *state = &instance->head->collectors[COLLECTOR_OF_TRACER];
    collector->instance = instance;
    pool_prepare(instance);
    prepare_noise(&collector->irq_noise, instance, BUILTIN_IRQ_NOISE);
    prepare_noise(&collector->thread_noise, instance, BUILTIN_THREAD_NOISE);
    struct hwlat_request request = {instance->settings.hwlat,
                                    instance->settings.thresh_ns,
                                    !(LOAD(instance->head->tracer_state) & HWLAT_IS_BLIND),
                                    take_gap,
                                    take_window,
                                    collector,
                                    &instance->head->on};
    struct hwlat *hwlat;
    int result = hwlat_start(&request, &hwlat, error);
    /* Pairs with the load in the supervisor's await_start(). */
    STORE_RELEASE(state->has_started, result == 0);
    while (result == 0 && LOAD(state->serial) == serial && !live_is_orphaned(instance->live))
        futex_wait(&state->serial, serial, TRAIL_CHECK_NS);
    if (result == 0)
        hwlat_stop(hwlat);
    collected_event_deinit(&collector->irq_noise);
    collected_event_deinit(&collector->thread_noise);
    return result;
}
