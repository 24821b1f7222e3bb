/* Reading and writing the machine code that leads from a function to its hook. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor;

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
/* The same for the first SHORT_JUMP_BYTES. */
void arch_encode_short_jump(uint8_t *bytes, const uint8_t *site, const uint8_t *target);
/* Turns the jump into an instruction that has no effect, or back. This is safe while threads run the code. */
void arch_switch_jump(uint8_t *site, bool on);
bool arch_jump_is_on(const uint8_t *site);
/* Where the jump leads, even if it is switched off or under a debugger's breakpoint; 0 if there is no jump.
 */
uintptr_t arch_jump_target(const uint8_t *site);
/* Whether arch_rewrite() can be used at this address. */
static inline bool arch_can_rewrite(uintptr_t site)
{
    return site % REWRITE_BLOCK_BYTES + JUMP_BYTES <= REWRITE_BLOCK_BYTES;
}

/*
 * Replaces JUMP_BYTES at once. Threads may be running the code, provided that none can be anywhere within
 * those bytes but at the first. Returns 0, or -EBUSY if a debugger has a breakpoint there.
 */
int arch_rewrite(uint8_t *site, const uint8_t bytes[JUMP_BYTES]);

/* Makes the instruction cache agree with code that has just been written. */
void arch_flush_code(void *start, size_t size);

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
