/* The DWARF expressions that unwind rules use: in signal frames, realigned frames, the PLT and the hooks. */
#include "runtime/unwind/unwinder.h"

#define STACK_WORDS 8
#define LENGTH_MAX_BYTES 5

enum operation {
    OP_DEREF = 0x06,
    OP_CONST_1U = 0x08,
    OP_CONST_8S = 0x0f,
    OP_CONST_U,
    OP_CONST_S,
    OP_DUP,
    OP_DROP,
    OP_SWAP = 0x16,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_OR = 0x21,
    OP_PLUS,
    OP_PLUS_CONST,
    OP_SHL,
    OP_SHR,
    OP_BRANCH = 0x28,
    OP_EQ,
    OP_GE,
    OP_NE = 0x2e,
    OP_LITERAL = 0x30,
    OP_FROM_REGISTER = 0x70,
    OP_DEREF_SIZE = 0x94,
    OP_NUMBERED = 32, /* how many literals and registers have an operation of their own */
};

struct stack_machine {
    struct unwinder *unwinder;
    struct cursor code;
    uintptr_t words[STACK_WORDS];
    size_t count;
};

static void push(struct stack_machine *machine, uintptr_t word)
{
    if (!(machine->code.failed |= machine->count == STACK_WORDS))
        machine->words[machine->count++] = word;
}

static uintptr_t pop(struct stack_machine *machine)
{
    return (machine->code.failed |= !machine->count) ? 0 : machine->words[--machine->count];
}

static uintptr_t combine(struct stack_machine *machine, unsigned operation, uintptr_t right)
{
    uintptr_t left = pop(machine);
    switch (operation) {
    case OP_AND:
        return left & right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_SHL:
        return left << right % 64;
    case OP_SHR:
        return left >> right % 64;
    case OP_EQ:
        return left == right;
    case OP_GE:
        return (intptr_t)left >= (intptr_t)right;
    case OP_NE:
        return left != right;
    case OP_SWAP:
        push(machine, right);
        return left;
    default:
        machine->code.failed = true;
        return 0;
    }
}

static void execute(struct stack_machine *machine, unsigned operation)
{
    struct cursor *code = &machine->code;
    if (operation - OP_LITERAL < OP_NUMBERED) {
        push(machine, operation - OP_LITERAL);
    } else if (operation - OP_FROM_REGISTER < OP_NUMBERED) {
        push(machine,
             unwinder_register(machine->unwinder, operation - OP_FROM_REGISTER) + cursor_leb128(code, true));
    } else if (operation >= OP_CONST_1U && operation <= OP_CONST_8S) {
        push(machine, cursor_integer(code, 1U << (operation - OP_CONST_1U) / 2, operation % 2));
    } else if (operation == OP_CONST_U || operation == OP_CONST_S) {
        push(machine, cursor_leb128(code, operation == OP_CONST_S));
    } else if (operation == OP_DEREF || operation == OP_DEREF_SIZE) {
        size_t size = operation == OP_DEREF ? sizeof(uintptr_t) : cursor_integer(code, 1, false);
        push(machine, unwinder_read(machine->unwinder, pop(machine), size));
    } else if (operation == OP_PLUS_CONST) {
        push(machine, pop(machine) + cursor_leb128(code, false));
    } else if (operation == OP_BRANCH) {
        /* A backward branch fails, since the distance is then too great, so an expression cannot loop. */
        size_t distance = cursor_integer(code, 2, true);
        cursor_take(code, pop(machine) ? distance : 0);
    } else if (operation == OP_DUP || operation == OP_DROP) {
        uintptr_t top = pop(machine);
        for (int copies = operation == OP_DUP ? 2 : 0; copies; copies--)
            push(machine, top);
    } else {
        push(machine, combine(machine, operation, pop(machine)));
    }
}

uintptr_t unwinder_evaluate(struct unwinder *unwinder, const uint8_t *expression, uintptr_t first)
{
    struct cursor head = cursor_over(expression, LENGTH_MAX_BYTES);
    size_t length = cursor_leb128(&head, false);
    struct stack_machine machine = {unwinder, cursor_over(head.at, length), {first}, 1};
    while (cursor_left(&machine.code) && !machine.code.failed && !unwinder->failed)
        execute(&machine, *machine.code.at++);
    uintptr_t result = pop(&machine);
    unwinder->failed |= machine.code.failed;
    return result;
}
