/*
 * The inline functions of arch/call.h. A hooked call is a word with the address of the call's return address
 * on the stack. The registers that a hook has saved lie above that word.
 */
#pragma once

PORT_INLINE uintptr_t arch_entry_stack_pointer(const struct hooked_call *call)
{
    return *(const uintptr_t *)call;
}

PORT_INLINE uintptr_t arch_return_address(const struct hooked_call *call)
{
    return *(const uintptr_t *)arch_entry_stack_pointer(call);
}

PORT_INLINE void arch_set_return_address(struct hooked_call *call, uintptr_t address)
{
    *(uintptr_t *)arch_entry_stack_pointer(call) = address;
}

PORT_INLINE uint32_t arch_call_fingerprint(uintptr_t entry_stack_pointer)
{
    return *(const uint32_t *)entry_stack_pointer;
}
