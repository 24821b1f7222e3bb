/* The inline functions of arch/cpu.h. */
#pragma once

#include <sys/syscall.h>

#define ARCH_SET_PERSONALITY(function) __asm__ volatile(".cfi_personality 0x1b, " #function)
#define ARCH_USES_VECTORS __attribute__((target("sse2")))

typedef void *arch_jump_buffer[5];
#define ARCH_SETJMP(buffer) __builtin_setjmp(buffer)
#define ARCH_LONGJMP(buffer) __builtin_longjmp(buffer, 1)

PORT_INLINE long arch_system_call(const long words[7])
{
    register long fourth __asm__("r10") = words[4];
    register long fifth __asm__("r8") = words[5];
    register long sixth __asm__("r9") = words[6];
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(words[0]), "D"(words[1]), "S"(words[2]), "d"(words[3]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return result;
}

PORT_INLINE long arch_access(const char *path, int mode)
{
    return arch_system_call((const long[7]){SYS_access, (long)path, mode});
}

PORT_INLINE uint64_t arch_read_counter(void)
{
    return __builtin_ia32_rdtsc();
}

PORT_INLINE void arch_spin(uint64_t ns)
{
    for (uint64_t pauses = 0; pauses < ns / 10; pauses++)
        __builtin_ia32_pause();
}

PORT_INLINE void arch_copy(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

PORT_INLINE ARCH_USES_VECTORS size_t arch_copy_string_block(char *to, const char *from)
{
    typedef char block __attribute__((vector_size(STRING_BLOCK_BYTES), aligned(1), may_alias));
    static const char masks[2 * STRING_BLOCK_BYTES]
        __attribute__((aligned(32))) = {[0 ... STRING_BLOCK_BYTES - 1] = -1};
    block bytes = *(const volatile block *)from;
    unsigned nuls = (unsigned)__builtin_ia32_pmovmskb128(bytes == 0);
    if (!nuls) {
        *(block *)to = bytes;
        return STRING_BLOCK_BYTES;
    }
    size_t length = (unsigned)__builtin_ctz(nuls);
    if (length >= STRING_BLOCK_BYTES)
        __builtin_unreachable();
    *(block *)to = bytes & *(const block *)(masks + STRING_BLOCK_BYTES - length);
    return length;
}

PORT_INLINE uintptr_t arch_stack_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

PORT_INLINE void arch_capture_registers(uintptr_t registers[DWARF_REGISTERS])
{
    __asm__ volatile("mov %%rbx, 3 * 8(%0)\n"
                     "mov %%rbp, 6 * 8(%0)\n"
                     "mov %%rsp, 7 * 8(%0)\n"
                     ".irp number, 12, 13, 14, 15\n"
                     "mov %%r\\number, \\number * 8(%0)\n"
                     ".endr\n"
                     "1: lea 1b(%%rip), %%rax\n"
                     "mov %%rax, 16 * 8(%0)"
                     :
                     : "r"(registers)
                     : "rax", "memory");
}

PORT_INLINE uintptr_t arch_code_address(uintptr_t return_address)
{
    return return_address;
}

/*
 * A null segment selector may have its two low bits set, but IRET clears them. Kernels that return with FRED,
 * and emulators, may leave them as they are.
 */
PORT_INLINE void interrupt_detector_arm(void)
{
    __asm__ volatile("mov %0, %%es" : : "r"(1) : "memory");
}

PORT_INLINE bool interrupt_detector_is_disturbed(void)
{
    uint32_t selector;
    __asm__ volatile("mov %%es, %0" : "=r"(selector) : : "memory");
    return (uint16_t)selector != 1;
}
