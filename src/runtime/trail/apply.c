/*
 * Hooks read an instance's settings without a lock, so the copy in force is never written. A change fills the
 * instance's other copy, and publishes that with one store.
 *
 * A hook that stays preempted from one change into the next can still see its copy being refilled. That is
 * harmless: the copies are never unmapped, settings_copy() stores only values that it has checked, hooks
 * follow no pointer in them, and a trigger fires only if its id is the one that the trail has for its slot.
 */
#include "runtime/trail/apply.h"

#include "base/pages.h"
#include "event/event_rules.h"
#include "runtime/core/heap.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/events/events.h"
#include "runtime/events/function_ranges.h"
#include "runtime/events/hists.h"
#include "runtime/events/probe_points.h"
#include "runtime/hooks/function_profile.h"
#include "runtime/hooks/triggers.h"
#include "runtime/interpose/interpose.h"
#include "runtime/levels/governor.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/roles.h"
#include "runtime/trail/state.h"

#include <fcntl.h>
#include <string.h>

static struct applied_settings *const applied = &trail_state.applied;

void apply_note_failure(enum apply_status status)
{
    applied->first_failure = applied->first_failure ? applied->first_failure : status;
}

/* NULL if there is no memory for it. */
static struct settings *spare_of(unsigned index)
{
    if (!applied->spares[index])
        applied->spares[index] = pages_create(sizeof(struct settings));
    return applied->spares[index];
}

static void publish_spare(unsigned index)
{
    struct settings *retired = runtime.instances[index].settings;
    /* This release pairs with a hook's load of `settings`, through which it reaches the copy's fields. */
    STORE_RELEASE(runtime.instances[index].settings, applied->spares[index]);
    applied->spares[index] = retired;
}

static void take_settings(unsigned index)
{
    struct joined_instance *instance = &runtime.instances[index];
    struct settings *spare = spare_of(index);
    if (!spare) {
        apply_note_failure(APPLY_NO_MEMORY);
        return;
    }
    instance->version = trail_read_settings(&runtime.trail, index, spare);
    if (!instance->version)
        return;
    publish_spare(index);
    if (runtime.joined)
        prefault(spare, offsetof(struct settings, globs));
}

/* Only a process without rseq needs all of the pool's rings, so it is the one that allocates their memory. */
static bool map_buffer(struct trace_buffer *buffer, int fd, struct buffer_place place)
{
    if (!runtime.has_rseq)
        STORE(runtime.trail.header->needs_pool, true);
    if (!runtime.has_rseq && buffer_map(buffer, &runtime.trail, fd, place, true) == 0) {
        uint64_t start = buffer_bytes(&place.shape, buffer_ready_streams(&place.shape));
        uint64_t size = buffer_bytes(&place.shape, buffer->streams) - start;
        if ((fd < 0 ? pages_populate(buffer->bytes + start, size)
                    : fallocate(fd, 0, (off_t)(place.offset + start), (off_t)size)) == 0)
            return true;
        buffer_unmap(buffer);
    }
    return buffer_map(buffer, &runtime.trail, fd, place, false) == 0;
}

static const struct buffer_mapping *make_buffer_mapping(int fd, struct buffer_place place)
{
    struct trace_buffer buffer;
    if (!map_buffer(&buffer, fd, place))
        return NULL;
    struct buffer_mapping *buffer_mapping =
        heap_take(sizeof *buffer_mapping + buffer.streams * sizeof(struct ring_mapping));
    if (!buffer_mapping) {
        buffer_unmap(&buffer);
        return NULL;
    }
    buffer_mapping->buffer = buffer;
    leave_note_mapping(buffer.bytes, buffer_bytes(&place.shape, buffer.streams));
    for (uint32_t stream = 0; stream < buffer.streams; stream++)
        buffer_mapping->items[stream] = (struct ring_mapping){
            .ring = buffer_ring(&buffer, stream),
            .room_mask = place.shape.sub_bytes - RECORD_WIDE_BYTES,
            .cpu = stream < place.shape.cpus ? stream : RING_MAPPING_IN_POOL,
        };
    return buffer_mapping;
}

/* The instance's trace buffers; NULL if it has none, or if they are an earlier trail's. */
static const struct joined_buffers *own_buffers(const struct joined_instance *instance)
{
    return instance->buffers && instance->buffers->join_count == runtime.join_count ? instance->buffers
                                                                                    : NULL;
}

static bool lacks_buffer(const struct joined_instance *instance)
{
    const struct settings *settings = instance->settings;
    return settings && settings->buffer.serial &&
           (!own_buffers(instance) || instance->buffers->set.id != (uint16_t)settings->buffer_set ||
            instance->buffers->set.items->place.serial != settings->buffer.serial ||
            instance->buffers->set.count <= settings->last_buffer);
}

