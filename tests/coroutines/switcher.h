/*
 * Coroutines by the means that $SWITCH names: "ucontext", "longjmp" (as QEMU's), "boost" if that is linked,
 * or "own", which is a few instructions that no wrapper hears of. Their stacks lie side by side.
 */
#pragma once

#undef _FORTIFY_SOURCE
#include "program.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>
#include <ucontext.h>

#define INLINED static inline __attribute__((always_inline))

struct place {
    ucontext_t context;
    jmp_buf buffer;
    void *stack_pointer;
    void (*start)(struct place *);
    struct place *left; /* for the one that it resumes */
    bool has_started;
};

struct transfer {
    void *stack_pointer;
    struct place *to;
};

struct transfer jump_fcontext(void *to, struct place *data) __attribute__((weak));
void *make_fcontext(void *top, size_t size, void (*start)(struct transfer)) __attribute__((weak));
void own_switch(void **from, void *to, struct place *argument);

__asm__(".text; own_switch: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov %rsi, %rsp; mov %rdx, %rdi;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static char means;

UNTRACED static void start_own(struct place *self)
{
    self->start(self);
    abort();
}

UNTRACED static void start_boost(struct transfer transfer)
{
    transfer.to->left->stack_pointer = transfer.stack_pointer;
    start_own(transfer.to);
}

UNTRACED static void prepare(struct place *place, char *stack, size_t size, void (*start)(struct place *))
{
    means = *(getenv("SWITCH") ?: "ucontext");
    *place = (struct place){.start = start};
    if (means == 'b') {
        place->stack_pointer = make_fcontext(stack + size, size, start_boost);
    } else if (means == 'o') {
        void **top = (void **)(stack + size);
        top[-1] = NULL;
        top[-2] = (void *)start_own;
        place->stack_pointer = top - 8;
    } else {
        getcontext(&place->context);
        place->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
        makecontext(&place->context, (void (*)(void))start_own, 1, place);
    }
}

UNTRACED static void switch_places(struct place *from, struct place *to)
{
    from->has_started = true;
    if (means == 'b') {
        to->left = from;
        struct transfer transfer = jump_fcontext(to->stack_pointer, to);
        from->left->stack_pointer = transfer.stack_pointer;
    } else if (means == 'o') {
        own_switch(&from->stack_pointer, to->stack_pointer, to);
    } else if (means == 'u') {
        swapcontext(&from->context, &to->context);
    } else if (!_setjmp(from->buffer)) {
        if (to->has_started)
            _longjmp(to->buffer, 1);
        setcontext(&to->context);
    }
}
