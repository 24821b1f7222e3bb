#include "cli/selection.h"

#include "base/text.h"
#include "cli/untraced.h"
#include "collect/tracefs/tracefs.h"
#include "control/access.h"
#include "control/events.h"
#include "control/files/files.h"
#include "control/kernel_events.h"
#include "control/probes.h"
#include "control/spans.h"
#include "control/synthetic_events.h"
#include "control/triggers.h"
#include "match/program_events.h"

#include <errno.h>
#include <string.h>

/* Returns the control file that a flag writes. A flag that has no one file gives its own name, for messages.
 */
static const char *file_for(int flag)
{
    static const struct selection_flag files[] = {
        {'p', "current_tracer"},
        {'l', "set_ftrace_filter"},
        {'n', "set_ftrace_notrace"},
        {'g', "set_graph_function"},
        {'b', "buffer_size_kb"},
        {'C', "trace_clock"},
        {'O', "trace_options"},
        {FLAG_DEPTH, "max_graph_depth"},
        {FLAG_THRESH, "tracing_thresh"},
        {FLAG_GRAPH_NOTRACE, "set_graph_notrace"},
        {FLAG_BUDGET, "overhead_budget"},
        {FLAG_UNTIMED, "set_ftrace_untimed"},
        {FLAG_ARGUMENTS, "set_ftrace_args"},
        {FLAG_PROBE, "--probe"},
        {FLAG_SPAN, "--span"},
        {'e', "-e"},
        {'f', "-f"},
        {'R', "-R"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i].flag == flag)
            return files[i].value;
    return "--set";
}

bool selection_has(const struct selection *selection, int flag)
{
    for (size_t i = 0; i < selection->flags.count; i++)
        if (selection->flags.items[i].flag == flag)
            return true;
    return false;
}

bool selection_has_events(const struct selection *selection)
{
    return selection_has(selection, 'e') || selection_has(selection, FLAG_PROBE) ||
           selection_has(selection, FLAG_SPAN);
}

bool selection_names_tracer(const struct selection *selection)
{
    for (size_t i = 0; i < selection->flags.count; i++)
        if (selection->flags.items[i].flag == FLAG_SET &&
            span_starts_with(span_of(selection->flags.items[i].value), "current_tracer="))
            return true;
    return selection_has(selection, 'p');
}

/* Whether the last -e, --probe or --span already has a filter, either after it or after an earlier flag with
 * the same value. */
static bool has_filter(const struct selection *selection)
{
    const struct selection_flag *flags = selection->flags.items;
    const char *last = NULL;
    bool is_filtered = false;
    for (size_t i = selection->flags.count; i-- > 0;) {
        is_filtered |= flags[i].flag == 'f';
        if (flags[i].flag != 'e' && flags[i].flag != FLAG_PROBE && flags[i].flag != FLAG_SPAN)
            continue;
        last = last ? last : flags[i].value;
        if (is_filtered && strcmp(flags[i].value, last) == 0)
            return true;
        is_filtered = false;
    }
    return false;
}

/* Returns the option that a flag is short for, or NULL. */
static const char *option_for(int flag)
{
    switch (flag) {
    case 'a':
        return "kernel-all-tasks";
    case FLAG_KERNEL_GRAPH:
        return "kernel-graph";
    case FLAG_LIGHT:
        return "light";
    case FLAG_LIBRARY_CALLS:
        return "libcalls";
    case FLAG_PYTHON:
        return "python";
    default:
        return NULL;
    }
}

void selection_take(struct selection *selection, int flag)
{
    const char *option = option_for(flag);
    if (option) {
        ARRAY_PUSH(selection->flags, (struct selection_flag){'O', option});
        return;
    }
    const char *equals = flag == FLAG_SET ? strchr(optarg, '=') : NULL;
    if (flag == FLAG_SET && !equals)
        usage_error(selection->command, "--set takes FILE=VALUE");
    /* An unset shell variable must not turn a narrow trace into one of everything. */
    const char *value = equals ? equals + 1 : optarg;
    if (!value[strspn(value, flag == 'e' ? BLANKS "," : BLANKS)])
        usage_error(selection->command, "the value for %.*s is empty",
                    equals ? (int)(equals - optarg) : INT_MAX, equals ? optarg : file_for(flag));
    if (flag == 'f' && !selection_has_events(selection))
        usage_error(selection->command, "-f filters the -e before it, and there is none");
    if (flag == 'R' && !selection_has_events(selection))
        usage_error(selection->command, "-R gives a trigger to the -e before it, and there is none");
    if (flag == 'f' && has_filter(selection))
        usage_error(selection->command, "an event has one filter; join these with &&");
    ARRAY_PUSH(selection->flags, (struct selection_flag){flag, optarg});
}

char *selection_next_pattern(const char **value)
{
    *value += strspn(*value, BLANKS ",");
    struct span pattern = {*value, strcspn(*value, BLANKS ",")};
    *value += pattern.length;
    return pattern.length ? string_format("%.*s", (int)pattern.length, pattern.start) : NULL;
}

