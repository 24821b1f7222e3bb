#include "base/parse.h"
#include "cli/cli.h"
#include "cli/hwlat_summary.h"
#include "cli/terminal.h"
#include "control/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define DEFAULT_DURATION_NS (120 * NS_PER_S)
#define PROGRESS_NS (500 * NS_PER_MS)
#define LONGEST_NS (UINT64_MAX >> 8)

enum {
    FLAG_THRESHOLD = 0x100,
    FLAG_HARDLIMIT,
    FLAG_WINDOW,
    FLAG_WIDTH,
    FLAG_REPORT,
    FLAG_WATCH,
    FLAG_DEBUG,
    FLAG_JSON,
    FLAG_MODE,
    FLAG_METHOD,
    FLAG_PRIORITY,
};

struct run {
    struct hwlat_request request;
    struct hwlat_summary summary;
    uint64_t duration_ns;
    uint64_t hardlimit_us;
    bool has_width;
    bool is_quiet;
    bool watches;
    bool debugs;
    const char *report_path;
    const char *json_path; /* "-" for standard output */
    FILE *report;
    FILE *json;
};

static uint64_t take_microseconds(const char *flag, uint64_t most)
{
    uint64_t ns;
    if ((!parse_scaled(optarg, NS_PER_US, &ns) && !parse_duration(optarg, &ns)) || ns / NS_PER_US > most)
        usage_error(&hwlat_command,
                    "%s takes microseconds up to %" PRIu64 ", or a time with its unit such as 5ms, not '%s'",
                    flag, most, optarg);
    return ns / NS_PER_US;
}

static uint64_t take_duration(void)
{
    static const struct {
        char letter;
        uint64_t seconds;
    } units[] = {{'m', 60}, {'h', 3600}, {'d', 86400}, {'w', 604800}};
    AUTO_FREE char *number = string_copy(optarg);
    uint64_t seconds = 1;
    for (size_t i = 0; i < COUNT_OF(units) && *number && seconds == 1; i++) {
        if (number[strlen(number) - 1] == units[i].letter) {
            number[strlen(number) - 1] = '\0';
            seconds = units[i].seconds;
        }
    }
    uint64_t ns;
    if ((!parse_scaled(number, NS_PER_S, &ns) && !parse_duration(optarg, &ns)) || !ns ||
        ns > LONGEST_NS / seconds)
        usage_error(&hwlat_command,
                    "--duration takes seconds above 0, or a time such as 500ms, 10m, 2h, 1d or 1w, not '%s'",
                    optarg);
    return ns * seconds;
}

static void take_cpus(struct hwlat_settings *settings)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    if (!parse_cpu_list(optarg, &cpus))
        usage_error(&hwlat_command, "--cpu-list takes CPUs below %d, such as 0-3,8, not '%s'", CPU_SETSIZE,
                    optarg);
    memcpy(settings->cpus, &cpus, sizeof settings->cpus);
}

static void write_file(struct control *draft, const char *file)
{
    struct error error;
    struct place place;
    if (control_resolve(draft, file, true, &place, &error) < 0 ||
        control_write(draft, place, span_of(optarg), WRITE_REPLACE, &error) < 0)
        usage_error(&hwlat_command, "%s", error.text);
}

static void take_flag(struct run *run, struct control *draft, int flag)
{
    struct hwlat_settings *settings = &draft->settings->hwlat;
    run->is_quiet |= flag == 'q';
    run->watches |= flag == FLAG_WATCH;
    run->debugs |= flag == FLAG_DEBUG;
    run->has_width |= flag == FLAG_WIDTH;
    if (flag == 'd') {
        run->duration_ns = take_duration();
    } else if (flag == 'c') {
        take_cpus(settings);
    } else if (flag == FLAG_THRESHOLD) {
        run->request.thresh_ns = take_microseconds("--threshold", UINT32_MAX) * NS_PER_US;
    } else if (flag == FLAG_HARDLIMIT) {
        run->hardlimit_us = take_microseconds("--hardlimit", UINT32_MAX);
        run->summary.hardlimit_us = &run->hardlimit_us;
    } else if (flag == FLAG_WINDOW) {
        settings->window_us = (uint32_t)take_microseconds("--window", UINT32_MAX);
    } else if (flag == FLAG_WIDTH) {
        settings->width_us = (uint32_t)take_microseconds("--width", UINT32_MAX);
    } else if (flag == FLAG_REPORT) {
        run->report_path = optarg;
    } else if (flag == FLAG_JSON) {
        run->json_path = optarg ? optarg : "-";
    } else if (flag >= FLAG_MODE) {
        write_file(draft, flag == FLAG_MODE     ? "hwlat_detector/mode"
                          : flag == FLAG_METHOD ? "hwlat_detector/method"
                                                : "hwlat_detector/priority");
    }
}

