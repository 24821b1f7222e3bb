/* Stacks that an unwinder cannot finish, or must not trust. Each ends in a call of leaf(). */
#include "program.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#define PAGE 4096

LEAF(leaf)
LEAF(sampled)

/* One has no rules, one has rules that lead into unmapped memory, and one's lead back to itself. */
void without_rules(void);
void with_wild_rules(void);
void with_endless_rules(void);
/* Calls `function` on a stack whose top has nothing above it. */
void call_on(void *top, void (*function)(void));
__asm__(".text\n"
        "without_rules: push %rax; call leaf; pop %rax; ret\n"
        "with_wild_rules: .cfi_startproc; push %rbx; mov $0x7000, %ebx; .cfi_def_cfa %rbx, 8\n"
        "    call leaf; pop %rbx; ret; .cfi_endproc\n"
        "with_endless_rules: .cfi_startproc; push %rax; .cfi_def_cfa_offset 0; call leaf; pop %rax; ret; "
        ".cfi_endproc\n"
        "call_on: .cfi_startproc; push %rbx; mov %rsp, %rbx; mov %rdi, %rsp; call *%rsi\n"
        "    mov %rbx, %rsp; pop %rbx; ret; .cfi_endproc\n");

TRACED void recurse(int depth)
{
    depth ? recurse(depth - 1) : leaf();
    WORK();
}

static volatile sig_atomic_t samples;

UNTRACED static void take_sample(int number)
{
    (void)number;
    sampled(); // NOLINT(bugprone-signal-handler): it does nothing
    samples++;
}

LEAF(busy_leaf)

TRACED void busy(void)
{
    busy_leaf();
    WORK();
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1) {
        signal(SIGALRM, take_sample);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        while (samples < 2000)
            busy();
        return setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    }
    without_rules();
    with_wild_rules();
    with_endless_rules();
    char *stack = mmap(NULL, 9 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack + 8 * PAGE, PAGE, PROT_NONE) == 0);
    call_on(stack + 8 * PAGE, leaf);
    recurse(300);
    return 0;
}
