/*
 * Finds an instruction's struct side_effects. The quick mode of Zydis gives no operands, so the instructions
 * that are common at a function's start and end are listed here. Any other may fault, and may change
 * anything.
 */
#include "arch/x86_64/elf/zydis.h"
#include "base/cursor.h"

enum {
    RAX = 0,
    RDX = 2,
    HAS_INDEX_BYTE = 4,
    NO_INDEX = 4,
    IS_REGISTER = 3,
    OPCODE_RETURN = 0xc3,
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    TLS_REACH = 1 << 20,
};

/* Where an instruction puts its result. */
enum result {
    RESULT_UNKNOWN,
    RESULT_NONE,
    RESULT_IN_REG,    /* the register in the ModRM byte's middle field */
    RESULT_IN_RM,     /* the register or the memory in its low field */
    RESULT_IN_OPCODE, /* the register in the opcode's low bits */
    RESULT_IN_RAX,
    RESULT_IN_RAX_AND_RDX,
    RESULT_IN_VECTOR,
};

static bool has_modrm(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM;
}

static bool has_memory_operand(const ZydisDecodedInstruction *decoded)
{
    return has_modrm(decoded) && decoded->raw.modrm.mod != IS_REGISTER;
}

static enum result result_of_move(const ZydisDecodedInstruction *decoded)
{
    if (decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return RESULT_UNKNOWN;
    switch (decoded->opcode) {
    case 0x88 ... 0x89:
    case 0xc6 ... 0xc7:
        return RESULT_IN_RM;
    case 0x8a ... 0x8b:
        return RESULT_IN_REG;
    case 0xb0 ... 0xbf:
        return RESULT_IN_OPCODE;
    default:
        return RESULT_UNKNOWN;
    }
}

static enum result result_of_arithmetic(const ZydisDecodedInstruction *decoded)
{
    if (!has_modrm(decoded))
        return RESULT_IN_RAX;
    return decoded->opcode < 0x40 && (decoded->opcode & 2) ? RESULT_IN_REG : RESULT_IN_RM;
}

static enum result result_of_vector_move(const ZydisDecodedInstruction *decoded)
{
    if (decoded->opcode_map != ZYDIS_OPCODE_MAP_0F ||
        (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
         decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_VEX))
        return RESULT_UNKNOWN;
    bool is_store = decoded->opcode == 0x11 || decoded->opcode == 0x29 || decoded->opcode == 0x7f ||
                    decoded->opcode == 0xd6;
    /* The opcode 0x7e moves either way, depending on a prefix. */
    return decoded->opcode == 0x7e || (is_store && has_memory_operand(decoded)) ? RESULT_IN_RM
                                                                                : RESULT_IN_VECTOR;
}

static enum result result_of_vector_instruction(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_VZEROUPPER:
        return RESULT_IN_VECTOR;
    case ZYDIS_MNEMONIC_MOVD:
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_MOVSS:
    case ZYDIS_MNEMONIC_MOVSD:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVD:
    case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_VMOVSS:
    case ZYDIS_MNEMONIC_VMOVSD:
    case ZYDIS_MNEMONIC_VMOVUPS:
    case ZYDIS_MNEMONIC_VMOVDQU:
        return result_of_vector_move(decoded);
    /* These fault on a stack that a caller has left misaligned. */
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVAPD:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_PXOR:
    case ZYDIS_MNEMONIC_XORPS:
    case ZYDIS_MNEMONIC_XORPD:
    case ZYDIS_MNEMONIC_PUNPCKLQDQ:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_VMOVAPD:
    case ZYDIS_MNEMONIC_VMOVDQA:
    case ZYDIS_MNEMONIC_VPXOR:
    case ZYDIS_MNEMONIC_VXORPS:
    case ZYDIS_MNEMONIC_VXORPD:
        return has_memory_operand(decoded) ? RESULT_UNKNOWN : result_of_vector_move(decoded);
    default:
        return RESULT_UNKNOWN;
    }
}

