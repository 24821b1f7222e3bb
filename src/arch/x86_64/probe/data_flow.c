/* Describes an instruction in the terms of arch/data_flow.h, from the operands that Zydis gives. */
#include "arch/data_flow.h"
#include "arch/x86_64/elf/zydis.h"

#include <errno.h>
#include <string.h>

#ifdef HAVE_ZYDIS_3
#define DECODE_FUNCTION "ZydisDecoderDecodeBuffer"
#else
#define DECODE_FUNCTION "ZydisDecoderDecodeFull"
#endif

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Zydis leaves out the operands in its quick mode, so this sets up a copy of its state in the full mode. */
int decoder_enable_steps(struct decoder *decoder)
{
    __typeof__(ZydisDecoderEnableMode) *enable =
        private_library_find(&decoder->zydis, "ZydisDecoderEnableMode");
    memcpy(decoder->full_state, decoder->state, sizeof decoder->state);
    if (ZYAN_SUCCESS(enable((ZydisDecoder *)decoder->full_state, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_FALSE)))
        decoder->decode_fully = private_library_find(&decoder->zydis, DECODE_FUNCTION);
    return decoder->decode_fully ? 0 : -ENOENT;
}

static bool decode_operands(const struct decoder *decoder, struct cursor bytes, struct decoded *decoded)
{
    const ZydisDecoder *state = (const ZydisDecoder *)decoder->full_state;
#ifdef HAVE_ZYDIS_3
    __typeof__(ZydisDecoderDecodeBuffer) *function = decoder->decode_fully;
    ZyanStatus status = function(state, bytes.at, cursor_left(&bytes), &decoded->instruction);
    memcpy(decoded->operands, decoded->instruction.operands, sizeof decoded->operands);
#else
    __typeof__(ZydisDecoderDecodeFull) *function = decoder->decode_fully;
    ZyanStatus status =
        function(state, bytes.at, cursor_left(&bytes), &decoded->instruction, decoded->operands);
#endif
    return ZYAN_SUCCESS(status);
}

static uint8_t number_of_register(ZydisRegister name)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    static const ZydisRegister integers[] = {ZYDIS_REGISTER_AX, ZYDIS_REGISTER_EAX, ZYDIS_REGISTER_RAX};
    static const ZydisRegister vectors[] = {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_YMM0, ZYDIS_REGISTER_ZMM0};
    /* The bytes are %al to %bl, %ah to %bh, and then the rest from %spl on. */
    if (name >= ZYDIS_REGISTER_AL && name <= ZYDIS_REGISTER_R15B)
        return numbers[name - ZYDIS_REGISTER_AL - (name >= ZYDIS_REGISTER_AH ? 4 : 0)];
    for (size_t i = 0; i < COUNT_OF(integers); i++) {
        if ((unsigned)(name - integers[i]) < COUNT_OF(numbers))
            return numbers[name - integers[i]];
        if ((unsigned)(name - vectors[i]) < FOLLOWED_REGISTERS - FIRST_FOLLOWED_VECTOR)
            return (uint8_t)(FIRST_FOLLOWED_VECTOR + name - vectors[i]);
    }
    return name >= ZYDIS_REGISTER_FLAGS && name <= ZYDIS_REGISTER_RFLAGS ? FLAGS_REGISTER : OTHER_REGISTER;
}

static struct machine_operand operand_of(const ZydisDecodedOperand *operand)
{
    struct machine_operand result = {.number = OTHER_REGISTER, .bytes = (uint8_t)(operand->size / 8)};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (operand->reg.value < ZYDIS_REGISTER_AH || operand->reg.value > ZYDIS_REGISTER_BH))
        result.number = number_of_register(operand->reg.value);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        result.is_memory = true;
        result.offset = operand->mem.disp.value;
        if (operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.segment != ZYDIS_REGISTER_FS &&
            operand->mem.segment != ZYDIS_REGISTER_GS)
            result.number = number_of_register(operand->mem.base);
    }
    return result;
}

static enum effect effect_of(const struct decoded *decoded)
{
    size_t count = 0;
    while (count < decoded->instruction.operand_count &&
           decoded->operands[count].visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        count++;
    bool has_constant = count == 2 && decoded->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVD:
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_MOVSS:
    case ZYDIS_MNEMONIC_MOVSD:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVAPD:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_VMOVD:
    case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_VMOVSS:
    case ZYDIS_MNEMONIC_VMOVSD:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_VMOVAPD:
    case ZYDIS_MNEMONIC_VMOVUPS:
        return count == 2 ? EFFECT_COPY : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_LEA:
        return EFFECT_ADDRESS;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return has_constant ? EFFECT_ADD : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_AND:
        return has_constant ? EFFECT_MASK : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
        return has_constant ? EFFECT_SHIFT : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_PUSH:
        return EFFECT_PUSH;
    case ZYDIS_MNEMONIC_POP:
        return EFFECT_POP;
    default:
        return EFFECT_OTHER;
    }
}

