/*
 * glibc scrambles the pointers in a jmp_buf with a secret, which each version keeps in a place of its own. So
 * the secret is worked out from a buffer whose pointers are known.
 */
#include "arch/hooks.h"
#include "arch/x86_64/runtime/state.h"
#include "runtime/core/loader.h"

#include <setjmp.h>

enum {
    FRAME_POINTER_WORD = 1,
    STACK_POINTER_WORD = 6,
    ROTATION = 17,
};

/* In wrappers.S. It returns the %rsp with which it calls `set_jump`; %rbp is the complement of that. */
uintptr_t fill_jump_buffer(jmp_buf buffer, int (*set_jump)(jmp_buf));

static uintptr_t unrotated(const long *buffer, size_t index)
{
    uintptr_t word = (uintptr_t)buffer[index];
    return word >> ROTATION | word << (64 - ROTATION);
}

void arch_learn_jump_buffers(void)
{
    int (*set_jump)(jmp_buf) = loader_libc("_setjmp");
    jmp_buf buffer;
    /* A static program's longjmp is not wrapped. */
    if (!set_jump)
        return;
    uintptr_t pointer = fill_jump_buffer(buffer, set_jump);
    arch_state.jump_buffer_secret = unrotated(buffer->__jmpbuf, STACK_POINTER_WORD) ^ pointer;
    arch_state.knows_jump_buffer_secret =
        (unrotated(buffer->__jmpbuf, FRAME_POINTER_WORD) ^ arch_state.jump_buffer_secret) == ~pointer;
}

uintptr_t arch_jump_stack_pointer(const long *buffer)
{
    return arch_state.knows_jump_buffer_secret
               ? unrotated(buffer, STACK_POINTER_WORD) ^ arch_state.jump_buffer_secret
               : 0;
}
