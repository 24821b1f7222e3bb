#include "control/control.h"

#include "base/text.h"
#include "collect/marker.h"
#include "collect/supervisor.h"
#include "collect/tracefs/instance.h"
#include "control/events.h"
#include "control/spans.h"
#include "event/builtin_events.h"
#include "event/event_rules.h"
#include "event/hist/variables.h"
#include "match/dynamic_events.h"
#include "match/events.h"
#include "shm/collector.h"
#include "shm/live_hists.h"
#include "shm/live_spans.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void control_defaults(struct settings *settings)
{
    settings_init(settings);
    tracers_init_settings(settings);
}

void control_init_draft(struct control *control)
{
    *control =
        (struct control){.settings = allocate_zeroed(1, sizeof *control->settings), .from_flags = true};
    control_defaults(control->settings);
}

int control_find_instance(const struct live_trail *live, struct span name)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        /* This pairs with the store of `version` in live_instance_store(). */
        uint32_t version = LOAD_ACQUIRE(live->trail.header->instances[index].version);
        const char *stored = trail_settings(&live->trail, index, version)->name;
        bool has_name =
            name.length && spans_equal(name, (struct span){stored, strnlen(stored, INSTANCE_NAME_BYTES)});
        if (version && (index == TOP_INSTANCE ? !name.length : has_name))
            return (int)index;
    }
    return -ENOENT;
}

int control_init(struct control *control, struct live_trail *live, struct span instance, bool change,
                 struct error *error)
{
    *control = (struct control){.live = live, .writer = (uint32_t)gettid()};
    live_await_closing(live);
    int result = change ? live_lock(live, error) : 0;
    control->is_locked = change && result == 0;
    if (control->is_locked) {
        /* Ctrl-C and Ctrl-Z must not stop the process halfway through a change. */
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &control->signal_mask);
    }
    int index = instance.length ? control_find_instance(live, instance) : TOP_INSTANCE;
    if (result == 0 && index < 0)
        result =
            FAIL(error, ENOENT, "live trail '%s' has no instance '%.*s'; 'ftrail get instances' lists them",
                 live->name, (int)min_u64(instance.length, 100), instance.start);
    if (result == 0)
        result = live_instance_open(live, (unsigned)index, &control->instance, error);
    if (result < 0) {
        control_deinit(control);
        return result;
    }
    control->settings = &control->instance->settings;
    if (!change)
        return 0;
    settings_copy(control->before = allocate_zeroed(1, sizeof *control->before), control->settings);
    /* The previous writer may have been killed halfway, so finish what it left undone. */
    live_instance_settle(control->instance);
    if (LOAD(live->trail.header->is_unannounced) && live_is_changeable(live))
        control_announce(control);
    return 0;
}

void control_deinit(struct control *control)
{
    if (control->catalog)
        symbols_deinit(control->catalog);
    free(control->catalog);
    free(control->top);
    free(control->before);
    if (!control->live)
        free(control->settings);
    live_instance_close(control->instance);
    if (control->is_locked) {
        live_unlock(control->live);
        pthread_sigmask(SIG_SETMASK, &control->signal_mask, NULL);
    }
    *control = (struct control){0};
}

const struct settings *control_top_settings(struct control *control)
{
    if (!control->instance || control->instance->index == TOP_INSTANCE)
        return control->settings;
    if (!control->top) {
        control->top = allocate_zeroed(1, sizeof *control->top);
        trail_read_settings(&control->live->trail, TOP_INSTANCE, control->top);
    }
    return control->top;
}

bool control_wants_event(const struct control *control, const struct event_format *format)
{
    bool is_wanted =
        settings_want_event(control->settings, format) || hists_generate(control->settings, format);
    AUTO_FREE struct settings *other = allocate_zeroed(1, sizeof *other);
    for (unsigned index = TOP_INSTANCE + 1; control->live && index < INSTANCE_LIMIT; index++)
        is_wanted |= trail_read_settings(&control->live->trail, index, other) && other->buffer.serial &&
                     (settings_want_event(other, format) || hists_generate(other, format));
    return is_wanted;
}

static void add_marker_event(struct symbols *catalog)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format = marker_trigger_format(buffer);
    symbols_add_format(catalog, &format);
}

struct symbols *control_catalog(struct control *control)
{
    if (!control->catalog) {
        control->catalog = allocate_zeroed(1, sizeof *control->catalog);
        if (control->live)
            symbols_load(control->catalog, &control->live->trail);
        builtin_events_add(control->catalog);
        dynamic_events_add(control->catalog, control_top_settings(control), !control->from_flags);
        add_marker_event(control->catalog);
    }
    return control->catalog;
}

bool control_keeps_unmatched(const struct control *control)
{
    return control->from_flags || !LOAD(control->live->trail.header->loss_counters[PROCESSES_JOINED]);
}

