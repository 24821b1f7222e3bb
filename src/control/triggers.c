#include "control/triggers.h"

#include "base/text.h"
#include "control/command_exceptions.h"
#include "control/events.h"
#include "control/hists.h"
#include "event/event_rules.h"
#include "event/function_choice.h"
#include "event/hist/variables.h"
#include "event/span/definition.h"
#include "match/events.h"
#include "match/unmatched.h"
#include "read/filter_refusal.h"
#include "read/matching.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* A format that has only a system and a name, which is all that patterns and rules look at. */
struct named_event {
    struct event_format format;
    char text[sizeof((struct trigger_text *)0)->subject];
};

static const struct event_format *name_event(struct named_event *named, struct span system_and_name)
{
    static const struct catalog_event plain;
    snprintf(named->text, sizeof named->text, "%.*s", (int)system_and_name.length, system_and_name.start);
    char *name = named->text;
    const char *system = strsep(&name, ":");
    named->format = (struct event_format){.head = &plain, .system = system, .name = name ? name : ""};
    return &named->format;
}

static uint64_t peers_of(const struct settings *settings, const char *target)
{
    struct named_event named;
    return *target ? triggers_switching_event(settings, name_event(&named, span_of(target))) : 0;
}

uint64_t triggers_on(const struct settings *settings, struct span pattern)
{
    struct named_event named;
    uint64_t slots = triggers_of_event(settings, name_event(&named, pattern));
    FOR_EACH_SLOT (slot, settings->event_triggers)
        slots |= span_is(pattern, settings->trigger_texts[slot].subject) ? slot_bit(slot) : 0;
    return slots;
}

static void link_peers(struct settings *settings)
{
    FOR_EACH_SLOT (slot, settings_triggers(settings)) {
        struct span target = span_of(settings->trigger_texts[slot].target);
        size_t colon = span_find(target, ':');
        settings->triggers[slot].peers =
            action_switches_hists(settings->triggers[slot].action) && colon < target.length
                ? hists_of_event(settings, (struct span){target.start, colon}, span_after(target, colon + 1))
                : peers_of(settings, target.start);
    }
}

static bool is_target_on(const struct control *control, const char *target)
{
    const struct settings *settings = control->settings;
    FOR_EACH_SLOT (slot, peers_of(settings, target)) {
        bool is_armed = control->before && control->before->triggers[slot].id == settings->triggers[slot].id;
        return is_armed && !(control->effects.switched_targets & slot_bit(slot))
                   ? instance_has_switched_on(control->instance->head, slot_bit(slot))
                   : settings->triggers[slot].target_starts_on;
    }
    struct named_event named;
    return rules_enable(&settings->events[LISTENER_RINGS], name_event(&named, span_of(target)));
}

void triggers_note_switch(struct control *control, struct span pattern, bool on)
{
    struct settings *settings = control->settings;
    FOR_EACH_SLOT (slot, settings_triggers(settings)) {
        struct named_event named;
        if (action_switches_event(settings->triggers[slot].action) &&
            pattern_selects(pattern, name_event(&named, span_of(settings->trigger_texts[slot].target)))) {
            settings->triggers[slot].target_starts_on = on;
            control->effects.switched_targets |= slot_bit(slot);
        }
    }
}

/* An event that the trigger has switched keeps its state, which moves into the event rules. */
int remove_trigger(struct control *control, unsigned slot, struct error *error)
{
    struct settings *settings = control->settings;
    const char *target =
        action_switches_event(settings->triggers[slot].action) ? settings->trigger_texts[slot].target : "";
    bool was_on = *target && is_target_on(control, target);
    command_clear_exceptions(settings, slot);
    settings->function_triggers &= ~slot_bit(slot);
    settings->event_triggers &= ~slot_bit(slot);
    link_peers(settings);
    return *target && !peers_of(settings, target)
               ? events_enable(control, LISTENER_RINGS, span_of(target), was_on, error)
               : 0;
}

/*
 * Finds the free slot whose last trigger is the oldest. A shadow stack's frame, or a process with old
 * settings, may still refer to a more recent one.
 */
static int find_free_slot(const struct settings *settings, uint32_t action, struct error *error)
{
    bool times = action >= TRIGGER_SLOWER;
    int found = -1;
    FOR_EACH_SLOT (slot, (times ? TIMING_TRIGGERS : ~TIMING_TRIGGERS) & ~settings_triggers(settings))
        found = found < 0 || settings->triggers[slot].id < settings->triggers[found].id ? (int)slot : found;
    return found >= 0 ? found
                      : FAIL(error, ENOSPC, "there is room for %d %s; remove one first, or use a glob",
                             times ? TIMING_TRIGGER_LIMIT : TRIGGER_LIMIT - TIMING_TRIGGER_LIMIT,
                             times ? "commands that time calls" : "triggers");
}

