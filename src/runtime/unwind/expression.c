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

struct evaluation {
    struct unwinder *unwinder;
    struct cursor code;
    uintptr_t words[STACK_WORDS];
    size_t count;
};

static void push(struct evaluation *evaluation, uintptr_t word)
{
    if (!(evaluation->code.failed |= evaluation->count == STACK_WORDS))
        evaluation->words[evaluation->count++] = word;
}

static uintptr_t pop(struct evaluation *evaluation)
{
    return (evaluation->code.failed |= !evaluation->count) ? 0 : evaluation->words[--evaluation->count];
}

static uintptr_t combine(struct evaluation *evaluation, unsigned operation, uintptr_t right)
{
    uintptr_t left = pop(evaluation);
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
        push(evaluation, right);
        return left;
    default:
        evaluation->code.failed = true;
        return 0;
    }
}

static void carry_out(struct evaluation *evaluation, unsigned operation)
{
    struct cursor *code = &evaluation->code;
    if (operation - OP_LITERAL < OP_NUMBERED) {
        push(evaluation, operation - OP_LITERAL);
    } else if (operation - OP_FROM_REGISTER < OP_NUMBERED) {
        push(evaluation, unwinder_register(evaluation->unwinder, operation - OP_FROM_REGISTER) +
                             cursor_leb128(code, true));
    } else if (operation >= OP_CONST_1U && operation <= OP_CONST_8S) {
        push(evaluation, cursor_integer(code, 1U << (operation - OP_CONST_1U) / 2, operation % 2));
    } else if (operation == OP_CONST_U || operation == OP_CONST_S) {
        push(evaluation, cursor_leb128(code, operation == OP_CONST_S));
    } else if (operation == OP_DEREF || operation == OP_DEREF_SIZE) {
        size_t size = operation == OP_DEREF ? sizeof(uintptr_t) : cursor_integer(code, 1, false);
        push(evaluation, unwinder_read(evaluation->unwinder, pop(evaluation), size));
    } else if (operation == OP_PLUS_CONST) {
        push(evaluation, pop(evaluation) + cursor_leb128(code, false));
    } else if (operation == OP_BRANCH) {
        /* Forwards alone. */
        size_t distance = cursor_integer(code, 2, true);
        cursor_take(code, pop(evaluation) ? distance : 0);
    } else if (operation == OP_DUP || operation == OP_DROP) {
        uintptr_t top = pop(evaluation);
        for (int copies = operation == OP_DUP ? 2 : 0; copies; copies--)
            push(evaluation, top);
    } else {
        push(evaluation, combine(evaluation, operation, pop(evaluation)));
    }
}

uintptr_t unwinder_evaluate(struct unwinder *unwinder, const uint8_t *expression, uintptr_t first)
{
    struct cursor head = cursor_over(expression, LENGTH_MAX_BYTES);
    size_t length = cursor_leb128(&head, false);
    struct evaluation evaluation = {unwinder, cursor_over(head.at, length), {first}, 1};
    while (cursor_left(&evaluation.code) && !evaluation.code.failed && !unwinder->failed)
        carry_out(&evaluation, *evaluation.code.at++);
    uintptr_t result = pop(&evaluation);
    unwinder->failed |= evaluation.code.failed;
    return result;
}
