#include "read/caveats.h"

#include "base/text.h"
#include "event/probe/definition.h"
#include "read/call_values.h"
#include "read/results.h"
#include "read/shared_code.h"
#include "tracers/tracer.h"

#include <inttypes.h>
#include <string.h>

static const char *const loss_sentences[LOSS_COUNTER_COUNT] = {
    [LOSS_NO_STUB] = "calls were recorded without their exit, because a process had too many different call "
                     "sites; trace fewer functions with -l or -n",
    [LOSS_NO_SHADOW_STACK] =
        "threads had no shadow stack, because too many ran at once; their calls are recorded, but "
        "not repaired after longjmp or timed by --thresh",
    [LOSS_TOO_DEEP] =
        "of the calls went too deep for --thresh, --slower, --python or a secondary graph, and are left out",
    [LOSS_CATALOG_FULL] =
        "modules or notes found no room in shared memory, and went untraced; free some, or set "
        "FTRAIL_DIR",
    [LOSS_CONFINED_LOAD] = "library loads came after a seccomp filter, and those libraries were not traced",
    [LOSS_NOT_FOLLOWED] = "child programs were not followed",
    [LOSS_NOT_GROWN] =
        "bytes of rings found no room, because shared memory is full; free some, or set FTRAIL_DIR",
    [LOSS_RESUMED] = "calls came back from a switch of stacks that could not be followed, and -g, "
                     "--graph-notrace and --thresh have missed them",
    [LOSS_NAMESPACES] = "libraries were opened with dlmopen, and were not traced",
    [LOSS_OVERSIZED] = "events were lost, because their dynamic arrays passed the limit of 2 KB for a record",
    [LOSS_NOT_PROFILED] =
        "calls are missing from the function profile, because their library came later; switch "
        "function_profile_enabled off and on",
    [LOSS_NO_SNAPSHOT] = "of the calls of tracing_snapshot() found no snapshot buffer; write 1 to the file "
                         "snapshot first, or give record --max-snapshots",
    [LOSS_NOT_LOCKED] = "bytes were prefaulted but could not be locked; raise the limit (ulimit -l)",
    [LOSS_UNSEEN_SWITCH] =
        "switches of stacks showed only in the stack pointer; one away and back with no traced "
        "call between leaves no sign, so all self times are estimates",
    [LOSS_INFERRED] =
        "of the calls have inferred ends and no durations, because their callers may read "
        "return addresses (generated code, no unwind tables, a garbage collector, a sanitizer or "
        "-pg); --thresh, --slower and probes of the return miss them",
};

char *probe_stale_fields(const struct event_format *format)
{
    char *names = NULL;
    /* A span has a mark for each of its ends. */
    for (const char *at = format->head->flags & (EVENT_IS_PROBE | EVENT_IS_SPAN) ? format->print : "";
         (at = strstr(at, STALE_FIELDS_MARK));) {
        AUTO_FREE char *earlier = names;
        at += strlen(STALE_FIELDS_MARK);
        names =
            string_format("%s%s%.*s", earlier ? earlier : "", earlier ? ", " : "", (int)strcspn(at, "]"), at);
    }
    return names;
}

static void caveats_of_event(const struct symbols *symbols, size_t index, caveat_callback *say)
{
    const struct event_type *type = &symbols->events.items[index];
    const struct event_format *format = &type->format;
    bool differs = false;
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *other = &symbols->events.items[i].format;
        if (i != index && event_formats_share_name(format, other)) {
            /* Of the formats that share a name, only the first is reported. */
            differs = i > index && other->head->layout_key != format->head->layout_key;
            if (differs || i < index)
                break;
        }
    }
    if (differs && !event_is_dynamic(format)) {
        AUTO_FREE char *sentence =
            string_format("%s:%s is defined with different fields in different places; they are kept apart, "
                          "and a filter applies only to those that have its fields",
                          format->system, format->name);
        say(sentence);
    }
    AUTO_FREE char *stale = probe_stale_fields(format);
    /* A span's stale fields are its probes', which have been reported. */
    if (stale && !(format->head->flags & EVENT_IS_SPAN)) {
        AUTO_FREE char *shown = text_escape(stale);
        AUTO_FREE char *sentence =
            string_format("in %s:%s, %s may be stale: an optimising caller need not write memory that the "
                          "function does not read; C and C++ at -O0 have no such doubt",
                          format->system, format->name, shown);
        say(sentence);
    }
    if (type->print && type->print->not_understood) {
        AUTO_FREE char *sentence =
            string_format("the print format of %s:%s is not understood at '%s', so it shows %s; an "
                          "enumerator needs TRACE_DEFINE_ENUM and a unique name, and "
                          "functions and variables belong in TP_fast_assign",
                          format->system, format->name, type->print->not_understood,
                          type->print->text ? "that symbol as a number" : "the bare fields");
        say(sentence);
    }
}

static void caveats_of_steps(const struct symbols *symbols, caveat_callback *say)
{
    AUTO_FREE char *summary = steps_summary(&symbols->steps, LEVEL_COUNTED);
    if (!summary)
        return;
    AUTO_FREE char *sentence = string_format("%s; such calls have no records, and their time counts as their "
                                             "callers' own; naming one in -l or -g keeps it",
                                             summary);
    say(sentence);
}

