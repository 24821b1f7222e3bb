/*
 * A runtime that nobody has heard of. Its generated code and its assembly have no unwind tables, and it finds
 * their frames by their return addresses, as a garbage collector does.
 */
#include "program.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define ROUNDS 100

/* Each leaves its stack pointer in its second argument, and calls its first. */
typedef void caller(void (*function)(void), uintptr_t **stack_pointer);
caller without_tables;
extern const char after_call[], after_caller[];
__asm__(".pushsection .text\n"
        ".globl without_tables, after_call, after_caller\n"
        "without_tables: push %rax; mov %rsp, (%rsi); call *%rdi\n"
        "after_call: pop %rax; ret\n"
        "after_caller:\n"
        ".popsection");

static uintptr_t *frame;
static uintptr_t known_return_address;

LEAF(in_helper)
LEAF(afterwards)

TRACED void helper(void)
{
    CHECK(frame[-1] == known_return_address);
    in_helper();
    WORK();
}

TRACED int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int main(void)
{
    size_t size = (size_t)(after_caller - (const char *)without_tables);
    char *generated = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(generated, (const void *)without_tables, size);
    SKIP_UNLESS(mprotect(generated, size, PROT_READ | PROT_EXEC) == 0);
    caller *const callers[] = {without_tables, (caller *)generated};
    for (int round = 0; round < ROUNDS; round++) {
        caller *call = callers[round % 2];
        known_return_address = (uintptr_t)call + (uintptr_t)(after_call - (const char *)without_tables);
        call(helper, &frame);
        /* This comes below the helper's stack pointer, with no traced call in between. */
        qsort((int[]){2, 1}, 2, sizeof(int), compare);
        afterwards();
    }
    EXPECT_CALLS(helper, ROUNDS);
    EXPECT_DEPTH(helper, 1);
    EXPECT_DEPTH(in_helper, 2);
    EXPECT_DEPTH(compare, 1);
    EXPECT_DEPTH(afterwards, 1);
    return 0;
}