void control_log(struct control *control, const char *file, const struct error *error, const char *command)
{
    struct instance_head *head = control->instance->head;
    char *entry = head->error_log[FETCH_ADD(head->errors, 1) % ERROR_LOG_ENTRIES];
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    const char *parser = error->reason && error->source ? error->source : "event filter parse error";
    AUTO_FREE char *heading = string_format("%.100s: error: %.400s", error->reason ? parser : file,
                                            error->reason ? error->reason : error->text);
    AUTO_FREE char *safe = text_escape(heading);
    struct error shown = *error;
    if (!error->reason && command)
        error_point(&shown, "", (struct span){command, strcspn(command, "\n")}, 0);
    AUTO_FREE char *pointer = shown.reason ? string_format("  Command: %s\n%*s^\n", shown.subject,
                                                           (int)(strlen("  Command: ") + shown.caret), "")
                                           : string_copy("");
    snprintf(entry, ERROR_LOG_ENTRY_BYTES, "[%5" PRIu64 ".%06" PRIu64 "] %.600s\n%s", now / NS_PER_S,
             now % NS_PER_S / NS_PER_US, safe, pointer);
}

static void note_shortfall(struct control *control, const struct error *reason)
{
    control_log(control, "ftrail", reason, NULL);
    if (control->shortfall && !control->shortfall->text[0])
        error_format(control->shortfall, "the change is stored, but not in force everywhere: %.900s",
                     reason->text);
    else if (control->warn)
        control->warn(reason->text);
}

static void report_lagging_process(void *context, uint32_t pid, enum lag lag)
{
    static const char *const reasons[] = {
        [LAG_NO_ANSWER] = "did not answer: it is stopped or hung, and will catch up when it runs",
        [LAG_FROZEN] =
            "is frozen: it has confined itself or could not start a thread, and keeps its settings",
        [LAG_NO_RINGS] = "cannot map the rings, and drops its records; choose a smaller buffer_size_kb",
        [LAG_NO_MEMORY] = "has no memory for the change, and tries again at the next; raise its limits",
        [LAG_NO_PATCHES] = "cannot make its code writable, and keeps the functions that it had",
        [LAG_NEEDS_STOP] = "misses a USDT probe until 'ftrail attach' has stopped it to write the jump",
    };
    struct control *control = context;
    struct error error;
    error_format(&error, "process %u %s", pid, reasons[lag]);
    note_shortfall(control, &error);
}

void control_announce(struct control *control)
{
    live_announce(control->live, report_lagging_process, control);
}

static int switch_events_of(struct control *control, const struct tracer *tracer, bool on,
                            struct error *error)
{
    return tracer->events ? events_enable(control, LISTENER_RINGS, span_of(tracer->events), on, error) : 0;
}

int control_set_tracer(struct control *control, const struct tracer *tracer, struct error *error)
{
    struct settings *settings = control->settings;
    const struct tracer *old = tracer_of(settings);
    bool needs_spare = tracer_has(tracer->traits, TRAIT_KEEPS_MAX_LATENCY);
    if (needs_spare != tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY) &&
        !settings_take_snapshots(settings))
        settings->spare_buffers = needs_spare;
    settings->tracer = tracer->traits;
    if (tracers_share_state(old, tracer))
        return 0;
    if (old->stop)
        old->stop(settings);
    if (tracer->start)
        tracer->start(settings);
    if (tracer->resets_max_latency)
        control_set_latency(control, 0);
    int result = switch_events_of(control, old, false, error);
    return result < 0 ? result : switch_events_of(control, tracer, true, error);
}

void control_set_latency(struct control *control, uint64_t ns)
{
    control->effects.sets_latency = true;
    control->effects.latency_ns = ns;
    /* Each process skips the calls that are shorter than its copy of the value, so it must be told. */
    control->settings->latency_resets += settings_triggers_for(control->settings, TRIGGER_WORST) != 0;
}

static void apply_latency(struct effects *effects, struct live_instance *instance)
{
    if (effects->sets_latency)
        STORE(instance->head->max_latency_ns, effects->latency_ns);
    effects->sets_latency = false;
}

static void apply_to_snapshot(const struct effects *effects, struct live_instance *instance)
{
    struct trigger_context context = live_instance_trigger_context(instance);
    /* Viewing the snapshot replaces the tracer with the one that the snapshot was taken under. */
    struct tracer_traits tracer = instance->settings.tracer;
    if (effects->takes_snapshot)
        snapshot_take(&context, SNAPSHOT_NUMBERED,
                      &(struct snapshot_note){.time = live_instance_now(instance), .cpu = CPU_UNKNOWN});
    if (effects->clears_snapshot && live_is_changeable(instance->live) && live_instance_view(instance, true))
        live_instance_clear(instance, ALL_CPUS);
    instance->settings.tracer = tracer;
    live_instance_view(instance, false);
}

