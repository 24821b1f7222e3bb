#include "shm/live_instance.h"

#include "base/memory.h"
#include "ring/ring_reader.h"

#include <errno.h>

#define POINT_SAMPLES 16

struct live_instance *live_instance_create(struct live_trail *live, unsigned index,
                                           const struct settings *settings)
{
    struct live_instance *instance = allocate_zeroed(1, sizeof *instance);
    instance->live = live;
    instance->index = index;
    instance->head = &live->trail.header->instances[index];
    if (settings)
        settings_copy(&instance->settings, settings);
    return instance;
}

static int map_buffers(struct live_instance *instance)
{
    const struct settings *settings = &instance->settings;
    struct buffer_set *buffers = &instance->buffers;
    for (buffers->id = (uint16_t)settings->buffer_set; buffers->count <= settings->last_buffer;
         buffers->count++) {
        struct buffer_place place = settings->buffers[buffers->count];
        place.shape = settings->buffer.shape;
        int result = buffer_map(&buffers->items[buffers->count], &instance->live->trail, instance->live->fd,
                                place, true);
        if (result < 0)
            return result;
    }
    return 0;
}

bool live_instance_view(struct live_instance *instance, bool snapshot)
{
    const struct buffer_set *buffers = &instance->buffers;
    const struct trace_buffer *current = buffer_set_find(buffers, instance_choice(instance->head).serial);
    size_t index = current ? (size_t)(current - buffers->items) : 0;
    if (snapshot)
        index = index ? index - 1 : buffers->count - 1;
    instance->buffer = buffers->items[index];
    instance->shows_snapshot = snapshot;
    const struct instance_head *head = instance->head;
    bool has_snapshot = buffers->count > 1 && instance->settings.spare_buffers;
    if (snapshot && has_snapshot && head->has_snapshot_tracer &&
        head->snapshot_tracer_swap == instance_choice(head).swap)
        instance->settings.tracer = tracer_traits_load(&head->snapshot_tracer);
    return !snapshot || has_snapshot;
}

int live_instance_open(struct live_trail *live, unsigned index, struct live_instance **instance,
                       struct error *error)
{
    struct live_instance *opened = live_instance_create(live, index, NULL);
    opened->version = trail_read_settings(&live->trail, index, &opened->settings);
    if (map_buffers(opened) == 0) {
        live_instance_view(opened, false);
        *instance = opened;
        return 0;
    }
    bool is_gone = index != TOP_INSTANCE && !opened->settings.buffer.serial;
    live_instance_close(opened);
    return is_gone ? FAIL(error, ENOENT, "the instance has been removed") : live_fail_for_damage(live, error);
}

void live_instance_close(struct live_instance *instance)
{
    for (uint32_t i = 0; instance && i < instance->buffers.count; i++)
        buffer_unmap(&instance->buffers.items[i]);
    free(instance);
}

/* Gives the triggers that are new their state, before any process can know of them. */
static void arm_triggers(const struct live_instance *instance)
{
    struct instance_head *head = instance->head;
    FOR_EACH_SLOT (slot, settings_triggers(&instance->settings)) {
        const struct trigger *trigger = &instance->settings.triggers[slot];
        if (LOAD(head->trigger_states[slot]) >> 32 == trigger->id)
            continue;
        instance_switch_events(head, slot_bit(slot), trigger->target_starts_on);
        STORE(head->trigger_states[slot], (uint64_t)trigger->id << 32 | trigger->count);
    }
}

/* Measuring the clock takes milliseconds, so it is done only for the settings that need it. */
static void convert_times(struct live_trail *live, struct settings *settings)
{
    bool has_thresh = settings->thresh_ns && !tracer_has(settings->tracer, TRAIT_OWNS_THRESH);
    bool times_calls = (settings->function_triggers & TIMING_TRIGGERS) || settings_have_spans(settings) ||
                       settings->profile.offset || tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY);
    bool times_hits = settings_hists_needing(settings, HIST_NEEDS_TIME);
    if ((has_thresh || times_calls || times_hits) && !settings->rate.ticks_per_ns)
        settings->rate = settings->buffer.clock.source == TICKS_CPU
                             ? steady_rate(&live->clock, CALIBRATION_NS)
                             : TICKS_ARE_NS;
    if (has_thresh && !settings->thresh_ticks)
        settings->thresh_ticks = ns_to_ticks(settings->rate, settings->thresh_ns);
}

void live_instance_store(struct live_instance *instance)
{
    uint32_t version = LOAD(instance->head->version) + 1;
    version += version ? 0 : 2;
    STORE(instance->live->trail.header->is_unannounced, true);
    convert_times(instance->live, &instance->settings);
    arm_triggers(instance);
    pid_lists_prepare(&instance->live->trail.header->descendants, &instance->settings, instance->index);
    settings_copy(trail_settings(&instance->live->trail, instance->index, version), &instance->settings);
    /* Pairs with the load in trail_read_settings(). */
    STORE_RELEASE(instance->head->version, instance->version = version);
}

