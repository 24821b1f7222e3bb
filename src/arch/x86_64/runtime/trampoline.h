/*
 * A wide slot, for a function whose jump covers bytes that cannot simply run again when it is switched off.
 *
 *    0  the gate: a jump to the trampoline, or while that is off, an instruction that does nothing
 *    2  the moved instructions, and a jump back
 *   46  the trampoline
 *   56  the address after the original instructions
 *
 * To an unwinder, a slot is a frame that its function has called from the original of the instruction. So
 * the function's own unwind rules and exception tables apply. Each byte of a slot has a *place* (moving.h),
 * from which one rule works that out.
 */
#pragma once

#include "arch/x86_64/elf/relocation.h"
#include "arch/x86_64/runtime/arch.h"

#define WIDE_TRAMPOLINE_BYTES 64
#define WIDE_TRAMPOLINE_TABLES_BYTES 128

/* Sets the site's trampoline, and if it is moved, its body. `original` is its code as linked. */
bool wide_trampoline_write(uint8_t *slot, uint8_t *places, const struct decoder *decoder,
                           const uint8_t *original, struct site *site);
/* For slots whose places lie `size` bytes after them. Returns the tables' index. */
const void *wide_trampoline_write_tables(uint8_t *tables, const uint8_t *code, size_t size);

/* Safe under running threads. */
void wide_trampoline_switch(uint8_t *slot, bool on);
bool wide_trampoline_is_on(const uint8_t *slot);
