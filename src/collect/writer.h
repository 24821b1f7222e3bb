/* Appends the feed's records, in order of time, to one ring of the pool that it keeps. */
#pragma once

#include "collect/source_event.h"

/* Set `instance` and zero the rest. */
struct feed_writer {
    struct live_instance *instance;
    uint64_t last_time;
    uint32_t dropped; /* since the last sync record */
    /* The run that is open. */
    struct sync_payload sync;
    uint32_t serial;
    uint64_t commit;
};

/* Each returns the record's time, which is never before the last one's. */
uint64_t feed_write_entry(struct feed_writer *writer, const struct origin *origin, uint32_t function);
uint64_t feed_write_wide(struct feed_writer *writer, const struct origin *origin, enum wide_type type,
                         uint32_t function, uint64_t value);
/* Its context is the writer. */
record_writer feed_write_event;

void feed_note_loss(struct feed_writer *writer, uint64_t count);
void feed_release_rings(struct feed_writer *writer);