void live_instance_switch(struct live_instance *instance, bool on)
{
    instance_switch(instance->head, &instance->buffers, on, live_instance_now(instance));
}

void live_instance_change_tracer(struct live_instance *instance, struct tracer_traits old_tracer)
{
    struct instance_head *head = instance->head;
    uint16_t swap = instance_choice(head).swap;
    if (!head->has_snapshot_tracer || head->snapshot_tracer_swap != swap)
        head->snapshot_tracer = old_tracer;
    head->has_snapshot_tracer = true;
    head->snapshot_tracer_swap = swap;
    head->tracer_samples = 0;
    live_instance_view(instance, false);
    live_instance_clear(instance, ALL_CPUS);
    if (tracer_has(instance->settings.tracer, TRAIT_KEEPS_MAX_LATENCY))
        STORE(head->max_latency_ns, 0);
}

void live_instance_retire(struct live_instance *instance)
{
    live_instance_switch(instance, false);
    STORE_RELEASE(instance->head->buffer.serial, 0);
}

uint64_t live_instance_now(const struct live_instance *instance)
{
    struct clock_plan clock = instance->buffer.place.clock;
    if (clock.source == TICKS_COUNTER)
        return LOAD(instance->head->counter_clock) + 1;
    return clock.source == TICKS_CPU ? steady_now(&instance->live->clock) : clock_ns(clock.posix_clock);
}

struct clock_point live_clock_point(struct live_trail *live, struct clock_plan plan)
{
    steady_compare(&live->clock);
    if (plan.source != TICKS_CPU) {
        uint64_t now = clock_ns(plan.posix_clock);
        return (struct clock_point){now, now};
    }
    /* Of several readings, the quickest is the one that nothing has interrupted. */
    struct clock_point best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < POINT_SAMPLES; i++) {
        uint64_t before = steady_now(&live->clock);
        uint64_t ns = clock_ns(plan.posix_clock);
        uint64_t width = steady_now(&live->clock) - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct clock_point){before + width / 2, ns};
        }
    }
    return best;
}

uint64_t live_instance_dropped(const struct live_instance *instance)
{
    uint64_t dropped = LOAD(instance->head->dropped);
    for (uint32_t i = 0; i < instance->buffers.count; i++)
        dropped += buffer_dropped(&instance->buffers.items[i]);
    return dropped;
}

void live_instance_clear(struct live_instance *instance, uint32_t cpu)
{
    bool all = cpu == ALL_CPUS;
    for (uint32_t stream = 0; stream < instance->buffer.streams; stream++) {
        if (!all && stream != cpu)
            continue;
        struct ring ring = buffer_ring(&instance->buffer, stream);
        uint64_t newest;
        uint64_t records = ring_count(&ring, &newest);
        /* An untimed record must not repeat a time from before the clear, which would hide it. */
        if (newest && settings_allow_untimed(&instance->settings))
            __atomic_fetch_or(&ring.cursor->commit, COMMIT_BREAK, __ATOMIC_RELAXED);
        STORE(ring.cursor->records_read, records);
        STORE(ring.cursor->records_cleared, records);
        STORE(ring.cursor->dropped_cleared, LOAD(ring.cursor->dropped));
        STORE(ring.cursor->records_consumed, 0);
        STORE_RELEASE(ring.cursor->consumed, excess_over(newest, 1));
    }
    uint64_t now = live_instance_now(instance);
    for (uint32_t each = 0; each <= instance->buffer.place.shape.cpus; each++)
        if (all || each == cpu)
            STORE(*buffer_read_until(&instance->buffer, each), now);
    for (size_t i = 0; all && i < MAX_LATENCY_NOTES; i++)
        STORE(instance->head->max_latency[i].number, 0);
    if (all && !instance->shows_snapshot && instance->index == TOP_INSTANCE)
        call_counters_clear(&instance->live->trail);
    if (all && !instance->shows_snapshot)
        STORE(instance->head->dropped_seen, live_instance_dropped(instance));
}

/* The pool may have the CPU's records too. Its rings are small, so one sub-buffer of those is not enough. */
bool live_instance_is_filled(const struct live_instance *instance, uint32_t cpu)
{
    const struct trace_buffer *buffer = &instance->buffer;
    uint64_t percent = instance->settings.buffer_percent;
    for (uint32_t stream = 0; stream < buffer->streams && percent; stream++) {
        struct ring ring = buffer_ring(buffer, stream);
        bool is_in_pool = stream >= buffer->place.shape.cpus;
        uint64_t unread = excess_over(ring_subs_through(&ring, ring_newest(&ring)),
                                      ring_subs_through(&ring, LOAD(ring.cursor->consumed)));
        if ((is_in_pool ? unread > 1 : stream == cpu) && unread * 100 >= percent * ring_usable_subs(&ring))
            return true;
    }
    return !percent;
}
