/* The kernel's normal form of a probe's definition, in which dynamic_events lists it. */
#pragma once

#include "event/probe/definition.h"

/*
 * `written` is what the user wrote for the definition. The result has the event's whole name, and a name for
 * each argument, and defines the same probe. The caller frees it.
 */
char *probe_normal_form(const struct probe_definition *definition, struct span written);
