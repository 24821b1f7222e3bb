/* A catalog's signatures (shm/signature.h), and what it takes to decode the records that follow them. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "event/print/printing.h"
#include "event/probe/value_list.h"
#include "shm/signature.h"

/* For the records of one function that have one type and the same gaps. */
struct value_decoder {
    uint16_t record_type;
    uint32_t gaps;
    struct value_decoder *next; /* of the same function */

    size_t count; /* 0 if no signature fits such records */
    struct fetch *fetches;
    uint32_t flags; /* enum signature_flag */
    bool is_in_registers;
    bool is_plain; /* it has only unknown values, and integers and pointers in registers, with plain names */
    uint8_t places[VALUE_REGISTERS];
    uint8_t widths[VALUE_REGISTERS];
    uint8_t registers[FETCH_LIMIT]; /* see fetch_value_register() */
    char *stale_names;              /* of the fields that may be stale, as in "item, path"; or NULL */
    size_t least_bytes;             /* of a record's values */
    struct event_type type;         /* of the record that fetch_values() would make of them */
};

/*
 * A zeroed struct is empty. It is for one thread at a time, as the symbols' labels are. So a sink that runs
 * on several cores copies the records that it wants (call_values_copy()), and decodes them afterwards.
 */
struct signatures {
    ARRAY(struct signature_table) tables;
    struct id_map places; /* from a function to its first decoder */
    ARRAY(struct value_decoder *) decoders;
    /* The first functions whose values have been decoded with no types, with a mark of stale memory, and with
     * gaps. */
    uint32_t untyped;
    uint32_t stale;
    uint32_t overwritten;
};

/* The payload must outlive `signatures`. False if it is malformed. */
bool signatures_add(struct signatures *signatures, struct cursor payload);
void signatures_deinit(struct signatures *signatures);

/* NULL if the catalog has no signature for such records. */
struct value_decoder *signatures_decoder(struct signatures *signatures, uint32_t function,
                                         uint16_t record_type, uint32_t gaps);
