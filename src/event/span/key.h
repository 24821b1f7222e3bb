/* The key by which the end of a span finds its start. */
#pragma once

#include "event/span/definition.h"

enum span_key_source {
    KEY_INTEGER,
    KEY_TEXT,
    KEY_THREAD,
    KEY_PROCESS,
};

struct span_key_field {
    uint8_t source;
    bool is_signed;
    bool is_dynamic;
    uint16_t offset;
    uint16_t size;
};

/* How to get the key from the records of one event. */
struct span_key {
    size_t count;
    struct span_key_field fields[SPAN_MAX_KEYS];
    /* For a probe: where its mask of faults lies, and the bits of the key's fields in that. */
    uint16_t faults_offset;
    uint32_t faults;
};

/* Returns -EINVAL, and fills `failure`, if the event lacks a field, or if a field cannot be a key. */
int span_key_compile(struct span_key *key, const struct span_end *end, const struct event_format *format,
                     struct span_failure *failure);

/*
 * Gives a hash that is equal for equal values, whatever the sizes of their fields. Two different keys of one
 * integer never share it. Returns false if a probe could not read the key. It is safe in a signal handler.
 */
bool span_key_of(const struct span_key *key, struct event_record record, uint32_t tid, uint32_t pid,
                 uint64_t *hash);
