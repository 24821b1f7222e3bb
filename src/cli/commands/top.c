/* "ftrail top" shows the rates of functions and events in a live trail. */
#include "base/io.h"
#include "base/parse.h"
#include "cli/commands/commands.h"
#include "shm/change.h"
#include "views/tables/function_names.h"
#include "views/tables/results.h"

#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <poll.h>
#include <sys/mman.h>

#define IDLE_POLL_MS 5
#define BATCH_ROWS 40

struct top {
    struct live_trail live;
    struct activity *activity;
    uint64_t delay_ns;
    uint64_t screens; /* how many are still to be shown */
    const char *order;
    int write_failure; /* a negative errno, or 0 */
    bool is_batch;
    enum name_style names;
    /* The results of the last interval. */
    struct activity_rates rates;
    struct table functions;
    struct table events;
};

static const char *advice(const struct top *top)
{
    if (!top->rates.is_on)
        return "tracing_on is 0; 'ftrail set tracing_on 1' resumes it";
    if (top->rates.lost)
        return "the programs write faster than top reads, so the rates are too low; narrow set_ftrace_filter";
    if (top->rates.records)
        return "";
    return !tracer_records(top->rates.tracer)
               ? "nothing is being traced; try 'ftrail set current_tracer function_graph'"
               : "nothing was recorded in this interval";
}

/* Prints the first `most` rows, without changing the table. */
static void print_rows(const struct table *table, size_t most, struct output *output)
{
    struct table part = *table;
    part.cells.count = min_u64(part.cells.count, most * part.column_count);
    if (!part.cells.count)
        return;
    output_format(output, "\n");
    table_print(&part, TABLE_FOR_PEOPLE, output);
}

static void compose(struct top *top, size_t lines, struct output *output)
{
    enum {
        HEADING_LINES = 2,
        TABLE_LINES = 2
    };
    uint32_t processes = live_count_processes(&top->live);
    output_format(output, "%s: %s, %u process%s, by %s, %" PRIu64 " missed\n", top->live.name,
                  top->rates.tracer->name, processes, processes == 1 ? "" : "es", top->order,
                  top->rates.lost);
    /* The reasons get a line, because a column for them would push the names off the screen. */
    if (top->rates.reasons && !*advice(top))
        output_format(output, "figures with a sign are not exact: %s", reasons_text(top->rates.reasons).text);
    output_format(output, "%s\n", advice(top));
    table_sort(&top->functions, top->order, &(struct error){0});
    size_t room = excess_over(lines, HEADING_LINES + 2 * TABLE_LINES);
    size_t events = min_u64(top->events.cells.count / top->events.column_count,
                            top->functions.cells.count ? room / 3 : room);
    print_rows(&top->functions, room - events, output);
    print_rows(&top->events, events, output);
}

static void draw(struct top *top)
{
    AUTO_CLOSE int fd = memfd_create("top", MFD_CLOEXEC);
    struct output *output = output_create(fd, false);
    compose(top, (size_t)LINES, output);
    output_destroy(output);
    FILE *text = lseek(fd, 0, SEEK_SET) == 0 ? fdopen(dup(fd), "r") : NULL;
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    erase();
    for (int row = 0, is_title = false; text && row < LINES && getline(&line, &size, text) > 0; row++) {
        if (row == 0)
            attrset(A_BOLD);
        else
            attrset(is_title && *line != '\n' ? A_REVERSE : A_NORMAL);
        is_title = row > 1 && *line == '\n';
        /* Inserting cuts a line at the edge, where adding would wrap it. */
        mvinsnstr(row, 0, line, (int)strcspn(line, "\n") > 0 ? (int)strcspn(line, "\n") : 1);
    }
    if (text)
        fclose(text);
    refresh();
}

/* Handles a key, if one was pressed. Returns whether to go on. */
static bool take_key(struct top *top)
{
    static const char *const orders[] = {"self", "calls", "average", "max"};
    int key = getch();
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        top->order = key == orders[i][0] ? orders[i] : top->order;
    if (key != ERR && top->functions.column_count)
        draw(top);
    return key != 'q';
}

static void free_results(struct top *top)
{
    activity_rates_deinit(&top->rates);
    table_deinit(&top->functions);
    table_deinit(&top->events);
    top->functions = top->events = (struct table){0};
}

