/* Strings that would command a terminal, or forge a line of the trace. */
#include "program.h"

#include <ftrail.h>

#include <pthread.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
    const char *hostile = "a\033[2J\nforged: \xff é";
    char bells[3001] = "";
    for (size_t at = 0; at < 3000; at += 3)
        memcpy(bells + at, "\aé", sizeof "\aé");
    pthread_setname_np(pthread_self(), "x\033[2J\ny");
    trace_mark(said, "%s", hostile);
    trace_printk("%s\n", hostile);
    trace_mark(long, "%s", bells);
    usleep(20000);
    return 0;
}
