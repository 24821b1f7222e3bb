/* Gives a compiled trigger its own table, and the tables of the variables that it reads. */
#include "event/hist/program.h"

#include <errno.h>

static uint64_t bits_from(size_t first, size_t count)
{
    return ((UINT64_C(1) << count) - 1) << first;
}

static uint64_t cells_of_kinds(const struct hist_compilation *compilation, unsigned kinds)
{
    const struct hist_definition *definition = compilation->scope.definition;
    const struct hist_action *save = hist_action_doing(definition, DEED_SAVE);
    uint64_t cells = 0;
    FOR_EACH_SLOT (cell, bits_from(FIRST_KEY_CELL, definition->key_count) |
                             bits_from(FIRST_VARIABLE_CELL, definition->variable_count) |
                             bits_from(FIRST_SAVED_CELL, save ? save->parameter_count : 0))
        cells |= (uint64_t)(kinds >> compilation->traits[compilation->program.cells[cell]].kind & 1) << cell;
    return cells;
}

uint64_t hist_wide_cells(const struct hist_compilation *compilation)
{
    return cells_of_kinds(compilation, 1U << HIST_NOTHING | 1U << HIST_TEXT | 1U << HIST_STACK);
}

uint64_t hist_long_cells(const struct hist_compilation *compilation)
{
    return cells_of_kinds(compilation, 1U << HIST_TEXT | 1U << HIST_STACK);
}

static int link_reference(struct hist_reference *reference, const struct settings *settings, hist_mapper *map,
                          void *context)
{
    unsigned slot = reference->source.slot;
    struct hist_definition definition;
    struct hist_layout layout;
    if (hist_definition_of(settings, slot, &definition) < 0 ||
        hist_layout_init(&layout, &definition, &settings->hists[slot], map(context, slot)) < 0)
        return -ENOMEM;
    reference->table = layout.table;
    reference->room = layout.variables[reference->source.variable];
    return 0;
}

/* A recording has one file for the worst case, so it can serve only one kind of maximum. */
static bool is_only_ranking(const struct settings *settings, const struct hist_definition *definition,
                            unsigned slot)
{
    size_t count = 0;
    for (size_t i = 0; i < definition->action_count; i++)
        count += definition->actions[i].deed == DEED_SNAPSHOT;
    return count == 1 && settings_hists_needing(settings, HIST_NEEDS_SNAPSHOTS) == slot_bit(slot) &&
           !settings_triggers_for(settings, TRIGGER_WORST);
}

static int link_program(struct hist_compilation *compilation, unsigned slot, hist_mapper *map, void *context)
{
    const struct settings *settings = compilation->scope.settings;
    const struct hist_definition *definition = compilation->scope.definition;
    struct hist_program *program = &compilation->program;
    if (hist_long_cells(compilation) & ~settings->hists[slot].wide_cells)
        return hist_refuse(&compilation->failure, NULL, "A string is where the table has a number", "");
    if (hist_layout_init(&program->layout, definition, &settings->hists[slot], map(context, slot)) < 0)
        return -ENOMEM;
    program->id = settings->triggers[slot].id;
    program->slot = (uint8_t)slot;
    program->ranks_snapshots = is_only_ranking(settings, definition, slot);
    program->copy_words = hist_uses_field(definition, HIST_STACKTRACE) ? HIST_STACK_FRAMES : 0;
    for (size_t i = 0; i < program->reference_count; i++) {
        if (link_reference(&program->references[i], settings, map, context) < 0)
            return -ENOMEM;
        program->copy_words += program->references[i].room.words;
    }
    return 0;
}

int hist_build(struct hist_compilation *compilation, const struct settings *settings, unsigned slot,
               hist_mapper *map, void *context)
{
    struct hist_definition definition;
    compilation->scope = (struct hist_scope){settings, &definition, settings->triggers[slot].id};
    int result = hist_parse(&definition, settings_hist_text(settings, slot), &compilation->failure);
    if (result == 0 && (result = hist_compile(compilation)) == 0)
        result = link_program(compilation, slot, map, context);
    compilation->scope.definition = NULL;
    return result;
}
