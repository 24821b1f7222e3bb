/* Prints a measurement of hardware latency, for people or as JSON. */
#pragma once

#include "collect/hwlat/measurement.h"

#include <stdio.h>

/* Without the interrupt detector, a hardware gap may be an interrupt, so it is called "unexplained". */
const char *hwlat_cause_name(const struct hwlat_plan *plan, enum gap_cause cause);

void hwlat_print_heading(const struct hwlat_plan *plan, FILE *out);
/* Prints the line of hwlatdetect's report for one sample, and flushes it. */
void hwlat_print_sample(uint32_t cpu, const struct hwlat_payload *sample, FILE *out);
void hwlat_print_summary(const struct hwlat_summary *summary, FILE *out);
void hwlat_print_json(const struct hwlat_summary *summary, FILE *out);
