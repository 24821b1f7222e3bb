/* All that the rest of the runtime needs from the architecture. */
#pragma once

#include "arch/x86_64/registers.h"
#include "base/signal_action.h"
#include "base/system_call.h"
#include "ring/append.h"
#include "runtime/hooks/site.h"

#include <ftrail/abi.h>
#include <sys/rseq.h>
#include <sys/ucontext.h>

#define TRAMPOLINE_BYTES 16
#define TRAMPOLINE_CODE_BYTES 10
#define INDIRECT_JUMP_BYTES 6
#define JUMP_REACH (2047 * MB)

/* The entry hooks, in hooks.S. They are reached through a trampoline, never called. */
void hook_graph(void);
void hook_threshold(void);
void hook_function(void);
void hook_general(void);
void hook_counting(void);
void hook_nothing(void);

/* An event's fast path, for the top instance. */
ftrail_writer arch_write_event;

void arch_write_trampoline(uint8_t *code, const struct site *site);
/* Fills `bytes` with a jump that is to lie at `site`. */
void arch_spell_jump(uint8_t bytes[JUMP_BYTES], const uint8_t *site, const uint8_t *target);
/* Makes one NOP of five, if they are still there. No thread may be running them. */
void arch_fuse_nops(uint8_t *site);
/* Turns a jump into an instruction that does nothing, or back. Safe under running threads. */
void arch_switch_jump(uint8_t *site, bool on);
bool arch_jump_is_on(const uint8_t *site);
/* Also while it is off; 0 if there is no jump. */
uintptr_t arch_jump_target(const uint8_t *site);
/* Puts back what a jump replaced. Safe under running threads. False if a debugger has a breakpoint there. */
bool arch_can_restore(const uint8_t *site);
bool arch_restore(uint8_t *site, const uint8_t original[JUMP_BYTES]);

/* A register by its DWARF number, from where a hook's slow path has saved it. An exit has only the results.
 */
uintptr_t arch_entry_register(const uintptr_t *return_slot, unsigned number);
uintptr_t arch_entry_argument(const uintptr_t *return_slot, unsigned index);
uintptr_t arch_exit_register(const uintptr_t *return_slot, unsigned number);

/* In a table of jumps, the one that goes through `place`, or NULL; and a change of that. Safe under running
 * threads. */
uint8_t *arch_find_jump_through(uint8_t *code, size_t size, void **place);
void arch_redirect_jump(uint8_t *jump, void **place);

/* Whether the code seems to make the system call seccomp, or prctl with PR_SET_SECCOMP, by itself. */
bool arch_installs_filter(const uint8_t *code, size_t size);

static inline uintptr_t arch_context_stack_pointer(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

/* For the join. After it, the second gives the stack pointer in a jmp_buf, or 0 if libc's cannot be read. */
void arch_learn_jump_buffers(void);
uintptr_t arch_jump_stack_pointer(const long *buffer);

ALWAYS_INLINE uintptr_t arch_stack_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

/* Makes exceptions call `function` as they pass the frame that this stands in. It needs no unwinder library.
 */
#define ARCH_SET_PERSONALITY(function) __asm__ volatile(".cfi_personality 0x1b, " #function)

/* Stores the caller's place, and the registers that outlive a call, by their DWARF numbers. */
ALWAYS_INLINE void arch_capture_registers(uintptr_t registers[DWARF_REGISTERS])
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

/* What a stub has on the stack when it is at this offset in its code (see stubs.S). */
static inline size_t arch_stub_frame_bytes(size_t offset)
{
    return offset >= 11 ? sizeof(uintptr_t) : 0;
}

/* Copies forwards, without vector registers. */
static inline void arch_copy(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* Burns very roughly this long, without reading a clock. */
static inline void arch_spin(uint64_t ns)
{
    for (uint64_t turn = 0; turn < ns / 10; turn++)
        __builtin_ia32_pause();
}

/*
 * As one step, as far as this CPU's other threads and this thread's signal handlers can tell:
 *
 *     if (current CPU != cpu || *commit != old_commit || *guard != old_guard) return false;
 *     *seal = old_commit;
 *     copy the words, then the further ones, in ascending order;
 *     *commit = new_commit;
 *     return true;
 *
 * It also returns false, having committed nothing, if the kernel interrupts it.
 */
ALWAYS_INLINE bool arch_rseq_append(struct rseq *rseq, uint32_t cpu, const struct append *append)
{
    __asm__ goto(".pushsection .data.rel.ro, \"aw\"\n"
                 ".balign 32\n"
                 "9: .long 0, 0\n"
                 "   .quad 1f, 3f - 1f, 4f\n"
                 ".popsection\n"
                 "   lea 9b(%%rip), %%rax\n"
                 "   mov %%rax, %[sequence]\n"
                 "1: cmp %[cpu], %[current_cpu]\n"
                 "   jne %l[failed]\n"
                 "   cmp %[old], %[commit]\n"
                 "   jne %l[failed]\n"
                 "   mov %[guard], %%rax\n"
                 "   mov (%%rax), %%rax\n"
                 "   cmp %[old_guard], %%rax\n"
                 "   jne %l[failed]\n"
                 "   mov %[old], %[seal]\n"
                 "   xor %%ecx, %%ecx\n"
                 "2: mov (%[from], %%rcx, 4), %%eax\n"
                 "   mov %%eax, (%[to], %%rcx, 4)\n"
                 "   inc %%rcx\n"
                 "   cmp %[words], %%rcx\n"
                 "   jb 2b\n"
                 "   xor %%ecx, %%ecx\n"
                 "6: cmp %[more_words], %%rcx\n"
                 "   jae 7f\n"
                 "   mov (%[more], %%rcx, 4), %%eax\n"
                 "   mov %%eax, (%[more_to], %%rcx, 4)\n"
                 "   inc %%rcx\n"
                 "   jmp 6b\n"
                 "7: mov %[new], %[commit]\n"
                 "3: jmp 5f\n"
                 "   .byte 0x0f, 0xb9, 0x3d\n" /* the signature is the operand of an ud1 */
                 "   .long %c[signature]\n"
                 "4: jmp %l[failed]\n"
                 "5:"
                 :
                 : [sequence] "m"(rseq->rseq_cs), [current_cpu] "m"(rseq->cpu_id), [cpu] "r"(cpu),
                   [commit] "m"(*append->commit), [old] "r"(append->old_commit),
                   [new] "r"(append->new_commit), [seal] "m"(*append->seal), [to] "r"(append->to),
                   [from] "r"(append->from), [words] "rm"(append->words), [more] "r"(append->more),
                   [more_to] "r"(append->to + append->words), [more_words] "rm"(append->more_words),
                   [guard] "rm"(append->guard), [old_guard] "rm"(append->old_guard), [signature] "i"(RSEQ_SIG)
                 : "rax", "rcx", "cc", "memory"
                 : failed);
    return true;
failed:
    return false;
}
