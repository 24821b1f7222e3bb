/* The decoder of x86-64, which is Zydis. */
#pragma once

#include "arch/decoder.h"
#include "elf/private_library.h"

#include <Zydis/Zydis.h>

/* The indices of an instruction's `encoding`. */
enum {
    ENCODING_CONDITION,           /* of a branch */
    ENCODING_MODRM_OFFSET,        /* where the ModRM byte lies in the instruction */
    ENCODING_DISPLACEMENT_OFFSET, /* where the distance to a relative operand lies in it */
};

struct decoder {
    struct private_library zydis;
    void *decode; /* Zydis's function, whose type depends on its version */
    _Alignas(8) uint8_t state[64];
    /* The same for the mode that gives operands. decoder_enable_steps() sets them. */
    void *decode_fully;
    _Alignas(8) uint8_t full_state[64];
};

/* As decode(), and also gives what Zydis has found. */
bool decode_in_detail(const struct decoder *decoder, struct cursor code, uint64_t address,
                      struct instruction *instruction, ZydisDecodedInstruction *decoded);