static int show(struct top *top)
{
    free_results(top);
    activity_rates_init(&top->rates, top->activity);
    activity_tabulate_functions(&top->rates, &top->functions);
    activity_tabulate_events(&top->rates, &top->events);
    table_present_names(&top->functions, top->rates.symbols, top->names);
    if (!top->is_batch) {
        draw(top);
        return 0;
    }
    struct output *output = output_create(STDOUT_FILENO, false);
    compose(top, BATCH_ROWS, output);
    output_format(output, "\n");
    return output_destroy(output);
}

/* Shows screens until the user leaves or enough have been shown. Returns -ENOENT if the trail is removed
 * first. */
static int follow(struct top *top)
{
    for (uint64_t next = clock_ns(CLOCK_MONOTONIC) + top->delay_ns; top->screens;) {
        int is_behind = activity_poll(top->activity);
        if (is_behind < 0)
            return is_behind;
        struct pollfd keys = {.fd = top->is_batch ? -1 : STDIN_FILENO, .events = POLLIN};
        if (poll(&keys, 1, is_behind ? 0 : IDLE_POLL_MS) > 0 && (keys.revents & ~POLLIN))
            break;
        if (!top->is_batch && !take_key(top))
            break;
        if (clock_ns(CLOCK_MONOTONIC) < next)
            continue;
        next = clock_ns(CLOCK_MONOTONIC) + top->delay_ns;
        top->write_failure = show(top);
        top->screens = top->write_failure ? 0 : top->screens - 1;
    }
    return 0;
}

static const char *parse_flags(int argc, char **argv, struct top *top)
{
    enum {
        FLAG_FULL_NAMES = 0x100
    };
    static const struct option longs[] = {HELP_FLAG, {"full-names", no_argument, NULL, FLAG_FULL_NAMES}, {0}};
    const char *name = NULL;
    for (int flag; (flag = next_flag(&top_command, argc, argv, ":ht:d:n:b", longs)) != -1;) {
        name = flag == 't' ? optarg : name;
        top->is_batch |= flag == 'b';
        top->names = flag == FLAG_FULL_NAMES ? NAMES_FULL : top->names;
        if (flag == 'd' &&
            ((!parse_duration(optarg, &top->delay_ns) && !parse_scaled(optarg, NS_PER_S, &top->delay_ns)) ||
             top->delay_ns - 1 >= 3600 * NS_PER_S))
            usage_error(&top_command, "-d takes seconds up to an hour, or a time such as 200ms, not '%s'",
                        optarg);
        if (flag == 'n' && (!parse_u64(optarg, &top->screens) || !top->screens))
            usage_error(&top_command, "-n takes a number above 0, not '%s'", optarg);
    }
    if (optind < argc)
        usage_error(&top_command, "name the live trail with -t");
    return live_chosen_name(name);
}

static int run(int argc, char **argv)
{
    struct top top = {.delay_ns = NS_PER_S,
                      .screens = UINT64_MAX,
                      .order = "self",
                      .is_batch = !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO)};
    struct error error;
    struct control control;
    if (open_live_instance(&top.live, &control, parse_flags(argc, argv, &top), &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    top.activity = activity_create(&top.live, control.instance->index);
    control_deinit(&control);

    setlocale(LC_CTYPE, "");
    SCREEN *screen = top.is_batch ? NULL : newterm(NULL, stdout, stdin);
    top.is_batch = !screen;
    if (screen) {
        cbreak();
        noecho();
        nodelay(stdscr, true);
        curs_set(0);
        mvaddstr(0, 0, "Counting... q leaves; s, c, a and m sort by self, calls, average and max.");
    }
    int result = follow(&top);
    if (screen) {
        endwin();
        delscreen(screen);
    }
    if (result < 0)
        say("live trail '%s' is gone", top.live.name);
    free_results(&top);
    activity_destroy(top.activity);
    live_close(&top.live);
    return status_of_output(top.write_failure);
}

const struct command top_command = {
    .name = "top",
    .summary = "watch a live trail's hottest functions and events",
    .run = run,
    .help = "usage: ftrail top [-t NAME] [-d SECONDS] [-n COUNT] [-b] [--full-names]\n"
            "\n"
            "Shows the rates of what a live trail is recording. It changes no setting, and takes no record\n"
            "from other readers. q leaves; s, c, a and m sort by self time, calls, average and maximum.\n"
            "\n" TRAIL_HELP "  -d SECONDS            between screens (1)\n"
            "  -n COUNT              end after this many\n"
            "  -b                    print them one after another, as it does without a terminal\n"
            "  --full-names          C++ names with every template argument\n"
            "\n"
            "example: ftrail top -d 0.5\n",
};