static void apply_effects(struct effects *effects, struct live_instance *instance)
{
    struct instance_head *head = instance->head;
    if (effects->masks_cpus) {
        uint64_t any = 0;
        for (size_t word = 0; word < COUNT_OF(effects->excluded_cpus); word++)
            any |= head->excluded_cpus[word] = effects->excluded_cpus[word];
        STORE(head->excludes_cpus, any != 0);
        instance_update_cursors(head, &instance->buffers);
    }
    apply_latency(effects, instance);
    FOR_EACH_SLOT (slot, effects->switched_targets & settings_triggers(&instance->settings))
        instance_switch_events(head, slot_bit(slot), instance->settings.triggers[slot].target_starts_on);
    if (effects->switches)
        live_instance_switch(instance, effects->on);
}

static bool hooks_everything(const struct settings *settings)
{
    return settings_trace_functions(settings) && !settings->globs[GLOBS_FILTER][0] &&
           !(settings->tracer.calls == CALLS_AS_GRAPH && settings->globs[GLOBS_GRAPH_FUNCTION][0]);
}

static int check_other_users(const struct control *control, struct error *error)
{
    if (tracer_of(control->settings) != tracer_of(control->before) &&
        live_is_claimed(control->live, control->instance->index, CLAIM_PIPE))
        return FAIL(error, EBUSY,
                    "the tracer cannot change while trace_pipe is being read; end that reader first");
    AUTO_FREE struct settings *other = allocate_zeroed(1, sizeof *other);
    for (unsigned index = 0; index < INSTANCE_LIMIT && settings_must_be_primary(control->settings); index++)
        if (index != control->instance->index && trail_read_settings(&control->live->trail, index, other) &&
            settings_must_be_primary(other))
            return FAIL(
                error, EBUSY,
                "one instance at a time can use lockhold, slower, worst, usage, the function profile, "
                "arguments, python or a budget, and %s%s does; switch that off first",
                index == TOP_INSTANCE ? "the top one" : "instances/", other->name);
    return 0;
}

int control_check(const struct settings *settings, struct error *error)
{
    bool keeps_max_latency = tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY);
    if (keeps_max_latency && (settings_take_snapshots(settings) || settings->max_snapshots))
        return FAIL(
            error, EBUSY,
            "the tracer %s keeps its trace in the snapshot buffer; do without snapshots, slower and worst",
            tracer_of(settings)->name);
    int result = tracers_check(settings, error);
    if (result < 0)
        return result;
    bool times_calls = keeps_max_latency ||
                       (settings->thresh_ns && !tracer_has(settings->tracer, TRAIT_OWNS_THRESH)) ||
                       (settings->function_triggers & TIMING_TRIGGERS);
    if (times_calls && settings->clock == TRACE_CLOCK_COUNTER)
        return FAIL(
            error, EINVAL,
            "the clock 'counter' cannot time calls for --thresh, slower, worst, usage or a latency tracer; "
            "choose another clock");
    if (settings_have_spans(settings) && settings->clock == TRACE_CLOCK_COUNTER)
        return FAIL(error, EINVAL, "the clock 'counter' cannot time spans; choose another clock");
    return collectors_check(settings, tracer_collector_of(settings), error);
}

/* Stores the settings, and waits for every process to apply them. */
static int put_in_force(struct control *control, struct error *error)
{
    struct live_instance *instance = control->instance;
    struct settings *settings = control->settings;
    const struct settings *before = control->before;
    settings->thresh_ticks = settings->thresh_ns == before->thresh_ns ? before->thresh_ticks : 0;
    /* The times of open spans mean nothing on another clock. */
    for (size_t slot = 0; slot < SPAN_LIMIT && settings->clock != before->clock; slot++)
        settings->span_tables[slot].offset = 0;
    spans_publish_ends(control, &control->live->trail);
    int result = live_spans_create(control->live, settings, error);
    if (result == 0 && (result = live_hists_create(instance, error)) == 0 &&
        (result = live_instance_store_with_buffers(instance, before, error)) < 0)
        live_hists_free(control->live, settings, before);
    if (result < 0) {
        live_spans_free(control->live, settings, before);
        return result;
    }
    apply_latency(&control->effects, instance);
    if (control->warn && hooks_everything(settings) && !hooks_everything(before) &&
        live_count_processes(control->live))
        control->warn(
            "every function of the running programs is now traced, which can slow them several times; "
            "set_ftrace_filter or set_graph_function narrows that");
    collectors_prepare_signatures(instance);
    control_announce(control);
    live_instance_settle(instance);
    if (settings->profile.offset != before->profile.offset && before->profile.offset)
        live_free_extent(control->live, before->profile.offset, profile_bytes(before->profile));
    live_spans_free(control->live, before, settings);
    collector_await(control->live, instance->index);
    live_hists_free(control->live, before, settings);
    if (tracer_of(settings) != tracer_of(before))
        live_instance_change_tracer(instance, before->tracer);
    return 0;
}

