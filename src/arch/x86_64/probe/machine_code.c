#include "arch/x86_64/probe/machine_code.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define CALL_OPCODE 0xe8

_Static_assert(sizeof(ZydisDecoder) <= sizeof((struct machine_code *)NULL)->state, "Zydis's state fits");

#ifdef HAVE_ZYDIS_3
#define DECODE_FUNCTION "ZydisDecoderDecodeBuffer"
#else
#define DECODE_FUNCTION "ZydisDecoderDecodeFull"
#endif

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

void machine_code_init(struct machine_code *code, const char *path)
{
    *code = (struct machine_code){0};
    if (elf_open(&code->file, path) < 0 || !decoder_open(&code->decoder))
        return;
    /* The decoder that moves code leaves out the operands, so this is a copy of it that does not. */
    __typeof__(ZydisDecoderEnableMode) *enable =
        private_library_find(&code->decoder.zydis, "ZydisDecoderEnableMode");
    memcpy(code->state, code->decoder.state, sizeof(ZydisDecoder));
    if (ZYAN_SUCCESS(enable((ZydisDecoder *)code->state, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_FALSE)))
        code->decode_operands = private_library_find(&code->decoder.zydis, DECODE_FUNCTION);
}

void machine_code_deinit(struct machine_code *code)
{
    free(code->references.items);
    decoder_close(&code->decoder);
    elf_close(&code->file);
}

static bool decode_operands(const struct machine_code *code, struct cursor bytes, struct decoded *decoded)
{
    const ZydisDecoder *state = (const ZydisDecoder *)code->state;
#ifdef HAVE_ZYDIS_3
    __typeof__(ZydisDecoderDecodeBuffer) *function = code->decode_operands;
    ZyanStatus status = function(state, bytes.at, cursor_left(&bytes), &decoded->instruction);
    memcpy(decoded->operands, decoded->instruction.operands, sizeof decoded->operands);
#else
    __typeof__(ZydisDecoderDecodeFull) *function = code->decode_operands;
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
        if ((unsigned)(name - vectors[i]) < FOLLOWED_REGISTERS - DWARF_FIRST_VECTOR)
            return (uint8_t)(DWARF_FIRST_VECTOR + name - vectors[i]);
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
    case ZYDIS_MNEMONIC_PUSH:
        return EFFECT_PUSH;
    case ZYDIS_MNEMONIC_POP:
        return EFFECT_POP;
    default:
        return EFFECT_OTHER;
    }
}

/* The registers that it names as sources, though its result does not depend on them. */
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

bool machine_code_step(const struct machine_code *code, uint64_t address, struct step *step)
{
    struct cursor bytes = elf_bytes_at(&code->file, address, PF_X);
    struct instruction instruction;
    struct decoded decoded = {0};
    if (!code->decode_operands || !decode(&code->decoder, bytes, address, &instruction) ||
        !decode_operands(code, bytes, &decoded))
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

const char *machine_code_import_at(const struct machine_code *code, uint64_t slot)
{
    const struct elf_file *file = &code->file;
    for (const Elf64_Shdr *section = file->sections; section < file->sections + file->section_count;
         section++) {
        struct cursor bytes = elf_section_bytes(file, section->sh_type == SHT_RELA ? section : NULL);
        for (Elf64_Rela relocation; cursor_read(&bytes, sizeof relocation, &relocation);)
            if (relocation.r_offset == slot)
                return elf_symbol_at(elf_symbols(file, SHT_DYNSYM), ELF64_R_SYM(relocation.r_info),
                                     &(Elf64_Sym){0});
    }
    return NULL;
}

static int compare_targets(const void *a, const void *b)
{
    uint64_t first = ((const struct reference *)a)->target;
    uint64_t second = ((const struct reference *)b)->target;
    return (first > second) - (first < second);
}

/* A lea of a 64-bit register from %rip, up to its distance. */
static bool is_lea(const uint8_t *bytes)
{
    return (bytes[0] & ~4) == 0x48 && bytes[1] == 0x8d && (bytes[2] & 0xc7) == 5;
}

/* Bytes that only look like such an instruction have one chance in four billion to lead to a given function.
 */
static void find_in_code(struct machine_code *code, const Elf64_Shdr *section)
{
    struct cursor bytes = elf_section_bytes(&code->file, section);
    for (size_t at = 1; at + sizeof(int32_t) <= cursor_left(&bytes); at++) {
        bool is_call = bytes.at[at - 1] == CALL_OPCODE;
        if (!is_call && (at < 3 || !is_lea(bytes.at + at - 3)))
            continue;
        int32_t distance;
        memcpy(&distance, bytes.at + at, sizeof distance);
        uint64_t next = section->sh_addr + at + sizeof distance;
        ARRAY_PUSH(code->references,
                   (struct reference){next + (uint64_t)(int64_t)distance, is_call ? next : 0});
    }
}

static bool is_within(const Elf64_Shdr *section, uint64_t address)
{
    return section && address - section->sh_addr < section->sh_size;
}

/* Other sections, such as the list of patch sites, hold addresses that the optimiser never saw. */
static void find_in_data(struct machine_code *code, const Elf64_Shdr *section)
{
    const Elf64_Shdr *variables = elf_section_named(&code->file, ".data");
    const Elf64_Shdr *constants = elf_section_named(&code->file, ".data.rel.ro");
    struct cursor bytes = elf_section_bytes(&code->file, section);
    for (Elf64_Rela relocation; cursor_read(&bytes, sizeof relocation, &relocation);)
        if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE &&
            (is_within(variables, relocation.r_offset) || is_within(constants, relocation.r_offset)))
            ARRAY_PUSH(code->references, (struct reference){.target = (uint64_t)relocation.r_addend});
}

const struct reference *machine_code_references(struct machine_code *code, uint64_t address, size_t *count)
{
    for (size_t i = 0; !code->has_references && i < code->file.section_count; i++) {
        if (code->file.sections[i].sh_flags & SHF_EXECINSTR)
            find_in_code(code, &code->file.sections[i]);
        else if (code->file.sections[i].sh_type == SHT_RELA)
            find_in_data(code, &code->file.sections[i]);
    }
    struct reference *all = code->references.items;
    if (!code->has_references && all)
        qsort(all, code->references.count, sizeof *all, compare_targets);
    code->has_references = true;
    *count = 0;
    const struct reference *first = all ? bsearch(&(struct reference){.target = address}, all,
                                                  code->references.count, sizeof *all, compare_targets)
                                        : NULL;
    while (first && first > all && first[-1].target == address)
        first--;
    while (first && first + *count < all + code->references.count && first[*count].target == address)
        ++*count;
    return first;
}
