/*
 * Serves 100,000 requests, of which one is slow. To see why:
 *
 *   cc -O2 -fpatchable-function-entry=5 main.c -o slow_request
 *   ftrail record --flight --slower handle_request:5ms ./slow_request
 *   ftrail report trace-1.trail | tail
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REQUESTS 100000
#define JOURNAL_ENTRIES 73000
#define BUCKETS 4096
#define DISK_NS 20000000

/* So small a program would otherwise be inlined into one function. */
#define STEP __attribute__((noinline))

static unsigned long table[BUCKETS];
static unsigned journal_entries;
static volatile unsigned long last_reply;

STEP unsigned parse_request(unsigned number)
{
    return number * 2654435761U >> 8;
}

STEP unsigned long update_table(unsigned key)
{
    return table[key % BUCKETS] += key;
}

STEP void wait_for_disk(void)
{
    nanosleep(&(struct timespec){.tv_nsec = DISK_NS}, NULL);
}

STEP void rotate_journal(void)
{
    wait_for_disk();
    journal_entries = 0;
}

STEP void append_to_journal(void)
{
    if (++journal_entries == JOURNAL_ENTRIES)
        rotate_journal();
}

STEP void send_reply(unsigned long value)
{
    last_reply = value;
}

STEP void handle_request(unsigned number)
{
    unsigned long value = update_table(parse_request(number));
    append_to_journal();
    send_reply(value);
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    double start = cpu_ns();
    for (unsigned number = 0; number < REQUESTS; number++)
        handle_request(number);
    printf("%.1f ns of CPU time a request\n", (cpu_ns() - start) / REQUESTS);
    return 0;
}
