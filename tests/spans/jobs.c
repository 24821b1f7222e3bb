/*
 * jobs MODE COUNT. With "thread" or "fork", jobs go through a pipe to a worker, which prints for each its id,
 * and the least and the most nanoseconds that can lie between its two events. With "flood" or "leak", one
 * thread keeps many jobs open; under "leak", every other one never ends.
 */
#include "program.h"

#define TRACE_SYSTEM jobs
#include <ftrail.h>

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OPEN_AT_ONCE 100
#define SLOW_JOB 7

// clang-format off
TRACE_EVENT(queued, TP_PROTO(int id, const char *name, const char *note), TP_ARGS(id, name, note),
    TP_STRUCT__entry(__field(int, id) __string(name, name) __string(note, note) __field(double, cost)),
    TP_fast_assign(__entry->id = id; __assign_str(name); __assign_str(note); __entry->cost = id / 2.0;),
    TP_printk("id=%d name=%s note=%s", __entry->id, __get_str(name), __get_str(note)));
// clang-format on

struct job {
    int id;
    int is_urgent;
    long before_start, after_start, before_end, after_end;
};

static int ends[2];

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

TRACED void submit(struct job *job)
{
    char name[32];
    char note[1500];
    snprintf(name, sizeof name, "job-%d", job->id);
    memset(note, 'a' + job->id % 26, sizeof note);
    note[job->id == SLOW_JOB ? sizeof note - 1 : 3] = '\0';
    job->before_start = now();
    trace_queued(job->id, name, note);
    job->after_start = now();
}

TRACED int serve(struct job *job)
{
    char name[32];
    snprintf(name, sizeof name, "job-%d", job->id);
    job->before_end = now();
    trace_mark(taken, "id %ld name %s", (long)job->id, name);
    job->after_end = now();
    return job->id * 10;
}

TRACED void *work(void *unused)
{
    for (struct job *job; read(ends[0], &job, sizeof job) == sizeof job && job;) {
        if (job->id == SLOW_JOB)
            usleep(50000);
        serve(job);
        dprintf(1, "%d %ld %ld\n", job->id, job->before_end - job->after_start,
                job->after_end - job->before_start);
    }
    return unused;
}

static void hand_over(int count, int is_forked)
{
    struct job *jobs =
        mmap(NULL, count * sizeof *jobs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(jobs != MAP_FAILED && pipe(ends) == 0);
    pthread_t worker;
    if (is_forked && fork() == 0)
        exit(work(NULL) != NULL);
    CHECK(is_forked || pthread_create(&worker, NULL, work, NULL) == 0);
    for (int id = 0; id <= count; id++) {
        struct job *job = id < count ? &jobs[id] : NULL;
        if (job) {
            *job = (struct job){.id = id, .is_urgent = id % 4 == 0};
            submit(job);
        }
        CHECK(write(ends[1], &job, sizeof job) == sizeof job);
    }
    CHECK(is_forked ? wait(NULL) > 0 : pthread_join(worker, NULL) == 0);
}

static void flood(int count, int step)
{
    for (int id = 0; id < count + OPEN_AT_ONCE; id++) {
        if (id < count)
            trace_queued(id, "", "");
        if (id >= OPEN_AT_ONCE && id % step == 0)
            trace_mark(taken, "id %ld name %s", (long)id - OPEN_AT_ONCE, "");
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int count = (int)strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "flood") == 0 || strcmp(argv[1], "leak") == 0)
        flood(count, argv[1][0] == 'l' ? 2 : 1);
    else
        hand_over(count, strcmp(argv[1], "fork") == 0);
    return 0;
}