/* Maps as many of the settings' trace buffers as it can. Returns NULL if the process had those already. */
static const struct joined_buffers *make_buffers(int fd, const struct joined_instance *instance)
{
    const struct settings *settings = instance->settings;
    struct joined_buffers made = {.set.id = (uint16_t)settings->buffer_set, .join_count = runtime.join_count};
    for (uint32_t i = 0; i <= settings->last_buffer; i++) {
        const struct buffer_mapping *buffer_mapping =
            joined_mapping(own_buffers(instance), settings->buffers[i].serial);
        if (!buffer_mapping && !(buffer_mapping = make_buffer_mapping(fd, settings->buffers[i])))
            break;
        made.buffer_mapping[made.set.count] = buffer_mapping;
        made.set.items[made.set.count++] = buffer_mapping->buffer;
    }
    bool has_changed =
        made.set.count &&
        (!own_buffers(instance) || instance->buffers->set.id != made.set.id ||
         memcmp(instance->buffers->buffer_mapping, made.buffer_mapping, sizeof made.buffer_mapping) != 0);
    struct joined_buffers *buffers = has_changed ? heap_take(sizeof made) : NULL;
    return buffers ? memcpy(buffers, &made, sizeof made) : NULL;
}

/* If the new trace buffer cannot be mapped, the process keeps the old one, and counts its lost records. */
static void update_instance(unsigned index, int fd)
{
    struct joined_instance *instance = &runtime.instances[index];
    if (LOAD(instance->head->version) != instance->version)
        take_settings(index);
    const struct joined_buffers *buffers = lacks_buffer(instance) ? make_buffers(fd, instance) : NULL;
    if (!buffers)
        return;
    STORE_RELEASE(instance->buffers, buffers);
    /* Until now, this process's tracing_on() and tracing_off() went to the old trace buffer. */
    if (runtime.joined)
        instance_update_cursors(instance->head, &buffers->set);
}

static void update_profile(int fd, struct profile_place place)
{
    if ((runtime.profile && runtime.profile->place.offset == place.offset) || place.cpus > BUFFER_MAX_CPUS)
        return;
    struct function_total *totals = trail_map_extent(&runtime.trail, fd, place.offset, profile_bytes(place));
    if (totals)
        leave_note_mapping(totals, profile_bytes(place));
    struct profile_table *table = totals ? heap_take(sizeof *table) : NULL;
    if (table)
        *table = (struct profile_table){place, totals};
    else
        apply_note_failure(APPLY_NO_MEMORY);
    STORE_RELEASE(runtime.profile, table);
}

static bool records_call_sites(const struct settings *settings)
{
    static const enum builtin_event events[] = {
        BUILTIN_KMALLOC,        BUILTIN_KFREE, BUILTIN_CONTENTION_BEGIN, BUILTIN_CONTENTION_END,
        BUILTIN_SIGNAL_DELIVER, BUILTIN_HOLD,  BUILTIN_PAGE_FAULT};
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        struct event_format name = builtin_name(events[i]);
        if (rules_enable(&settings->events[LISTENER_RINGS], &name) ||
            triggers_switching_event(settings, &name))
            return true;
    }
    return false;
}

static bool any_names_callers(void)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        if (settings &&
            (settings_list_calls(settings) || settings_record_callers(settings) ||
             records_call_sites(settings) || settings->traces_stack_use ||
             (settings->options & STACK_OPTIONS) || settings_triggers_for(settings, TRIGGER_STACKTRACE) ||
             settings_hists_needing(settings, HIST_NEEDS_NAMES)))
            return true;
    }
    return false;
}

/* Adds the settings that decide which hooks the sites get, but that leave the shadow stacks valid. */
static uint64_t hash_for_patches(uint64_t hash, struct roles roles)
{
    uint64_t words[] = {runtime.names_callers, runtime.interposed, runtime.filter_functions};
    hash = hash_bytes(hash_bytes(hash, &roles, sizeof roles), words, sizeof words);
    FOR_EACH_SLOT (index, roles.secondaries)
        hash = settings_hash_for_frames(hash, runtime.instances[index].settings);
    FOR_EACH_SLOT (index, roles.secondaries | 1U << roles.primary | 1U << TOP_INSTANCE)
        hash = settings_hash_for_patches(hash, runtime.instances[index].settings);
    return hash;
}

