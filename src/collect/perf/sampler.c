/*
 * Sampling costs the program something at three places, and each cost has a bound:
 *
 *   a context switch   restarts the timer of the ticks. After the first second, they run a tenth of the time.
 *   a page fault       writes two samples. Faults go unwatched for as long as they have used up their budget.
 *   a new thread       gets a copy of every event. If that uses up its budget, sampling ends.
 */
#include "collect/perf/sampler.h"

#include "clock/clock.h"
#include "shm/live.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define POLL_NS (20 * NS_PER_MS)
#define TICK_CYCLE_NS NS_PER_S
#define TICK_DUTY 10

/* As measured in a virtual machine. */
#define FAULT_COST_NS 1700
#define EVENT_COPY_COST_NS 3400
/* Each budget is this share of the time that passes, of which this much can be saved up. */
#define BUDGET_PERCENT 3
#define BUDGET_SAVINGS_NS ((int64_t)(50 * NS_PER_MS))

/* Each pair takes four descriptors, and nothing drains the trail while they are being opened. */
#define MAX_THREAD_CPU_PAIRS 2048
#define RECENT_SAMPLES 4096
#define ADVICE "('record --perf always' goes on)"

struct sampler {
    struct sampler_plan plan;
    struct sample_rings *rings; /* NULL if `absence` says why */
    struct error absence;
    struct code_maps maps;
    uint64_t started_ns;
    uint64_t polled_ns;
    uint64_t tick_weight;
    bool ticks_are_off;
    bool faults_are_off;
    uint64_t faults_paid;
    int64_t fault_budget_ns;
    int64_t thread_budget_ns;
    /* These two are in perf's time, which a time namespace does not shift. */
    uint64_t latest_ns;
    uint64_t lost_ns; /* the last time that samples were lost, or left `recent` */
    /* Ticks and major faults, as signs that a thread ran on. */
    struct sample recent[RECENT_SAMPLES];
    uint64_t recent_count;
};

/*
 * The rings use up the user's allowance for perf. What the program then maps counts against its own limit on
 * locked memory, so that must have room for as much.
 */
static bool leaves_locked_memory(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return sample_rings_locked_bytes() <= limit.rlim_cur / 2 ||
           (geteuid() == 0 && prctl(PR_CAPBSET_READ, CAP_IPC_LOCK) == 1);
}

struct sampler *sampler_create(struct sampler_plan plan, const pid_t *threads, size_t count)
{
    struct sampler *sampler = allocate_zeroed(1, sizeof *sampler);
    sampler->plan = plan;
    sampler->started_ns = sampler->polled_ns = clock_ns(CLOCK_MONOTONIC);
    sampler->tick_weight = 1;
    sampler->fault_budget_ns = sampler->thread_budget_ns = BUDGET_SAVINGS_NS;
    if (plan.sampling == SAMPLING_NEVER)
        error_format(&sampler->absence, "perf was not used ('record --perf always' uses it)");
    else if (plan.sampling == SAMPLING_AUTO && count * live_count_cpus() > MAX_THREAD_CPU_PAIRS)
        error_format(
            &sampler->absence,
            "perf was not used, for a process with so many threads ('record --perf always' uses it)");
    else if (plan.sampling == SAMPLING_AUTO && !leaves_locked_memory())
        error_format(&sampler->absence, "perf was not used, to leave the program its locked memory (raise "
                                        "ulimit -l, or 'record --perf always')");
    else
        sampler->rings =
            sample_rings_create(threads, count, plan.measures_time, !plan.is_running, &sampler->absence);
    if (sampler->rings && plan.is_running)
        code_maps_read_process(&sampler->maps, plan.pid, threads, count);
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    if (sampler->rings)
        sample_rings_destroy(sampler->rings);
    code_maps_deinit(&sampler->maps);
    free(sampler);
}

static void remember(struct sampler *sampler, const struct sample *sample)
{
    struct sample *place = &sampler->recent[sampler->recent_count++ % RECENT_SAMPLES];
    sampler->lost_ns = max_u64(sampler->lost_ns, place->ns);
    *place = *sample;
}

static void take_tick(struct sampler *sampler, const struct sample *sample)
{
    struct code_file *file = code_maps_find(&sampler->maps, sample->pid, sample->code, &(uint64_t){0});
    if (file) {
        file->ticks += sampler->tick_weight;
        file->samples++;
    }
}

static void take_end(struct sampler *sampler, const struct sample *sample)
{
    if (--code_maps_process(&sampler->maps, sample->pid)->threads)
        return;
    sampler->plan.on_end(sampler->plan.context, sample->pid);
    if (sample->pid != sampler->plan.pid)
        code_maps_forget(&sampler->maps, sample->pid);
}

static void take(void *context, const struct sample *sample)
{
    struct sampler *sampler = context;
    sampler->latest_ns = sample->ns;
    code_maps_take(&sampler->maps, sample);
    if (sample->kind == SAMPLE_TICK || sample->kind == SAMPLE_SERVED)
        remember(sampler, sample);
    if (sample->kind == SAMPLE_TICK)
        take_tick(sampler, sample);
    else if (sample->kind == SAMPLE_START)
        sampler->thread_budget_ns -= (int64_t)sample_rings_count_events(sampler->rings) * EVENT_COPY_COST_NS;
    else if (sample->kind == SAMPLE_END)
        take_end(sampler, sample);
    else if (sample->kind == SAMPLE_LOSS)
        sampler->lost_ns = sample->ns;
}

