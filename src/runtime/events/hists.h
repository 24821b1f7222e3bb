/* Maps the tables of hist triggers, and compiles those triggers for this process's events. */
#pragma once

#include "runtime/events/events.h"

/* Under the runtime's lock: maps the instance's new tables. `fd` is the trail's, or -1. */
void hists_map_tables(unsigned instance, int fd);

/*
 * Under the runtime's lock: returns the program of the hist trigger in `slot`, or NULL if that does not fit
 * the event. If `old` is still right, it is returned again.
 */
const struct hist_program *hists_program(const struct runtime_event *event, unsigned instance, unsigned slot,
                                         const struct hist_program *old);
