#include "record/diagnostics/diagnostics.h"

#include "base/text.h"
#include "collect/event_collector.h"
#include "collect/supervisor.h"
#include "elf/functions.h"
#include "event/event_rules.h"
#include "event/function_choice.h"
#include "event/glob.h"
#include "launch/program_kind.h"
#include "match/dynamic_events.h"
#include "match/events.h"
#include "match/probes.h"
#include "match/unmatched.h"
#include "read/crash_text.h"
#include "read/filter_refusal.h"
#include "read/matching.h"
#include "read/module_files.h"
#include "read/shared_code.h"
#include "record/diagnostics/unseen.h"
#include "shm/collector.h"
#include "tracers/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Fewer calls cost a tenth of a second at most. */
#define CALLS_WORTH_A_BUDGET 2e6
#define MOST_CRASHES_SAID 4
/* A process that has used less CPU time counts as idle. The detach itself takes less. */
#define IDLE_NS (5 * NS_PER_MS)

/* Why no process joined the trail; NULL if a note in the catalog has said that already. */
static const char *why_none_joined(const char *program, const struct untraced_list *untraced)
{
    struct elf_file file;
    int result = elf_open(&file, program);
    const char *reason = LOAD(untraced->programs[0].key)
                             ? NULL
                             : "the runtime was not loaded into it, or could not reach the trail";
    if (result == 0 && (file.status.st_mode & (S_ISUID | S_ISGID)))
        reason = "a setuid or setgid program ignores the environment; trace a copy without that bit";
    if (result == 0 &&
        (!elf_segment(&file, PT_INTERP) || program_at(AT_FDCWD, program, NULL).kind == PROGRAM_GO))
        reason = functions_refusal(&file) ? functions_refusal(&file) : STATIC_REFUSAL;
    elf_close(&file);
    return reason;
}

static bool any_traceable(const struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->modules.count; i++)
        if (module_is_traceable(&symbols->modules.items[i]))
            return true;
    return false;
}

/* --args adds values to calls that are traced anyway. */
static void check_traced_for_arguments(const struct symbols *symbols, const struct settings *settings,
                                       struct span glob, caveat_callback *say)
{
    bool has_any = false;
    for (uint32_t id = 1; id < symbols->id_limit; id++) {
        struct function_name name;
        if (!symbols_name(symbols, id, &name) || !glob_selects(glob, &name))
            continue;
        if (settings_choose(settings, &name) & CHOICE_TRACE)
            return;
        has_any = true;
    }
    AUTO_FREE char *sentence =
        string_format("no arguments of '%.*s' were recorded, since -l or -n leaves those functions out",
                      (int)min_u64(glob.length, 256), glob.start);
    if (has_any)
        say(sentence);
}

/* Returns whether every glob matched something. */
static bool check_globs(struct symbols *symbols, const struct settings *settings, caveat_callback *say)
{
    bool all_matched = true;
    for (int list = 0; list < GLOB_LIST_COUNT; list++) {
        const char *rest = settings->globs[list];
        for (struct span glob; glob_list_next(&rest, &glob);) {
            struct error error;
            if (unmatched_check_glob(symbols, glob, &error) < 0) {
                say(error.text);
                all_matched = false;
            } else if (list == GLOBS_ARGUMENTS && settings_record_arguments(settings)) {
                check_traced_for_arguments(symbols, settings, glob, say);
            }
        }
    }
    FOR_EACH_SLOT (slot, settings->function_triggers) {
        struct error error;
        if (unmatched_check_glob(symbols, span_of(settings->trigger_texts[slot].subject), &error) < 0)
            say(error.text);
    }
    return all_matched;
}

static void check_events(const struct symbols *symbols, const struct event_rules *rules,
                         struct diagnostics_output output)
{
    struct error error;
    const char *rest = rules->enabled;
    for (struct span line; glob_list_next(&rest, &line);)
        if (!span_starts_with(line, "!" KERNEL_PREFIX) &&
            events_check_pattern(symbols, span_after(line, span_starts_with(line, "!")), &error) < 0)
            output.say_error(&error);
    rest = rules->filters;
    for (struct filter_rule rule; filter_rule_next(&rest, &rule);) {
        if (events_check_filter(symbols, rule.pattern, rule.text, &error) < 0) {
            text_append(error.text, sizeof error.text, "; ", "it was not applied");
            output.say_error(&error);
        } else if (filter_check_functions(symbols, rule.text, &error) < 0) {
            output.say_error(&error);
        }
    }
}

