/* The answer of "ftrail why" as one JSON object. Every key is always there, with null for what is not known.
 */
#include "views/json.h"

#include "views/why/words.h"

#include <math.h>

static void add_mark(struct json *json, struct mark mark)
{
    json_text(json, "quality", quality_name(mark.quality));
    json_text(json, "reason", reasons_text(mark.reasons).text);
}

static void add_path(struct json *json, const struct paths *paths, uint32_t node)
{
    json_text(json, "function", paths_name(paths, node));
    struct path_nodes nodes = path_nodes_of(paths, node);
    json_open(json, "path", '[');
    for (size_t i = 0; i < nodes.all.count; i++)
        json_text(json, NULL, paths_name(paths, nodes.all.items[i]));
    json_close(json, ']');
    free(nodes.all.items);
}

static void add_culprits(struct json *json, const struct why *why, const struct cause *cause)
{
    static const char *const states[USE_COUNT] = {
        [USE_RUNNING] = "running", [USE_FAULTS] = "faults",  [USE_PREEMPTED] = "preempted",
        [USE_OVERSLEPT] = "sleep", [USE_SLEEP] = "sleep",    [USE_LOCK] = "lock",
        [USE_WAIT] = "wait",       [USE_SUSPENDED] = "wait", [USE_QUEUE] = "queue"};
    for (const struct culprit *culprit = cause->culprits; culprit < cause->culprits + cause->culprit_count;
         culprit++) {
        json_open(json, "culprit", '{');
        json_text(json, "thread", culprit->task.name);
        json_number(json, "tid", culprit->task.tid, true);
        json_literal(json, "has_peers", culprit->has_peers ? "true" : "false");
        add_path(json, &why->paths, culprit->node);
        json_text(json, "state", states[culprit->use]);
        json_text(json, "call", culprit->call ? culprit->call : "");
    }
    json_literal(json, "culprit", "null");
    for (size_t i = 0; i < cause->culprit_count; i++)
        json_close(json, '}');
}

static void add_cause(struct json *json, const struct why *why, const struct cause *cause)
{
    bool has_means = cause->slow_ns > 0;
    json_open(json, NULL, '{');
    json_text(json, "kind", cause_key(cause->kind));
    json_real(json, "share", cause->share);
    json_real(json, "preempted_share", cause->preempted_share);
    add_path(json, &why->paths, cause->node);
    json_literal(json, "has_other_paths", cause->has_other_paths ? "true" : "false");
    json_text(json, "rare_from", cause->turns_off_at ? paths_name(&why->paths, cause->turns_off_at) : "");
    json_text(json, "call", cause->call ? cause->call : "");
    json_number(json, "slow_calls", (uint64_t)round(cause->calls), !why->request.against.trace);
    if (has_means)
        json_real(json, "count", cause->slow_count);
    else
        json_literal(json, "count", "null");
    json_real(json, "typical_count", cause->typical_count);
    add_mark(json, share_mark(why, cause));
    add_culprits(json, why, cause);
    json_close(json, '}');
}

static void add_predictors(struct json *json, const struct predictors *predictors)
{
    json_open(json, "predictors", '[');
    for (size_t i = 0; i < predictors->all.count; i++) {
        const struct predictor *predictor = &predictors->all.items[i];
        json_open(json, NULL, '{');
        json_text(json, "field", predictor->field);
        json_text(json, "condition", predictor->condition);
        json_number(json, "slow", predictor->slow, true);
        json_number(json, "of_slow", predictors->slow, true);
        json_number(json, "other", predictor->others, true);
        json_number(json, "of_other", predictors->others, true);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_snapshots(struct json *json, const struct why_view *view)
{
    json_open(json, "snapshots", '[');
    for (size_t number = 0; number < view->snapshot_count; number++) {
        const struct why_snapshot *snapshot = &view->snapshots[number];
        json_open(json, NULL, '{');
        json_text(json, "file", snapshot->path);
        json_number(json, "duration_ns", snapshot->ns, true);
        json_number(json, "tid", snapshot->tid, true);
        AUTO_FREE char *summary = why_snapshot_summary(view->why, snapshot);
        json_text(json, "summary", summary);
        json_open(json, "causes", '[');
        for (size_t i = 0; snapshot->causes && i < snapshot->causes->all.count; i++)
            add_cause(json, view->why, &snapshot->causes->all.items[i]);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_worst(struct json *json, const struct why_view *view)
{
    const struct subject_call *worst = why_worst(view->why);
    if (!worst) {
        json_literal(json, "worst", "null");
        return;
    }
    AUTO_FREE char *command = command_for_worst(view);
    json_open(json, "worst", '{');
    json_number(json, "duration_ns",
                timeline_duration(&view->why->trace->timeline, worst->end - worst->start), true);
    json_number(json, "tid", worst->task.tid, true);
    json_text(json, "command", command);
    json_close(json, '}');
}

void why_print_json(const struct why_view *view, struct output *output)
{
    static const char *const verdicts[] = {[WHY_COMPARED] = "compared",
                                           [WHY_TOO_FEW_CALLS] = "too-few-calls",
                                           [WHY_NO_TAIL] = "no-tail",
                                           [WHY_NO_TYPICAL] = "no-typical-calls",
                                           [WHY_NOT_WHOLE] = "records-missing"};
    const struct why *why = view->why;
    bool is_against = why->request.against.trace;
    struct json json = {.output = output};
    json_open(&json, NULL, '{');
    json_text(&json, "function", why->name);
    json_text(&json, "verdict", verdicts[why->verdict]);
    json_number(&json, "calls", why->subjects.durations.count, true);
    json_number(&json, "old_calls", why->old_calls, is_against);
    json_number(&json, "slow_calls", why->slow_calls, !is_against);
    json_number(&json, "typical_ns", why->typical_ns, why->typical_ns && why->verdict != WHY_NO_TYPICAL);
    json_number(&json, "threshold_ns", why->threshold_ns, why->slow_calls);
    json_number(&json, "slow_ns", why->slow_ns, why->slow_ns);
    add_mark(&json, mark_of(FIGURE_DURATIONS, why->duration_reasons));
    json_open(&json, "causes", '[');
    for (size_t i = 0; i < why->causes.all.count; i++)
        add_cause(&json, why, &why->causes.all.items[i]);
    json_close(&json, ']');
    add_predictors(&json, &why->predictors);
    add_snapshots(&json, view);
    add_worst(&json, view);
    struct why_notes notes = why_notes_of(why);
    json_open(&json, "notes", '[');
    for (size_t i = 0; i < notes.all.count; i++)
        json_text(&json, NULL, notes.all.items[i]);
    json_close(&json, ']');
    why_notes_deinit(&notes);
    json_close(&json, '}');
}
