#include "collect/hwlat/hwlat.h"

#include "arch/cpu.h"
#include "base/io.h"
#include "base/memory.h"
#include "clock/steady_clock.h"
#include "collect/hwlat/machine.h"
#include "shm/registry.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* A real-time thread that never sleeps would starve its CPU. */
#define REAL_TIME_REST_NS NS_PER_MS
#define PAUSE_CHECK_NS (20 * NS_PER_MS)

struct sampling_thread {
    struct gap_detector detector;
    struct hwlat *hwlat;
    struct hwlat_sampler identity;
    struct hwlat_window window;
    int smi_fd;
    pthread_t thread;
};

struct hwlat {
    struct hwlat_request request;
    vdso_clock *vdso;
    cpu_set_t cpus;
    pthread_mutex_t lock; /* held while a callback of `request` runs */
    uint32_t is_stopping;
    size_t count;
    struct sampling_thread samplers[];
};

static uint64_t read_cpu_ticks(struct gap_detector *detector)
{
    (void)detector;
    return cpu_ticks();
}

static uint64_t read_posix_clock(struct gap_detector *detector)
{
    (void)detector;
    return clock_ns(CLOCK_MONOTONIC);
}

static bool ask_interrupt_detector(struct gap_detector *detector)
{
    return interrupt_detector_is_disturbed() && detector->has_interrupt_detector;
}

static struct gap_counters rearm(struct gap_detector *detector)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    const struct sampling_thread *sampler = (struct sampling_thread *)detector;
    struct gap_counters counters = {(uint64_t)usage.ru_nivcsw, (uint64_t)usage.ru_nvcsw,
                                    .smis = machine_smis(sampler->smi_fd),
                                    .wall_gap = clock_wall_gap(sampler->hwlat->vdso)};
    counters.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (detector->has_interrupt_detector)
        interrupt_detector_arm();
    return counters;
}

static const struct gap_ops cpu_ops = {read_cpu_ticks, ask_interrupt_detector, rearm};
static const struct gap_ops posix_ops = {read_posix_clock, ask_interrupt_detector, rearm};

static void report(struct gap_detector *detector, const struct gap *gap)
{
    struct sampling_thread *sampler = (struct sampling_thread *)detector;
    struct hwlat_payload *record = &sampler->window.record;
    if (gap->cause == GAP_HARDWARE) {
        uint64_t *max_us = gap->is_inner ? &record->inner_us : &record->outer_us;
        *max_us = max_u64(*max_us, gap->ns / NS_PER_US);
        if (!record->count++) {
            struct timespec start = timespec_of(clock_ns(CLOCK_REALTIME) - gap->ns);
            record->seconds = start.tv_sec;
            record->nanoseconds = start.tv_nsec;
        }
    }
    struct hwlat *hwlat = sampler->hwlat;
    sampler->identity.cpu = (uint32_t)sched_getcpu();
    pthread_mutex_lock(&hwlat->lock);
    hwlat->request.take_gap(hwlat->request.context, &sampler->identity, gap);
    pthread_mutex_unlock(&hwlat->lock);
}

static void sample(struct sampling_thread *sampler)
{
    struct hwlat *hwlat = sampler->hwlat;
    struct gap_detector *detector = &sampler->detector;
    struct hwlat_window *window = &sampler->window;
    unsigned cpu = sampler->identity.cpu = (unsigned)sched_getcpu();
    AUTO_CLOSE int smi_fd = sampler->smi_fd = machine_open_smis(cpu);
    uint64_t smis = machine_smis(smi_fd);
    int64_t steal = machine_steal_us(cpu);
    *window = (struct hwlat_window){.knows_smis = smi_fd >= 0, .knows_steal = steal >= 0};

    detector->was_suspended = false;
    detector->counters.wall_gap = clock_wall_gap(hwlat->vdso);
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t start = detector->ops->now(detector);
    uint64_t width = ns_to_ticks(detector->rate, hwlat->request.settings.width_us * NS_PER_US);
    /*
     * This store and the load of `is_stopping` pair with the two stores in hwlat_stop(). Either that function
     * lowers this deadline, or this thread sees its flag.
     */
    __atomic_store_n(&detector->deadline, start + width, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&hwlat->is_stopping, __ATOMIC_SEQ_CST))
        return;
    window->iterations =
        detector->ops == &cpu_ops ? gaps_spin(detector, &cpu_ops) : gaps_spin(detector, &posix_ops);
    window->ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

    window->record.smi_count = (uint32_t)(machine_smis(smi_fd) - smis);
    int64_t stolen = machine_steal_us(cpu) - steal;
    window->record.steal_us = steal >= 0 && stolen > 0 ? (uint64_t)stolen : 0;
    pthread_mutex_lock(&hwlat->lock);
    hwlat->request.take_window(hwlat->request.context, &sampler->identity, window);
    pthread_mutex_unlock(&hwlat->lock);
}