/* `given` is the -e itself, or an -f or -R after it. */
static int choose_events(struct control *control, enum listener listener, const char *patterns,
                         struct selection_flag given, struct error *error)
{
    int result = 0;
    /* An -e that only switches events off can still give them a trigger. */
    bool has_any_on = false;
    for (const char *rest = patterns; *(rest += strspn(rest, BLANKS ",")); rest += strcspn(rest, BLANKS ","))
        has_any_on |= *rest != '!';
    for (char *pattern; result == 0 && (pattern = selection_next_pattern(&patterns)); free(pattern)) {
        bool on = pattern[0] != '!';
        AUTO_FREE char *resolved = kernel_resolve_pattern(control, span_of(pattern + !on));
        if (given.flag == 'e')
            result = events_enable(control, listener, span_of(resolved), on, error);
        else if (on && given.flag == 'f')
            result = events_filter(control, listener, span_of(resolved), given.value, error);
        else if (given.flag == 'R' && (on || !has_any_on))
            result = triggers_write_for_events(control, span_of(resolved),
                                               given.value + strspn(given.value, BLANKS), error);
    }
    return result;
}

/* The first use of a flag replaces what a live trail had, and later ones add to that. */
static int write_file(const struct selection *selection, size_t index, struct control *control,
                      struct error *error)
{
    struct selection_flag given = selection->flags.items[index];
    size_t name_length = strcspn(given.value, "=");
    AUTO_FREE char *file = given.flag == FLAG_SET ? string_format("%.*s", (int)name_length, given.value)
                                                  : string_copy(file_for(given.flag));
    struct selection earlier = *selection;
    earlier.flags.count = index;
    bool adds = given.flag == FLAG_SET || selection_has(&earlier, given.flag) || !control->live;
    struct place place;
    int result = control_resolve(control, file, true, &place, error);
    return result < 0 ? result
                      : control_write(control, place,
                                      span_of(given.value + (given.flag == FLAG_SET ? name_length + 1 : 0)),
                                      adds ? WRITE_APPEND : WRITE_REPLACE, error);
}

static int define_event(struct control *control, struct selection_flag given, char event[PROBE_EVENT_BYTES],
                        struct error *error)
{
    struct span line = span_of(given.value);
    if (given.flag == FLAG_SPAN)
        return spans_define(control, line, event, error);
    return is_synthetic_line(line) ? synthetic_events_define(control, line, true, event, error)
                                   : probes_define(control, line, event, error);
}

int selection_apply(const struct selection *selection, struct control *control, struct error *error)
{
    control->from_flags = true;
    const char *events = "";
    char probe[PROBE_EVENT_BYTES] = "";
    int result = 0;
    for (size_t i = 0; i < selection->flags.count && result == 0; i++) {
        struct selection_flag given = selection->flags.items[i];
        if (given.flag == FLAG_PROBE || given.flag == FLAG_SPAN) {
            if ((result = define_event(control, given, probe, error)) < 0)
                break;
            given = (struct selection_flag){'e', probe};
        }
        events = given.flag == 'e' ? given.value : events;
        if (given.flag == 'e' || given.flag == 'f' || given.flag == 'R')
            result = choose_events(control, selection->listener, events, given, error);
        else
            result = write_file(selection, i, control, error);
    }
    return result;
}

static int change_trail(struct live_trail *live, const struct selection *selection, const char *program,
                        struct error *error)
{
    struct control control;
    int result = control_init(&control, live, span_of(""), true, error);
    if (result < 0)
        return result;
    control.warn = say_once;
    control.program = program;
    control.has_warned_of_kernel = true; /* that was done when the flags were tried on the draft */
    result = selection_apply(selection, &control, error);
    if (result == 0)
        result = control_commit(&control, error);
    control_deinit(&control);
    return result;
}

/* A live trail keeps the tracer that it has, which may be one that records no values. */
static void warn_of_ignored_values(const struct settings *asked, struct live_trail *live)
{
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    const char *warning = NULL;
    if (settings_ask_for_values(asked) && trail_read_settings(&live->trail, TOP_INSTANCE, settings) &&
        !settings_record_values(settings))
        tracers_check_flags(settings, &warning, &(struct error){0});
    if (warning)
        say_sentence(warning);
}

int selection_open_trail(const struct selection *selection, const char *name, const char *program,
                         struct live_trail *live)
{
    struct error error;
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    draft.program = program;
    draft.warn = say_once;
    /* A trigger that fails on the draft may name variables or synthetic events that the trail has already. */
    int result = selection_apply(selection, &draft, &error);
    if (result < 0 && selection_has(selection, 'R') &&
        live_open(live, live_chosen_name(name), &(struct error){0}) == 0) {
        if (change_trail(live, selection, program, &error) == 0) {
            warn_of_ignored_values(draft.settings, live);
            return 0;
        }
        live_close(live);
    }
    if (result < 0 || program_events_check_filters(program, draft.settings, LISTENER_RINGS, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    bool created;
    result = access_open_or_create(live, live_chosen_name(name), &draft, &created, &error);
    if (result < 0)
        return fail_or_run_untraced(selection->launch, result, &error);
    if (created || !selection->flags.count ||
        (result = change_trail(live, selection, program, &error)) == 0) {
        warn_of_ignored_values(draft.settings, live);
        return 0;
    }
    live_close(live);
    return fail_or_run_untraced(selection->launch, result, &error);
}

int selection_check_tracer(const struct settings *settings, struct error *error)
{
    const char *warning;
    int result = tracers_check_flags(settings, &warning, error);
    if (result < 0)
        return result;
    if ((settings->options & OPTION_KERNEL_ALL_TASKS) && !settings_need_kernel(settings))
        return FAIL(error, EINVAL,
                    "-a widens the kernel's events, and none is chosen; add one, such as -e "
                    "kernel/sched:sched_switch");
    if (warning)
        say_sentence(warning);
    return 0;
}
