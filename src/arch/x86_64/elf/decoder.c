/* Describes an instruction in the terms of arch/decoder.h, from what the quick mode of Zydis gives. */
#include "arch/x86_64/elf/zydis.h"
#include "base/pages.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

_Static_assert(sizeof(ZydisDecoder) <= sizeof((struct decoder *)NULL)->state, "Zydis's state fits");

#define ZYDIS_FUNCTION(decoder, name) ((__typeof__(name) *)private_library_find(&(decoder)->zydis, #name))

#ifdef HAVE_ZYDIS_3
#define DECODE_FUNCTION "ZydisDecoderDecodeBuffer"
#define CALL_DECODE(function, state, ...)                                                                    \
    ((__typeof__(ZydisDecoderDecodeBuffer) *)(function))(state, __VA_ARGS__)
#define STACK_WIDTH ZYDIS_ADDRESS_WIDTH_64
#else
#define DECODE_FUNCTION "ZydisDecoderDecodeInstruction"
#define CALL_DECODE(function, state, ...)                                                                    \
    ((__typeof__(ZydisDecoderDecodeInstruction) *)(function))(state, NULL, __VA_ARGS__)
#define STACK_WIDTH ZYDIS_STACK_WIDTH_64
#endif

static bool start(struct decoder *decoder)
{
    __typeof__(ZydisDecoderInit) *init = ZYDIS_FUNCTION(decoder, ZydisDecoderInit);
    __typeof__(ZydisDecoderEnableMode) *enable = ZYDIS_FUNCTION(decoder, ZydisDecoderEnableMode);
    ZydisDecoder *state = (ZydisDecoder *)decoder->state;
    decoder->decode = private_library_find(&decoder->zydis, DECODE_FUNCTION);
    return init && enable && decoder->decode &&
           ZYAN_SUCCESS(init(state, ZYDIS_MACHINE_MODE_LONG_64, STACK_WIDTH)) &&
           ZYAN_SUCCESS(enable(state, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE));
}

struct decoder *decoder_create(void)
{
    struct decoder *decoder = pages_create(sizeof *decoder);
    if (!decoder)
        return NULL;
    /* Zydis's structs change with its minor version, which is part of the file's name. */
    char file[NAME_MAX];
    snprintf(file, sizeof file, "libZydis.so.%d.%d", (int)ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
             (int)ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
    int result = private_library_search(&decoder->zydis, file, IMPORTS_REFUSED);
    if (result == 0 && start(decoder))
        return decoder;
    decoder_destroy(decoder);
    /* Callers fail for other reasons too, and must be able to tell that the library was the cause. */
    if (result == -ENOENT || result == -ENOMEM)
        errno = -result;
    else
        errno = result == 0 || result == -ELIBBAD ? ELIBBAD : ELIBACC;
    return NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (decoder)
        private_library_close(&decoder->zydis);
    pages_destroy(decoder, sizeof *decoder);
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    bool is_near = is_direct || decoded->raw.modrm.reg == 2 || decoded->raw.modrm.reg == 4;
    uint8_t branch_opcodes = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    /* mold pads with zeros. */
    if (decoded->mnemonic == ZYDIS_MNEMONIC_ADD && decoded->length == 2 && !decoded->opcode &&
        !decoded->raw.modrm.mod && !decoded->raw.modrm.reg && !decoded->raw.modrm.rm)
        return FLOW_PADDING;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_PADDING;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_END;
    case ZYDIS_MNEMONIC_JMP:
        if (is_direct)
            return FLOW_JUMP;
        return is_near ? FLOW_INDIRECT_JUMP : FLOW_FIXED;
    case ZYDIS_MNEMONIC_CALL:
        if (is_direct)
            return FLOW_CALL;
        return is_near ? FLOW_INDIRECT_CALL : FLOW_FIXED;
    /* The kernel restarts an interrupted system call by moving the thread back to its instruction. */
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
        return FLOW_FIXED;
    default:
        if (!is_direct)
            return FLOW_ON;
        return (decoded->opcode & 0xf0) == branch_opcodes ? FLOW_BRANCH : FLOW_FIXED;
    }
}