static void check_triggers(const struct symbols *symbols, const struct settings *settings,
                           struct diagnostics_output output)
{
    struct error error;
    FOR_EACH_SLOT (slot, settings_triggers(settings)) {
        const struct trigger_text *text = &settings->trigger_texts[slot];
        if (*text->target && events_check_pattern(symbols, span_of(text->target), &error) < 0)
            output.say_error(&error);
        if (*text->filter &&
            events_check_filter(symbols, span_of(text->subject), span_of(text->filter), &error) < 0) {
            text_append(error.text, sizeof error.text, "; ", "its trigger was not applied");
            output.say_error(&error);
        } else if (filter_check_functions(symbols, span_of(text->filter), &error) < 0) {
            output.say_error(&error);
        }
    }
}

static void check_functions(struct symbols *symbols, const struct settings *settings, const char *name,
                            bool explained, caveat_callback *say)
{
    AUTO_FREE char *sentence = NULL;
    const char *cure = settings->options & OPTION_NO_RELOCATION ? ", or leave out -O nomove-code" : "";
    if (!any_traceable(symbols))
        sentence = unseen_say_programs(symbols, say) || explained
                       ? NULL
                       : string_format("%s has " NO_TRACEABLE_FUNCTION "%s", name, cure);
    else if (check_globs(symbols, settings, say) && !explained && settings_trace_functions(settings) &&
             !match_any_start(symbols, settings))
        sentence = string_copy(
            "the filters leave no function to trace; widen -l, which applies to -g too, or narrow -n");
    if (sentence)
        say(sentence);
}

static void check_python(const struct symbols *symbols, const struct settings *settings, caveat_callback *say)
{
    for (size_t i = 0; i < symbols->modules.count; i++)
        if (symbols->modules.items[i].head.flags & MODULE_IS_SCRIPT)
            return;
    for (size_t i = 0; i < symbols->notes.count; i++)
        if (strstr(symbols->notes.items[i], "Python"))
            return;
    if (settings->tracer.calls == CALLS_AS_GRAPH || settings->profiling)
        say("no Python function was recorded: no traced process called one in CPython");
    else
        say("no Python function was recorded: that needs -p function_graph");
}

/* Only crashes with a known cause are mentioned here, though a report lists every death. A shell that passes
 * on its child's Ctrl-C would only be noise. */
static void say_crashes(const struct symbols *symbols, caveat_callback *say)
{
    size_t said = 0;
    for (size_t i = 0; i < symbols->crashes.count && said < MOST_CRASHES_SAID; i++) {
        const struct crash *crash = &symbols->crashes.items[i];
        if (crash->head.cause == CRASH_UNKNOWN ||
            (crash->head.signal && !signal_is_crash((int)crash->head.signal)))
            continue;
        AUTO_FREE char *thread = string_format("thread %u", crash->head.tid);
        AUTO_FREE char *sentence = crash_sentence(crash, thread);
        say(sentence);
        said++;
    }
}

static void say_unseen(const struct session *session, const struct symbols *symbols, caveat_callback *say)
{
    const struct recorder_totals *totals = &session->totals;
    const struct settings *settings = &session->instance->settings;
    struct unseen_evidence evidence = {symbols, settings, session->sampler, session->cpu_ns,
                                       totals->calls + totals->overwritten + totals->dropped};
    if (!settings_trace_functions(settings) ||
        (unseen_matters(settings) && any_traceable(symbols) && unseen_say(&evidence, say)))
        return;
    if (session->target && !totals->records && !session->has_new_program)
        say(session->cpu_ns < IDLE_NS ? "no traced function was called meanwhile; the process was idle"
                                      : "no traced function was called meanwhile; the process stayed within "
                                        "one call, or in functions that were not selected");
}

