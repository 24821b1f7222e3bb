/* Reading and writing the machine code that leads from a function to its hook. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor;
struct decoder;
struct site;

/* Patch sites. In both functions, `code` may be empty. */

/* How many bytes at a function's start must stay before its patch site, such as a branch target marker. */
uint8_t arch_site_offset(struct cursor code);
/* How many bytes of NOPs at the start of `code` a jump would take the place of; 0 if it has no room there. */
uint8_t arch_site_bytes(struct cursor code);
/*
 * Makes the JUMP_BYTES of NOPs at `site` as cheap to run as they can be. It does nothing if they are no
 * longer there. No thread may be running them.
 */
void arch_fuse_nops(uint8_t *site);

/* Jumps */

/* Fills `bytes` with a jump to `target`, which will be stored at `site`. */
void arch_encode_jump(uint8_t bytes[JUMP_BYTES], const uint8_t *site, const uint8_t *target);
/* Turns the jump into an instruction that has no effect, or back. This is safe while threads run the code. */
void arch_switch_jump(uint8_t *site, bool on);
bool arch_jump_is_on(const uint8_t *site);
/* Where the jump leads, even if it is switched off or under a debugger's breakpoint; 0 if there is no jump.
 */
uintptr_t arch_jump_target(const uint8_t *site);
/* Whether arch_restore() can be used on a jump at this address. */
bool arch_can_restore(const uint8_t *site);
/*
 * Puts back the bytes that a jump replaced. This is safe while threads run the code. Returns 0, or -EBUSY if
 * a debugger has a breakpoint there.
 */
int arch_restore(uint8_t *site, const uint8_t original[JUMP_BYTES]);

/* Makes the instruction cache agree with code that has just been written. */
void arch_flush_code(void *start, size_t size);

/* Trampolines */

PORT_NUMBER(TRAMPOLINE_BYTES);

/* Writes code that jumps to the hook which `site` names at that moment, and passes it `site`. */
void arch_write_trampoline(uint8_t *code, const struct site *site);

/*
 * A wide trampoline serves a site whose jump cannot be switched off, because the bytes that it covers cannot
 * simply run again. It starts with a *gate*. While the gate is on, it leads to an ordinary trampoline.
 * While it is off, it leads to the site's relocated instructions, if there are any, and back to the function.
 *
 * To an unwinder, a wide trampoline must look like a frame that its function has called from the original of
 * the instruction at hand, so that the function's own unwind rules and exception tables apply. For that, each
 * byte of code has a byte of *origins*, in a form of the port's choosing, which the unwind tables read.
 */
PORT_NUMBER(WIDE_TRAMPOLINE_BYTES);
PORT_NUMBER(WIDE_TRAMPOLINE_TABLES_BYTES);

/*
 * Writes a wide trampoline and its origins, and sets the site's `trampoline`, and its `body` if it is
 * relocated. `original` is the site's code as it was linked. `decoder` may be NULL unless the site is
 * relocated. Returns 0, or -ERANGE if the relocated code cannot reach what it refers to.
 */
int wide_trampoline_write(uint8_t *code, uint8_t *origins, const struct decoder *decoder,
                          const uint8_t *original, struct site *site);
/*
 * Writes the unwind tables for `size` bytes of wide trampolines, whose origins follow them directly. Returns
 * the tables' index, which has the form of an .eh_frame_hdr.
 */
const void *wide_trampoline_write_tables(uint8_t *tables, const uint8_t *code, size_t size);
/* Switches the gate. This is safe while threads run the code. */
void wide_trampoline_switch(uint8_t *code, bool on);
bool wide_trampoline_is_on(const uint8_t *code);

/* The PLT */

PORT_NUMBER(PLT_ENTRY_ALIGNMENT); /* entries start at multiples of this */
PORT_NUMBER(PLT_JUMP_BYTES);      /* the length of the code that jumps through a word of the GOT */

struct plt_entry {
    uint64_t got_word;   /* the address of the word that the entry jumps through; 0 if it is no entry */
    uint8_t site_offset; /* as arch_site_offset() gives it */
    uint8_t site_bytes;  /* what must be relocated to make room for a jump */
};

/* Reads the entry that `code` starts with, which is linked at `address`. */
struct plt_entry arch_read_plt_entry(struct cursor code, uint64_t address);

/* Finds the jump in a loaded PLT that goes through `word`. NULL if there is none that can be redirected. */
uint8_t *arch_find_jump_through(uint8_t *code, size_t size, void **word);
/* Makes that jump go through another word, within JUMP_REACH. This is safe while threads run the code. */
void arch_redirect_jump(uint8_t *jump, void **word);

/* Searches of code that do not decode it, and so may find what is not there */

/* Whether the code has its own instruction for the system call seccomp, or for prctl(PR_SET_SECCOMP). */
bool arch_installs_filter(const uint8_t *code, size_t size);
/* All that it looks at for one such call lies within this many bytes, which end with the instruction. */
#define FILTER_CALL_SPAN_BYTES 520
/* Whether the code that is linked from `start` to `end` refers to `target` by its distance. */
bool arch_code_refers_to(struct cursor code, uint64_t start, uint64_t end, uint64_t target);
