#include "shm/settings.h"

static void copy_text(char *to, const char *from, size_t size)
{
    size_t length = 0;
    while (length < size - 1 && (to[length] = LOAD(from[length])))
        length++;
    to[length] = '\0';
}

static void copy_trigger(struct trigger *to, const struct trigger *from)
{
    struct trigger trigger;
    __builtin_memcpy(&trigger, from, sizeof trigger);
    trigger.action %= TRIGGER_ACTION_COUNT;
    __builtin_memcpy(to, &trigger, sizeof trigger);
}

/* Copies the members from `first` up to `next`. */
#define COPY_MEMBERS(to, from, first, next)                                                                  \
    __builtin_memcpy((char *)(to) + offsetof(struct settings, first),                                        \
                     (const char *)(from) + offsetof(struct settings, first),                                \
                     offsetof(struct settings, next) - offsetof(struct settings, first))

/* A value that serves as an index is checked before it is stored, since a late hook may be reading `to`. */
void settings_copy(struct settings *to, const struct settings *from)
{
    COPY_MEMBERS(to, from, name, last_buffer);
    to->name[INSTANCE_NAME_BYTES - 1] = '\0';
    STORE(to->last_buffer, LOAD(from->last_buffer) % BUFFER_SET_LIMIT);
    STORE(to->spare_buffers, (uint32_t)min_u64(LOAD(from->spare_buffers), BUFFER_SET_LIMIT - 1));
    COPY_MEMBERS(to, from, buffer_set, tracer);
    struct tracer_traits tracer;
    __atomic_load(&from->tracer, &tracer, __ATOMIC_RELAXED);
    tracer.calls %= CALL_RECORDING_COUNT;
    uint32_t clock = LOAD(from->clock);
    __atomic_store(&to->tracer, &tracer, __ATOMIC_RELAXED);
    STORE(to->clock, clock < TRACE_CLOCK_COUNT ? clock : TRACE_CLOCK_LOCAL);
    COPY_MEMBERS(to, from, options, triggers);
    for (unsigned slot = 0; slot < TRIGGER_LIMIT; slot++)
        copy_trigger(&to->triggers[slot], &from->triggers[slot]);
    struct hwlat_settings hwlat;
    __builtin_memcpy(&hwlat, &from->hwlat, sizeof hwlat);
    hwlat.mode %= HWLAT_MODE_COUNT;
    hwlat.method %= HWLAT_METHOD_COUNT;
    __builtin_memcpy(&to->hwlat, &hwlat, sizeof hwlat);
    FOR_EACH_SLOT (slot, settings_triggers(to)) {
        struct trigger_text *text = &to->trigger_texts[slot];
        copy_text(text->subject, from->trigger_texts[slot].subject, sizeof text->subject);
        copy_text(text->target, from->trigger_texts[slot].target, sizeof text->target);
        copy_text(text->filter, from->trigger_texts[slot].filter, sizeof text->filter);
    }
    for (int list = 0; list < PID_LIST_COUNT; list++) {
        __builtin_memcpy(to->pids[list].tids, from->pids[list].tids, sizeof to->pids[list].tids);
        STORE(to->pids[list].count, (uint32_t)min_u64(LOAD(from->pids[list].count), PID_LIST_LIMIT));
    }
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        copy_text(to->globs[list], from->globs[list], GLOB_LIST_BYTES);
    copy_text(to->probes, from->probes, PROBE_LIST_BYTES);
    for (int listener = 0; listener < LISTENER_COUNT; listener++) {
        copy_text(to->events[listener].enabled, from->events[listener].enabled, EVENT_RULES_BYTES);
        copy_text(to->events[listener].filters, from->events[listener].filters, EVENT_RULES_BYTES);
    }
}

uint64_t settings_triggers_for(const struct settings *settings, enum trigger_action action)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings_triggers(settings))
        slots |= settings->triggers[slot].action == action ? slot_bit(slot) : 0;
    return slots;
}

bool settings_take_snapshots(const struct settings *settings)
{
    FOR_EACH_SLOT (slot, settings_triggers(settings))
        if (action_takes_snapshot(settings->triggers[slot].action))
            return true;
    return false;
}

bool pid_list_admits(const struct pid_list *list, uint32_t tid)
{
    size_t count = min_u64(LOAD(list->count), PID_LIST_LIMIT);
    for (size_t i = 0; i < count; i++)
        if (list->tids[i] == tid)
            return true;
    return !count;
}
