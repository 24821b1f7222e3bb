#include "event/function_choice.h"

#include "event/glob.h"

bool settings_use_names(const struct settings *settings)
{
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        if (settings->globs[list][0])
            return true;
    return settings->function_triggers;
}

bool settings_go_by_module(const struct settings *settings)
{
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        if (!glob_list_goes_by_module(settings->globs[list]))
            return false;
    return !settings->function_triggers;
}

bool settings_trigger_is_on(const struct settings *settings, unsigned slot, const struct function_name *name)
{
    if (!glob_selects(span_of(settings->trigger_texts[slot].subject), name))
        return false;
    const char *rest = settings->command_exceptions;
    for (struct span line; glob_list_next(&rest, &line);)
        if (*line.start == slot_mark(slot) && glob_selects(span_after(line, 1), name))
            return false;
    return true;
}

uint64_t settings_triggers_on(const struct settings *settings, const struct function_name *name)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings->buffer.serial ? settings->function_triggers : 0)
        slots |= settings_trigger_is_on(settings, slot, name) ? slot_bit(slot) : 0;
    return slots;
}

static bool filter_admits(const char *filter, const struct function_name *name)
{
    return !*filter || glob_list_selects(filter, name);
}

static unsigned choose_for_tracer(const struct settings *settings, const struct function_name *name,
                                  bool is_timed)
{
    bool is_graph = settings->tracer.calls == CALLS_AS_GRAPH;
    /* A call that a trigger times is on the shadow stack, and the graph shows every call that is there. */
    bool is_forced = is_graph && is_timed;
    if (!is_forced &&
        (!settings_trace_functions(settings) || !filter_admits(settings->globs[GLOBS_FILTER], name) ||
         glob_list_selects(settings->globs[GLOBS_NOTRACE], name)))
        return 0;
    if (!is_graph || is_forced)
        return CHOICE_TRACE;
    return CHOICE_TRACE |
           (filter_admits(settings->globs[GLOBS_GRAPH_FUNCTION], name) ? 0 : CHOICE_ONLY_NESTED) |
           (glob_list_selects(settings->globs[GLOBS_GRAPH_NOTRACE], name) ? CHOICE_HIDE : 0);
}

unsigned settings_choose(const struct settings *settings, const struct function_name *name)
{
    uint64_t triggers = settings_triggers_on(settings, name);
    return choose_for_tracer(settings, name, triggers & TIMING_TRIGGERS) | (triggers ? CHOICE_TRIGGERS : 0);
}

bool settings_check_stack_in(const struct settings *top, const struct function_name *name)
{
    return top->traces_stack_use && filter_admits(top->globs[GLOBS_STACK_FILTER], name);
}

bool settings_insist_on(const struct settings *settings, const struct function_name *name)
{
    return glob_list_names_in_full(settings->globs[GLOBS_FILTER], name) ||
           glob_list_names_in_full(settings->globs[GLOBS_ARGUMENTS], name) ||
           settings_triggers_on(settings, name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_FUNCTION], name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_NOTRACE], name);
}

bool settings_want_arguments(const struct settings *settings, const struct function_name *name)
{
    return settings_record_all_arguments(settings) ||
           glob_list_selects(settings->globs[GLOBS_ARGUMENTS], name);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, span_of(text).length + 1);
}

uint64_t settings_value_selection(const struct settings *settings)
{
    uint64_t hash =
        hash_text(HASH_SEED + settings_record_all_arguments(settings), settings->globs[GLOBS_ARGUMENTS]);
    hash = hash_text(hash_text(hash, settings->globs[GLOBS_FILTER]), settings->globs[GLOBS_NOTRACE]);
    FOR_EACH_SLOT (slot, settings->function_triggers)
        hash = hash_text(hash, settings->trigger_texts[slot].subject);
    return hash;
}

bool settings_name_module(const struct settings *settings, const char *module)
{
    static const enum glob_list lists[] = {GLOBS_FILTER, GLOBS_GRAPH_FUNCTION, GLOBS_STACK_FILTER,
                                           GLOBS_ARGUMENTS};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *rest = settings->globs[lists[i]];
        for (struct span glob; glob_list_next(&rest, &glob);)
            if (glob_names_module(glob, module))
                return true;
    }
    FOR_EACH_SLOT (slot, settings->function_triggers)
        if (glob_names_module(span_of(settings->trigger_texts[slot].subject), module))
            return true;
    return false;
}
