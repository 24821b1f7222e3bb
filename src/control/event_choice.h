/* Choosing and filtering events: what the files under events/, and the flags -e and -f, come down to. */
#pragma once

#include "control/control.h"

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

/* By system and name, each name once, and without trace_printk(). */
struct event_list events_sorted(const struct symbols *symbols);

/* Whether it could select an event at all. */
bool is_event_pattern(struct span pattern, bool with_globs);
/* Fails with suggestions if it selects none of these. */
int events_check_pattern(const struct symbols *symbols, struct span pattern, struct error *error);
/* Fails with the kernel's message if the pattern selects events, and the filter fits none of them. */
int events_check_filter(const struct symbols *symbols, struct span pattern, struct span filter,
                        struct error *error);

/* These two change the control's settings. On failure they may have done part of it. */
int events_enable(struct control *control, enum listener listener, struct span pattern, bool on,
                  struct error *error);
/* "0" clears the filter. */
int events_filter(struct control *control, enum listener listener, struct span pattern, const char *filter,
                  struct error *error);
