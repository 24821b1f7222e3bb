/* What moving code needs to know of an instruction. Zydis is mapped only while a decoder is open. */
#pragma once

#include "elf/private_library.h"

enum flow {
    FLOW_ON,
    FLOW_PADDING, /* a NOP or an int3 */
    FLOW_BRANCH,
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_INDIRECT_CALL,
    FLOW_END,   /* it returns or traps */
    FLOW_FIXED, /* it works only where it is */
};

struct instruction {
    uint8_t length;
    uint8_t flow;
    uint8_t condition; /* of a branch */
    uint8_t modrm_offset;
    uint8_t relative_offset; /* of an operand's distance from the instruction's end; 0 if it has none */
    uint8_t stack_register;  /* the DWARF number of %rsp or %rbp, if an operand is `displacement` from that */
    bool loads_word;         /* from that operand, into a register */
    bool takes_address;      /* `reference` itself is wanted, and not what is there */
    bool reads_flags;
    bool keeps_flags; /* false if that is not sure */
    int32_t displacement;
    uint64_t target;    /* of a direct jump or call; else 0 */
    uint64_t reference; /* the fixed address of an operand in memory; else 0 */
    uint64_t constant;  /* that it stores, which may be an address; else 0 */
};

struct decoder {
    struct private_library zydis;
    void *decode; /* Zydis's function, whose type depends on its version */
    _Alignas(8) uint8_t state[64];
};

/* False if Zydis is not installed. */
bool decoder_open(struct decoder *decoder);
void decoder_close(struct decoder *decoder);

/* `code` starts at `address`. False if it is no instruction. */
bool decode(const struct decoder *decoder, struct cursor code, uint64_t address,
            struct instruction *instruction);

static inline bool flow_is_call(enum flow flow)
{
    return flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL;
}

/* Whether the next instruction is not reached from this one. */
static inline bool flow_stops(enum flow flow)
{
    return flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP || flow == FLOW_END;
}
