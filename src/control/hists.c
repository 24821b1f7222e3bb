#include "control/hists.h"

#include "base/text.h"
#include "control/hist_check.h"
#include "control/late_events.h"
#include "control/triggers.h"
#include "event/hist/normal_form.h"
#include "event/hist/print.h"

#include <errno.h>
#include <string.h>

bool is_hist_command(const char *command)
{
    command += *command == '!';
    return strncmp(command, "hist", strlen("hist")) == 0 && !is_word_character(command[strlen("hist")]);
}

static uint64_t hists_in(const struct settings *settings, uint64_t slots)
{
    return slots & settings_triggers_for(settings, TRIGGER_HIST);
}

/* Cuts the line into the trigger and its filter, and drops the state that ends a line of the listing. */
static struct span split_command(char *line, const char **filter)
{
    static const char *const states[] = {" [active]", " [paused]"};
    size_t length = strlen(line);
    for (size_t i = 0; i <= COUNT_OF(states); i++) {
        while (length && is_blank(line[length - 1]))
            line[--length] = '\0';
        if (i < COUNT_OF(states) && length > strlen(states[i]) &&
            !strcmp(line + length - strlen(states[i]), states[i]))
            line[length -= strlen(states[i])] = '\0';
    }
    size_t end = 0;
    while (line[end] &&
           !(is_blank(line[end]) && !strncmp(line + end + 1, "if", 2) && !is_word_character(line[end + 3])))
        end++;
    *filter = line[end] ? line + end + 3 + strspn(line + end + 3, BLANKS) : NULL;
    return (struct span){line, end};
}

static bool has_identity(const struct settings *settings, unsigned slot, const struct hist_definition *wanted)
{
    AUTO_FREE struct hist_definition *other = allocate_zeroed(1, sizeof *other);
    if (hist_definition_of(settings, slot, other) < 0)
        return false;
    AUTO_FREE char *first = hist_identity(other);
    AUTO_FREE char *second = hist_identity(wanted);
    return strcmp(first, second) == 0;
}

static int find_same(const struct hist_request *request)
{
    const struct settings *settings = request->control->settings;
    FOR_EACH_SLOT (slot, hists_in(settings, triggers_on(settings, request->pattern)))
        if (strcmp(settings->trigger_texts[slot].filter, request->filter) == 0 &&
            has_identity(settings, slot, &request->definition))
            return (int)slot;
    return -ENOENT;
}

/* The triggers, among `readers`, that read a variable of those in `slots`. */
static uint64_t readers_of(const struct settings *settings, uint64_t slots, uint64_t readers)
{
    uint64_t found = 0;
    FOR_EACH_SLOT (slot, hists_in(settings, readers))
        found |= hist_sources_of(settings, slot) & slots ? slot_bit(slot) : 0;
    return found;
}

static void remove_text(struct settings *settings, unsigned slot)
{
    struct span text = settings_hist_text(settings, slot);
    char *line = settings->hist_texts + (text.start - settings->hist_texts) - 1;
    if (text.length)
        memmove(line, text.start + text.length + 1, strlen(text.start + text.length + 1) + 1);
}

/* The triggers that only kept fields for these go with them. */
static int remove_hists(struct control *control, uint64_t slots, struct error *error)
{
    struct settings *settings = control->settings;
    AUTO_FREE struct hist_definition *definition = allocate_zeroed(1, sizeof *definition);
    uint64_t sources = 0;
    FOR_EACH_SLOT (slot, slots)
        sources |= hist_sources_of(settings, slot);
    FOR_EACH_SLOT (slot, sources)
        if (hist_definition_of(settings, slot, definition) == 0 && hist_keeps_field(definition) &&
            !readers_of(settings, slot_bit(slot), ~slots))
            slots |= slot_bit(slot);
    int result = 0;
    FOR_EACH_SLOT (slot, slots) {
        remove_text(settings, slot);
        result = result < 0 ? result : remove_trigger(control, slot, error);
    }
    return result;
}