/* Zydis says how an instruction uses the flags only in its slow mode, so the common cases are listed here. */
static void describe_flags(const ZydisDecodedInstruction *decoded, struct instruction *instruction)
{
    enum {
        CONDITIONAL_MOVES = 0x40,
        CONDITIONAL_SETS = 0x90,
    };
    uint8_t row = decoded->opcode & 0xf0;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_ADCX:
    case ZYDIS_MNEMONIC_ADOX:
    case ZYDIS_MNEMONIC_SBB:
        instruction->reads_flags = true;
        break;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MULX:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_ENDBR64:
        instruction->keeps_flags = true;
        break;
    default:
        instruction->reads_flags =
            instruction->flow == FLOW_BRANCH || (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
                                                 decoded->opcode_map == ZYDIS_OPCODE_MAP_0F &&
                                                 (row == CONDITIONAL_MOVES || row == CONDITIONAL_SETS));
    }
}

static void describe_memory(const ZydisDecodedInstruction *decoded, uint64_t end,
                            struct instruction *instruction)
{
    enum {
        HAS_INDEX_BYTE = 4,
        NO_INDEX = 4,
        RSP = 4,
        RBP = 5,
    };
    const __typeof__(decoded->raw) *raw = &decoded->raw;
    uint8_t base = raw->modrm.rm == HAS_INDEX_BYTE ? raw->sib.base : raw->modrm.rm;
    instruction->displacement = (int32_t)raw->disp.value;
    instruction->takes_address = decoded->mnemonic == ZYDIS_MNEMONIC_LEA;
    instruction->loads_word =
        decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode == 0x8b && raw->rex.W;
    if (raw->modrm.mod == 0 && raw->modrm.rm == RBP) {
        instruction->is_relative = true;
        instruction->encoding[ENCODING_DISPLACEMENT_OFFSET] = raw->disp.offset;
        instruction->reference = end + (uint64_t)raw->disp.value;
        instruction->flow = decoded->address_width == 64 ? instruction->flow : FLOW_FIXED;
    } else if (raw->modrm.mod == 0 && base == RBP) {
        instruction->reference = (uint64_t)raw->disp.value;
    } else if (!raw->rex.B && (base == RSP || base == RBP)) {
        instruction->stack_register = base == RSP ? DWARF_STACK_POINTER : DWARF_FRAME_POINTER;
        instruction->loads_word &=
            raw->modrm.rm != HAS_INDEX_BYTE || (raw->sib.index == NO_INDEX && !raw->rex.X);
    }
}

bool decode_in_detail(const struct decoder *decoder, struct cursor code, uint64_t address,
                      struct instruction *instruction, ZydisDecodedInstruction *decoded)
{
    if (!cursor_left(&code) ||
        !ZYAN_SUCCESS(CALL_DECODE(decoder->decode, (const ZydisDecoder *)decoder->state, code.at,
                                  cursor_left(&code), decoded)))
        return false;
    const __typeof__(decoded->raw) *raw = &decoded->raw;
    uint64_t end = address + decoded->length;
    *instruction = (struct instruction){
        .length = decoded->length,
        .flow = flow_of(decoded),
        .returns = decoded->mnemonic == ZYDIS_MNEMONIC_RET,
        .encoding = {
            [ENCODING_CONDITION] = decoded->opcode & 0x0f, [ENCODING_MODRM_OFFSET] = raw->modrm.offset}};
    if (raw->imm[0].is_relative)
        instruction->target = end + (uint64_t)raw->imm[0].value.s;
    if ((decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && raw->modrm.mod != 3 &&
        instruction->flow != FLOW_PADDING)
        describe_memory(decoded, end, instruction);
    describe_flags(decoded, instruction);
    /* A pop reads the top of the stack. */
    if (decoded->mnemonic == ZYDIS_MNEMONIC_POP && !(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM)) {
        instruction->stack_register = DWARF_STACK_POINTER;
        instruction->loads_word = true;
    }
    if (raw->imm[0].size >= 32 &&
        (decoded->mnemonic == ZYDIS_MNEMONIC_MOV || decoded->mnemonic == ZYDIS_MNEMONIC_PUSH ||
         decoded->mnemonic == ZYDIS_MNEMONIC_ADD))
        instruction->constant = raw->imm[0].value.u;
    else if (instruction->takes_address && !instruction->is_relative)
        instruction->constant = (uint64_t)raw->disp.value;
    return true;
}

bool decode(const struct decoder *decoder, struct cursor code, uint64_t address,
            struct instruction *instruction)
{
    ZydisDecodedInstruction decoded;
    return decode_in_detail(decoder, code, address, instruction, &decoded);
}
