#include "control/x86_64/result_use.h"

#include <dwarf.h>

#define MOST_STEPS 48
#define MOST_CALLERS 64

enum fate {
    FATE_UNKNOWN,
    FATE_READ,
    FATE_RETURNED,
    FATE_PASSED_ON, /* it is still there at a call */
};

/* Of what a register holds at `address`, on one path from there. `has_flags` if it came with the flags. */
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

/* Whether it computes a value there, and does nothing with it but return. */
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
    bool is_passed_on = !count; /* by tail calls */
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