static int remove_hist(const struct hist_request *request, int slot)
{
    struct control *control = request->control;
    const struct settings *settings = control->settings;
    if (slot < 0) {
        if (control->warn && hists_in(settings, triggers_on(settings, request->pattern)))
            control->warn(
                "no hist trigger was removed: its keys, values, variables, sort, actions and filter must "
                "be those that the file trigger lists");
        return 0;
    }
    uint64_t readers = readers_of(settings, slot_bit(slot), UINT64_MAX);
    if (readers)
        return FAIL(request->error, EBUSY,
                    "a hist trigger of %.100s reads a variable of this one; remove that first",
                    settings->trigger_texts[__builtin_ctzll(readers)].subject);
    return remove_hists(control, slot_bit(slot), request->error);
}

int hists_truncate(struct control *control, struct span pattern, struct error *error)
{
    const struct settings *settings = control->settings;
    uint64_t own = triggers_on(settings, pattern);
    int result = 0;
    FOR_EACH_SLOT (slot, own)
        if (result == 0 && action_switches_hists(settings->triggers[slot].action))
            result = remove_trigger(control, slot, error);
    own = hists_in(settings, own);
    return result < 0 || readers_of(settings, own, ~own) ? result : remove_hists(control, own, error);
}

static int change_state(const struct hist_request *request, unsigned slot)
{
    const struct hist_definition *definition = &request->definition;
    struct control *control = request->control;
    bool is_old =
        control->before && control->before->triggers[slot].id == control->settings->triggers[slot].id;
    if (definition->pauses || definition->continues) {
        control->settings->triggers[slot].target_starts_on = !definition->pauses;
        control->effects.switched_targets |= slot_bit(slot);
    }
    control->effects.cleared_hists |= definition->clears ? slot_bit(slot) : 0;
    /* A flag may repeat what an earlier command has left in the trail, and the table then goes on. */
    if (definition->pauses || definition->continues || definition->clears || (control->from_flags && is_old))
        return 0;
    return hist_request_refuse(request, EEXIST, request->text.start, "Hist trigger already exists",
                               "add :clear to empty its table");
}

/* Returns the slot of a trigger whose table has this one's name, or -ENOENT. */
static int find_named(const struct hist_request *request, struct hist_definition *other)
{
    const struct settings *settings = request->control->settings;
    FOR_EACH_SLOT (slot, hists_in(settings, request->definition.name.length ? UINT64_MAX : 0))
        if (hist_definition_of(settings, slot, other) == 0 &&
            spans_equal(other->name, request->definition.name))
            return (int)slot;
    return -ENOENT;
}

/* Every clock of ftrail's but `counter` is the same on all CPUs, so `global` is met by any of those. */
static int choose_clock(const struct hist_request *request)
{
    struct settings *settings = request->control->settings;
    struct span name = request->definition.clock.length ? request->definition.clock : span_of("global");
    uint32_t clock = 0;
    while (clock < TRACE_CLOCK_COUNT && !span_is(name, trace_clock_name(clock)))
        clock++;
    if (clock == TRACE_CLOCK_COUNT)
        return hist_request_refuse(request, EINVAL, name.start, "Couldn't set trace_clock",
                                   "'ftrail get trace_clock' lists the clocks");
    if (hist_uses_field(&request->definition, HIST_TIMESTAMP) &&
        (clock != TRACE_CLOCK_GLOBAL || settings->clock == TRACE_CLOCK_COUNTER))
        settings->clock = clock;
    return 0;
}

static uint16_t needs_of(const struct hist_definition *definition)
{
    bool names_code = hist_uses_field(definition, HIST_STACKTRACE) ||
                      hist_uses_modifier(definition, MODIFIER_SYM) ||
                      hist_uses_modifier(definition, MODIFIER_SYM_OFFSET) ||
                      hist_uses_modifier(definition, MODIFIER_STACKTRACE);
    return (names_code ? HIST_NEEDS_NAMES : 0) |
           (hist_uses_field(definition, HIST_TIMESTAMP) ? HIST_NEEDS_TIME : 0) |
           (hist_action_doing(definition, DEED_SNAPSHOT) ? HIST_NEEDS_SNAPSHOTS : 0);
}

