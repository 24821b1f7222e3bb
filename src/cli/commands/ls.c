/* "ftrail ls" lists the live trails. */
#include "cli/commands/commands.h"
#include "cli/saving.h"
#include "collect/supervisor.h"

#include <stdio.h>

static void print_trail(void *unused, const char *name, uint64_t bytes)
{
    (void)unused;
    struct live_trail live;
    struct error error;
    printf("%-24s %10s  ", name, size_text(bytes).text);
    if (live_open(&live, name, &error) < 0) {
        puts("unreadable");
        say_error(&error);
        return;
    }
    uint32_t processes = live_count_processes(&live);
    if (live_is_changeable(&live))
        printf("%u process%s", processes, processes == 1 ? "" : "es");
    else
        fputs(live_is_orphaned(&live) ? "its recorder is gone" : "recording", stdout);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        for (enum collector_kind kind = 0; kind < COLLECTOR_KINDS; kind++)
            if (collector_pid(&live, index, kind)) {
                AUTO_FREE char *collector = collector_name(&live, index, kind);
                printf(", %s (pid %u)", collector, collector_pid(&live, index, kind));
            }
    putchar('\n');
    if (live_check_refusals(&live, &error) < 0)
        say("%s: %s", name, error.text);
    live_close(&live);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {0}};
    if (next_flag(&ls_command, argc, argv, ":h", longs) != -1 || optind < argc)
        usage_error(&ls_command, "ls takes no argument");
    struct error error;
    return live_list(print_trail, NULL, &error) < 0 ? fail_with(STATUS_FAILED, &error) : 0;
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list live trails",
    .run = run,
    .help = "usage: ftrail ls\n"
            "\n"
            "Lists your live trails, the shared memory that each holds, how many processes are in it, and\n"
            "the processes that record for it: hwlat, the collector of sched and kernel events, and\n"
            "the one that reads the types of arguments.\n"
            "\n"
            "example: ftrail ls\n",
};
