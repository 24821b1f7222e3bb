/*
 * host PLUGIN CYCLES loads and unloads it, while threads fire the tracepoint that its probe is on. With
 * -DBARE, the host itself knows nothing of ftrail.
 */
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#ifdef BARE
#define trace_host_step(total, amount) (*(total) += (amount))
#define trace_host_number(number) (void)0
#else
#include "probe_events.h"
#endif

static atomic_long probed;
static atomic_bool stop;

static void *fire(void *unused)
{
    while (!stop) {
        long total = 0;
        trace_host_step(&total, 1);
        probed += total;
        sched_yield();
    }
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, fire, NULL);
    trace_host_number(1);
    for (long cycle = strtol(argv[2], NULL, 10); cycle > 0; cycle--) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        CHECK(plugin && ((int (*)(void))dlsym(plugin, "plugin_start"))() == 0);
        for (long before = probed; probed == before;)
            sched_yield();
        CHECK(((int (*)(void))dlsym(plugin, "plugin_stop"))() == 0);
        dlclose(plugin);
        CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    }
    stop = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
