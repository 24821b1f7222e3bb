#include "views/profile.h"
#include "cli/reading.h"
#include "cli/terminal.h"

#include <inttypes.h>

enum {
    FLAG_CSV = FLAG_FIRST_FREE,
};

static int run(int argc, char **argv)
{
    static const struct option longs[] = {READING_FLAGS, {"csv", no_argument, NULL, FLAG_CSV}, {0}};
    struct reading reading = {.command = &profile_command};
    bool csv = false;
    for (int flag; (flag = next_flag(&profile_command, argc, argv, ":ht:", longs)) != -1;) {
        if (flag == FLAG_CSV)
            csv = true;
        else
            reading_take_flag(&reading, flag);
    }
    int status = reading_open(&reading, argc, argv);
    if (status)
        return status;

    struct profile profile;
    profile_init(&profile, &reading.trace, reading.narrowing, progress_of_reading);
    progress_clear();
    struct screen screen;
    screen_open(&screen, !reading.no_pager && !csv);
    (csv ? profile_print_csv : profile_print_table)(&profile, &reading.trace, screen.output);
    status = screen_close(&screen);
    if (reading.trace.lost)
        say("%" PRIu64 " records were lost, so these figures cover only part of the run", reading.trace.lost);
    profile_deinit(&profile);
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
            "\n" READING_HELP "  --csv                print function,calls,total_ns,self_ns\n"
            "\n"
            "example: ftrail profile --thread worker --csv\n",
};