/* Returns the next CPU of `cpus` after `cpu`, wrapping round. */
static unsigned cpu_after(const cpu_set_t *cpus, unsigned cpu)
{
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, cpus));
    return cpu;
}

static int pin(unsigned cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return sched_setaffinity(0, sizeof one, &one) < 0 ? -errno : 0;
}

static int take_priority(uint64_t priority)
{
    return priority && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){(int)priority}) < 0 ? -errno
                                                                                                   : 0;
}

static void *run_sampler(void *context)
{
    struct sampling_thread *sampler = context;
    struct hwlat *hwlat = sampler->hwlat;
    const struct hwlat_settings *settings = &hwlat->request.settings;
    unsigned cpu = sampler->identity.cpu;
    sampler->identity.tid = (uint32_t)gettid();
    prctl(PR_SET_NAME, sampler->identity.name);
    /*
     * The thread is real-time only if the settings ask for that, even if ftrail was started with such a
     * policy.
     */
    if (!settings->priority)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    take_priority(settings->priority);
    while (!LOAD(hwlat->is_stopping)) {
        if (hwlat->request.is_on && !LOAD(*hwlat->request.is_on)) {
            futex_wait(&hwlat->is_stopping, false, PAUSE_CHECK_NS);
            continue;
        }
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        /* If the CPU has gone offline, its window is skipped. */
        if (settings->mode == HWLAT_MODE_NONE ? sched_setaffinity(0, sizeof hwlat->cpus, &hwlat->cpus) == 0
                                              : pin(cpu) == 0)
            sample(sampler);
        cpu = settings->mode == HWLAT_MODE_ROUND_ROBIN ? cpu_after(&hwlat->cpus, cpu) : cpu;
        uint64_t end = max_u64(start + settings->window_us * NS_PER_US,
                               clock_ns(CLOCK_MONOTONIC) + (settings->priority ? REAL_TIME_REST_NS : 0));
        for (uint64_t now; (now = clock_ns(CLOCK_MONOTONIC)) < end && !LOAD(hwlat->is_stopping);)
            futex_wait(&hwlat->is_stopping, false, end - now);
    }
    return NULL;
}

static cpu_set_t cpus_of(const struct hwlat_settings *settings)
{
    cpu_set_t cpus;
    _Static_assert(sizeof cpus == sizeof settings->cpus, "a mask is a cpu_set_t");
    return *(cpu_set_t *)memcpy(&cpus, settings->cpus, sizeof cpus);
}

