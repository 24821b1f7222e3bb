/* Tells which of a user's patterns mean the kernel's events. */
#pragma once

#include "control/control.h"

/*
 * The pattern as the settings keep it: with KERNEL_PREFIX if its system is the kernel's, and is none of
 * ftrail's or the programs'. The kernel's events that it selects join the control's catalog. The caller frees
 * it.
 */
char *kernel_resolve_pattern(struct control *control, struct span pattern);

/* The kernel's systems that need no prefix, and the events of one of those. */
void kernel_visit_plain_systems(struct control *control, void (*visit)(void *context, const char *name),
                                void *context);
void kernel_visit_plain_events(struct control *control, struct span system,
                               void (*visit)(void *context, const char *name), void *context);
