/* Decides whether an event pattern without KERNEL_PREFIX means the kernel's events. */
#pragma once

#include "control/control.h"

/*
 * Returns the pattern as the settings keep it, which the caller frees. It gains KERNEL_PREFIX if the kernel
 * has its system, and neither ftrail nor a program has a system of that name. The kernel's events that it
 * selects are added to the control's catalog.
 */
char *kernel_resolve_pattern(struct control *control, struct span pattern);

/*
 * These visit the kernel's systems that can be named without the prefix, and the events of one such system.
 */
void kernel_visit_unprefixed_systems(struct control *control, void (*visit)(void *context, const char *name),
                                     void *context);
void kernel_visit_unprefixed_events(struct control *control, struct span system,
                                    void (*visit)(void *context, const char *name), void *context);
