#include "views/profile.h"
#include "cli/reading.h"
#include "cli/terminal.h"
#include "views/memory_profile.h"

#include <inttypes.h>

enum {
    FLAG_CSV = FLAG_FIRST_FREE,
    FLAG_MEMORY,
};

static int print_functions(struct reading *reading, bool csv)
{
    struct profile profile;
    profile_init(&profile, &reading->trace, reading->narrowing, progress_of_reading);
    progress_clear();
    struct screen screen;
    screen_open(&screen, !reading->no_pager && !csv);
    (csv ? profile_print_csv : profile_print_table)(&profile, &reading->trace, screen.output);
    profile_deinit(&profile);
    return screen_close(&screen);
}

static int print_memory(struct reading *reading, bool csv)
{
    struct error error;
    struct memory_profile profile;
    if (memory_profile_init(&profile, &reading->trace, reading->narrowing, progress_of_reading, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    progress_clear();
    struct screen screen;
    screen_open(&screen, !reading->no_pager && !csv);
    (csv ? memory_profile_print_csv : memory_profile_print_table)(&profile, screen.output);
    memory_profile_deinit(&profile);
    return screen_close(&screen);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        READING_FLAGS, {"csv", no_argument, NULL, FLAG_CSV}, {"memory", no_argument, NULL, FLAG_MEMORY}, {0}};
    struct reading reading = {.command = &profile_command};
    bool csv = false;
    bool memory = false;
    for (int flag; (flag = next_flag(&profile_command, argc, argv, ":ht:", longs)) != -1;) {
        if (flag == FLAG_CSV)
            csv = true;
        else if (flag == FLAG_MEMORY)
            memory = true;
        else
            reading_take_flag(&reading, flag);
    }
    int status = reading_open(&reading, argc, argv);
    if (status)
        return status;

    status = (memory ? print_memory : print_functions)(&reading, csv);
    if (reading.trace.lost)
        say("%" PRIu64 " records were lost, so these figures cover only part of the run", reading.trace.lost);
    reading_close(&reading);
    return status;
}

const struct command profile_command = {
    .name = "profile",
    .summary = "show calls and time for each function",
    .run = run,
    .help = "usage: ftrail profile [FLAG]... [FILE]\n"
            "\n"
            "Shows each function's calls, its total time, and its self time: what its traced callees leave.\n"
            "With -e sched:sched_switch, the total is split into running, sleeping and preempted.\n"
            "\n" READING_HELP "  --csv                print function,calls,total_ns,self_ns\n"
            "  --memory             show bytes and leaks by call site instead, from -e kmem\n"
            "\n"
            "example: ftrail profile --thread worker --csv\n",
};