void caveats_of_recording(const struct symbols *symbols, const uint64_t loss_counters[LOSS_COUNTER_ROOM],
                          caveat_callback *say)
{
    for (size_t i = 0; i < symbols->notes.count; i++)
        say(symbols->notes.items[i]);
    for (size_t i = 0; i < symbols->events.count; i++)
        caveats_of_event(symbols, i, say);
    caveats_of_steps(symbols, say);
    for (int counter = 0; counter < LOSS_COUNTER_COUNT; counter++) {
        if (loss_sentences[counter] && loss_counters[counter]) {
            AUTO_FREE char *sentence =
                string_format("%" PRIu64 " %s", loss_counters[counter], loss_sentences[counter]);
            say(sentence);
        }
    }
}

static void caveats_of_clock(const struct trace *trace, caveat_callback *say)
{
    const struct timeline *timeline = &trace->timeline;
    uint64_t suspended_ns = 0;
    for (size_t i = 0; i < timeline->epochs.count; i++)
        if (!trace_hides(trace, 0, timeline->epochs.items[i].from))
            suspended_ns += timeline->epochs.items[i].suspended_ns;
    AUTO_FREE char *suspend = string_format("the system was suspended for %.3f s, which times and durations "
                                            "leave out; the clock 'boot' counts it",
                                            (double)suspended_ns / NS_PER_S);
    if (suspended_ns)
        say(suspend);
    uint64_t before_jump_ns = timeline->jumps.count ? timeline->jumps.items[0].before.ns : 0;
    AUTO_FREE char *jump = string_format(
        "the " COUNTER_NAME " and the system's clock parted by %.3f s after %.6f, as in a suspend; the "
        "duration of a call that was "
        "open then is the " COUNTER_NAME "'s, and timestamps near it are estimates",
        (double)timeline->jumped_ns / NS_PER_S, (double)before_jump_ns / NS_PER_S);
    if (timeline->jumped_ns)
        say(jump);
    if (timeline->has_gone_back)
        say("the " COUNTER_NAME
            " went back during this recording, as after a suspend; later times and durations are "
            "wrong");
}

static void caveats_of_parts(const struct trace *trace, caveat_callback *say)
{
    AUTO_FREE char *missing = string_format(
        "%" PRIu64 " records of a recording lie between these files, and count as lost; is a file missing?",
        trace->missing);
    if (trace->missing)
        say(missing);
    size_t renumbered = 0;
    for (size_t i = 0; i < trace->recordings.count; i++)
        renumbered += trace->recordings.items[i].head.pid_offset != 0;
    AUTO_FREE char *pids = string_format("the pids and tids of %zu of the recordings clash with others, and "
                                         "have had a number added; 'ftrail info' gives it",
                                         renumbered);
    if (renumbered)
        say(pids);
    if (trace_mixes_switches(trace))
        say("only some of the recordings have sched_switch, so the others show no time off the CPU, and a "
            "profile does not split its totals");
}

void caveat_say_of_function(const struct symbols *symbols, uint32_t function, const char *before,
                            const char *after, caveat_callback *say)
{
    struct function_name name;
    if (!function || !symbols_name(symbols, function, &name))
        return;
    AUTO_FREE char *sentence = string_format("%s, such as that of %s, %s", before, name.text, after);
    say(sentence);
}

void caveats_of_content(const struct trace *trace, caveat_callback *say)
{
    caveats_of_parts(trace, say);
    caveats_of_clock(trace, say);
    caveats_of_recording(&trace->symbols, trace->end.loss_counters, say);
    shared_code_say_shown(&trace->symbols, say);
    results_say_caveats(&trace->symbols, say);
    call_values_say_caveats(&trace->symbols, say);
    if (!tracer_is_known(trace->info.tracer))
        say("this version of ftrail does not have the tracer that made the trace, so it may not show all of "
            "it");
}

/* Counts the files that are damaged, or else those that are cut short, and finds the first of them. */
static size_t find_faulty_files(const struct trace *trace, bool wants_damage, const struct trace **first)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->parts.count; i++)
        count += find_faulty_files(trace->parts.items[i], wants_damage, first);
    if (count || (wants_damage ? trace->source->first_damage == UINT64_MAX : trace->has_end))
        return count;
    *first = *first ? *first : trace;
    return 1;
}

char *caveat_of_file(const struct trace *trace)
{
    bool is_damaged = trace->source->first_damage != UINT64_MAX;
    const struct trace *file = NULL;
    size_t count = is_damaged || !trace->has_end ? find_faulty_files(trace, is_damaged, &file) : 0;
    if (!file)
        return NULL;
    AUTO_FREE char *others =
        count > 1 ? string_format(" (and so %s %zu more)", count == 2 ? "is" : "are", count - 1)
                  : string_copy("");
    if (is_damaged)
        return string_format("%s is damaged, first at byte %" PRIu64 "%s; every chunk that is whole was read",
                             file->name, file->source->first_damage, others);
    return string_format("%s is cut short, or still being recorded%s; it was read up to its last whole chunk",
                         file->name, others);
}

void caveats_of_trace(const struct trace *trace, caveat_callback *say)
{
    caveats_of_content(trace, say);
    AUTO_FREE char *sentence = caveat_of_file(trace);
    if (sentence)
        say(sentence);
}
