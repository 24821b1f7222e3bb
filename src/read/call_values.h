/*
 * A call's arguments, its result and its return address, for an event with EVENT_HAS_VALUES.
 *
 * The arguments come with each event of the call, its exit included, so a sink need not keep them. A sink
 * that takes plain calls (plain_calls.h) gets no values for those, nor with the entries that come before a
 * batch.
 */
#pragma once

#include "event/print/stale.h"
#include "read/caveats.h"
#include "read/event.h"
#include "read/record_fields.h"
#include "read/symbols.h"
#include "read/value_records.h"

/* A zeroed struct has no values. */
struct call_values {
    uint32_t function;
    uint32_t
        varied; /* a bit for each argument's fetch that is to count as unknown; see call_values_merge() */
    struct value_records records;
    uint64_t return_address; /* with funcgraph-retaddr; else 0 */
};

/* The event must be the one that the sink is taking. The values are valid for as long as that is. */
struct call_values call_values_of(const struct event *event);
/* Returns a copy that has its own records. The caller frees it. */
struct call_values *call_values_copy(const struct call_values *values);
/* Leaves in `values` only what `other`, another call of the same function, has too. */
void call_values_merge(struct symbols *symbols, struct call_values *values, const struct call_values *other);

/*
 * These call `visit` for each value that is known, in the order of the function's declaration. A struct gives
 * its members, named as in a probe's event. The result is called "retval". If any may be stale, a last text
 * names them, as it does in an event: "may_be_stale", or "retval_may_be_stale".
 */
void call_visit_arguments(struct symbols *symbols, const struct call_values *values, field_callback *visit,
                          void *context);
void call_visit_result(struct symbols *symbols, const struct call_values *values, field_callback *visit,
                       void *context);

/* The arguments or the result, as the record of an event. */
struct decoded_values {
    struct value_decoder *decoder; /* its `type` is the record's */
    struct event_record record;
    _Alignas(uint64_t) uint8_t bytes[FTRAIL_COMMON_BYTES + FETCH_FIXED_MAX_BYTES + VALUES_MAX_BYTES];
};

/* Each returns whether there are any. */
bool call_decode_arguments(struct symbols *symbols, const struct call_values *values,
                           struct decoded_values *decoded);
bool call_decode_result(struct symbols *symbols, const struct call_values *values,
                        struct decoded_values *decoded);

/* The number in a field that is an integer or a pointer, extended to 64 bits. */
static inline uint64_t decoded_number(const struct decoded_values *decoded, const struct fetch *fetch)
{
    return integer_at(decoded->bytes + FTRAIL_COMMON_BYTES + fetch->offset, fetch->size,
                      fetch->style == FETCH_SIGNED);
}

/* The names of the values that may be stale, separated by commas. Empty if there are none. */
struct span decoded_stale_fields(const struct decoded_values *decoded, char room[STALE_NAMES_BYTES]);

/* Says whether any values that have been decoded had no types, had gaps, or may have been stale. */
void call_values_say_caveats(const struct symbols *symbols, caveat_callback *say);
