#include "base/parallel.h"

#include "base/memory.h"

#include <pthread.h>
#include <sched.h>

struct job_thread {
    pthread_t thread;
    void (*job)(void *context, unsigned worker);
    void *context;
    unsigned number;
};

unsigned parallel_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? 1 : (unsigned)CPU_COUNT(&cpus);
}

static void *work(void *argument)
{
    const struct job_thread *worker = argument;
    worker->job(worker->context, worker->number);
    return NULL;
}

void parallel_run(unsigned workers, void (*job)(void *context, unsigned worker), void *context)
{
    AUTO_FREE struct job_thread *all = allocate_zeroed(workers, sizeof *all);
    unsigned started = 1;
    for (; started < workers; started++) {
        all[started] = (struct job_thread){.job = job, .context = context, .number = started};
        if (pthread_create(&all[started].thread, NULL, work, &all[started]) != 0)
            break;
    }
    job(context, 0);
    for (unsigned i = 1; i < started; i++)
        pthread_join(all[i].thread, NULL);
}
