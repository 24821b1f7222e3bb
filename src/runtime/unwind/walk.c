#include "runtime/unwind/walk.h"

#include "arch/hooks.h"
#include "base/system_call.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/unwinding.h"
#include "runtime/unwind/loaded_rules.h"
#include "runtime/unwind/unwinder.h"

/* Frames that are not shown count too: wrong rules must not make a walk endless. */
#define MOST_STEPS 2048
#define NO_SUCH_WAY (-1)

/* The kernel reads the mask before it finds that there is no such way to apply it. */
bool page_is_readable(uintptr_t address)
{
    uintptr_t page = address & ~(SMALLEST_PAGE_BYTES - 1);
    return page && SYSTEM_CALL(SYS_rt_sigprocmask, NO_SUCH_WAY, (long)page, 0, sizeof(uint64_t)) == -EINVAL;
}

/* Further down, the thread's own stack may have a guard, or be made to grow. */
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

static uintptr_t follow(struct unwinder *unwinder, const struct frame_rules *rules, struct rule rule,
                        uintptr_t frame)
{
    if (rule.kind == RULE_IN_REGISTER)
        return unwinder_register(unwinder, rule.number) + (uintptr_t)(intptr_t)rule.value;
    uintptr_t word = rule.kind == RULE_AT_EXPRESSION || rule.kind == RULE_IS_EXPRESSION
                         ? unwinder_evaluate(unwinder, rules->base + rule.value, frame)
                         : frame + (uintptr_t)(intptr_t)rule.value;
    return rule.kind == RULE_AT_OFFSET || rule.kind == RULE_AT_EXPRESSION
               ? unwinder_read(unwinder, word, sizeof word)
           : rule.kind == RULE_UNDEFINED ? 0
                                         : word;
}

/* Makes the registers the caller's. The outermost frame returns to 0. */
static void leave_frame(struct unwinder *unwinder, const struct frame_rules *rules)
{
    uintptr_t frame = follow(unwinder, rules, rules->row.address, 0);
    unwinder->failed |= rules->row.address.kind == RULE_SAME ||
                        (CALL_PUSHED_BYTES && rules->row.registers[DWARF_RETURN_ADDRESS].kind == RULE_SAME);
    uintptr_t values[DWARF_REGISTERS];
    for (size_t number = 0; number < DWARF_REGISTERS; number++) {
        struct rule rule = rules->row.registers[number];
        values[number] = rule.kind != RULE_SAME          ? follow(unwinder, rules, rule, frame)
                         : number == DWARF_STACK_POINTER ? frame
                                                         : unwinder->registers[number];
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
    /* Where the hook left the program's stack, if it did. */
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
            *stack_pointer += arch_stub_frame_bytes(*next % STUB_CODE_BYTES);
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
