#include "probe/code/result_use.h"

#include "arch/patch.h"
#include "elf/frame_rules.h"

#include <dwarf.h>

#define MOST_STEPS 48
#define MOST_CALLERS 64
#define MOST_CALL_DEPTH 3

enum fate {
    FATE_UNKNOWN,
    FATE_READ,
    FATE_RETURNED,
    FATE_PASSED_ON, /* it is still there at a call */
};

/* What becomes of the value that a register holds at `address`, on one path from there. `has_flags` says that
 * the instruction which made the value set the flags too. */
static enum fate fate_of(const struct machine_code *code, uint64_t address, unsigned number, bool has_flags)
{
    struct step step;
    for (size_t count = 0; count < MOST_STEPS && machine_code_step(code, address, &step); count++) {
        /* A push of any register aligns the stack. */
        if (step.reads & REGISTER_BIT(number))
            return step.effect == EFFECT_PUSH && !step.from.is_memory ? FATE_UNKNOWN : FATE_READ;
        if (step.returns)
            return FATE_RETURNED;
        if (flow_is_call(step.flow))
            return FATE_PASSED_ON;
        if ((step.writes & REGISTER_BIT(number)) ||
            (has_flags && (step.reads & REGISTER_BIT(FLAGS_REGISTER))) ||
            (step.flow != FLOW_ON && step.flow != FLOW_JUMP))
            break;
        has_flags &= !(step.writes & REGISTER_BIT(FLAGS_REGISTER));
        address = step.flow == FLOW_JUMP ? step.target : step.next;
    }
    return FATE_UNKNOWN;
}

/*
 * References are found without decoding, so the bytes of other instructions can pass for a call. This decodes
 * the caller from its start.
 */
static bool follows_a_call(const struct machine_code *code, uint64_t return_address)
{
    struct unwind_tables tables = unwind_tables_of(&code->file);
    struct frame_rules rules;
    if (!frame_rules_find(&tables, return_address, &rules))
        return false;
    struct step step = {.next = rules.function_start};
    while (step.next < return_address)
        if (!machine_code_step(code, step.next, &step))
            return false;
    return step.next == return_address && step.flow == FLOW_CALL;
}

/*
 * Whether the code from `start` to `end` computes a value in that register, and does nothing with it but
 * return it. -fzero-call-used-regs clears registers before a return, so a zero counts only with
 * `zero_counts`.
 */
static bool makes_result(const struct machine_code *code, uint64_t start, uint64_t end, unsigned number,
                         bool zero_counts)
{
    const uint64_t own = REGISTER_BIT(number) | REGISTER_BIT(FLAGS_REGISTER);
    struct step step;
    for (uint64_t at = start; at < end && machine_code_step(code, at, &step); at = step.next) {
        /* A load may be volatile, a pop may only drop a slot, Rust's black_box() takes a stack address, and
         * an exchange may be made only for its store. */
        bool may_be_unused = step.effect == EFFECT_POP || step.access.writes ||
                             (step.effect == EFFECT_COPY && step.from.is_memory) ||
                             (step.reads & REGISTER_BIT(DWARF_STACK_POINTER) && step.effect != EFFECT_OTHER);
        bool is_zero =
            !step.constant && !step.from.is_memory && !(step.reads & ~REGISTER_BIT(OTHER_REGISTER));
        if (step.to.number == number && !step.to.is_memory && !(step.writes & ~own) && !may_be_unused &&
            (zero_counts || !is_zero) &&
            fate_of(code, step.next, number, step.writes & REGISTER_BIT(FLAGS_REGISTER)) == FATE_RETURNED)
            return true;
    }
    return false;
}

bool result_is_kept(const struct callee *callee, unsigned number)
{
    struct machine_code *code = &callee->file->code;
    size_t count;
    const struct reference *references = machine_code_references(code, callee->start, &count);
    bool is_read = false;
    bool is_passed_on = !count; /* to the callers of those that reach it by tail calls */
    for (size_t i = 0; i < min_u64(count, MOST_CALLERS); i++) {
        /* Not all the callers of a function whose address is taken can be seen. */
        if (!references[i].return_address && !callee->is_gcc)
            return true;
        enum fate fate = fate_of(code, references[i].return_address, number, false);
        is_read = is_read || (fate == FATE_READ && follows_a_call(code, references[i].return_address));
        is_passed_on |= fate == FATE_RETURNED || (fate == FATE_PASSED_ON && number != RESULT_REGISTER);
    }
    /* GCC's callers keep their own values in the registers that they know a function to leave alone. */
    if (is_read && !callee->is_gcc)
        return true;
    Dwarf_Die entry = callee->entry;
    return (is_read || is_passed_on) && number_of(&entry, DW_AT_calling_convention, 0) != DW_CC_nocall &&
           makes_result(code, callee->start, callee->end, number, true);
}

