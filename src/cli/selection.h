/* The flags that choose what to trace. Each is a short way to write a control file. */
#pragma once

#include "cli/cli.h"
#include "control/control.h"
#include "launch/launch.h"

enum {
    FLAG_SET = 0x200,
    FLAG_DEPTH,
    FLAG_THRESH,
    FLAG_GRAPH_NOTRACE,
    FLAG_KERNEL_GRAPH,
    FLAG_BUDGET,
    FLAG_UNTIMED,
    FLAG_ARGUMENTS,
    FLAG_LIGHT,
    FLAG_PROBE,
    FLAG_SPAN,
    FLAG_LIBRARY_CALLS,
    FLAG_PYTHON,
};

#define SELECTION_LETTERS "ap:l:n:g:e:f:R:b:C:O:"

// clang-format off
#define SELECTION_FLAGS \
    {"set", required_argument, NULL, FLAG_SET}, \
    {"max-graph-depth", required_argument, NULL, FLAG_DEPTH}, \
    {"thresh", required_argument, NULL, FLAG_THRESH}, \
    {"budget", required_argument, NULL, FLAG_BUDGET}, \
    {"untimed", required_argument, NULL, FLAG_UNTIMED}, \
    {"args", required_argument, NULL, FLAG_ARGUMENTS}, \
    {"light", no_argument, NULL, FLAG_LIGHT}, \
    {"probe", required_argument, NULL, FLAG_PROBE}, \
    {"span", required_argument, NULL, FLAG_SPAN}, \
    {"libcalls", no_argument, NULL, FLAG_LIBRARY_CALLS}, \
    {"python", no_argument, NULL, FLAG_PYTHON}, \
    {"kernel-graph", no_argument, NULL, FLAG_KERNEL_GRAPH}, \
    {"graph-notrace", required_argument, NULL, FLAG_GRAPH_NOTRACE}
// clang-format on

#define SELECTION_HELP                                                                                       \
    "  -p TRACER             " TRACER_NAMES_MARK "\n"                                                        \
    "  -l GLOB               trace only these functions; GLOB:TRIGGER sets that off at a call\n"             \
    "  -n GLOB               never trace these functions\n"                                                  \
    "  -g GLOB               trace only these calls, and what they call\n"                                   \
    "  --graph-notrace GLOB  leave out these calls, and what they call\n"                                    \
    "  --max-graph-depth N   leave out calls nested deeper than N\n"                                         \
    "  --thresh MICROSECONDS leave out shorter calls\n"                                                      \
    "  --libcalls            also trace the program's calls into shared libraries\n"                         \
    "  --python              also trace the functions of Python programs, by name\n"                         \
    "  --args GLOB           record these calls' arguments and results; -O funcgraph-args records all\n"     \
    "  --untimed GLOB        record these calls in order, but without reading the clock\n"                   \
    "  --light               the same for whichever functions turn out to take under 200 ns\n"               \
    "  --budget PERCENT      record less of the shortest calls, until tracing costs this share of CPU "      \
    "time\n"                                                                                                 \
    "  --probe DEFINITION    define an event and record it, as -e does: 'f parse len req->id path:string'\n" \
    "  --span DEFINITION     time from one event or function to another: 'wait=push(job)..run(job)'\n"       \
    "  -e EVENT              record these events: SYSTEM:NAME, a system, a name, a glob, or all\n"           \
    "                        ftrail's own are sched, signal, kmem, lock, wait and page_fault_user;\n"        \
    "                        the kernel's, "                                                                 \
    "kernel/SYSTEM:NAME\n"                                                                                   \
    "  -a                    take the kernel's events from the whole machine\n"                              \
    "  --kernel-graph        nest the kernel's function graph in the program's\n"                            \
    "  -f FILTER             of the last -e, only those that match: 'cents > 100 && item ~ \"t*\"'\n"        \
    "  -R TRIGGER            what the last -e sets off: 'traceoff if cents > 100', stacktrace, snapshot:3\n" \
    "                        or a table: 'hist:keys=item:vals=cents'; after -e '!EVENT', it is not "         \
    "recorded\n"                                                                                             \
    "  -b KB                 the size of each CPU's ring\n"                                                  \
    "  -C CLOCK              local (the default), global, counter, mono, mono_raw, boot, "                   \
    "tai, " COUNTER_TRACE_CLOCK "\n"                                                                         \
    "  -O OPTION             prefault, nooverwrite, stacktrace, or a default for 'ftrail report'\n"          \
    "  --set FILE=VALUE      write a control file by its name\n"

struct selection_flag {
    int flag;
    const char *value;
};

/* Set the first two members and zero the rest. */
struct selection {
    const struct command *command;
    const struct launch *launch; /* the program to run, or NULL */
    enum listener listener;      /* whether -e and -f choose what is recorded, or what is counted */
    ARRAY(struct selection_flag) flags;
};

static inline void selection_deinit(struct selection *selection)
{
    free(selection->flags.items);
}

#define AUTO_SELECTION __attribute__((cleanup(selection_deinit)))

/* Remembers `flag` and its optarg, or exits with a usage error. */
void selection_take(struct selection *selection, int flag);
bool selection_has(const struct selection *selection, int flag);
bool selection_has_events(const struct selection *selection);
bool selection_names_tracer(const struct selection *selection);
int selection_apply(const struct selection *selection, struct control *control, struct error *error);

/* Opens or makes the trail that `program` is to join, and applies the flags. Returns the exit status. */
int selection_open_trail(const struct selection *selection, const char *name, const char *program,
                         struct live_trail *live);

/* A value of -e may hold several patterns. This returns the next one, or NULL at the end. The caller frees
 * it. */
char *selection_next_pattern(const char **value);

/* Refuses or warns of settings that the tracer would ignore. */
int selection_check_tracer(const struct settings *settings, struct error *error);
