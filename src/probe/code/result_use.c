#include "probe/code/result_use.h"

#include "arch/patch.h"
#include "elf/functions.h"

#include <dwarf.h>

#define MOST_STEPS 48
#define MOST_CALLERS 64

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

/* Whether the function computes a value in that register, and does nothing with it but return it. */
static bool makes_result(const struct callee *callee, unsigned number)
{
    const struct machine_code *code = &callee->file->code;
    const uint64_t own = REGISTER_BIT(number) | REGISTER_BIT(FLAGS_REGISTER);
    struct step step;
    for (uint64_t at = callee->start; at < callee->end && machine_code_step(code, at, &step);
         at = step.next) {
        /* A load may be volatile, a pop may only drop a slot, and Rust's black_box() takes a stack address.
         */
        bool may_be_unused = step.effect == EFFECT_POP ||
                             (step.effect == EFFECT_COPY && step.from.is_memory) ||
                             (step.reads & REGISTER_BIT(DWARF_STACK_POINTER) && step.effect != EFFECT_OTHER);
        if (step.to.number == number && !step.to.is_memory && !(step.writes & ~own) && !may_be_unused &&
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
        is_read |= fate == FATE_READ;
        is_passed_on |= fate == FATE_RETURNED || (fate == FATE_PASSED_ON && number != RESULT_REGISTER);
    }
    /* GCC's callers keep their own values in the registers that they know a function to leave alone. */
    if (is_read && !callee->is_gcc)
        return true;
    Dwarf_Die entry = callee->entry;
    return (is_read || is_passed_on) && number_of(&entry, DW_AT_calling_convention, 0) != DW_CC_nocall &&
           makes_result(callee, number);
}

struct register_use {
    bool writes;      /* itself, or through a call that the compiler could not see into */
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

static struct register_use use_of(struct machine_code *code, const struct callee_symbol *function,
                                  unsigned number)
{
    struct register_use use = {0};
    struct step step = {0};
    uint64_t at = function->address;
    for (; at - function->address < function->size && machine_code_step(code, at, &step); at = step.next) {
        bool jumps = step.flow == FLOW_JUMP || step.flow == FLOW_BRANCH;
        use.writes |= (step.writes & REGISTER_BIT(number)) || leaves_module(code, &step);
        use.may_write |= use.writes || flow_is_call(step.flow) || step.flow == FLOW_INDIRECT_JUMP ||
                         step.flow == FLOW_FIXED ||
                         (jumps && step.target - function->address >= function->size);
        /* -fzero-call-used-regs clears registers before a return, by instructions that read nothing. */
        use.returns_own |=
            step.to.number == number && !step.to.is_memory && step.effect != EFFECT_POP &&
            (step.reads || number == RESULT_REGISTER) &&
            fate_of(code, step.next, number, step.writes & REGISTER_BIT(FLAGS_REGISTER)) == FATE_RETURNED;
    }
    use.may_write |= !function->size || at - function->address != function->size || !flow_stops(step.flow);
    size_t count;
    const struct reference *references = machine_code_references(code, function->address, &count);
    for (size_t i = 0; i < min_u64(count, MOST_CALLERS); i++)
        use.is_read_by_caller |= references[i].return_address &&
                                 fate_of(code, references[i].return_address, number, false) == FATE_READ;
    return use;
}

const char *result_register_refusal(struct callee_file *file, uint64_t address)
{
    const struct callee_symbol *function = callee_file_symbol_at(file, address);
    if (!function)
        return NULL;
    struct register_use integer = use_of(&file->code, function, RESULT_REGISTER);
    struct register_use real = use_of(&file->code, function, FIRST_FOLLOWED_VECTOR);
    /* A caller may keep its own value in a register that it knows the function to leave alone. */
    bool is_real = real.returns_own || (real.is_read_by_caller && real.writes);
    if (is_real && !(integer.may_write && (integer.is_read_by_caller || integer.returns_own)))
        return "The function's code shows a floating-point result; write $retval:f64 or $retval:f32";
    return integer.may_write ? NULL
                             : "The function never sets %" RESULT_REGISTER_NAME
                               ", so it returns nothing or a floating-point value";
}
