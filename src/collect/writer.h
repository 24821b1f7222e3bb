/* Appends the event collector's records, in order of time, to one pool ring that it keeps locked. */
#pragma once

#include "collect/collected_event.h"
#include "ring/append.h"

/* To initialise one, set `instance` and zero the rest. */
struct collector_writer {
    struct live_instance *instance;
    uint64_t last_time;
    uint32_t dropped; /* since the last sync record */
    struct open_run run;
    uint32_t serial; /* of the trace buffer that holds `run` */
};

/* Each returns the time that it gave the record, which is never before that of the previous record. */
uint64_t collector_write_entry(struct collector_writer *writer, const struct origin *origin,
                               uint32_t function);
uint64_t collector_write_wide(struct collector_writer *writer, const struct origin *origin,
                              enum wide_type type, uint32_t function, uint64_t value);
/* The context is the writer. */
record_writer collector_write_event;

void collector_note_loss(struct collector_writer *writer, uint64_t count);
void collector_release_rings(struct collector_writer *writer);