static enum result result_by_mnemonic(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return result_of_move(decoded);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        return result_of_arithmetic(decoded);
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_NOT:
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_ROL:
    case ZYDIS_MNEMONIC_ROR:
        return RESULT_IN_RM;
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
    case ZYDIS_MNEMONIC_TZCNT:
        return RESULT_IN_REG;
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MUL:
        return decoded->opcode >= 0xf6 ? RESULT_IN_RAX_AND_RDX : RESULT_IN_REG;
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CQO:
        return RESULT_IN_RAX_AND_RDX;
    case ZYDIS_MNEMONIC_BSWAP:
    case ZYDIS_MNEMONIC_POP:
        return has_modrm(decoded) || decoded->opcode >> 4 == 0xa ? RESULT_UNKNOWN : RESULT_IN_OPCODE;
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_LEAVE:
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
        return RESULT_NONE;
    case ZYDIS_MNEMONIC_RET:
        return decoded->opcode == OPCODE_RETURN ? RESULT_NONE : RESULT_UNKNOWN;
    /* A NOP of one byte may be a USDT probe, on which another tool puts its breakpoint. */
    case ZYDIS_MNEMONIC_NOP:
        return decoded->length > 1 ? RESULT_NONE : RESULT_UNKNOWN;
    default:
        return result_of_vector_instruction(decoded);
    }
}

static enum result result_of(const ZydisDecodedInstruction *decoded, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_FIXED)
        return RESULT_UNKNOWN;
    if (instruction->flow == FLOW_BRANCH)
        return RESULT_NONE;
    /* The conditional moves and sets. */
    if (instruction->reads_flags && decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
        return decoded->opcode >> 4 == 4 ? RESULT_IN_REG : RESULT_IN_RM;
    return result_by_mnemonic(decoded);
}

/* The arithmetic, the comparisons and the conversions of SSE and AVX that leave the general registers alone.
 */
static bool computes_reals(const ZydisDecodedInstruction *decoded)
{
    uint8_t opcode = decoded->opcode;
    return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F &&
           (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
            decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) &&
           (opcode == 0x2a || opcode == 0x2e || opcode == 0x2f || (opcode >= 0x51 && opcode <= 0x5f) ||
            opcode == 0xc2);
}

static uint32_t register_bit(const ZydisDecodedInstruction *decoded, unsigned number)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    /* These are %ah to %bh. */
    if (decoded->operand_width == 8 && !(decoded->attributes & ZYDIS_ATTRIB_HAS_REX))
        number %= 4;
    return 1U << dwarf_numbers[number];
}

static uint32_t rm_bit(const ZydisDecodedInstruction *decoded)
{
    bool is_high =
        decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ? !decoded->raw.vex.B : decoded->raw.rex.B;
    return register_bit(decoded, decoded->raw.modrm.rm + 8U * is_high);
}

static uint32_t changes_of(const ZydisDecodedInstruction *decoded, enum result result)
{
    switch (result) {
    case RESULT_NONE:
        return decoded->mnemonic == ZYDIS_MNEMONIC_LEAVE ? 1U << DWARF_FRAME_POINTER : 0;
    case RESULT_IN_REG:
        return register_bit(decoded, decoded->raw.modrm.reg + 8U * decoded->raw.rex.R);
    case RESULT_IN_RM:
        return (has_memory_operand(decoded) ? CHANGES_MEMORY : rm_bit(decoded)) |
               (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x7e ? CHANGES_VECTORS : 0);
    case RESULT_IN_OPCODE:
        return register_bit(decoded, decoded->opcode % 8U + 8U * decoded->raw.rex.B);
    case RESULT_IN_RAX:
        return register_bit(decoded, RAX);
    case RESULT_IN_RAX_AND_RDX:
        return register_bit(decoded, RAX) | register_bit(decoded, RDX);
    case RESULT_IN_VECTOR:
        return CHANGES_VECTORS;
    default:
        return CHANGES_ALL;
    }
}

