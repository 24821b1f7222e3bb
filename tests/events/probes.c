/* The contract of probes, with no trail. */
#include "program.h"

#include "probe_events.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

static void append_digit(void *digit, long *total, int amount)
{
    *total = *total * 10 + (long)digit * amount;
}

static void leave_at_once(void *data, long *total, int amount)
{
    CHECK(unregister_trace_host_step(leave_at_once, data) == 0);
    *total += amount;
}

static sem_t inside;
static sem_t may_leave;
static volatile int left;

static void linger(void *data, long *total, int amount)
{
    (void)data, (void)total, (void)amount;
    sem_post(&inside);
    sem_wait(&may_leave);
    usleep(20000);
    left = 1;
}

static long fired(void)
{
    long total = 0;
    trace_host_step(&total, 1);
    return total;
}

static void *fire(void *unused)
{
    fired();
    return unused;
}

static void on_number(void *seen, int number)
{
    *(int *)seen = number;
}

static long resident_pages(void)
{
    char text[64];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtol(strchr(text, ' '), NULL, 10);
}

static void check_waiting(void)
{
    pthread_t thread;
    CHECK(register_trace_host_step(linger, NULL) == 0 && pthread_create(&thread, NULL, fire, NULL) == 0);
    sem_wait(&inside);
    CHECK(unregister_trace_host_step(linger, NULL) == 0);
    /* The child of a fork has no such thread to wait for. */
    int status;
    if (fork() == 0) {
        tracepoint_synchronize_unregister();
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    sem_post(&may_leave);
    tracepoint_synchronize_unregister();
    CHECK(left);
    pthread_join(thread, NULL);
}

int main(void)
{
    CHECK(!trace_host_step_enabled() && fired() == 0);
    CHECK(register_trace_host_step(append_digit, (void *)2) == 0 && trace_host_step_enabled());
    CHECK(register_trace_host_step(append_digit, (void *)2) == -EEXIST);
    CHECK(register_trace_prio_host_step(append_digit, (void *)4, 1) == 0);
    CHECK(register_trace_host_step(append_digit, (void *)3) == 0);
    CHECK(register_trace_prio_host_step(append_digit, (void *)1, 11) == 0 && fired() == 1234);
    CHECK(unregister_trace_host_step(append_digit, (void *)2) == 0 && fired() == 134);
    CHECK(unregister_trace_host_step(append_digit, (void *)2) == -ENOENT);
    for (long digit = 1; digit <= 4; digit++)
        unregister_trace_host_step(append_digit, (void *)digit);
    CHECK(!trace_host_step_enabled());
    CHECK(register_trace_host_step(leave_at_once, NULL) == 0 && fired() == 1 && fired() == 0);

    int seen = 0;
    CHECK(register_trace_host_number(on_number, &seen) == 0);
    trace_host_number(42);
    CHECK(seen == 42);
    check_waiting();

    long before = resident_pages();
    for (int round = 0; round < 100000; round++)
        CHECK(register_trace_host_step(append_digit, NULL) == 0 &&
              unregister_trace_host_step(append_digit, NULL) == 0);
    CHECK(resident_pages() - before < 100);
    return 0;
}