static void update_function_mode(int fd)
{
    unsigned hooking = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        if (own_buffers(&runtime.instances[index]) &&
            settings_hook_functions(runtime.instances[index].settings))
            hooking |= 1U << index;
    struct roles roles = roles_choose(hooking);
    const struct settings *settings = runtime.instances[roles.primary].settings;
    uint8_t calls = roles.primary_is_idle ? CALLS_NOT_RECORDED : settings->tracer.calls;
    struct function_mode mode = {runtime.functions.epoch, roles.primary, calls, settings->profiling,
                                 calls == CALLS_AS_GRAPH && (settings->options & OPTION_GRAPH_RETVAL)};
    if (mode.profiles)
        update_profile(fd, settings->profile);
    if (mode.profiles && function_profile_prepare(settings) < 0)
        apply_note_failure(APPLY_NO_MEMORY);

    uint64_t hash = settings_hash_for_frames(hash_bytes(HASH_SEED, &mode.instance, 1), settings);
    hash ^= settings->options & OPTION_PYTHON;
    mode.epoch += hash != applied->frames_hash || (runtime.secondary_graphs && !roles.secondary_graphs);
    applied->frames_hash = hash;

    uint64_t probes_hash = points_update();
    runtime.filter_functions = function_ranges_wanted();
    runtime.names_callers =
        any_names_callers() || runtime.filter_functions || points_are_wanted() || events_name_code();
    STORE(runtime.interposed, interpose_groups_wanted());
    hash = hash_for_patches(hash ^ probes_hash, roles);
    applied->patches_are_stale |= runtime.joined && hash != applied->patches_hash;
    applied->patches_hash = hash;

    STORE(runtime.thresh_ticks, mode.calls == CALLS_AS_GRAPH ? settings->thresh_ticks : 0);
    __atomic_store(&runtime.functions, &mode, __ATOMIC_RELEASE);
    STORE(runtime.secondaries, roles.secondaries);
    STORE_RELEASE(runtime.secondary_graphs, roles.secondary_graphs);
    triggers_update_quick_ticks();
    governor_follow_settings();
}

void apply_to_instances(int fd)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        update_instance(index, fd);
        hists_map_tables(index, fd);
    }
    if (own_buffers(&runtime.instances[TOP_INSTANCE]))
        update_function_mode(fd);
}

static void apply_under_lock(void *context)
{
    (void)context;
    const struct joined_instance *top = &runtime.instances[TOP_INSTANCE];
    const struct joined_buffers *prefaulted = top->settings->options & OPTION_PREFAULT ? top->buffers : NULL;
    uint32_t spare_buffers = top->settings->spare_buffers;
    apply_to_instances(-1);
    if (top->buffers != prefaulted || top->settings->spare_buffers > spare_buffers)
        prefault_runtime();
    /* Threads must know of a new instance before an event leads them there. */
    process_new_generation();
    applied->patches_are_stale |= events_apply();
    interpose_connect_events();
}

static void apply_no_settings(void *context)
{
    (void)context;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct settings *in_force = runtime.instances[index].settings;
        if (!in_force)
            continue;
        /*
         * Leaving must not fail. Without memory for a copy, the settings in force are changed in place, and
         * hooks see these words become zero one by one.
         */
        struct settings *settings = spare_of(index) ? applied->spares[index] : in_force;
        if (settings != in_force)
            settings_copy(settings, in_force);
        STORE(settings->buffer.serial, 0);
        __atomic_store(&settings->tracer, &(struct tracer_traits){0}, __ATOMIC_RELAXED);
        STORE(settings->profiling, 0);
        STORE(settings->traces_stack_use, 0);
        STORE(settings->budget, 0);
        if (settings != in_force)
            publish_spare(index);
    }
    update_function_mode(-1);
    STORE(runtime.profile, NULL);
    process_new_generation();
    events_apply();
    interpose_connect_events();
}

void apply_nothing(void)
{
    runtime_lock();
    runtime_call_on_stack(apply_no_settings, NULL);
    applied->patches_are_stale = false;
    runtime_unlock();
    modules_apply();
}

static enum apply_status apply_once(void)
{
    runtime_lock();
    applied->first_failure = APPLY_DONE;
    if (runtime_call_on_stack(apply_under_lock, NULL) < 0)
        apply_note_failure(APPLY_NO_MEMORY);
    bool repatch = applied->patches_are_stale;
    runtime_unlock();
    if (repatch)
        modules_apply();
    runtime_lock();
    /* The flag is cleared only now, so that the child of a fork in between patches its modules again. */
    applied->patches_are_stale &= applied->first_failure != APPLY_DONE;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        if (lacks_buffer(&runtime.instances[index]))
            apply_note_failure(APPLY_NO_RINGS);
    enum apply_status status = applied->first_failure;
    runtime_unlock();
    return status;
}

enum apply_status apply_settings(void)
{
    enum apply_status status = apply_once();
    runtime_lock();
    bool goes_on = roles_are_provisional();
    runtime_unlock();
    return goes_on ? apply_once() : status;
}
