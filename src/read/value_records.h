/* The records of values (ring/record.h) that belong to one call. */
#pragma once

#include "ring/record.h"

/* Each points to a struct sized_record at any alignment, which its whole payload follows; or is NULL. */
struct value_records {
    const uint8_t *arguments;
    const uint8_t *result;
};

static inline struct sized_record value_record_head(const uint8_t *record)
{
    struct sized_record sized;
    __builtin_memcpy(&sized, record, sizeof sized);
    return sized;
}

static inline size_t value_record_bytes(const uint8_t *record)
{
    return record ? sizeof(struct sized_record) + value_record_head(record).payload_bytes : 0;
}

/* How long the runtime took to read the values from memory; 0 if they were in registers. */
static inline uint32_t value_record_fetch_ticks(const uint8_t *record)
{
    struct sized_record sized = value_record_head(record);
    uint32_t ticks = 0;
    if ((sized.type & VALUES_WERE_FETCHED) && sized.payload_bytes >= sizeof ticks)
        __builtin_memcpy(&ticks, record + sizeof sized, sizeof ticks);
    return ticks < FETCH_MOST_TICKS ? ticks : FETCH_MOST_TICKS;
}
