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
    for (int list = 0; list < PID_LIST_COUNT; list++)
        to->pids[list].count = (uint32_t)min_u64(to->pids[list].count, PID_LIST_LIMIT);
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        copy_text(to->globs[list], from->globs[list], GLOB_LIST_BYTES);
    for (int listener = 0; listener < LISTENER_COUNT; listener++) {
        copy_text(to->events[listener].enabled, from->events[listener].enabled, EVENT_RULES_BYTES);
        copy_text(to->events[listener].filters, from->events[listener].filters, EVENT_RULES_BYTES);
    }
}

bool pid_list_admits(const struct pid_list *list, uint32_t tid)
{
    size_t count = min_u64(LOAD(list->count), PID_LIST_LIMIT);
    for (size_t i = 0; i < count; i++)
        if (list->tids[i] == tid)
            return true;
    return !count;
}
