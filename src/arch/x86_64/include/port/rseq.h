/* The inline function of arch/rseq.h. Every store of x86-64 is a release. */
#pragma once

PORT_INLINE bool arch_rseq_append(struct rseq *rseq, uint32_t cpu, const struct append *append)
{
    // clang-format off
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
                 INJECT_IN_ASM("rseq:checked")
                 "   mov %[old], %[seal]\n"
                 INJECT_IN_ASM("rseq:sealed")
                 "   xor %%ecx, %%ecx\n"
                 "2: mov (%[from], %%rcx, 4), %%eax\n"
                 "   mov %%eax, (%[to], %%rcx, 4)\n"
                 INJECT_IN_ASM("rseq:word_copied")
                 "   inc %%rcx\n"
                 "   cmp %[words], %%rcx\n"
                 "   jb 2b\n"
                 "   xor %%ecx, %%ecx\n"
                 "6: cmp %[more_words], %%rcx\n"
                 "   jae 7f\n"
                 "   mov (%[more], %%rcx, 4), %%eax\n"
                 "   mov %%eax, (%[more_to], %%rcx, 4)\n"
                 INJECT_IN_ASM("rseq:field_copied")
                 "   inc %%rcx\n"
                 "   jmp 6b\n"
                 "7:\n"
                 INJECT_IN_ASM("rseq:before_commit")
                 "   mov %[new], %[commit]\n"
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
    // clang-format on
    return true;
failed:
    return false;
}
