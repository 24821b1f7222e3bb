/* Works out what each struct departure is, once all code has been decoded and the parts are known. */
#pragma once

#include "elf/code_facts.h"

/* What a departure turns out to be, if it is not of an enum exit_kind. */
enum {
    STAYS = -1,
    IS_UNKNOWN = -2,
};

/*
 * Sets IS_OPAQUE wherever a jump may lead to an address that has no mark, and passes facts along the jumps
 * between functions. Call it before choosing any window.
 */
void departures_add_facts(const struct code_facts *code);

/*
 * Returns an enum exit_kind, STAYS or IS_UNKNOWN, and sets `target` as in struct function_exit. The
 * function's entry must have been chosen.
 */
int departure_classify(const struct code_facts *code, const struct departure *departure, uint64_t *target);
