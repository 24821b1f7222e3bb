/*
 * Access to a call that a hook or a wrapper has intercepted, at its entry or at its return. See arch/arch.h.
 *
 * A call is identified by its *entry stack pointer*: the stack pointer at the function's first instruction.
 * That is lower for a call than for its caller, and a tail call has the same one as the call that it ends.
 * The caller's own stack pointer, where any arguments on the stack begin, is CALL_PUSHED_BYTES above it.
 */
#pragma once

#include "arch/cpu.h"

/* What the port's assembly has saved of the call, before it runs C code. Only the port looks inside. */
struct hooked_call;

/* Gives the same value at the call's return as at its entry. */
PORT_INLINE uintptr_t arch_entry_stack_pointer(const struct hooked_call *call);

/* Where the call returns to. That may be a stub (runtime/hooks/stubs.h). */
PORT_INLINE uintptr_t arch_return_address(const struct hooked_call *call);
/* Changes that address.  */
PORT_INLINE void arch_set_return_address(struct hooked_call *call, uintptr_t address);

/*
 * Gives a value that cannot change while the call with this entry stack pointer is open, and that later use
 * of the stack is likely to change: part of the return address, where the call has pushed one. A port that
 * knows of no such value returns a constant. The stack must be readable there.
 */
PORT_INLINE uint32_t arch_call_fingerprint(uintptr_t entry_stack_pointer);

/* For a hook at the entry: any general register by its DWARF number, and the argument registers by index. */
uintptr_t arch_entry_register(const struct hooked_call *call, unsigned number);
uintptr_t arch_entry_argument(const struct hooked_call *call, unsigned index);
/* For the hook at the return: one of the two result registers, the stack pointer or the program counter. */
uintptr_t arch_exit_register(const struct hooked_call *call, unsigned number);

#include "port/call.h"

static inline uintptr_t call_caller_stack_pointer(const struct hooked_call *call)
{
    return arch_entry_stack_pointer(call) + CALL_PUSHED_BYTES;
}
