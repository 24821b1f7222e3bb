/* Strings that would command a terminal, or forge a line of the trace. */
#define _GNU_SOURCE
#include <ftrail.h>

#include <pthread.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
    const char *hostile = "a\033[2J\nforged: \xff é";
    char bells[3001] = "";
    for (int i = 0; i < 1000; i++)
        strcat(bells, "\aé");
    pthread_setname_np(pthread_self(), "x\033[2J\ny");
    trace_mark(said, "%s", hostile);
    trace_printk("%s\n", hostile);
    trace_mark(long, "%s", bells);
    usleep(20000);
    return 0;
}
