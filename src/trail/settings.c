#include "trail/settings.h"

static void copy_text(char *to, const char *from, size_t size)
{
    size_t length = 0;
    while (length < size - 1 && (to[length] = LOAD(from[length])))
        length++;
    to[length] = '\0';
}

void settings_copy(struct settings *to, const struct settings *from)
{
    __builtin_memcpy(to, from, offsetof(struct settings, globs));
    to->name[INSTANCE_NAME_BYTES - 1] = '\0';
    to->tracer = to->tracer < TRACER_COUNT ? to->tracer : TRACER_NOP;
    to->clock = to->clock < TRACE_CLOCK_COUNT ? to->clock : TRACE_CLOCK_LOCAL;
    to->spare_banks = (uint32_t)min_u64(to->spare_banks, BANK_SET_LIMIT - 1);
    to->last_bank %= BANK_SET_LIMIT;
    to->hwlat.mode %= HWLAT_MODE_COUNT;
    to->hwlat.method %= HWLAT_METHOD_COUNT;
    FOR_EACH_SLOT (slot, settings_triggers(to)) {
        struct trigger_text *text = &to->trigger_texts[slot];
        to->triggers[slot].action %= TRIGGER_ACTION_COUNT;
        copy_text(text->subject, from->trigger_texts[slot].subject, sizeof text->subject);
        copy_text(text->target, from->trigger_texts[slot].target, sizeof text->target);
        copy_text(text->filter, from->trigger_texts[slot].filter, sizeof text->filter);
    }
    for (int list = 0; list < PID_LIST_COUNT; list++)
        to->pids[list].count = (uint32_t)min_u64(to->pids[list].count, PID_LIST_LIMIT);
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
