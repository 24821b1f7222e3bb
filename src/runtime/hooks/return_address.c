#include "runtime/hooks/return_address.h"

#include "elf/functions.h"
#include "runtime/hooks/state.h"
#include "runtime/patch/code_ranges.h"
#include "runtime/unwind/loaded_rules.h"

#include <string.h>

/* The call lies before its return address, except where that was made up, as by makecontext(). */
static bool has_unwind_rules(uintptr_t address)
{
    struct loaded_module module = {0};
    struct frame_rules rules;
    return loaded_rules_find(&module, address - 1, &rules) || loaded_rules_find(&module, address, &rules);
}

bool return_address_is_replaceable(uintptr_t address)
{
    uintptr_t *refusal = &hooks_state.refusals[hash_address(address, REFUSAL_BITS)];
    if (LOAD(hooks_state.all_frames_are_read) || LOAD(*refusal) == address)
        return false;
    if (!code_ranges_find(&hooks_state.frame_readers, address) && has_unwind_rules(address))
        return true;
    STORE(*refusal, address);
    return false;
}

enum frame_reading {
    READS_OWN_FRAMES = 1,
    READS_ALL_FRAMES = 2,
};

static unsigned reader_by_symbol(const char *name, bool is_defined)
{
    /*
     * These runtimes have garbage collectors that find a frame's layout by its return address. Their code has
     * unwind tables, so only a symbol gives them away.
     */
    static const char *const collectors[] = {
        "caml_call_gc",                      /* OCaml */
        "_ZN2v87Isolate5EnterEv",            /* V8 */
        "gHotSpotVMStructs",                 /* Java */
        "graal_create_isolate",              /* Java, compiled ahead of time */
        "DotNetRuntimeDebugHeader",          /* .NET, likewise */
        "mono_aot_file_info",                /* Mono, likewise */
        "_kDartIsolateSnapshotInstructions", /* Dart */
    };
    if (is_defined && strcmp(name, "__sanitizer_set_report_path") == 0)
        return READS_ALL_FRAMES;
    for (size_t i = 0; i < COUNT_OF(collectors); i++)
        if (*name == *collectors[i] && strcmp(name, collectors[i]) == 0)
            return READS_OWN_FRAMES;
    return 0;
}

static unsigned readers_in(struct elf_symbols symbols)
{
    unsigned readers = 0;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++)
        readers |= reader_by_symbol(name, symbol.st_shndx != SHN_UNDEF);
    return readers;
}

/* GCC's static sanitizers export nothing. They start from .preinit_array, which little else uses. */
static bool has_stripped_sanitizer(const struct elf_file *file)
{
    static const char mark[] = "SanitizerTool";
    if (!elf_section_of_type(file, SHT_PREINIT_ARRAY))
        return false;
    for (struct cursor texts = elf_section_bytes(file, elf_section_named(file, ".rodata"));
         cursor_left(&texts) >= sizeof mark; texts.at++)
        if (memcmp(texts.at, mark, sizeof mark) == 0)
            return true;
    return false;
}

void return_addresses_examine(const struct elf_file *file, uintptr_t start, uintptr_t end)
{
    unsigned readers = readers_in(elf_symbols(file, SHT_DYNSYM)) | readers_in(elf_symbols(file, SHT_SYMTAB));
    if ((readers & READS_ALL_FRAMES) || has_stripped_sanitizer(file))
        STORE(hooks_state.all_frames_are_read, true);
    /* If there is no memory to note this module, every module must be treated as reading its frames. */
    if (((readers & READS_OWN_FRAMES) || functions_are_counted_for_gprof(file)) &&
        !code_ranges_find(&hooks_state.frame_readers, start) &&
        code_ranges_add(&hooks_state.frame_readers, start, end - start, NULL) < 0)
        STORE(hooks_state.all_frames_are_read, true);
}

bool return_addresses_are_all_read(void)
{
    return LOAD(hooks_state.all_frames_are_read);
}

void return_addresses_forget(uintptr_t start)
{
    code_ranges_remove(&hooks_state.frame_readers, start);
}
