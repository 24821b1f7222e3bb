/* Reads the tables of a live trail's instance, while their writers go on. It is for the tools. */
#pragma once

#include "event/hist/program.h"
#include "shm/live_hists.h"

/* `bytes` are as saved.h describes, and are valid only during the call. */
typedef void saved_hist_visitor(void *context, const void *bytes, size_t size);

/* Visits the hist triggers among `slots`, the oldest first. */
void hist_save_tables(const struct live_instance *instance, uint64_t slots, saved_hist_visitor *visit,
                      void *context);

/* The hits and drops of those triggers' tables so far, for noticing a change. */
uint64_t hist_count_all_hits(struct hist_mappings *mappings, uint64_t slots);

/* A copy of the top instance's setting `synthetic_events`. The caller frees it. */
char *hist_copy_synthetic_events(const struct live_instance *instance);