static void move_off_cpus(const cpu_set_t *sampled)
{
    cpu_set_t allowed;
    cpu_set_t shared;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    CPU_AND(&shared, &allowed, sampled);
    CPU_XOR(&allowed, &allowed, &shared);
    if (CPU_COUNT(&allowed))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

/* Measures the rate of the CPU's counter, since `ftrail hwlat` has no trail to take it from. */
static struct tick_rate measure_rate(vdso_clock *vdso)
{
    struct steady_log log = {0};
    struct steady_clock clock;
    steady_init(&clock, &log, vdso, NULL);
    return steady_rate(&clock, CALIBRATION_NS);
}

int hwlat_start(const struct hwlat_request *request, struct hwlat **started, struct error *error)
{
    int result = hwlat_check_times(&request->settings, error);
    if (result < 0 || (result = hwlat_check_threads(&request->settings, error)) < 0)
        return result;
    cpu_set_t cpus = cpus_of(&request->settings);
    size_t wanted = request->settings.mode == HWLAT_MODE_PER_CPU ? (size_t)CPU_COUNT(&cpus) : 1;
    struct hwlat *hwlat = allocate_zeroed(1, sizeof *hwlat + wanted * sizeof *hwlat->samplers);
    *hwlat = (struct hwlat){*request, clock_find_vdso(), .cpus = cpus, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool reads_counter = clock_plan_for(TRACE_CLOCK_LOCAL).source == TICKS_CPU;
    struct tick_rate rate = reads_counter ? measure_rate(hwlat->vdso) : TICKS_ARE_NS;
    struct gap_detector detector = {
        .ops = reads_counter ? &cpu_ops : &posix_ops,
        .report = report,
        .rate = rate,
        .min_gap = ns_to_ticks(rate, (request->thresh_ns / NS_PER_US + 1) * NS_PER_US + 1) + 1,
        .has_interrupt_detector = request->has_interrupt_detector,
        .knows_steal = machine_charges_interrupts(),
    };
    for (unsigned cpu = CPU_SETSIZE - 1; hwlat->count < wanted && !result; hwlat->count += !result) {
        struct sampling_thread *sampler = &hwlat->samplers[hwlat->count];
        cpu = cpu_after(&cpus, cpu);
        *sampler = (struct sampling_thread){detector, hwlat,
                                            .identity = {.index = (uint32_t)hwlat->count, .cpu = cpu}};
        snprintf(sampler->identity.name, THREAD_NAME_BYTES,
                 request->settings.mode == HWLAT_MODE_PER_CPU ? "hwlatd/%u" : "hwlatd", cpu % CPU_SETSIZE);
        result = pthread_create(&sampler->thread, NULL, run_sampler, sampler);
    }
    if (result) {
        hwlat_stop(hwlat);
        return FAIL(error, result, "cannot start a thread to sample with: %s", strerror(result));
    }
    move_off_cpus(&cpus);
    *started = hwlat;
    return 0;
}

void hwlat_stop(struct hwlat *hwlat)
{
    __atomic_store_n(&hwlat->is_stopping, true, __ATOMIC_SEQ_CST);
    futex_wake_all(&hwlat->is_stopping);
    for (size_t i = 0; i < hwlat->count; i++)
        __atomic_store_n(&hwlat->samplers[i].detector.deadline, 0, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < hwlat->count; i++)
        pthread_join(hwlat->samplers[i].thread, NULL);
    free(hwlat);
}

struct trial {
    const struct hwlat_settings *settings;
    struct error *error;
    int result;
};

static void *try_threads(void *context)
{
    struct trial *trial = context;
    cpu_set_t cpus = cpus_of(trial->settings);
    if (!CPU_COUNT(&cpus))
        trial->result = FAIL(trial->error, EINVAL, "the mask has no CPU to sample; give at least one");
    for (unsigned cpu = 0; cpu < CPU_SETSIZE && !trial->result; cpu++)
        if (CPU_ISSET(cpu, &cpus) && pin(cpu) < 0)
            trial->result = FAIL(
                trial->error, EINVAL,
                "CPU %u cannot be sampled: it is offline, absent, or outside this cpuset; choose other CPUs",
                cpu);
    int result = trial->result ? 0 : take_priority(trial->settings->priority);
    if (result < 0)
        trial->result =
            FAIL(trial->error, EPERM,
                 "real-time priority %u is not allowed: %s; raise the limit (ulimit -r), or do without",
                 (unsigned)trial->settings->priority, strerror(-result));
    return NULL;
}

/* Tries the affinity and the priority on a temporary thread, so that the caller keeps its own. */
int hwlat_check_threads(const struct hwlat_settings *settings, struct error *error)
{
    struct trial trial = {settings, error, 0};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, try_threads, &trial);
    if (failure)
        return FAIL(error, failure, "cannot start a thread to sample with: %s", strerror(failure));
    pthread_join(thread, NULL);
    return trial.result;
}