static bool has_index(const ZydisDecodedInstruction *decoded)
{
    return decoded->raw.modrm.rm == HAS_INDEX_BYTE &&
           (decoded->raw.sib.index != NO_INDEX || decoded->raw.rex.X);
}

/* The prefix of the segment that has a base, or 0. The quick mode leaves it out of the attributes. */
static uint8_t segment_of(const ZydisDecodedInstruction *decoded)
{
    for (size_t i = decoded->raw.prefix_count; i--;)
        if (decoded->raw.prefixes[i].value == PREFIX_FS || decoded->raw.prefixes[i].value == PREFIX_GS)
            return decoded->raw.prefixes[i].value;
    return 0;
}

/* The stack and the thread's own variables are sure to be there. A module's data is sure to be readable. */
static bool accesses_safely(const ZydisDecodedInstruction *decoded, const struct instruction *instruction,
                            uint32_t changes)
{
    if (!has_memory_operand(decoded) || instruction->takes_address || instruction->flow == FLOW_PADDING)
        return true;
    /* A VEX prefix has its own bits for the upper eight registers. */
    if (has_index(decoded) || decoded->address_width != 64 ||
        (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && !(decoded->raw.vex.X && decoded->raw.vex.B)))
        return false;
    if (segment_of(decoded))
        return segment_of(decoded) == PREFIX_FS && !instruction->is_relative && instruction->reference &&
               instruction->reference + TLS_REACH < TLS_REACH + 256;
    return instruction->stack_register || (instruction->is_relative && !(changes & CHANGES_MEMORY));
}

static int32_t stack_growth_of(const ZydisDecodedInstruction *decoded, uint32_t changes)
{
    bool sets_pointer = changes != CHANGES_ALL && (changes & 1U << DWARF_STACK_POINTER);
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        return decoded->operand_width / 8;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADD:
        if (!sets_pointer || !decoded->raw.imm[0].size || decoded->operand_width != 64)
            break;
        return (int32_t)(decoded->mnemonic == ZYDIS_MNEMONIC_SUB ? decoded->raw.imm[0].value.u
                                                                 : -decoded->raw.imm[0].value.u);
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_XADD:
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
    case ZYDIS_MNEMONIC_ENTER:
    case ZYDIS_MNEMONIC_LEAVE:
        return STACK_CHANGE_UNKNOWN;
    default:
        break;
    }
    return sets_pointer ? STACK_CHANGE_UNKNOWN : 0;
}

bool decode_effects(const struct decoder *decoder, struct cursor code, uint64_t address,
                    struct instruction *instruction, struct side_effects *effects)
{
    ZydisDecodedInstruction decoded;
    if (!decode_in_detail(decoder, code, address, instruction, &decoded))
        return false;
    enum result result = result_of(&decoded, instruction);
    bool is_real = result == RESULT_UNKNOWN && computes_reals(&decoded);
    uint32_t changes = changes_of(&decoded, is_real ? RESULT_IN_VECTOR : result);
    bool has_safe_access = accesses_safely(&decoded, instruction, changes);
    bool is_between_registers = has_modrm(&decoded) && !has_memory_operand(&decoded);
    *effects = (struct side_effects){
        .may_fault = result == RESULT_UNKNOWN || !has_safe_access,
        .may_only_trap = is_real && has_safe_access && instruction->stack_register != DWARF_FRAME_POINTER,
        .is_sum = instruction->takes_address
                      ? has_index(&decoded)
                      : (decoded.mnemonic == ZYDIS_MNEMONIC_ADD || decoded.mnemonic == ZYDIS_MNEMONIC_SUB) &&
                            is_between_registers && decoded.opcode < 0x40,
        .changes = changes,
        .jumps_by = instruction->flow == FLOW_INDIRECT_JUMP && is_between_registers ? rm_bit(&decoded) : 0,
        .stack_growth = stack_growth_of(&decoded, changes),
    };
    return true;
}