static int store(const struct hist_request *request, struct hist_place place)
{
    struct settings *settings = request->control->settings;
    AUTO_FREE char *text = hist_normal_form(&request->definition);
    AUTO_FREE struct hist_definition *again = allocate_zeroed(1, sizeof *again);
    struct hist_failure failure;
    if (hist_parse(again, span_of(text), &failure) < 0)
        return hist_request_refuse(request, EINVAL, request->text.start, failure.reason, failure.advice);
    size_t used = strlen(settings->hist_texts);
    if (used + strlen(text) + 2 >= HIST_TEXTS_BYTES)
        return FAIL(request->error, ENOSPC,
                    "an instance's hist triggers may take %zu KB of text; remove one first",
                    HIST_TEXTS_BYTES / KB);
    struct parsed_trigger parsed = {.trigger = {.action = TRIGGER_HIST, .count = TRIGGER_UNLIMITED}};
    int result =
        add_trigger(request->control, false, request->pattern, &parsed, request->filter, request->error);
    FOR_EACH_SLOT (slot, result < 0 ? 0 : settings->event_triggers) {
        if (settings->triggers[slot].id != settings->last_trigger_id)
            continue;
        settings->triggers[slot].target_starts_on = !request->definition.pauses;
        place.table = place.table ? place.table : settings->last_trigger_id;
        settings->hists[slot] = place;
        sprintf(settings->hist_texts + used, "%c%s\n", slot_mark(slot), text);
    }
    if ((place.needs & HIST_NEEDS_SNAPSHOTS) && !settings->spare_buffers)
        settings->spare_buffers = 1;
    return result;
}

static int add_hist(struct hist_request *request);

/* The new trigger has the keys, the size and the filter of the one that it stands beside. */
static int add_field_keeper(const struct hist_request *request, const struct hist_findings *findings)
{
    const struct settings *settings = request->control->settings;
    AUTO_FREE struct hist_request *keeper = allocate_zeroed(1, sizeof *keeper);
    hist_definition_of(settings, findings->keeper_model, &keeper->definition);
    char keys[HIST_MAX_TEXT_BYTES] = "";
    for (size_t i = 0; i < keeper->definition.key_count; i++) {
        AUTO_FREE char *key = hist_term_text(&keeper->definition, keeper->definition.keys[i]);
        text_append(keys, sizeof keys, ",", key);
    }
    struct span name = findings->unkept_field;
    AUTO_FREE char *text =
        string_format("hist:keys=%s:" FIELD_VARIABLE_PREFIX "%.*s=%.*s:size=%u", keys, (int)name.length,
                      name.start, (int)name.length, name.start, keeper->definition.size);
    const struct trigger_text *model = &settings->trigger_texts[findings->keeper_model];
    keeper->control = request->control;
    keeper->pattern = span_of(model->subject);
    keeper->text = span_of(text);
    keeper->filter = model->filter;
    keeper->error = &(struct error){0};
    return hist_parse(&keeper->definition, keeper->text, &(struct hist_failure){0}) < 0 ? -EINVAL
                                                                                        : add_hist(keeper);
}

static int add_hist(struct hist_request *request)
{
    struct control *control = request->control;
    struct hist_definition *definition = &request->definition;
    if (definition->continues || definition->clears)
        return hist_request_refuse(request, ENOENT, request->text.start,
                                   "Can't clear or continue a nonexistent hist trigger",
                                   "give the keys, values, sort and filter that the file trigger lists");
    AUTO_FREE struct hist_definition *first = allocate_zeroed(1, sizeof *first);
    int named = find_named(request, first);
    struct hist_findings findings;
    int result = hist_check(request, named, &findings);
    /* If the other event lacks the field too, the last check is there to word the refusal. */
    for (bool has_added = true; result < 0 && findings.unkept_field.length && has_added;) {
        has_added = add_field_keeper(request, &findings) == 0;
        result = hist_check(request, named, &findings);
    }
    if (result < 0 || (result = choose_clock(request)) < 0)
        return result;
    if (named >= 0 &&
        (!findings.fits_named_table || !has_identity(control->settings, (unsigned)named, definition)))
        return hist_request_refuse(
            request, EINVAL, definition->name.start,
            "Named hist trigger doesn't match existing named trigger (includes variables)",
            "triggers that share a table need fields of the same names and types");
    if (named >= 0) {
        definition->size = first->size;
        return store(request, control->settings->hists[named]);
    }
    struct hist_place place = {.needs = needs_of(definition)};
    hist_plan_place(&place, definition, findings.wide_cells, live_count_cpus());
    return store(request, place);
}

