/* Switches on and reads a live trail's event counters, which count events without recording them. */
#pragma once

#include "control/control.h"

/* Makes a live trail's processes count by `rules`. -EBUSY if another tool holds CLAIM_COUNTERS. */
int counting_start(struct live_trail *live, const struct event_rules *rules,
                   void (*warn)(const char *sentence), struct error *error);
void counting_stop(struct live_trail *live);

/* Reads the count of each event id so far. */
void counting_read(const struct live_trail *live, counter_row counts);
/* The sum for all layouts of the event that `format` names. */
uint64_t counting_total(const struct symbols *symbols, const struct event_format *format,
                        const counter_row counts);

/* Separates the lines for the kernel's events from the others. */
void counting_split_rules(const struct event_rules *rules, struct event_rules *others,
                          struct event_rules *kernels);