static void give_diagnostics(const struct session *session, enum listener listener,
                             struct diagnostics_output output)
{
    const struct live_instance *instance = session->instance;
    const struct launch *launch = session->launch;
    const struct settings *settings = &instance->settings;
    const uint64_t *loss_counters = instance->live->trail.header->loss_counters;
    const char *name = launch ? launch->arguments[0] : session->target->name;
    struct symbols symbols = {0};
    if (!live_is_changeable(instance->live))
        untraced_publish_rest(&instance->live->trail);
    untraced_publish(&instance->live->trail);
    symbols_load(&symbols, &instance->live->trail);
    caveats_of_recording(&symbols, loss_counters, output.say);
    builtin_events_add(&symbols);
    const struct instance_head *head = instance->head;
    if (LOAD(head->collectors[COLLECTOR_OF_EVENTS].pid) &&
        !collector_pid(instance->live, instance->index, COLLECTOR_OF_EVENTS))
        output.say(COLLECTOR_DIED_REMARK);
    bool is_from_outside = tracer_collector_of(settings) ||
                           (settings_need_event_collector(settings) && !settings_hook_functions(settings) &&
                            !settings_want_builtins(settings, 0, RUNTIME_BUILTINS - 1));
    struct error refusal;
    bool has_refused = live_check_refusals(instance->live, &refusal) < 0;
    if (has_refused)
        output.say_error(&refusal);
    if (launch && !loss_counters[PROCESSES_JOINED] && !is_from_outside) {
        const char *reason = why_none_joined(launch->program, &instance->live->trail.header->untraced);
        AUTO_FREE char *sentence = reason ? string_format("%s was not traced: %s", name, reason) : NULL;
        if (sentence && !has_refused)
            output.say(sentence);
    } else {
        if ((settings_hook_functions(settings) && settings->tracer.calls != CALLS_WITHIN_HOLDS) ||
            settings->traces_stack_use)
            check_functions(&symbols, settings, name, symbols.notes.count || loss_counters[LOSS_CATALOG_FULL],
                            output.say);
        if (settings->options & OPTION_PYTHON)
            check_python(&symbols, settings, output.say);
        probes_say_unmatched(&symbols, settings, output.say);
        shared_code_say_selected(&symbols, settings, output.say);
        dynamic_events_add(&symbols, settings, true);
        spans_say_unmatched(&symbols, settings, output.say);
        check_events(&symbols, &settings->events[listener], output);
        check_triggers(&symbols, settings, output);
    }
    if (listener == LISTENER_RINGS)
        say_unseen(session, &symbols, output.say);
    say_crashes(&symbols, output.say);
    symbols_deinit(&symbols);
}

/* A budget spares the functions that are named in full. */
static bool budget_can_drop_any(const struct session *session)
{
    const struct settings *settings = &session->instance->settings;
    struct symbols symbols = {0};
    symbols_load(&symbols, &session->instance->live->trail);
    struct function_name name;
    bool can_drop = false;
    for (uint32_t id = 0; !can_drop && next_traceable(&symbols, &id, &name);)
        can_drop = (settings_choose(settings, &name) & CHOICE_TRACE) && !settings_insist_on(settings, &name);
    symbols_deinit(&symbols);
    return can_drop;
}

static void suggest_budget(const struct session *session, caveat_callback *say)
{
    const struct settings *settings = &session->instance->settings;
    const struct recorder_totals *totals = &session->totals;
    double calls = (double)totals->calls * (1 + (double)(totals->overwritten + totals->dropped) /
                                                    (double)max_u64(totals->records, 1));
    if (settings->budget || calls < CALLS_WORTH_A_BUDGET || !session->cpu_ns)
        return;
    enum call_level level = settings_allow_untimed(settings) ? LEVEL_UNTIMED : LEVEL_TIMED;
    uint32_t source = settings->buffer.clock.source;
    struct hook_path path = {.is_fast = source != TICKS_COUNTER, .reads_posix_clock = source == TICKS_POSIX};
    double cost =
        calls * level_cost(level, path) / COST_PER_NS / (settings->tracer.calls == CALLS_AS_GRAPH ? 1 : 2);
    if (cost > ((double)session->cpu_ns - cost) / 2 && budget_can_drop_any(session))
        say("by estimate, tracing slowed the program by more than 50%; --budget 5 keeps that to 5% by "
            "recording less of the shortest calls");
}

void diagnostics_of_recording(const struct session *session, struct diagnostics_output output)
{
    give_diagnostics(session, LISTENER_RINGS, output);
    suggest_budget(session, output.say);
    if (session->has_new_program)
        output.say("the process has started another program, which was not followed; attach again");
}

void diagnostics_of_counting(const struct session *session, struct diagnostics_output output)
{
    give_diagnostics(session, LISTENER_COUNTERS, output);
}

size_t diagnostics_count_notes(struct live_trail *live)
{
    struct symbols symbols = {0};
    untraced_publish(&live->trail);
    symbols_load(&symbols, &live->trail);
    size_t count = symbols.notes.count;
    symbols_deinit(&symbols);
    return count;
}

void diagnostics_say_notes(struct live_trail *live, size_t first, caveat_callback *say)
{
    struct symbols symbols = {0};
    untraced_publish(&live->trail);
    symbols_load(&symbols, &live->trail);
    for (size_t i = first; i < symbols.notes.count; i++)
        say(symbols.notes.items[i]);
    symbols_deinit(&symbols);
}