int add_trigger(struct control *control, bool on_function, struct span subject,
                const struct parsed_trigger *parsed, const char *filter, struct error *error)
{
    struct settings *settings = control->settings;
    struct trigger trigger = parsed->trigger;
    int slot = find_free_slot(settings, trigger.action, error);
    if (slot < 0)
        return slot;
    struct trigger_text *text = &settings->trigger_texts[slot];
    if (subject.length >= sizeof text->subject || strlen(filter) >= sizeof text->filter)
        return FAIL(error, EINVAL, "a trigger's glob may have %zu characters at most, and its filter %zu",
                    sizeof text->subject - 1, sizeof text->filter - 1);
    if (*parsed->target && !control_keeps_unmatched(control) &&
        events_check_pattern(control_catalog(control), span_of(parsed->target), error) < 0)
        return -EINVAL;
    trigger.id = ++settings->last_trigger_id;
    trigger.target_starts_on = action_switches_event(trigger.action) && is_target_on(control, parsed->target);
    if (trigger.action == TRIGGER_WORST && !settings_triggers_for(settings, TRIGGER_WORST))
        control_set_latency(control, 0);
    if (action_takes_snapshot(trigger.action) && !settings->spare_buffers)
        settings->spare_buffers = 1;
    settings->triggers[slot] = trigger;
    *(char *)mempcpy(text->subject, subject.start, subject.length) = '\0';
    stpcpy(text->target, parsed->target);
    stpcpy(text->filter, filter);
    *(on_function ? &settings->function_triggers : &settings->event_triggers) |= slot_bit(slot);
    link_peers(settings);
    return 0;
}

/*
 * As in the kernel, an event cannot have both traceon and traceoff, nor both enable_event and disable_event
 * for one target, and likewise for histograms. Such a pair counts as one family.
 */
static uint32_t family_of(uint32_t action)
{
    if (action == TRIGGER_TRACEOFF)
        return TRIGGER_TRACEON;
    if (action == TRIGGER_DISABLE_HIST)
        return TRIGGER_ENABLE_HIST;
    return action == TRIGGER_DISABLE_EVENT ? TRIGGER_ENABLE_EVENT : action;
}

static uint64_t conflicting_triggers(const struct settings *settings, struct span pattern,
                                     const struct parsed_trigger *parsed)
{
    uint64_t conflicts = 0;
    FOR_EACH_SLOT (slot, triggers_on(settings, pattern)) {
        if (strcmp(settings->trigger_texts[slot].target, parsed->target) == 0 &&
            family_of(settings->triggers[slot].action) == family_of(parsed->trigger.action))
            conflicts |= slot_bit(slot);
    }
    return conflicts;
}

bool is_recorded_by_collector(struct control *control, struct span pattern)
{
    AUTO_EVENTS struct event_list events = events_sorted(control_catalog(control));
    size_t selected = 0;
    size_t outside = 0;
    for (size_t i = 0; i < events.count; i++) {
        bool selects = pattern_selects(pattern, events.items[i]);
        selected += selects;
        for (enum builtin_event builtin = RUNTIME_BUILTINS; builtin < BUILTIN_COUNT; builtin++)
            outside += selects && event_is(events.items[i], builtin);
    }
    return is_for_kernel(pattern) || span_is(pattern, MARKER_EVENT) ||
           (selected && outside == selected && span_find(pattern, '*') != 0);
}

int triggers_check_filter(struct control *control, struct span pattern, const char *filter,
                          struct error *error)
{
    if (strcmp(filter, "0") == 0)
        return FAIL(error, EINVAL, "'if 0' is no filter; leave it out, or remove the trigger with !");
    int result = *filter ? events_check_filter(control_catalog(control), pattern, span_of(filter), error) : 0;
    return result < 0 || control_keeps_unmatched(control)
               ? result
               : filter_check_functions(control_catalog(control), span_of(filter), error);
}

/*
 * The kernel's manual writes a condition such as "if comm==wget" without quotes. Returns the command with
 * them, if it ends in such a comparison of a string; otherwise a plain copy. The caller frees it.
 */
static char *with_quotes(struct control *control, struct span pattern, const char *command)
{
    const char *condition = strstr(command, " if ");
    const char *word = condition ? strstr(condition, "==") : NULL;
    word = word ? word + 2 + strspn(word + 2, BLANKS) : "";
    if (!*word || strchr("0123456789.-", *word) || strpbrk(word, BLANKS "\"'()&|"))
        return string_copy(command);
    AUTO_FREE char *quoted = string_format("%.*s\"%s\"", (int)(word - command), command, word);
    const char *filter = quoted + (condition - command) + strlen(" if ");
    struct error unused;
    return string_copy(triggers_check_filter(control, pattern, condition + strlen(" if "), &unused) < 0 &&
                               triggers_check_filter(control, pattern, filter, &unused) == 0
                           ? quoted
                           : command);
}

