/* Calls the functions of openings.S, and unwinds from their first instructions. */
#include "program.h"

#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

int reads_global(void), compares_global(void), branches_early(int), calls_early(void),
    calls_through_memory(void), only_jumps(void), tiny(int), loops_at_once(int), faults_at_once(const int *),
    has_neighbour(int), neighbour(void), loops_from_afar(int), table_leads_back(int), cold_leads_back(int),
    passes_flags(int);

int counter = 7;
static sigjmp_buf recovery;

TRACED static int stack_has(const char *name)
{
    void *frames[32];
    int count = backtrace(frames, 32);
    char **names = backtrace_symbols(frames, count);
    while (count && !strstr(names[count - 1], name))
        count--;
    free(names);
    return count;
}

TRACED int callee(void)
{
    return stack_has("(calls_") && stack_has("(main+");
}

int (*callee_pointer)(void) = callee;

static void on_fault(int number)
{
    siglongjmp(recovery, stack_has("(main+") ? number : 1);
}

int main(void)
{
    CHECK(reads_global() == 7 && compares_global() == 1 && only_jumps() == 7 && tiny(9) == 9);
    CHECK(branches_early(1) == 1 && branches_early(0) == 2 && loops_at_once(4) == 10);
    CHECK(calls_early() && calls_through_memory());
    CHECK(has_neighbour(3) == 3 && neighbour() == 5);
    CHECK(loops_from_afar(4) == 10 && table_leads_back(3) == 3 && cold_leads_back(3) == 7);
    for (int i = 0; i < 3; i++)
        CHECK(passes_flags(0) == 1 && passes_flags(2) == 3);
    CHECK(faults_at_once(&counter) == 7);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
    switch (sigsetjmp(recovery, 1)) {
    case 0:
        return faults_at_once(NULL);
    case SIGSEGV:
        break;
    default:
        CHECK(!"the stack from moved code reaches main");
    }
    EXPECT_CALLS(reads_global, 2);
    EXPECT_CALLS(branches_early, 2);
    /* Its entry is recorded only after the instruction that faults. */
    EXPECT_CALLS(faults_at_once, 1);
    EXPECT_DEPTH(callee, 2);
    EXPECT_ONCE_AT(compares_global, 1);
    EXPECT_ONCE_AT(calls_early, 1);
    EXPECT_ONCE_AT(calls_through_memory, 1);
    EXPECT_ONCE_AT(only_jumps, 1);
    EXPECT_ONCE_AT(tiny, 1);
    EXPECT_ONCE_AT(loops_at_once, 1);
    EXPECT_ONCE_AT(neighbour, 1);
    return 0;
}