/* The registers that the instruction names as sources, though its result does not depend on them. */
static uint64_t false_reads(const struct decoded *decoded, const struct step *step)
{
    const ZydisDecodedOperand *last = &decoded->operands[1];
    if (decoded->instruction.operand_count > 2 && last[1].visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        last++;
    uint8_t number = operand_of(last - 1).number;
    bool is_with_itself = last->type == ZYDIS_OPERAND_TYPE_REGISTER && operand_of(last).number == number;
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_PXOR:
    case ZYDIS_MNEMONIC_XORPS:
    case ZYDIS_MNEMONIC_XORPD:
    case ZYDIS_MNEMONIC_PCMPEQD:
    case ZYDIS_MNEMONIC_VPXOR:
    case ZYDIS_MNEMONIC_VXORPS:
    case ZYDIS_MNEMONIC_VXORPD:
    case ZYDIS_MNEMONIC_VPCMPEQD:
        return is_with_itself && !operand_of(last - 1).is_memory ? REGISTER_BIT(number) : 0;
    case ZYDIS_MNEMONIC_OR:
        return !step->to.is_memory && step->constant == -1 ? REGISTER_BIT(number) : 0;
    /* These keep the upper part of a vector, which compilers take from any register. */
    case ZYDIS_MNEMONIC_CVTSI2SS:
    case ZYDIS_MNEMONIC_CVTSI2SD:
    case ZYDIS_MNEMONIC_CVTSS2SD:
    case ZYDIS_MNEMONIC_CVTSD2SS:
    case ZYDIS_MNEMONIC_SQRTSS:
    case ZYDIS_MNEMONIC_SQRTSD:
    case ZYDIS_MNEMONIC_ROUNDSS:
    case ZYDIS_MNEMONIC_ROUNDSD:
    case ZYDIS_MNEMONIC_MOVHLPS:
    case ZYDIS_MNEMONIC_MOVLPS:
    case ZYDIS_MNEMONIC_MOVLPD:
    case ZYDIS_MNEMONIC_VCVTSI2SS:
    case ZYDIS_MNEMONIC_VCVTSI2SD:
    case ZYDIS_MNEMONIC_VCVTSS2SD:
    case ZYDIS_MNEMONIC_VCVTSD2SS:
    case ZYDIS_MNEMONIC_VSQRTSS:
    case ZYDIS_MNEMONIC_VSQRTSD:
        return is_with_itself ? 0 : REGISTER_BIT(number);
    default:
        return 0;
    }
}

static void note_registers(const struct decoded *decoded, struct step *step)
{
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + decoded->instruction.operand_count; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            step->reads |= REGISTER_BIT(number_of_register(operand->mem.base)) |
                           REGISTER_BIT(number_of_register(operand->mem.index));
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        uint64_t bit = REGISTER_BIT(number_of_register(operand->reg.value));
        step->reads |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? bit : 0;
        step->writes |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? bit : 0;
    }
    step->reads &= ~false_reads(decoded, step);
}

static void note_access(const struct decoded *decoded, struct step *step)
{
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + decoded->instruction.operand_count; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
            operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
            operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
            continue;
        bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
        bool is_used = step->effect != EFFECT_ADDRESS;
        step->access = (struct memory_access){
            .base = number_of_register(operand->mem.base),
            .bytes = (uint8_t)(operand->size / 8),
            .is_absolute = is_relative || operand->mem.base == ZYDIS_REGISTER_NONE,
            .is_indexed = operand->mem.index != ZYDIS_REGISTER_NONE,
            .reads = is_used && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ),
            .writes = is_used && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE),
            .offset = operand->mem.disp.value + (int64_t)(is_relative ? step->next : 0),
        };
    }
}

bool decode_step(const struct decoder *decoder, struct cursor code, uint64_t address, struct step *step)
{
    struct instruction instruction;
    struct decoded decoded = {0};
    if (!decode(decoder, code, address, &instruction) || !decode_operands(decoder, code, &decoded))
        return false;
    const ZydisDecodedOperand *operands = decoded.operands;
    *step = (struct step){.next = address + instruction.length,
                          .target = instruction.target,
                          .flow = instruction.flow,
                          .returns = decoded.instruction.mnemonic == ZYDIS_MNEMONIC_RET,
                          .to.number = OTHER_REGISTER,
                          .access.base = OTHER_REGISTER};
    if (step->flow == FLOW_PADDING)
        return true;
    step->effect = effect_of(&decoded);
    if (operands[0].visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        step->to = operand_of(&operands[0]);
    step->from = operand_of(&operands[step->effect != EFFECT_PUSH]);
    if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        step->constant =
            (int64_t)(decoded.instruction.mnemonic == ZYDIS_MNEMONIC_SUB ? -operands[1].imm.value.u
                                                                         : operands[1].imm.value.u);
    note_registers(&decoded, step);
    note_access(&decoded, step);
    return true;
}
