/*
 * An independent record of calls, made by the compiler's own instrumentation in the same run. It writes
 * "DEPTH ADDRESS" to oracle.txt for each call.
 */
#include <stdio.h>

static int depth;

void __cyg_profile_func_enter(void *function, void *caller)
{
    static FILE *log;
    (void)caller;
    if (!log)
        log = fopen("oracle.txt", "w");
    fprintf(log, "%d %016lx\n", depth++, (unsigned long)function);
}

void __cyg_profile_func_exit(void *function, void *caller)
{
    (void)function, (void)caller;
    depth--;
}