static void earn(int64_t *budget_ns, uint64_t passed_ns)
{
    *budget_ns += (int64_t)(passed_ns * BUDGET_PERCENT / 100);
    *budget_ns = *budget_ns < BUDGET_SAVINGS_NS ? *budget_ns : BUDGET_SAVINGS_NS;
}

static void keep_to_budgets(struct sampler *sampler, uint64_t now)
{
    uint64_t faults = sample_rings_count_faults(sampler->rings);
    sampler->fault_budget_ns -= (int64_t)(faults - sampler->faults_paid) * FAULT_COST_NS;
    sampler->faults_paid = faults;
    earn(&sampler->fault_budget_ns, now - sampler->polled_ns);
    earn(&sampler->thread_budget_ns, now - sampler->polled_ns);
    /* Switching takes a while for each thread, so faults stay off until the budget has partly recovered. */
    bool faults_are_off = sampler->fault_budget_ns < (sampler->faults_are_off ? BUDGET_SAVINGS_NS / 10 : 0);
    if (faults_are_off != sampler->faults_are_off)
        sample_rings_switch(sampler->rings, STREAM_FAULTS, !faults_are_off);
    sampler->faults_are_off = faults_are_off;

    uint64_t age = now - sampler->started_ns;
    bool ticks_are_off =
        age > TICK_CYCLE_NS && age % TICK_CYCLE_NS < TICK_CYCLE_NS - TICK_CYCLE_NS / TICK_DUTY;
    if (ticks_are_off != sampler->ticks_are_off)
        sample_rings_switch(sampler->rings, STREAM_TICKS, !ticks_are_off);
    sampler->ticks_are_off = ticks_are_off;
    sampler->tick_weight = age > TICK_CYCLE_NS ? TICK_DUTY : 1;

    if (sampler->thread_budget_ns < 0) {
        sample_rings_destroy(sampler->rings);
        sampler->rings = NULL;
        error_format(&sampler->absence,
                     "perf was given up, to spare a program that starts many threads or processes " ADVICE);
    }
}

uint64_t sampler_poll(struct sampler *sampler)
{
    if (!sampler->rings)
        return UINT64_MAX;
    sample_rings_drain(sampler->rings, take, sampler);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (sampler->plan.sampling == SAMPLING_AUTO)
        keep_to_budgets(sampler, now);
    sampler->polled_ns = now;
    return POLL_NS;
}

const struct code_maps *sampler_maps(const struct sampler *sampler)
{
    return &sampler->maps;
}

const char *sampler_why_no_time(const struct sampler *sampler)
{
    if (!sampler->rings)
        return sampler->absence.text;
    return sampler->plan.measures_time ? NULL : "a timer would disturb a real-time program";
}

const char *sampler_why_no_faults(const struct sampler *sampler)
{
    if (!sampler->rings)
        return sampler->absence.text;
    return sampler->faults_are_off
               ? "page faults went unwatched just then, to spare a program that makes many " ADVICE
               : NULL;
}

/*
 * Notes that the sample's thread ran on after its previous fault. `latest` maps each thread to the index of
 * its last fault.
 */
static void add_sign_of_life(struct last_faults *last, struct id_map *latest, const struct sample *sample)
{
    struct id_map_cell *place = id_map_find(latest, sample->tid);
    if (place && place->value < last->faults.count) {
        struct page_fault *fault = &last->faults.items[place->value];
        fault->was_served = sample->kind == SAMPLE_SERVED;
        fault->is_last = false;
        id_map_remove(latest, sample->tid);
    }
    if (sample->kind == SAMPLE_FAULT) {
        id_map_add(latest, sample->tid, (uint32_t)last->faults.count);
        ARRAY_PUSH(last->faults, (struct page_fault){*sample, .is_last = true});
    }
}

struct last_faults sampler_last_faults(struct sampler *sampler, uint32_t pid)
{
    struct last_faults last = {0};
    if (sampler_why_no_faults(sampler))
        return last;
    struct samples samples = {0};
    last.whole_from_ns = max_u64(sample_rings_read_faults(sampler->rings, pid, &samples), sampler->lost_ns);
    last.ended_ns = sampler->latest_ns;
    for (size_t i = 0; i < min_u64(sampler->recent_count, RECENT_SAMPLES); i++)
        if (sampler->recent[i].pid == pid)
            ARRAY_PUSH(samples, sampler->recent[i]);
    samples_sort(&samples);
    last.seen_ns = samples.count ? samples.items[samples.count - 1].ns : 0;
    uint64_t started_ns = code_maps_process(&sampler->maps, pid)->started_ns;
    struct id_map latest = {0};
    for (size_t i = 0; i < samples.count; i++)
        if (samples.items[i].ns >= started_ns && samples.items[i].tid)
            add_sign_of_life(&last, &latest, &samples.items[i]);
    id_map_deinit(&latest);
    free(samples.items);
    return last;
}