/* The new trigger may also have made a synthetic event late, so all triggers and spans are looked at. */
static int check_order_of_events(const struct hist_request *request)
{
    const char *late;
    const char *timely;
    struct span span;
    AUTO_FREE char *advice = NULL;
    if (late_event_shares_variable(request->control, &late, &timely))
        advice = string_format(
            "%.100s is fired from outside the program, some milliseconds late, so a variable would pair it "
            "with the "
            "wrong hit of %.100s; use two of the program's events, or two of the scheduler's or the kernel's",
            late, timely);
    else if (late_event_is_in_span(request->control, &span))
        advice = string_format(
            "it would generate an end of the span %.*s from outside the program, where no span is timed",
            (int)span.length, span.start);
    return advice ? hist_request_refuse(request, EINVAL, request->text.start, "Events arrive out of order",
                                        advice)
                  : 0;
}

int hists_write(struct control *control, struct span pattern, const char *command, struct error *error)
{
    bool removes = *command == '!';
    AUTO_FREE char *line = string_copy(command + removes);
    AUTO_FREE struct hist_request *request = allocate_zeroed(1, sizeof *request);
    request->control = control;
    request->pattern = pattern;
    request->error = error;
    request->text = split_command(line, &request->filter);
    if (request->filter && !*request->filter)
        return FAIL(error, EINVAL, "a filter must follow the 'if'");
    request->filter = request->filter ? request->filter : "";
    struct hist_failure failure;
    if (hist_parse(&request->definition, request->text, &failure) < 0)
        return hist_request_refuse(request, EINVAL, failure.at, failure.reason, failure.advice);
    int slot = find_same(request);
    if (removes)
        return remove_hist(request, slot);
    if (slot >= 0)
        return change_state(request, (unsigned)slot);
    int result = triggers_check_filter(control, pattern, request->filter, error);
    if (result < 0 || (result = add_hist(request)) < 0)
        return result;
    return check_order_of_events(request);
}

void hists_print(const struct control *control, uint64_t slots, FILE *out)
{
    const struct settings *settings = control->settings;
    FOR_EACH_OLDEST_FIRST(slot, settings, hists_in(settings, slots))
    hist_print_trigger(settings_hist_text(settings, slot), span_of(settings->trigger_texts[slot].filter),
                       !instance_has_switched_on(control->instance->head, slot_bit(slot)), out);
}

void hists_print_misfits(struct control *control, uint64_t slots, const struct event_format *format,
                         FILE *out)
{
    const struct settings *settings = control->settings;
    AUTO_FREE struct hist_definition *definition = allocate_zeroed(1, sizeof *definition);
    AUTO_FREE struct hist_compilation *compilation = allocate_zeroed(1, sizeof *compilation);
    compilation->format = format;
    compilation->synthetic_events = control_top_settings(control)->synthetic_events;
    FOR_EACH_OLDEST_FIRST(slot, settings, hists_in(settings, slots))
    {
        compilation->scope = (struct hist_scope){settings, definition, settings->triggers[slot].id};
        if (hist_definition_of(settings, slot, definition) < 0 || hist_compile(compilation) == 0)
            continue;
        fprintf(out, "# not applied to this event (%s): ", compilation->failure.reason);
        hists_print(control, slot_bit(slot), out);
    }
}