int triggers_write_for_events(struct control *control, struct span pattern, const char *written,
                              struct error *error)
{
    AUTO_FREE char *named = events_name_functions(control, written);
    AUTO_FREE char *command = with_quotes(control, pattern, named);
    if (is_hist_command(command))
        return hists_write(control, pattern, command, error);
    bool removes = *command == '!';
    struct span head = {command + removes, strcspn(command + removes, BLANKS)};
    const char *filter = head.start + head.length + strspn(head.start + head.length, BLANKS);
    struct parsed_trigger parsed;
    if (trigger_parse(head, span_starts_with(pattern, SPAN_SYSTEM ":") ? TRIGGER_ON_SPAN : TRIGGER_ON_EVENT,
                      removes, &parsed, error) < 0)
        return -EINVAL;
    if (*filter && (strncmp(filter, "if", 2) != 0 || is_word_character(filter[2]) || !filter[2]))
        return FAIL(error, EINVAL, "only 'if FILTER' can follow a trigger, not '%.100s'", filter);
    filter += *filter ? 2 + strspn(filter + 2, BLANKS) : 0;
    if (!removes && parsed.trigger.action == TRIGGER_STACKTRACE && is_recorded_by_collector(control, pattern))
        return FAIL(error, EINVAL,
                    "%.*s is recorded from outside the thread, so it has no stack trace; under "
                    "function_graph it shows within its calls",
                    (int)min_u64(pattern.length, 100), pattern.start);
    int result = removes ? 0 : triggers_check_filter(control, pattern, filter, error);
    FOR_EACH_SLOT (slot, result < 0 ? 0 : conflicting_triggers(control->settings, pattern, &parsed)) {
        /* A flag replaces a trigger that an earlier command left in the trail. */
        bool is_old =
            control->before && control->before->triggers[slot].id == control->settings->triggers[slot].id;
        const char *name = trigger_action_name(control->settings->triggers[slot].action);
        if (!removes && !(control->from_flags && is_old))
            return FAIL(error, EEXIST, "%.*s has the trigger %s already; remove that first, with '!%s'",
                        (int)min_u64(pattern.length, 100), pattern.start, name, name);
        result = result < 0 ? result : remove_trigger(control, slot, error);
    }
    return removes || result < 0 ? result : add_trigger(control, false, pattern, &parsed, filter, error);
}

const char *function_command_colon(const char *word)
{
    static const char module_mark[] = ":mod:";
    size_t open = 0;
    for (const char *at = word; *at; at++) {
        open += *at == '[';
        open -= open && *at == ']';
        if (*at != ':' || open)
            continue;
        if (strncmp(at, module_mark, strlen(module_mark)) == 0 && at[strlen(module_mark)] != ':')
            at += strlen(module_mark) - 1;
        else if (at[1] == ':')
            at++;
        else
            return at;
    }
    return NULL;
}

/* The function commands that do what `parsed` does, whatever their functions and counts. */
static uint64_t commands_like(const struct settings *settings, const struct parsed_trigger *parsed)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings->function_triggers) {
        const struct trigger *old = &settings->triggers[slot];
        if (old->action == parsed->trigger.action &&
            strcmp(settings->trigger_texts[slot].target, parsed->target) == 0 &&
            (!parsed->trigger.ns || old->ns == parsed->trigger.ns))
            slots |= slot_bit(slot);
    }
    return slots;
}

/* To the kernel, one of its commands with a count is another command than the same one without. */
static uint64_t counted_like(const struct settings *settings, uint64_t slots,
                             const struct parsed_trigger *parsed)
{
    FOR_EACH_SLOT (slot, slots) {
        const struct trigger *old = &settings->triggers[slot];
        if (old->action < TRIGGER_SLOWER && (old->count != TRIGGER_UNLIMITED) != parsed->has_count)
            slots &= ~slot_bit(slot);
    }
    return slots;
}

/* Takes the glob's functions out of these commands. Returns how many of them had any, or a negative errno. */
static int take_out(struct control *control, uint64_t slots, struct span glob, struct error *error)
{
    int changed = 0;
    FOR_EACH_SLOT (slot, slots) {
        struct command_overlap overlap =
            command_overlap(control->settings, control_catalog(control), slot, glob);
        bool is_whole = !glob.length || span_is(glob, "*") ||
                        span_is(glob, control->settings->trigger_texts[slot].subject) ||
                        (overlap.in_both && !overlap.in_command_alone);
        if (!is_whole && !overlap.in_both)
            continue;
        int result = is_whole ? remove_trigger(control, slot, error)
                              : command_add_exception(control->settings, slot, glob, error);
        if (result < 0)
            return result;
        changed++;
    }
    return changed;
}

