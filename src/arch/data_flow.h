/*
 * What an instruction does with values, as far as it takes to follow one from a register or a word of the
 * stack to another. The code in probe/code/ uses this to find a function's parameters. See arch/arch.h.
 */
#pragma once

#include "arch/decoder.h"

#include <stddef.h>

/*
 * The registers that are followed are numbered without gaps. The general ones have their DWARF numbers, from
 * 0 on, and the first 16 vector registers come after DWARF_REGISTERS. No other register can carry an argument
 * or address a frame, so they are all called OTHER_REGISTER.
 */
PORT_NUMBER(GENERAL_REGISTERS);
#define FIRST_FOLLOWED_VECTOR DWARF_REGISTERS
#define FOLLOWED_REGISTERS (FIRST_FOLLOWED_VECTOR + 16)
#define OTHER_REGISTER FOLLOWED_REGISTERS
#define FLAGS_REGISTER (FOLLOWED_REGISTERS + 1)
#define REGISTER_BIT(number) (UINT64_C(1) << (number))

enum effect {
    EFFECT_OTHER,
    EFFECT_COPY,    /* the low bytes of `to` become those of `from` */
    EFFECT_ADDRESS, /* `to` becomes the address of `from` */
    EFFECT_ADD,     /* `constant` is added to `to` */
    EFFECT_MASK,    /* `to` keeps the bits that `constant` has */
    EFFECT_SHIFT,   /* `to` is shifted right by `constant` bits */
    EFFECT_PUSH,    /* `from` is pushed on the stack */
    EFFECT_POP,
};

struct machine_operand {
    bool is_memory;
    uint8_t number; /* the register, or the base of the address; OTHER_REGISTER for anything else */
    uint8_t bytes;
    int64_t offset;
};

/* An instruction's operand in memory. One that only takes its address neither reads nor writes. */
struct memory_access {
    uint8_t base; /* OTHER_REGISTER if there is no such operand, or it has none */
    uint8_t bytes;
    bool is_absolute; /* `offset` is a linked address */
    bool is_indexed;
    bool reads;
    bool writes;
    int64_t offset;
};

/* One instruction. */
struct step {
    uint64_t next; /* the address after it */
    uint64_t target;
    enum flow flow;
    bool returns;
    enum effect effect;
    struct machine_operand to; /* its first operand, if it writes that */
    struct machine_operand from;
    struct memory_access access;
    int64_t constant;
    uint64_t reads; /* a REGISTER_BIT for each register whose value matters to it */
    uint64_t writes;
};

struct reference {
    uint64_t target;
    uint64_t return_address; /* of a direct call; 0 where the target's address is taken */
};

_Static_assert(FLAGS_REGISTER < 64, "a word has a bit for each register");

/* Makes the decoder ready for decode_step(). Returns 0, or -ENOENT if its library cannot do that. */
int decoder_enable_steps(struct decoder *decoder);
/* Whether `code`, which is linked at `address`, starts with an instruction; and if so, what that does. */
bool decode_step(const struct decoder *decoder, struct cursor code, uint64_t address, struct step *step);

/* These two search code without decoding it, so they may find what is not there. It is linked at `address`.
 */

/* Calls `note` for each direct call in the code, and for each instruction that takes an address of code. */
void arch_find_references(struct cursor code, uint64_t address,
                          void (*note)(struct reference reference, void *context), void *context);
/* Calls `note` for each direct call or jump in the code, with the address that it leads to and its own. */
void arch_find_branches(struct cursor code, uint64_t address,
                        void (*note)(uint64_t to, uint64_t from, void *context), void *context);
