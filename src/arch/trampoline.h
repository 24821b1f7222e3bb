/*
 * A trampoline is where the jump in a window leads. It has a copy of the window's instructions, with calls of
 * hooks among them, and a jump back. Each hook is reached through a *slot*, a word near the trampoline that
 * holds the hook's address. See arch/arch.h.
 *
 * To an unwinder, a trampoline must look like a frame that its function has called from the original of the
 * instruction at hand, so that the function's own unwind rules and exception tables apply. Where the function
 * has no frame yet, it may instead look like the function itself.
 */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct decoder;

enum hook_place_kind {
    PLACE_ENTRY,     /* before the first instruction. Its slot is the start of a struct site */
    PLACE_RETURN,    /* the hook takes the place of the instruction */
    PLACE_TAIL_CALL, /* before a jump, and only if that is taken */
    PLACE_LANDING,
    PLACE_USDT, /* anywhere: after an entry or a landing there, and before an exit. The window is not plain */
};

struct hook_place {
    void (*const *slot)(void);
    uint8_t at; /* the offset in the window, which may be that of its end */
    uint8_t kind;
    /* Set by trampoline_write(), except for a return. */
    uint8_t *gate;  /* for trampoline_switch(), and off at first */
    uint8_t *after; /* where the code goes on after the hook */
};

/* What a function may have done before a late entry, which the call of its hook must not disturb. */
struct entry_guard {
    uint16_t frame_bytes;
    bool uses_stack;
    bool sets_flags;
};

struct trampoline_plan {
    const uint8_t *original; /* the window's code, as it was linked */
    uintptr_t address;
    size_t size;
    bool is_relocated; /* if not, the window's instructions are skipped */
    bool is_plain;     /* as in struct function_exit */
    struct entry_guard guard;
    struct hook_place *places; /* in order of `at` */
    size_t place_count;
};

/* The memory for some trampolines. Its owner sets the first four members, and zeroes the others. */
struct trampoline_space {
    uint8_t *code; /* aligned to a page */
    size_t code_room;
    uint8_t *tables; /* aligned to a word, and near the code */
    size_t tables_room;

    size_t code_used;
    size_t tables_used;
    uintptr_t port[6]; /* for the port's own use */
};

/* Adds to the space's two sizes the most that trampoline_write() takes for the plan. Slots may be NULL. */
void trampoline_add_room(struct trampoline_space *space, const struct trampoline_plan *plan);
/* If not, trampoline_write() takes NULL for a decoder. */
bool trampoline_needs_decoder(const struct trampoline_plan *plan);
/* Returns the trampoline; or NULL if the relocated code cannot reach what it refers to. */
uint8_t *trampoline_write(struct trampoline_space *space, const struct decoder *decoder,
                          const struct trampoline_plan *plan);
/* Ends the space's unwind tables. Returns their index, which has the form of an .eh_frame_hdr. */
const void *trampoline_end_tables(struct trampoline_space *space);

/* The value for a site's `call_offset`, by which the entry hooks find the call. */
uint32_t trampoline_call_offset(struct entry_guard guard);
/* The registers that an entry's hook does not see as the function left them, as in struct side_effects. */
uint32_t trampoline_guard_changes(struct entry_guard guard);

/* While a gate is off, its hook is not called. Switching it is safe while threads run the code. */
void trampoline_switch(uint8_t *gate, bool on);
bool trampoline_is_on(const uint8_t *gate);
