/* "ftrail hwlat" measures the machine's own stalls. */
#include "base/parse.h"
#include "cli/commands/commands.h"
#include "cli/saving.h"
#include "cli/terminal.h"
#include "control/files/files.h"
#include "views/hwlat_report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define DEFAULT_DURATION_NS (120 * NS_PER_S)
#define MAX_DURATION_NS (UINT64_MAX >> 8)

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

struct hwlat_flags {
    struct hwlat_plan plan;
    bool has_width;
    bool is_quiet;
    bool watches;
    bool debugs;
    const char *report_path;
    const char *json_path; /* "-" for standard output */
    FILE *report;
    FILE *json;
};

static uint32_t take_microseconds(const char *flag)
{
    uint64_t ns;
    if ((!parse_scaled(optarg, NS_PER_US, &ns) && !parse_duration(optarg, &ns)) ||
        ns / NS_PER_US > UINT32_MAX)
        usage_error(&hwlat_command,
                    "%s takes microseconds up to %u, or a time with its unit such as 5ms, not '%s'", flag,
                    UINT32_MAX, optarg);
    return (uint32_t)(ns / NS_PER_US);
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
        ns > MAX_DURATION_NS / seconds)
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

static void take_flag(struct hwlat_flags *flags, struct control *draft, int flag)
{
    struct hwlat_settings *settings = &draft->settings->hwlat;
    switch (flag) {
    case 'd':
        flags->plan.duration_ns = take_duration();
        break;
    case 'c':
        take_cpus(settings);
        break;
    case 'q':
        flags->is_quiet = true;
        break;
    case FLAG_WATCH:
        flags->watches = true;
        break;
    case FLAG_DEBUG:
        flags->debugs = true;
        break;
    case FLAG_THRESHOLD:
        flags->plan.thresh_ns = take_microseconds("--threshold") * NS_PER_US;
        break;
    case FLAG_HARDLIMIT:
        flags->plan.hardlimit_us = take_microseconds("--hardlimit");
        flags->plan.has_hardlimit = true;
        break;
    case FLAG_WINDOW:
        settings->window_us = take_microseconds("--window");
        break;
    case FLAG_WIDTH:
        settings->width_us = take_microseconds("--width");
        flags->has_width = true;
        break;
    case FLAG_REPORT:
        flags->report_path = optarg;
        break;
    case FLAG_JSON:
        flags->json_path = optarg ? optarg : "-";
        break;
    case FLAG_MODE:
        write_file(draft, "hwlat_detector/mode");
        break;
    case FLAG_METHOD:
        write_file(draft, "hwlat_detector/method");
        break;
    case FLAG_PRIORITY:
        write_file(draft, "hwlat_detector/priority");
        break;
    }
}

static void parse_flags(int argc, char **argv, struct hwlat_flags *flags)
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
        take_flag(flags, &draft, flag);
    if (optind < argc)
        usage_error(&hwlat_command, "hwlat takes flags alone, not '%s'%s", argv[optind],
                    flags->json_path ? "; for a file, write --json=FILE" : "");
    if (!flags->has_width && settings->width_us > settings->window_us)
        settings->width_us = settings->window_us / 2;
    struct error error;
    if (hwlat_check_times(settings, &error) < 0 || hwlat_check_threads(settings, &error) < 0)
        usage_error(&hwlat_command, "%s", error.text);
    if (!settings->width_us)
        usage_error(&hwlat_command, "a width of 0 would sample nothing");
    flags->plan.settings = *settings;
}

static void show_gap(void *context, uint32_t cpu, const struct gap *gap)
{
    const struct hwlat_flags *flags = context;
    if (flags->debugs)
        say("CPU %u: %s, %" PRIu64 " ns, %s", cpu, hwlat_cause_name(&flags->plan, gap->cause), gap->ns,
            gap->is_inner ? "inner" : "outer");
}

static void show_sample(void *context, uint32_t cpu, const struct hwlat_payload *sample)
{
    const struct hwlat_flags *flags = context;
    if (flags->report)
        hwlat_print_sample(cpu, sample, flags->report);
    if (flags->watches)
        hwlat_print_sample(cpu, sample, stdout);
}

static void show_progress(void *context, const struct hwlat_progress *progress)
{
    const struct hwlat_flags *flags = context;
    if (flags->is_quiet || flags->watches || flags->debugs)
        return;
    progress_show("%" PRIu64 " of %" PRIu64 " s: %" PRIu64 " %s gaps (max %" PRIu64 " us), %" PRIu64
                  " interrupts, %" PRIu64 " preemptions",
                  progress->elapsed_ns / NS_PER_S, flags->plan.duration_ns / NS_PER_S,
                  progress->gaps[GAP_HARDWARE], hwlat_cause_name(&flags->plan, GAP_HARDWARE),
                  progress->max_hardware_ns / NS_PER_US, progress->gaps[GAP_INTERRUPT],
                  progress->gaps[GAP_PREEMPTION]);
}

/* Gives NULL if there is no path. Returns 0, or an exit status, having said why. */
static int open_stream(const char *path, FILE **stream)
{
    struct output_file file;
    if (!path || strcmp(path, "-") == 0) {
        *stream = path ? stdout : NULL;
        return 0;
    }
    if (open_output_file(&file, path))
        return STATUS_FAILED;
    /* The duplicate descriptor keeps the lock that marks the file as being written. */
    *stream = fdopen(fcntl(file.fd, F_DUPFD_CLOEXEC, 0), "w");
    if (!*stream) {
        say("cannot write %s: %s; choose another file", path, strerror(errno));
        output_file_discard(&file);
        return STATUS_FAILED;
    }
    output_file_close(&file);
    return 0;
}

/* Returns 0, or an exit status, having said why. */
static int close_stream(const char *path, FILE *stream)
{
    if (!stream || stream == stdout || !(ferror(stream) | fclose(stream)))
        return 0;
    say("cannot write all of %s: %s; free some space", path, strerror(errno));
    return STATUS_FAILED;
}

static int run(int argc, char **argv)
{
    struct hwlat_flags flags = {
        .plan = {.thresh_ns = HWLAT_DEFAULT_THRESH_NS, .duration_ns = DEFAULT_DURATION_NS}};
    parse_flags(argc, argv, &flags);
    if (open_stream(flags.report_path, &flags.report) || open_stream(flags.json_path, &flags.json))
        return STATUS_FAILED;
    hwlat_plan_complete(&flags.plan);
    bool prints = !flags.is_quiet && flags.json != stdout;
    if (prints)
        hwlat_print_heading(&flags.plan, stdout);
    fflush(stdout);

    struct error error;
    struct hwlat_summary summary;
    struct hwlat_observer observer = {show_gap, show_sample, show_progress, &flags};
    if (hwlat_measure(&flags.plan, &observer, &summary, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    progress_clear();
    if (prints)
        hwlat_print_summary(&summary, stdout);
    if (flags.json)
        hwlat_print_json(&summary, flags.json);
    int status = finish_output();
    status |= close_stream(flags.report_path, flags.report);
    status |= close_stream(flags.json_path, flags.json);
    if (!hwlat_summary_fails(&summary))
        return status;
    if (!flags.is_quiet)
        say("a gap of %" PRIu64 " us is above the hard limit of %" PRIu64 " us",
            hwlat_max_latency_us(&summary), flags.plan.hardlimit_us);
    return STATUS_FAILED;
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
