#include "runtime/unwind/walk.h"

#include "arch/hooks.h"
#include "base/system_call.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/unwinding.h"
#include "runtime/unwind/loaded_rules.h"
#include "runtime/unwind/unwinder.h"

/* Wrong rules must not make a walk endless. Frames that are not shown count towards this limit too. */
#define MOST_STEPS 2048
#define INVALID_HOW (-1)

/* rt_sigprocmask reads its mask before it checks its first argument. So with an invalid one it changes
 * nothing, and fails with EFAULT if the page is unreadable and with EINVAL otherwise. */
bool page_is_readable(uintptr_t address)
{
    uintptr_t page = address & ~(SMALLEST_PAGE_BYTES - 1);
    return page && SYSTEM_CALL(SYS_rt_sigprocmask, INVALID_HOW, (long)page, 0, sizeof(uint64_t)) == -EINVAL;
}

/* Whether the address is in a part of a stack that is in use, and so is readable. Below that part, the
 * thread's own stack may have a guard page, or a read may make it grow. */
static bool is_in_use(const struct unwinder *unwinder, uintptr_t address)
{
    return hook_stack_holds(address) ||
           (stack_is_own(unwinder->thread, address) && address >= unwinder->lowest_in_use);
}

static bool is_readable(struct unwinder *unwinder, uintptr_t address)
{
    uintptr_t page = address & ~(SMALLEST_PAGE_BYTES - 1);
    if (page != unwinder->readable_page && !is_in_use(unwinder, address) &&
        (LOAD(runtime.confined) || !page_is_readable(page)))
        return false;
    unwinder->readable_page = page;
    return true;
}

uintptr_t unwinder_read(struct unwinder *unwinder, uintptr_t address, size_t size)
{
    unwinder->failed |= !size || size > sizeof(uintptr_t) || !is_readable(unwinder, address) ||
                        !is_readable(unwinder, address + size - 1);
    struct cursor bytes = cursor_over((const void *)address, size);
    return unwinder->failed ? 0 : cursor_integer(&bytes, size, false);
}

uintptr_t unwinder_register(struct unwinder *unwinder, uint64_t number)
{
    return (unwinder->failed |= number >= DWARF_REGISTERS) ? 0 : unwinder->registers[number];
}

/* The value that a rule gives, where `frame` is the frame's address. */
static uintptr_t apply_rule(struct unwinder *unwinder, const struct frame_rules *rules, struct rule rule,
                            uintptr_t frame)
{
    uintptr_t offset = (uintptr_t)(intptr_t)rule.value;
    switch (rule.kind) {
    case RULE_UNDEFINED:
        return 0;
    case RULE_IN_REGISTER:
        return unwinder_register(unwinder, rule.number) + offset;
    case RULE_AT_OFFSET:
        return unwinder_read(unwinder, frame + offset, sizeof frame);
    case RULE_AT_EXPRESSION:
        return unwinder_read(unwinder, unwinder_evaluate(unwinder, rules->base + rule.value, frame),
                             sizeof frame);
    case RULE_IS_EXPRESSION:
        return unwinder_evaluate(unwinder, rules->base + rule.value, frame);
    default:
        return frame + offset;
    }
}

/* Turns the registers into those of the caller. After the outermost frame, the program counter is 0. */
static void leave_frame(struct unwinder *unwinder, const struct frame_rules *rules)
{
    uintptr_t frame = apply_rule(unwinder, rules, rules->row.address, 0);
    unwinder->failed |= rules->row.address.kind == RULE_SAME ||
                        (CALL_PUSHED_BYTES && rules->row.registers[DWARF_RETURN_ADDRESS].kind == RULE_SAME);
    uintptr_t values[DWARF_REGISTERS];
    for (size_t number = 0; number < DWARF_REGISTERS; number++) {
        struct rule rule = rules->row.registers[number];
        if (rule.kind != RULE_SAME)
            values[number] = apply_rule(unwinder, rules, rule, frame);
        else
            values[number] = number == DWARF_STACK_POINTER ? frame : unwinder->registers[number];
    }
    for (size_t number = 0; number < DWARF_REGISTERS; number++)
        unwinder->registers[number] = values[number];
    unwinder->registers[DWARF_PROGRAM_COUNTER] = arch_code_address(values[DWARF_RETURN_ADDRESS]);
}

static bool is_in_runtime(uintptr_t address)
{
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_end && !runtime.is_in_program;
}

bool stack_walk(struct thread *thread, uintptr_t inner, unsigned skipped, frame_visitor *visit, void *context)
{
    /* If the hook runs on a stack of the runtime's, this is where it left the program's stack. */
    uintptr_t here = hook_stack_origin(arch_stack_pointer());
    inner = hook_stack_holds(inner) ? here : inner;
    struct unwinder unwinder = {thread, .readable_page = here & ~(SMALLEST_PAGE_BYTES - 1),
                                .lowest_in_use = stack_is_own(thread, here) ? here : UINTPTR_MAX};
    arch_capture_registers(unwinder.registers);
    uintptr_t *const next = &unwinder.registers[DWARF_PROGRAM_COUNTER];
    uintptr_t *const stack_pointer = &unwinder.registers[DWARF_STACK_POINTER];
    struct loaded_module module = {0};
    struct frame_rules rules = {.is_signal_frame = true};
    for (int steps = 0; *next && !unwinder.failed && steps < MOST_STEPS; steps++) {
        const struct stub *stub = stub_at(*next);
        if (stub) {
            *next = stub->return_address;
            rules.is_signal_frame = false;
            continue;
        }
        /* A return address may lie past its function's end, so it is looked up one byte earlier. */
        uintptr_t address = *next + rules.is_signal_frame;
        uintptr_t bottom = *stack_pointer;
        unwinder.failed = !loaded_rules_find(&module, address - 1, &rules);
        if (!unwinder.failed)
            leave_frame(&unwinder, &rules);
        if (inner && (hook_stack_holds(*stack_pointer) || *stack_pointer <= inner))
            continue;
        inner = 0;
        if (skipped)
            skipped--;
        else if (!is_in_runtime(address) && !unwinding_covers(address - 1) &&
                 !visit(context, address, bottom))
            return false;
    }
    return !*next && !unwinder.failed;
}
