/* What the branch analysis and relocation need to know of an instruction. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stdint.h>

/*
 * A port may decode with a library, which it maps only while a decoder exists (elf/private_library.h). These
 * are its name, its name with the version to install, and the directory where the build found it. In a port
 * that needs no library, the first two name the port's own decoder, and the third is LIBRARY_DIRECTORY.
 */
PORT_STRING(DECODER_LIBRARY);
PORT_STRING(DECODER_LIBRARY_WANTED);
PORT_STRING(DECODER_LIBRARY_DIRECTORY);

struct cursor;
struct decoder;

/* Where the CPU goes after an instruction. */
enum flow {
    FLOW_ON,      /* to the next one */
    FLOW_PADDING, /* it is one that tools put between functions, such as a NOP */
    FLOW_BRANCH,  /* a conditional jump */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_INDIRECT_CALL,
    FLOW_END,   /* it returns or traps */
    FLOW_FIXED, /* it works only at its own address, and cannot be relocated */
};

struct instruction {
    uint8_t length;
    uint8_t flow;
    /* DWARF_STACK_POINTER or DWARF_FRAME_POINTER, if an operand lies `displacement` from that; else 0. */
    uint8_t stack_register;
    bool loads_word;    /* from that operand, into a register */
    bool is_relative;   /* `reference` is given by its distance from the instruction */
    bool takes_address; /* it uses `reference` itself, and not the memory there */
    bool returns;
    bool reads_flags;
    bool keeps_flags; /* false if that is not sure */
    int32_t displacement;
    uint64_t target;     /* of a direct jump or call; else 0 */
    uint64_t reference;  /* the fixed address of an operand in memory; else 0 */
    uint64_t constant;   /* a value that it stores or adds, which may be an address; else 0 */
    uint8_t encoding[4]; /* whatever else the port needs to relocate it */
};

/* Besides a bit for each general register, by its DWARF number. */
#define CHANGES_VECTORS (1U << 30)
#define CHANGES_MEMORY (1U << 31) /* other than by a push */
#define CHANGES_ALL UINT32_MAX
#define STACK_CHANGE_UNKNOWN INT32_MIN

/* What else must be known of an instruction in or before a window. Where the port is not sure, it errs. */
struct side_effects {
    /*
     * False only if it cannot raise a signal, given a sound stack. An access through the frame pointer counts
     * as sound here, so the caller must check that the function keeps one.
     */
    bool may_fault;
    bool may_only_trap;   /* it faults only in a program that has unmasked floating-point exceptions */
    bool is_sum;          /* it adds or subtracts two registers, as code does after reading a jump table */
    uint32_t changes;     /* the stack pointer and the flags aside */
    uint32_t jumps_by;    /* for an indirect jump: the bit of the register that holds the target, or 0 */
    int32_t stack_growth; /* by how many bytes it lowers the stack pointer, or STACK_CHANGE_UNKNOWN */
};

/* Never calls malloc. Returns NULL with errno set: to ENOMEM, to ENOENT if the library is not installed, to
 * ELIBACC if it cannot be opened or mapped, or to ELIBBAD if it is damaged or of no use. */
struct decoder *decoder_create(void);
/* Does nothing with NULL. */
void decoder_destroy(struct decoder *decoder);

/* Whether `code`, which is linked at `address`, starts with an instruction; and if so, what that does. */
bool decode(const struct decoder *decoder, struct cursor code, uint64_t address,
            struct instruction *instruction);

/* The same, with more detail, which takes longer. */
bool decode_effects(const struct decoder *decoder, struct cursor code, uint64_t address,
                    struct instruction *instruction, struct side_effects *effects);

static inline bool flow_is_call(enum flow flow)
{
    return flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL;
}

/* Whether the next instruction is not reached from this one. */
static inline bool flow_stops(enum flow flow)
{
    return flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP || flow == FLOW_END;
}