struct register_use {
    bool writes;      /* see overwrites() */
    bool may_write;   /* itself, or through the code that it calls or jumps to */
    bool returns_own; /* it returns a value that it has no other use for */
    bool is_read_by_caller;
};

/* Whether the instruction calls or jumps through a pointer or the PLT. */
static bool leaves_module(const struct machine_code *code, const struct step *step)
{
    struct step stub = *step;
    if (step->flow == FLOW_CALL || step->flow == FLOW_JUMP)
        machine_code_step(
            code, step->target + arch_site_offset(elf_bytes_at(&code->file, step->target, PF_X)), &stub);
    return stub.flow == FLOW_INDIRECT_CALL ||
           (stub.flow == FLOW_INDIRECT_JUMP && stub.access.is_absolute && !stub.access.is_indexed);
}

/* A stripped file has no symbol for most functions, but its unwind rules give their sizes. 0 if neither does.
 */
static uint64_t size_of_function(const struct callee_file *file, uint64_t address)
{
    const struct callee_symbol *symbol = callee_file_symbol_at(file, address);
    if (symbol && symbol->size)
        return symbol->size;
    struct unwind_tables tables = unwind_tables_of(&file->code.file);
    struct frame_rules rules;
    return frame_rules_find(&tables, address, &rules) && rules.function_start == address
               ? rules.function_end - address
               : 0;
}

/* Whether no caller can keep a value of its own in the register, across a call of the function. */
static bool overwrites(const struct callee_file *file, uint64_t address, unsigned number, unsigned depth)
{
    uint64_t size = size_of_function(file, address);
    struct step step;
    for (uint64_t at = address; at - address < size && machine_code_step(&file->code, at, &step);
         at = step.next)
        if ((step.writes & REGISTER_BIT(number)) || leaves_module(&file->code, &step) ||
            (depth && step.target && step.target - address >= size &&
             overwrites(file, step.target, number, depth - 1)))
            return true;
    return false;
}

static struct register_use use_of(struct callee_file *file, uint64_t address, unsigned number)
{
    struct machine_code *code = &file->code;
    uint64_t size = size_of_function(file, address);
    struct register_use use = {.writes = number == RESULT_REGISTER &&
                                         overwrites(file, address, number, MOST_CALL_DEPTH)};
    struct step step = {0};
    uint64_t at = address;
    for (; at - address < size && machine_code_step(code, at, &step); at = step.next) {
        bool jumps = step.flow == FLOW_JUMP || step.flow == FLOW_BRANCH;
        use.may_write |= use.writes || flow_is_call(step.flow) || step.flow == FLOW_INDIRECT_JUMP ||
                         step.flow == FLOW_FIXED || (jumps && step.target - address >= size);
        /* -fzero-call-used-regs clears registers before a return, by instructions that read nothing. */
        use.returns_own |=
            step.to.number == number && !step.to.is_memory && step.effect != EFFECT_POP &&
            (step.reads || number == RESULT_REGISTER) &&
            fate_of(code, step.next, number, step.writes & REGISTER_BIT(FLAGS_REGISTER)) == FATE_RETURNED;
    }
    use.may_write |= !size || at - address != size || !flow_stops(step.flow);
    size_t count;
    const struct reference *references = machine_code_references(code, address, &count);
    for (size_t i = 0; i < min_u64(count, MOST_CALLERS); i++)
        use.is_read_by_caller = use.is_read_by_caller ||
                                (references[i].return_address &&
                                 fate_of(code, references[i].return_address, number, false) == FATE_READ &&
                                 follows_a_call(code, references[i].return_address));
    /* Few functions write a vector register, so that search is long. It matters only if a caller reads one.
     */
    if (number != RESULT_REGISTER && use.is_read_by_caller)
        use.writes = overwrites(file, address, number, MOST_CALL_DEPTH);
    return use;
}

enum result_sign result_sign_of(struct callee_file *file, uint64_t address, bool is_shared_code)
{
    if (!file->code.decoder)
        return SIGN_NONE;
    struct register_use integer = use_of(file, address, RESULT_REGISTER);
    struct register_use real = use_of(file, address, FIRST_FOLLOWED_VECTOR);
    /* A caller may keep its own value in a register that it knows the function to leave alone. */
    if (real.returns_own || (real.is_read_by_caller && real.writes))
        return integer.may_write && (integer.is_read_by_caller || integer.returns_own) ? SIGN_NONE
                                                                                       : SIGN_REAL;
    if (!integer.may_write)
        return SIGN_NO_INTEGER;
    /* Where functions share their code, a caller of one says nothing of the others. */
    bool is_used = integer.is_read_by_caller && integer.writes && !is_shared_code;
    return is_used || makes_result(&file->code, address, address + size_of_function(file, address),
                                   RESULT_REGISTER, false)
               ? SIGN_INTEGER
               : SIGN_NONE;
}
