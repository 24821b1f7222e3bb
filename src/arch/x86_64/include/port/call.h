/*
 * The inline functions of arch/call.h. A pointer to a hooked call is the address of the call's return address
 * on the stack. The hooks save the registers below that.
 */
#pragma once

PORT_INLINE uintptr_t arch_entry_stack_pointer(const struct hooked_call *call)
{
    return (uintptr_t)call;
}

PORT_INLINE uintptr_t arch_return_address(const struct hooked_call *call)
{
    return *(const uintptr_t *)call;
}

PORT_INLINE void arch_set_return_address(struct hooked_call *call, uintptr_t address)
{
    *(uintptr_t *)call = address;
}

PORT_INLINE uint32_t arch_call_fingerprint(uintptr_t entry_stack_pointer)
{
    return *(const uint32_t *)entry_stack_pointer;
}
