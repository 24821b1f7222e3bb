#include "match/unmatched.h"

#include "base/text.h"
#include "elf/functions.h"
#include "event/glob.h"
#include "read/matching.h"
#include "read/module_files.h"

#include <string.h>

#define MODULE_MARK ":mod:"
#define NO_MATCH "no traced function matches '%.*s': "
#define QUOTED(glob) (int)min_u64((glob).length, 256), (glob).start

/* The type of the first symbol that the file defines and the glob selects; STT_NOTYPE if there is none. */
static unsigned find_symbol(const struct elf_file *file, const char *module, struct span glob,
                            struct function_name *name)
{
    struct elf_symbols symbols =
        elf_symbols(file, elf_section_of_type(file, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM);
    Elf64_Sym symbol;
    const char *text;
    for (size_t i = 0; (text = elf_symbol_at(symbols, i, &symbol)); i++) {
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if (symbol.st_shndx == SHN_UNDEF || !*text ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT))
            continue;
        function_name_init(name, text, module, symbol.st_value);
        if (glob_selects(glob, name))
            return type;
    }
    return STT_NOTYPE;
}

static bool find_in_passed_over(const struct passed_over *module, struct span glob, struct error *error)
{
    struct elf_file file;
    struct function_name name;
    if (passed_over_open(module, &file) < 0)
        return false;
    unsigned type = find_symbol(&file, module->name, glob, &name);
    bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    const char *refusal = is_function ? functions_refusal(&file) : NULL;
    AUTO_FREE char *module_glob = passed_over_glob(module);
    if (refusal)
        error_format(error, NO_MATCH "%.256s is in %s, which cannot be traced: %s", QUOTED(glob), name.text,
                     module->name, refusal);
    else if (is_function)
        error_format(error,
                     NO_MATCH
                     "%.256s is in %s, which is traced only if a glob names it; write '%.*s" MODULE_MARK
                     "%s'",
                     QUOTED(glob), name.text, module->name, QUOTED(glob), module_glob);
    elf_close(&file);
    return is_function;
}

static bool find_in_traced(const struct symbol_module *module, struct span glob, struct error *error)
{
    struct elf_file file;
    struct function_name name;
    if (elf_open(&file, module->strings + module->head.path) < 0)
        return false;
    unsigned type = find_symbol(&file, module->name, glob, &name);
    if (type == STT_OBJECT)
        error_format(error, NO_MATCH "%.256s is a variable", QUOTED(glob), name.text);
    else if (type == STT_GNU_IFUNC)
        error_format(error,
                     NO_MATCH "%.256s is an IFUNC, which only chooses among other functions; name those",
                     QUOTED(glob), name.text);
    elf_close(&file);
    return type == STT_OBJECT || type == STT_GNU_IFUNC;
}

/* Explains that the wanted module was never loaded. False if it was. */
static bool explain_module(const struct symbols *symbols, struct span glob, struct span wanted,
                           struct error *error)
{
    AUTO_FREE char *text = string_format("%.*s", QUOTED(wanted));
    char stem[MODULE_NAME_BYTES];
    module_name(text, stem);
    struct suggestions suggestions = {.wanted = stem};
    for (size_t i = 0; i < symbols->modules.count; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        if (module_matches(module->name, wanted) ||
            (module->file_name && module_matches(module->file_name, wanted)))
            return false;
        suggestions_offer(&suggestions, module->name);
    }
    for (size_t i = 0; i < symbols->passed_over.count; i++) {
        if (module_matches(symbols->passed_over.items[i].name, wanted))
            return false;
        suggestions_offer(&suggestions, symbols->passed_over.items[i].name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    error_format(error, NO_MATCH "no module of that name was loaded%s", QUOTED(glob), phrase);
    return true;
}

/* Explains that the wanted module could not be traced, if the runtime has left a note that says so. */
static bool explain_refusal(const struct symbols *symbols, struct span glob, struct span wanted,
                            struct error *error)
{
    for (size_t i = 0; i < symbols->notes.count; i++) {
        const char *note = symbols->notes.items[i];
        const char *end = strstr(note, " was not traced");
        AUTO_FREE char *path = string_format("%.*s", end ? (int)(end - note) : 0, note);
        char name[MODULE_NAME_BYTES];
        module_name(path, name);
        if (end && module_matches(name, wanted)) {
            error_format(error, NO_MATCH "%s was not traced", QUOTED(glob), name);
            return true;
        }
    }
    return false;
}

static void explain(const struct symbols *symbols, struct span glob, struct error *error)
{
    glob = span_after(glob, span_starts_with(glob, "!"));
    const char *mark = memmem(glob.start, glob.length, MODULE_MARK, strlen(MODULE_MARK));
    struct span wanted =
        span_between(mark ? mark + strlen(MODULE_MARK) : glob.start, glob.start + glob.length);
    if (mark &&
        (explain_refusal(symbols, glob, wanted, error) || explain_module(symbols, glob, wanted, error)))
        return;
    for (size_t i = 0; i < symbols->modules.count; i++)
        if (module_is_traceable(&symbols->modules.items[i]) &&
            find_in_traced(&symbols->modules.items[i], glob, error))
            return;
    for (size_t i = 0; !mark && i < symbols->passed_over.count; i++)
        if (find_in_passed_over(&symbols->passed_over.items[i], glob, error))
            return;
}

int unmatched_check_glob(struct symbols *symbols, struct span glob, struct error *error)
{
    int result = match_check_glob(symbols, glob, error);
    if (result < 0)
        explain(symbols, glob, error);
    return result;
}

int unmatched_check_new_glob(struct symbols *symbols, struct span glob, struct error *error)
{
    return match_check_new_glob(symbols, glob, error) < 0 ? unmatched_check_glob(symbols, glob, error) : 0;
}
