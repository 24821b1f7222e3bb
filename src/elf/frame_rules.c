/* The formats are those of the Linux Standard Base (Exception Frames) and of DWARF 5, section 6.4. */
#include "elf/frame_rules.h"

/* Compilers nest DW_CFA_remember_state only one deep. */
#define REMEMBERED_ROWS 3

enum pointer_encoding {
    POINTER_WORD = 0x00,
    POINTER_LEB128 = 0x01,
    POINTER_4_BYTES = 0x03,
    POINTER_SIZE_MASK = 0x07,
    POINTER_SIGNED = 0x08,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_FROM_INDEX = 0x30,
    POINTER_BASE_MASK = 0x70,
    POINTER_INDIRECT = 0x80,
    POINTER_ABSENT = 0xff,
};

enum frame_instruction {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2,
    CFA_ADVANCE_4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEFINE,
    CFA_DEFINE_REGISTER,
    CFA_DEFINE_OFFSET,
    CFA_DEFINE_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_SIGNED,
    CFA_DEFINE_SIGNED,
    CFA_DEFINE_OFFSET_SIGNED,
    CFA_VALUE_OFFSET,
    CFA_VALUE_OFFSET_SIGNED,
    CFA_VALUE_EXPRESSION,
    CFA_ARGUMENTS_SIZE = 0x2e,
    /* These have an operand in their low six bits. */
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

struct cfa_machine {
    struct frame_rules *rules;
    uint64_t code_step;
    int64_t data_step;
    uint8_t encoding;
    uint8_t data_encoding;
    bool has_augmentation;
    uintptr_t location;
    struct rule_row initial;
    struct rule_row remembered[REMEMBERED_ROWS];
    size_t remembered_count;
};

static uintptr_t take_pointer(struct cursor *cursor, uint8_t encoding)
{
    uintptr_t base = (encoding & POINTER_BASE_MASK) == POINTER_FROM_ITSELF ? (uintptr_t)cursor->at : 0;
    unsigned size = encoding & POINTER_SIZE_MASK;
    cursor->failed |= size > 4 || (encoding & POINTER_BASE_MASK) > POINTER_FROM_ITSELF;
    uintptr_t value = size == POINTER_LEB128
                          ? cursor_leb128(cursor, encoding & POINTER_SIGNED)
                          : cursor_integer(cursor, size == POINTER_WORD || size > 4 ? 8 : 1U << (size - 1),
                                           encoding & POINTER_SIGNED);
    return value ? base + value : 0;
}

static struct cursor rest_from(const struct unwind_tables *tables, uintptr_t at)
{
    bool is_within = at && at >= (uintptr_t)tables->bounds.at && at < (uintptr_t)tables->bounds.end;
    return is_within ? (struct cursor){(const uint8_t *)at, tables->bounds.end, false}
                     : (struct cursor){.failed = true};
}

/* Returns the body of a common information entry (CIE) or of a function's entry (FDE). */
static struct cursor open_entry(const struct unwind_tables *tables, uintptr_t at)
{
    struct cursor rest = rest_from(tables, at);
    uint32_t length = cursor_u32(&rest);
    const void *body = cursor_take(&rest, length);
    return rest.failed ? rest : cursor_over(body, length);
}

/* Only one encoding of the table is understood, because every linker uses it. */
struct unwind_index unwind_index_of(const struct unwind_tables *tables)
{
    struct cursor index = rest_from(tables, (uintptr_t)tables->index);
    struct {
        uint8_t version, frames_encoding, count_encoding, table_encoding;
    } head;
    cursor_read(&index, sizeof head, &head);
    take_pointer(&index, head.frames_encoding);
    size_t count = (uint32_t)take_pointer(&index, head.count_encoding);
    const struct unwind_pair *pairs = cursor_take(&index, count * sizeof *pairs);
    if (index.failed || head.version != 1 ||
        head.table_encoding != (POINTER_FROM_INDEX | POINTER_SIGNED | POINTER_4_BYTES) ||
        (uintptr_t)pairs % _Alignof(struct unwind_pair))
        return (struct unwind_index){0};
    return (struct unwind_index){(uintptr_t)tables->index - tables->bias, pairs, count};
}

size_t unwind_index_after(const struct unwind_index *index, uintptr_t address)
{
    size_t after = 0;
    for (size_t end = index->count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (unwind_index_start(index, middle) <= address)
            after = middle + 1;
        else
            end = middle;
    }
    return after;
}

/* Returns the entry of the last function that starts at or before `address`, or 0. */
static uintptr_t search_index(const struct unwind_tables *tables, uintptr_t address)
{
    struct unwind_index index = unwind_index_of(tables);
    size_t after = index.pairs ? unwind_index_after(&index, address) : 0;
    return after ? (uintptr_t)tables->index + (uintptr_t)(intptr_t)index.pairs[after - 1].entry : 0;
}

/* Reads a common information entry, and leaves `common` at its instructions. */
static bool read_common_entry(struct cfa_machine *machine, struct cursor *common)
{
    if (!cursor_take(common, sizeof(uint32_t) + 1))
        return false;
    const char *letters = (const char *)common->at;
    while (cursor_integer(common, 1, false))
        continue;
    machine->code_step = cursor_leb128(common, false);
    machine->data_step = (int64_t)cursor_leb128(common, true);
    if (cursor_leb128(common, false) != DWARF_RETURN_ADDRESS || common->failed)
        return false;
    machine->has_augmentation = *letters == 'z';
    size_t size = machine->has_augmentation ? cursor_leb128(common, false) : 0;
    const void *bytes = cursor_take(common, size);
    struct cursor data = cursor_over(bytes, bytes ? size : 0);
    for (letters += machine->has_augmentation; *letters; letters++) {
        uint8_t encoding = *letters == 'S' ? 0 : (uint8_t)cursor_integer(&data, 1, false);
        machine->rules->is_signal_frame |= *letters == 'S';
        if (*letters == 'R')
            machine->encoding = encoding;
        else if (*letters == 'L')
            machine->data_encoding = encoding;
        else if (*letters == 'P')
            machine->rules->handler = (struct frame_handler){.personality = take_pointer(&data, encoding),
                                                             .is_indirect = encoding & POINTER_INDIRECT};
        else if (*letters != 'S')
            return false;
    }
    return !common->failed && !data.failed;
}

static struct rule take_expression(const struct cfa_machine *machine, struct cursor *code,
                                   enum rule_kind kind)
{
    struct rule rule = {.kind = kind, .value = (int32_t)(code->at - machine->rules->base)};
    cursor_take(code, cursor_leb128(code, false));
    return rule;
}

static int32_t take_steps(const struct cfa_machine *machine, struct cursor *code, bool is_signed)
{
    return (int32_t)(cursor_leb128(code, is_signed) * (uint64_t)machine->data_step);
}

static void set_register(struct cfa_machine *machine, struct cursor *code, unsigned instruction,
                         uint64_t number)
{
    struct rule rule = {.kind = instruction == CFA_UNDEFINED ? RULE_UNDEFINED : RULE_SAME};
    bool is_signed = instruction == CFA_OFFSET_SIGNED || instruction == CFA_VALUE_OFFSET_SIGNED;
    if (instruction == CFA_OFFSET_EXTENDED || instruction == CFA_OFFSET_SIGNED)
        rule = (struct rule){.kind = RULE_AT_OFFSET, .value = take_steps(machine, code, is_signed)};
    else if (instruction == CFA_VALUE_OFFSET || instruction == CFA_VALUE_OFFSET_SIGNED)
        rule = (struct rule){.kind = RULE_IS_OFFSET, .value = take_steps(machine, code, is_signed)};
    else if (instruction == CFA_REGISTER)
        rule = (struct rule){.kind = RULE_IN_REGISTER, .number = (uint8_t)cursor_leb128(code, false)};
    else if (instruction == CFA_EXPRESSION || instruction == CFA_VALUE_EXPRESSION)
        rule = take_expression(machine, code,
                               instruction == CFA_EXPRESSION ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION);
    else if (instruction == CFA_RESTORE_EXTENDED && number < DWARF_REGISTERS)
        rule = machine->initial.registers[number];
    if (number < DWARF_REGISTERS)
        machine->rules->row.registers[number] = rule;
}

static void set_address(struct cfa_machine *machine, struct cursor *code, unsigned instruction)
{
    struct rule *rule = &machine->rules->row.address;
    if (instruction == CFA_DEFINE || instruction == CFA_DEFINE_SIGNED || instruction == CFA_DEFINE_REGISTER) {
        rule->kind = RULE_IN_REGISTER;
        rule->number = (uint8_t)cursor_leb128(code, false);
    }
    if (instruction == CFA_DEFINE || instruction == CFA_DEFINE_OFFSET)
        rule->value = (int32_t)cursor_leb128(code, false);
    else if (instruction != CFA_DEFINE_REGISTER)
        rule->value = take_steps(machine, code, true);
}

static void execute(struct cfa_machine *machine, struct cursor *code, unsigned instruction)
{
    struct rule_row *row = &machine->rules->row;
    switch (instruction) {
    case CFA_ADVANCE ... CFA_OFFSET - 1:
        machine->location += (instruction - CFA_ADVANCE) * machine->code_step;
        break;
    case CFA_ADVANCE_1 ... CFA_ADVANCE_4:
        machine->location +=
            cursor_integer(code, 1U << (instruction - CFA_ADVANCE_1), false) * machine->code_step;
        break;
    case CFA_OFFSET ... UINT8_MAX:
        set_register(machine, code, instruction < CFA_RESTORE ? CFA_OFFSET_EXTENDED : CFA_RESTORE_EXTENDED,
                     instruction % CFA_ADVANCE);
        break;
    case CFA_OFFSET_EXTENDED ... CFA_REGISTER:
    case CFA_EXPRESSION ... CFA_OFFSET_SIGNED:
    case CFA_VALUE_OFFSET ... CFA_VALUE_EXPRESSION:
        set_register(machine, code, instruction, cursor_leb128(code, false));
        break;
    case CFA_DEFINE ... CFA_DEFINE_OFFSET:
    case CFA_DEFINE_SIGNED ... CFA_DEFINE_OFFSET_SIGNED:
        set_address(machine, code, instruction);
        break;
    case CFA_DEFINE_EXPRESSION:
        row->address = take_expression(machine, code, RULE_IS_EXPRESSION);
        break;
    case CFA_REMEMBER_STATE:
        if (!(code->failed |= machine->remembered_count == REMEMBERED_ROWS))
            machine->remembered[machine->remembered_count++] = *row;
        break;
    case CFA_RESTORE_STATE:
        if (!(code->failed |= !machine->remembered_count))
            *row = machine->remembered[--machine->remembered_count];
        break;
    case CFA_ARGUMENTS_SIZE:
        machine->rules->handler.argument_bytes = (uint32_t)cursor_leb128(code, false);
        break;
    default:
        code->failed |= instruction != CFA_NOP;
    }
}

static bool run(struct cfa_machine *machine, struct cursor code, uintptr_t address)
{
    while (cursor_left(&code) && !code.failed && machine->location <= address)
        execute(machine, &code, (unsigned)cursor_integer(&code, 1, false));
    return !code.failed;
}

struct unwind_tables unwind_tables_of(const struct elf_file *file)
{
    const Elf64_Phdr *segment = elf_segment(file, PT_GNU_EH_FRAME);
    const uint8_t *index = segment ? elf_bytes_at(file, segment->p_vaddr, 0).at : NULL;
    return (struct unwind_tables){index, cursor_over(file->bytes, file->size),
                                  index ? (uintptr_t)index - segment->p_vaddr : 0};
}

/*
 * Reads a function's entry up to and including the function's start address. Returns false if the entry is a
 * common one, or is not understood.
 */
static bool begin_function(const struct unwind_tables *tables, uintptr_t start, struct cfa_machine *machine,
                           struct cursor *entry, struct cursor *common)
{
    *entry = open_entry(tables, start);
    uint32_t distance = cursor_u32(entry);
    if (entry->failed || !distance)
        return false;
    *machine->rules = (struct frame_rules){.base = (const uint8_t *)start};
    machine->encoding = POINTER_WORD;
    machine->data_encoding = POINTER_ABSENT;
    machine->remembered_count = 0;
    machine->initial = machine->rules->row;
    *common = open_entry(tables, (uintptr_t)entry->at - sizeof distance - distance);
    if (!read_common_entry(machine, common))
        return false;
    machine->location = take_pointer(entry, machine->encoding);
    return true;
}

uintptr_t frame_rules_function_of(const struct unwind_tables *tables, const uint8_t *start)
{
    struct frame_rules rules;
    struct cfa_machine machine;
    machine.rules = &rules;
    struct cursor entry;
    struct cursor common;
    return begin_function(tables, (uintptr_t)start, &machine, &entry, &common) ? machine.location : 0;
}

bool frame_rules_find(const struct unwind_tables *tables, uintptr_t address, struct frame_rules *rules)
{
    uintptr_t start = search_index(tables, address);
    address += tables->bias;
    struct cfa_machine machine;
    machine.rules = rules;
    struct cursor entry;
    struct cursor common;
    if (!begin_function(tables, start, &machine, &entry, &common))
        return false;
    rules->function_start = machine.location - tables->bias;
    uintptr_t end = machine.location + take_pointer(&entry, machine.encoding & ~POINTER_BASE_MASK);
    if (address < machine.location || address >= end || !run(&machine, common, address))
        return false;
    size_t data_bytes = machine.has_augmentation ? cursor_leb128(&entry, false) : 0;
    const void *data = cursor_take(&entry, data_bytes);
    if (data && machine.data_encoding != POINTER_ABSENT) {
        struct cursor pointer = cursor_over(data, data_bytes);
        uintptr_t found = take_pointer(&pointer, machine.data_encoding);
        bool is_relative = (machine.data_encoding & POINTER_BASE_MASK) == POINTER_FROM_ITSELF;
        rules->handler.language_data = found && is_relative ? found - tables->bias : found;
    }
    machine.initial = rules->row;
    bool is_understood = run(&machine, entry, address);
    rules->function_end = end - tables->bias;
    rules->valid_until = machine.location > address ? machine.location - tables->bias : rules->function_end;
    return is_understood;
}

/* The table is that of the Itanium C++ ABI, which the personality routines of C, Rust and others share. */
bool frame_rules_visit_landing_pads(const struct elf_file *file, const struct frame_rules *rules,
                                    void (*visit)(uint64_t pad, void *context), void *context)
{
    uint64_t address = rules->handler.language_data;
    if (!address)
        return true;
    struct cursor data = elf_bytes_at(file, address, PF_R);
    uintptr_t bias = (uintptr_t)data.at - address;
    uint64_t base = rules->function_start;
    uint8_t encoding = (uint8_t)cursor_integer(&data, 1, false);
    if (encoding != POINTER_ABSENT)
        base = take_pointer(&data, encoding) - ((encoding & POINTER_BASE_MASK) ? bias : 0);
    if (cursor_integer(&data, 1, false) != POINTER_ABSENT)
        cursor_leb128(&data, false);
    encoding = (uint8_t)cursor_integer(&data, 1, false);
    size_t size = cursor_leb128(&data, false);
    const void *start = cursor_take(&data, size);
    if (data.failed || (encoding & POINTER_BASE_MASK))
        return false;
    struct cursor calls = cursor_over(start, size);
    while (cursor_left(&calls) && !calls.failed) {
        uint64_t first = take_pointer(&calls, encoding);
        take_pointer(&calls, encoding);
        uint64_t pad = take_pointer(&calls, encoding);
        cursor_leb128(&calls, false);
        /* The tables of a function's several parts may run into each other. */
        if (first >= rules->function_end - rules->function_start)
            break;
        if (pad && !calls.failed)
            visit(base + pad, context);
    }
    return !calls.failed;
}