static int change_settings(struct control *control, struct error *error)
{
    if (!live_is_changeable(control->live))
        return FAIL(error, EPERM,
                    "live trail '%s' belongs to a recording, whose settings cannot change; use 'ftrail run'",
                    control->live->name);
    int result = control_check(control->settings, error);
    if (result < 0 || (result = check_other_users(control, error)) < 0)
        return result;
    collector_stop(control->instance, COLLECTOR_OF_TRACER);
    return put_in_force(control, error);
}

/* Starts and ends collectors to suit the settings. The settings stay stored even if that fails. */
static void update_collectors(struct control *control, bool has_changed)
{
    struct error warning;
    struct error error;
    bool had_collector = collector_pid(control->live, control->instance->index, COLLECTOR_OF_EVENTS);
    if (collectors_update(control->instance, tracer_collector_of(control->settings), &warning, &error) < 0) {
        if (has_changed || !had_collector || control->shortfall)
            note_shortfall(control, &error);
    } else if (warning.text[0] && (has_changed || !had_collector)) {
        control_log(control, "ftrail", &warning, NULL);
        if (control->warn)
            control->warn(warning.text);
    }
}

int control_commit(struct control *control, struct error *error)
{
    bool differs = !settings_equal(control->settings, control->before);
    int result = differs ? change_settings(control, error) : 0;
    if (result < 0)
        settings_copy(control->settings, control->before);
    if (live_is_changeable(control->live))
        update_collectors(control, differs && result == 0);
    if (result < 0)
        return result;
    apply_to_snapshot(&control->effects, control->instance);
    if (control->effects.clears)
        live_instance_clear(control->instance, control->effects.cleared_cpu);
    FOR_EACH_SLOT (slot,
                   control->effects.cleared_hists & settings_triggers_for(control->settings, TRIGGER_HIST))
        result = result < 0 ? result : live_hist_clear(control->instance, slot, error);
    apply_effects(&control->effects, control->instance);
    control->effects = (struct effects){0};
    settings_copy(control->before, control->settings);
    return result;
}

int control_commit_strictly(struct control *control, bool confirms, struct error *error)
{
    struct error shortfall = {0};
    bool differs = !settings_equal(control->settings, control->before);
    control->shortfall = differs || confirms ? &shortfall : NULL;
    if (!differs && confirms && live_is_changeable(control->live) && live_has_stragglers(control->live))
        control_announce(control);
    int result = control_commit(control, error);
    control->shortfall = NULL;
    return result == 0 && shortfall.text[0] ? FAIL(error, EINPROGRESS, "%s", shortfall.text) : result;
}

/* A trail that can change lists ftrail's own events from the start. Any other lists each when it is used. */
static void builtin_events_publish(const struct live_instance *instance)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    for (enum builtin_event event = 0; event < BUILTIN_COUNT && live_is_changeable(instance->live); event++) {
        struct event_format format = builtin_format(event, buffer);
        trail_publish_event(&instance->live->trail, format.head, format.size);
    }
}

int control_prepare_counters(struct live_trail *live, struct error *error)
{
    int failure = posix_fallocate(live->fd, TRAIL_COUNTERS_OFFSET, COUNTER_ROWS * sizeof(counter_row));
    return failure ? live_fail_for_room(live, -failure, COUNTER_ROWS * sizeof(counter_row), error) : 0;
}

int control_create_trail(struct control *draft, struct live_trail *live, const char *name, enum trail_use use,
                         struct error *error)
{
    int result = control_check(draft->settings, error);
    if (result < 0 || (result = live_create(live, name, draft->settings, use, error)) < 0)
        return result;
    struct live_instance *top;
    result = live_instance_open(live, TOP_INSTANCE, &top, error);
    if (result < 0) {
        live_close(live);
        return result;
    }
    apply_effects(&draft->effects, top);
    builtin_events_publish(top);
    spans_publish_ends(draft, &live->trail);
    kernel_instances_sweep();
    struct error warning = {0};
    if (top->settings.events[LISTENER_COUNTERS].enabled[0])
        result = control_prepare_counters(live, error);
    /* A collector that is only slow will catch up. */
    if (result == 0 && (result = collectors_update(top, tracer_collector_of(&top->settings), &warning,
                                                   error)) == -EINPROGRESS) {
        warning = *error;
        result = 0;
    }
    if (result < 0) {
        collectors_stop(top);
        live_remove(name, &(struct error){0});
    } else if (warning.text[0] && draft->warn) {
        draft->warn(warning.text);
    }
    live_instance_close(top);
    if (result < 0)
        live_close(live);
    return result;
}