static int remove_command(struct control *control, struct span glob, const struct parsed_trigger *parsed,
                          const char *word, struct error *error)
{
    uint64_t alike = commands_like(control->settings, parsed);
    uint64_t slots = counted_like(control->settings, alike, parsed);
    if (alike && !slots)
        return FAIL(error, ENODEV, "that command was set %s",
                    parsed->has_count ? "without a count; remove it without one"
                                      : "with a count; remove it with ':0' after it");
    int changed = take_out(control, slots, glob, error);
    if (!changed)
        return FAIL(error, slots ? EINVAL : ENODEV,
                    "'%.200s' is not set; 'ftrail get set_ftrace_filter' lists the commands", word);
    return changed < 0 ? changed : 0;
}

int triggers_write_for_functions(struct control *control, const char *word, struct error *error)
{
    const struct settings *settings = control->settings;
    bool removes = *word == '!';
    const char *colon = function_command_colon(word);
    struct span glob = span_between(word + removes, colon);
    struct parsed_trigger parsed;
    if (trigger_parse(span_of(colon + 1), TRIGGER_ON_FUNCTION, removes, &parsed, error) < 0)
        return -EINVAL;
    if (removes)
        return remove_command(control, glob, &parsed, word + 1, error);
    if (!glob.length)
        return FAIL(error, EINVAL, "'%.100s' names no function before its command", word);
    if (!control_keeps_unmatched(control) &&
        unmatched_check_new_glob(control_catalog(control), glob, error) < 0)
        return -EINVAL;
    /* A function has each command once. A flag replaces the same glob's, and a write any that it overlaps. */
    uint64_t alike = commands_like(settings, &parsed);
    uint64_t same = 0;
    FOR_EACH_SLOT (slot, alike)
        same |= span_is(glob, settings->trigger_texts[slot].subject) ? slot_bit(slot) : 0;
    uint64_t replaced = control->from_flags ? same : same | counted_like(settings, alike, &parsed);
    if (!control->from_flags && commands_cover(settings, control_catalog(control), replaced, glob))
        return FAIL(error, EINVAL, "'%.200s' is set already; remove it first, with ! before it", word);
    int result = take_out(control, replaced, glob, error);
    return result < 0 ? result : add_trigger(control, true, glob, &parsed, "", error);
}

/* `function` is NULL for an event's trigger. */
static void print_trigger(const struct control *control, unsigned slot, const char *function, FILE *out)
{
    const struct trigger *trigger = &control->settings->triggers[slot];
    const struct trigger_text *text = &control->settings->trigger_texts[slot];
    AUTO_FREE char *time = trigger->action == TRIGGER_SLOWER ? text_of_duration(trigger->ns) : NULL;
    AUTO_FREE char *count = trigger->count == TRIGGER_UNLIMITED
                                ? string_copy("unlimited")
                                : string_format("count=%u", trigger_left(control->instance->head, slot));
    AUTO_FREE char *line =
        string_format("%s%s%s:%s%s%s", trigger_action_name(trigger->action), time || *text->target ? ":" : "",
                      time ? time : text->target, count, *text->filter ? " if " : "", text->filter);
    AUTO_FREE char *safe = text_escape(line);
    fprintf(out, "%s%s%s\n", function ? function : "", function ? ":" : "", safe);
}

/* Prints a line for each of the command's functions, or one for its glob if it has none yet. */
static void print_command(struct control *control, unsigned slot, FILE *out)
{
    struct symbols *symbols = control_catalog(control);
    bool has_any = false;
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);) {
        if (settings_trigger_is_on(control->settings, slot, &name)) {
            print_trigger(control, slot, symbols_label(symbols, id)->text, out);
            has_any = true;
        }
    }
    AUTO_FREE char *glob = text_escape(control->settings->trigger_texts[slot].subject);
    if (!has_any)
        print_trigger(control, slot, glob, out);
}

void triggers_print(struct control *control, uint64_t slots, FILE *out)
{
    const struct trigger *triggers = control->settings->triggers;
    while (slots) {
        uint64_t newest = (uint64_t)__builtin_ctzll(slots);
        FOR_EACH_SLOT (slot, slots)
            newest = triggers[slot].id > triggers[newest].id ? slot : newest;
        if (control->settings->function_triggers & slot_bit(newest))
            print_command(control, newest, out);
        else
            print_trigger(control, newest, NULL, out);
        slots &= ~slot_bit(newest);
    }
}

void triggers_print_available(FILE *out)
{
    fputs("# Available triggers:\n#", out);
    for (uint32_t action = 0; action < TRIGGER_SLOWER; action++)
        fprintf(out, " %s", trigger_action_name(action));
    fputc('\n', out);
}
