/*
 * One half of a signature (shm/signature.h), and the form in which a record of values holds it. The runtime
 * and the readers both work that out here, so they agree.
 *
 * If all the values lie in registers, the record has just those registers, which the assembly hooks can copy.
 * Otherwise it has what fetch_values() gives.
 */
#pragma once

#include "arch/arch.h"
#include "event/probe/fetch.h"
#include "ring/record.h"

#include <ftrail/abi.h>

#define VALUE_REGISTERS (ARGUMENT_REGISTER_COUNT + VECTOR_ARGUMENT_COUNT)
/* What a record has room for, after its head, its type, its ticks, its gaps and a return address. */
#define VALUE_LIST_MAX_BYTES (VALUES_MAX_BYTES - 24)

struct value_list {
    struct fetch fetches[FETCH_LIMIT];
    size_t count;
    bool is_in_registers;
    /*
     * With `is_in_registers`: how many of its lowest bytes the record has of each, which is 0, 4 or 8. The
     * general registers come first. For a result, only the first of each kind is used.
     */
    uint8_t widths[VALUE_REGISTERS];
};

/* False if the text is not a list of fetches. The list's spans point into it. */
bool value_list_parse(struct value_list *list, struct span text, bool is_result);
/* Makes the fetches unknown whose bits are set in `gaps`, and lays the list out again. */
void value_list_drop(struct value_list *list, uint32_t gaps, bool is_result);

/* The fetch's index among the `widths`, or VALUE_REGISTERS if it needs anything but one such register. */
unsigned fetch_value_register(const struct fetch *fetch, bool is_result);

/* The tag of the records that follow this text. It is never below FIRST_VALUES_TAG. */
uint16_t value_list_tag(struct span text);