static void parse_flags(int argc, char **argv, struct run *run)
{
    static const struct option longs[] = {
        HELP_FLAG,
        {"duration", required_argument, NULL, 'd'},
        {"threshold", required_argument, NULL, FLAG_THRESHOLD},
        {"hardlimit", required_argument, NULL, FLAG_HARDLIMIT},
        {"window", required_argument, NULL, FLAG_WINDOW},
        {"width", required_argument, NULL, FLAG_WIDTH},
        {"cpu-list", required_argument, NULL, 'c'},
        {"cpus", required_argument, NULL, 'c'},
        {"report", required_argument, NULL, FLAG_REPORT},
        {"quiet", no_argument, NULL, 'q'},
        {"watch", no_argument, NULL, FLAG_WATCH},
        {"debug", no_argument, NULL, FLAG_DEBUG},
        {"json", optional_argument, NULL, FLAG_JSON},
        {"mode", required_argument, NULL, FLAG_MODE},
        {"method", required_argument, NULL, FLAG_METHOD},
        {"priority", required_argument, NULL, FLAG_PRIORITY},
        {0},
    };
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    struct hwlat_settings *settings = &draft.settings->hwlat;
    sched_getaffinity(0, sizeof settings->cpus, (cpu_set_t *)settings->cpus);
    for (int flag; (flag = next_flag(&hwlat_command, argc, argv, ":hd:c:q", longs)) != -1;)
        take_flag(run, &draft, flag);
    if (optind < argc)
        usage_error(&hwlat_command, "hwlat takes flags alone, not '%s'%s", argv[optind],
                    run->json_path ? "; for a file, write --json=FILE" : "");
    if (!run->has_width && settings->width_us > settings->window_us)
        settings->width_us = settings->window_us / 2;
    struct error error;
    if (hwlat_check_times(settings, &error) < 0 || hwlat_check_threads(settings, &error) < 0)
        usage_error(&hwlat_command, "%s", error.text);
    if (!settings->width_us)
        usage_error(&hwlat_command, "a width of 0 would sample nothing");
    /* Gaps up to the threshold are not seen, so they could not fail the run. */
    if (run->summary.hardlimit_us)
        run->request.thresh_ns = min_u64(run->request.thresh_ns, run->hardlimit_us * NS_PER_US);
    run->request.settings = *settings;
}

static void take_gap(void *context, const struct hwlat_sampler *sampler, const struct gap *gap)
{
    struct run *run = context;
    hwlat_summary_add_gap(&run->summary, sampler->cpu, gap);
    if (run->debugs)
        say("CPU %u: %s, %" PRIu64 " ns, %s", sampler->cpu, hwlat_cause_name(&run->summary, gap->cause),
            gap->ns, gap->is_inner ? "inner" : "outer");
}

static void take_window(void *context, const struct hwlat_sampler *sampler, struct hwlat_window *window)
{
    struct run *run = context;
    const struct hwlat_payload *record = &window->record;
    hwlat_summary_add_window(&run->summary, window);
    FILE *const outputs[] = {run->report, run->watches ? stdout : NULL};
    for (size_t i = 0; i < COUNT_OF(outputs) && record->count; i++) {
        if (!outputs[i])
            continue;
        fprintf(outputs[i], "ts: %" PRId64 ".%09" PRId64 ", inner:%" PRIu64 ", outer:%" PRIu64 ", cpu:%u\n",
                record->seconds, record->nanoseconds, record->inner_us, record->outer_us, sampler->cpu);
        fflush(outputs[i]);
    }
}

/* Ctrl-C ends it early, with the results so far. */
static int measure(struct run *run, struct error *error)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    struct hwlat *hwlat;
    int result = hwlat_start(&run->request, &hwlat, error);
    if (result < 0)
        return result;
    const struct cause_total *totals = run->summary.causes;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t elapsed; (elapsed = clock_ns(CLOCK_MONOTONIC) - start) < run->duration_ns;) {
        if (!run->is_quiet && !run->watches && !run->debugs)
            progress_show("%" PRIu64 " of %" PRIu64 " s: %" PRIu64 " %s gaps (max %" PRIu64 " us), %" PRIu64
                          " interrupts, %" PRIu64 " preemptions",
                          elapsed / NS_PER_S, run->duration_ns / NS_PER_S, LOAD(totals[GAP_HARDWARE].gaps),
                          hwlat_cause_name(&run->summary, GAP_HARDWARE),
                          LOAD(totals[GAP_HARDWARE].longest_ns) / NS_PER_US, LOAD(totals[GAP_INTERRUPT].gaps),
                          LOAD(totals[GAP_PREEMPTION].gaps));
        struct timespec pause = timespec_of(min_u64(PROGRESS_NS, run->duration_ns - elapsed));
        if (sigtimedwait(&endings, NULL, &pause) > 0)
            break;
    }
    hwlat_stop(hwlat);
    run->summary.elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start;
    progress_clear();
    return 0;
}

