#include "control/verdict.h"

#include "read/matching.h"
#include "select/elf_file.h"

#include <errno.h>
#include <string.h>

static const char *why_none_joined(const char *program)
{
    struct elf_file file;
    int result = elf_open(&file, program);
    if (result == -ENOTSUP)
        return "it is not an x86-64 program";
    const char *reason = "the runtime was not loaded into it, or could not reach the trail";
    if (result == 0 && (file.status.st_mode & (S_ISUID | S_ISGID)))
        reason = "a setuid or setgid program ignores the environment; trace a copy without that bit";
    if (result == 0 && !elf_segment(&file, PT_INTERP))
        reason = "it is statically linked; link it dynamically";
    elf_close(&file);
    return reason;
}

static bool any_traceable(const struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->modules.count; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        for (uint32_t at = 0; at < module->head.function_count; at++)
            if (module->functions[at].traceable)
                return true;
    }
    return false;
}

/* Returns whether every glob matched something. */
static bool check_globs(struct symbols *symbols, const struct settings *settings, caveat_callback *say)
{
    bool all_matched = true;
    for (int list = 0; list < GLOB_LIST_COUNT; list++) {
        const char *rest = settings->globs[list];
        for (struct span glob; glob_list_next(&rest, &glob);) {
            struct error error;
            if (match_check_glob(symbols, glob, &error) < 0) {
                say(error.text);
                all_matched = false;
            }
        }
    }
    return all_matched;
}

void verdict_of_recording(struct trail *trail, const struct settings *settings, const struct launch *launch,
                          caveat_callback *say)
{
    struct symbols symbols = {0};
    struct cursor entries = trail_catalog(trail);
    uint32_t type;
    struct cursor payload;
    while (catalog_next(&entries, &type, &payload))
        continue;
    size_t size = (size_t)(entries.at - trail->catalog);
    symbols_add(&symbols, memcpy(allocate_zeroed(size, 1), trail->catalog, size), size);
    symbols_finish(&symbols);

    const uint64_t *tallies = trail->header->tallies;
    caveats_of_recording(&symbols, tallies, say);
    const char *name = launch->arguments[0];
    bool explained = symbols.notes.count || tallies[TALLY_CATALOG_FULL] || settings->tracer == TRACER_NOP;
    AUTO_FREE char *sentence = NULL;
    if (!tallies[TALLY_PROCESSES])
        sentence = string_format("%s was not traced: %s", name, why_none_joined(launch->program));
    else if (!any_traceable(&symbols))
        sentence = explained ? NULL : string_format("%s has " NO_TRACEABLE_FUNCTION, name);
    else if (check_globs(&symbols, settings, say) && !explained && !match_any_start(&symbols, settings))
        sentence = string_copy(
            "the filters leave no function to trace; widen -l, which applies to -g too, or narrow -n");
    if (sentence)
        say(sentence);
    symbols_deinit(&symbols);
}
