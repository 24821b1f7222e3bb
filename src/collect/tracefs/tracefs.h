/* The kernel's own tracing directory: whether it can be used, and which events it has. Nothing here changes
 * it. */
#pragma once

#include "base/error.h"
#include "event/event_format.h"
#include "shm/settings.h"

bool settings_need_kernel(const struct settings *settings);

/* Finds a tracefs that is mounted already. The next two functions work only once this has succeeded. */
int kernel_reach(struct error *error);
const char *kernel_directory(void);
/* Returns the contents of a file of the top instance, which the caller frees, or NULL. `size` may be NULL. */
char *kernel_read_file(const char *file, int *size);

/*
 * Fails, and says what to do about it, if the kernel or the caller's rights would not allow these settings.
 */
int kernel_check(const struct settings *settings, struct error *error);

/*
 * The next two functions visit nothing if tracefs cannot be used. This one gives each system's name without
 * KERNEL_PREFIX.
 */
void kernel_visit_systems(void (*visit)(void *context, const char *system), void *context);
/*
 * Visits the events that the pattern selects. Each format has only a system and a name, which is enough to
 * match patterns and rules.
 */
void kernel_visit_events(struct span pattern, void (*visit)(void *context, const struct event_format *name),
                         void *context);
bool kernel_has_events(struct span pattern);

/* Visits each pattern for kernel events that the settings enable, count, or name in a trigger. */
void settings_visit_kernel_patterns(const struct settings *settings,
                                    void (*visit)(void *context, struct span pattern), void *context);
