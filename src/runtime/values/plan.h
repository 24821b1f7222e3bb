/* What the hooks need in order to record one function's arguments, its result and its return address. */
#pragma once

#include "event/probe/value_list.h"

/* A list of fetches as the slow path runs it. */
struct planned_list {
    const struct fetch *fetches; /* NULL if the values are in registers, or there are none */
    uint32_t count;
    uint32_t gaps;
    uint16_t type; /* of the record; 0 if there is none */
};

/*
 * A plan never changes and is never freed, since a preempted thread may still be reading it.
 *
 * The members up to `arguments` are for values that are all in registers. A *place* is an offset from the
 * start of the record. The assembly hooks store all 8 bytes of every register at its place, in order, and
 * then the heads of this record and of the next. So a register that is not wanted has the place 0, and the
 * upper half of a narrow one is overwritten by whatever follows it.
 */
struct value_plan {
    uint64_t bytes;      /* of the entry's record of values, with its head; 0 if the fast paths write none */
    uint64_t frame_bits; /* its enum frame_result, placed as in the word at a frame's `function` */
    uint8_t word_places[ARGUMENT_REGISTER_COUNT];
    uint8_t caller_place;
    bool has_rare_parts; /* it has gaps, the return address or a vector register */
    uint8_t vector_places[VECTOR_ARGUMENT_COUNT];
    struct sized_record sized;
    uint32_t gaps;

    struct planned_list arguments;
    struct planned_list result;
    uint8_t frame_result; /* enum frame_result */

    uint64_t key;
    const struct value_plan *next; /* in its bucket */
};
