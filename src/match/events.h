/* Checks a user's event patterns and filters against the events that a catalog has. */
#pragma once

#include "base/error.h"
#include "read/symbols.h"

struct event_list {
    const struct event_format **items;
    size_t count;
    size_t capacity;
};

static inline void event_list_deinit(struct event_list *list)
{
    free(list->items);
}

#define AUTO_EVENTS __attribute__((cleanup(event_list_deinit)))

/* The events that a user can select, sorted by system and name. Each name is listed once. */
struct event_list events_sorted(const struct symbols *symbols);

/* Whether the pattern has only characters that could select an event. */
bool is_event_pattern(struct span pattern, bool with_globs);

/* Fails, and suggests near names, if the pattern selects no event of the catalog. */
int events_check_pattern(const struct symbols *symbols, struct span pattern, struct error *error);

/* Fails with the kernel's message if the pattern selects events, and the filter fits none of them. */
int events_check_filter(const struct symbols *symbols, struct span pattern, struct span filter,
                        struct error *error);

/* Adds the events that ftrail itself has to the catalog. */
void builtin_events_add(struct symbols *symbols);

/* Adds the kernel's events that the pattern selects to the catalog. */
void kernel_events_add(struct symbols *symbols, struct span pattern);