static bool open_output(const char *path, FILE **stream)
{
    struct output_file file;
    if (!path || strcmp(path, "-") == 0) {
        *stream = path ? stdout : NULL;
        return true;
    }
    if (!open_output_file(&file, path))
        return false;
    /* The copy keeps the file marked as being written. */
    *stream = fdopen(fcntl(file.fd, F_DUPFD_CLOEXEC, 0), "w");
    if (*stream) {
        output_file_close(&file);
    } else {
        say("cannot write %s: %s; choose another file", path, strerror(errno));
        output_file_discard(&file);
    }
    return *stream;
}

static bool close_output(const char *path, FILE *file)
{
    bool has_failed = file && file != stdout && (ferror(file) | fclose(file));
    if (has_failed)
        say("cannot write all of %s: %s; free some space", path, strerror(errno));
    return !has_failed;
}

static int run(int argc, char **argv)
{
    struct error error;
    struct run run = {
        .request = {.thresh_ns = HWLAT_DEFAULT_THRESH_NS,
                    .take_gap = take_gap,
                    .take_window = take_window,
                    .context = &run},
        .summary.request = &run.request,
        .duration_ns = DEFAULT_DURATION_NS,
    };
    parse_flags(argc, argv, &run);
    if (!open_output(run.report_path, &run.report) || !open_output(run.json_path, &run.json))
        return STATUS_FAILED;
    run.request.has_interrupt_detector = hwlat_has_interrupt_detector(&run.request.settings);
    bool prints = !run.is_quiet && run.json != stdout;
    if (prints)
        hwlat_print_heading(&run.summary, stdout);
    fflush(stdout);
    if (measure(&run, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    if (prints)
        hwlat_print_summary(&run.summary, stdout);
    if (run.json)
        hwlat_print_json(&run.summary, run.json);
    int status =
        finish_output() | !close_output(run.report_path, run.report) | !close_output(run.json_path, run.json);
    if (hwlat_summary_fails(&run.summary) && !run.is_quiet)
        say("a gap of %" PRIu64 " us is above the hard limit of %" PRIu64 " us",
            run.summary.causes[GAP_HARDWARE].longest_ns / NS_PER_US, run.hardlimit_us);
    return hwlat_summary_fails(&run.summary) ? STATUS_FAILED : status;
}

const struct command hwlat_command = {
    .name = "hwlat",
    .summary = "measure the machine's own stalls",
    .run = run,
    .help =
        "usage: ftrail hwlat [FLAG]...\n"
        "\n"
        "Spins on the clock, and says of each gap whether it was preemption, an interrupt, or something\n"
        "that the operating system never saw: firmware, hardware or a hypervisor. A TIME is microseconds,\n"
        "or has a unit. Ctrl-C ends it early.\n"
        "\n"
        "  -d, --duration SECONDS  how long to run (120); also 500ms, 10m, 2h, 1d or 1w\n"
        "  --threshold TIME        count gaps longer than this (10)\n"
        "  --hardlimit TIME        exit with 1 if a hardware gap is longer than this\n"
        "  --width TIME            how long to spin in each window (500000)\n"
        "  --window TIME           from the start of one spin to the next (1000000)\n"
        "  -c, --cpu-list CPUS     such as 0-3,8 (all that this process has)\n"
        "  --mode MODE             round-robin (the default), per-cpu, or none\n"
        "  --priority N            spin at this real-time priority\n"
        "  --method counters       do without the CPU's test for interrupts\n"
        "  --json[=FILE]           give the results as JSON\n"
        "  --report FILE           write a line for each window with a hardware gap\n"
        "  --watch                 print those lines as they come\n"
        "  --debug                 print every gap on standard error\n"
        "  -q, --quiet             print no progress and no summary\n"
        "\n"
        "example: ftrail hwlat --duration 10m --cpu-list 2-3 --hardlimit 50\n",
};
