/* "ftrail report" prints a trace as ftrace's text. */
#include "cli/commands/commands.h"
#include "cli/reading.h"
#include "cli/saving.h"
#include "cli/share.h"
#include "cli/terminal.h"
#include "control/files/options.h"
#include "views/hists.h"
#include "views/text/text.h"

enum {
    FLAG_STEPS = FLAG_FIRST_FREE,
    FLAG_WALL_CLOCK,
    FLAG_FOLD,
    FLAG_MIN_SHARE,
    FLAG_HIST,
};

static bool narrows(const struct reading *reading)
{
    const struct narrowing_request *request = &reading->request;
    return reading->functions || reading->threads || reading->events.count || request->from || request->to ||
           request->min_duration;
}

static int print_hists(struct reading *reading)
{
    struct hist_view view;
    AUTO_FREE char *text = hist_view_text(&reading->trace, &view);
    struct screen screen;
    screen_open(&screen, !reading->no_pager);
    output_bytes(screen.output, text, strlen(text));
    int status = screen_close(&screen);
    if (!reading->trace.hists.count)
        say("%s has no histogram; record one with -e EVENT -R hist:keys=FIELD", reading->trace.name);
    if (view.damaged)
        say("%zu of the histograms are damaged, and are left out", view.damaged);
    say_hist_drops(view.dropped);
    bool has_failed = !reading->trace.hists.count || view.damaged;
    reading_close(reading);
    return has_failed ? STATUS_FAILED : status;
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {READING_FLAGS,
                                          {"steps", no_argument, NULL, FLAG_STEPS},
                                          {"wall-clock", no_argument, NULL, FLAG_WALL_CLOCK},
                                          {"fold", no_argument, NULL, FLAG_FOLD},
                                          {"min-share", required_argument, NULL, FLAG_MIN_SHARE},
                                          {"hist", no_argument, NULL, FLAG_HIST},
                                          {0}};
    bool lists_steps = false;
    bool folds = false;
    bool shows_hists = false;
    struct text_folding folding = DEFAULT_FOLDING;
    struct reading reading = {.command = &report_command};
    /* Each -O is applied both to no options and to all options. `set` then has those that were switched on,
     * and `kept` lacks those that were switched off. */
    uint64_t set = 0;
    uint64_t kept = UINT64_MAX;
    for (int flag; (flag = next_flag(&report_command, argc, argv, READING_SHORT_FLAGS "O:", longs)) != -1;) {
        struct error error;
        if (flag == FLAG_STEPS)
            lists_steps = true;
        else if (flag == FLAG_WALL_CLOCK)
            reading.wants_wall_clock = true;
        else if (flag == FLAG_HIST)
            shows_hists = true;
        else if (flag == FLAG_FOLD)
            folds = true;
        else if (flag == FLAG_MIN_SHARE)
            folding = (struct text_folding){.min_share =
                                                (double)min_share_of(&report_command, optarg) / WHOLE_SHARE};
        else if (flag != 'O')
            reading_take_flag(&reading, flag);
        else if (options_apply(&set, optarg, &error) < 0 || options_apply(&kept, optarg, &error) < 0)
            exit(fail_with(STATUS_USAGE, &error));
    }
    if (!folds && !folding.most_lines)
        usage_error(&report_command, "--min-share goes with --fold");
    if (folds && lists_steps)
        usage_error(&report_command, "--steps lists no calls, so it does not go with --fold");
    if (shows_hists && (folds || lists_steps || narrows(&reading)))
        usage_error(&report_command, "a histogram has only totals, so --hist cannot be narrowed or folded");
    int status = reading_open(&reading, argc, argv);
    if (status || shows_hists)
        return status ? status : print_hists(&reading);

    if (reading.wants_wall_clock)
        set |= OPTION_GRAPH_ABSTIME;
    /* Whoever chooses events by their fields wants to see those fields. */
    if (reading.request.event_count)
        set |= OPTION_GRAPH_SCHED_SWITCH & kept;
    /* An imported log, which has no host, has only made-up addresses. */
    if (!reading.trace.host.name[0])
        set &= ~(uint64_t)(OPTION_SYM_OFFSET | OPTION_SYM_ADDR);
    uint64_t options = (info_options(&reading.trace.info) & kept) | set;
    struct screen screen;
    screen_open(&screen, !reading.no_pager);
    if (lists_steps)
        text_steps(&reading.trace, screen.output);
    else if (folds)
        text_report_folded(&reading.trace, reading.narrowing, options, folding, screen.output,
                           progress_of_reading);
    else
        text_report(&reading.trace, reading.narrowing, options, screen.output, progress_of_reading);
    status = screen_close(&screen);
    if (reading.trace.hists.count && !reading.trace.records)
        say("it has no records, but 'ftrail report --hist' shows its histograms");
    reading_close(&reading);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "print a trace as ftrace does",
    .run = run,
    .help = "usage: ftrail report [FLAG]... [FILE]...\n"
            "\n"
            "Prints a trace in ftrace's text format.\n"
            "\n" READING_HELP "  -O OPTION            switch an option on, or off with 'no' before its name\n"
            "  --wall-clock         print each line's time by the wall clock, in the local zone ($TZ)\n"
            "  --fold               print repeated calls and loops once, with counts and total times\n"
            "  --min-share PERCENT  with --fold, sum up calls with less of the time (1 in a long text)\n"
            "  --hist               print instead the tables of the hist triggers that it was recorded with\n"
            "  --steps              list instead when each function became timed, untimed, counted or off\n"
            "\n"
            "options that are on:  context-info funcgraph-cpu funcgraph-duration funcgraph-irqs\n"
            "                      funcgraph-overhead irq-info print-parent sleep-time\n"
            "options that are off: classic-format funcgraph-abstime funcgraph-overrun funcgraph-proc\n"
            "                      funcgraph-retval-hex funcgraph-sched-switch funcgraph-tail\n"
            "                      latency-format record-tgid sym-addr sym-offset\n"
            "options of record:    markers, move-code, overwrite, patch-exits, trace_printk,\n"
            "                      graph-time (on); event-fork, function-fork, userstacktrace,\n"
            "                      func-args, func_stack_trace, funcgraph-args, funcgraph-retaddr,\n"
            "                      funcgraph-retval, kernel-all-tasks, kernel-graph,\n"
            "                      libcalls, light, prefault, python, stacktrace (off)\n"
            "\n"
            "example: ftrail report -O funcgraph-proc --function parse --from 2ms\n",
};
