#include "runtime/usdt/cpython.h"

#include "elf/frame_rules.h"
#include "elf/usdt/guard.h"
#include "elf/usdt/symbols.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/publish.h"
#include "runtime/usdt/python_calls.h"
#include "runtime/usdt/sites.h"

#include <string.h>

#define INTERPRETER_FUNCTION "_PyEval_EvalFrameDefault"
/* Versions are as in sys.hexversion. The first two releases of 3.11 are reported to crash in the slow
 * dispatch. */
#define VERSION_3_11 0x030b0000
#define VERSION_3_11_2 0x030b0200
#define VERSION_3_12 0x030c0000
#define NAME_ARGUMENTS 2

static bool find_symbol(const struct elf_file *file, const char *name, Elf64_Sym *symbol)
{
    return usdt_find_symbol(elf_symbols(file, SHT_DYNSYM), span_of(name), 0, symbol);
}

bool cpython_is_in(const struct dl_phdr_info *loaded, const char *path, const struct elf_file *file)
{
    char name[MODULE_NAME_BYTES];
    module_name(path, name);
    return (!*loaded->dlpi_name || span_starts_with(span_of(name), "libpython")) &&
           find_symbol(file, INTERPRETER_FUNCTION, &(Elf64_Sym){0});
}

/* 0 before Python 3.11. */
static uint32_t version_of(const struct elf_file *file)
{
    Elf64_Sym symbol;
    struct cursor bytes = find_symbol(file, "Py_Version", &symbol) ? elf_bytes_at(file, symbol.st_value, PF_R)
                                                                   : (struct cursor){0};
    return cursor_u32(&bytes);
}

static bool is_probe(const struct usdt_site *site, const char *name)
{
    const struct runtime_event *event = site->writer.event;
    return event && strcmp(event->format.system, "sdt_python") == 0 && strcmp(event->format.name, name) == 0;
}

/* A part of the interpreter, such as its .cold one, starts in the interpreter's frame. A helper starts in
 * none. */
static bool is_helper(const struct unwind_tables *tables, uint64_t function, const Elf64_Sym *interpreter)
{
    struct frame_rules rules;
    return function != interpreter->st_value && frame_rules_find(tables, function, &rules) &&
           rules.row.address.number == DWARF_STACK_POINTER && rules.row.address.value == CALL_PUSHED_BYTES;
}

static void give_role(struct usdt_module *module, const struct elf_file *file, const Elf64_Sym *interpreter,
                      struct usdt_site *site, enum python_role role)
{
    struct unwind_tables tables = unwind_tables_of(file);
    struct frame_rules rules;
    if (site->argument_count < NAME_ARGUMENTS ||
        !frame_rules_find(&tables, site->address - module->bias, &rules) ||
        rules.row.address.kind != RULE_IN_REGISTER || rules.row.address.number >= DWARF_PROGRAM_COUNTER)
        return;
    bool is_in_helper = is_helper(&tables, rules.function_start, interpreter);
    site->python = (struct python_site){
        role, .frame_register = is_in_helper ? rules.row.address.number : DWARF_STACK_POINTER,
        .frame_offset = is_in_helper ? rules.row.address.value : 0};
    if (is_in_helper)
        module->python.helpers[role == PYTHON_RETURN] = rules.function_start;
}

static const char *find_guard(struct usdt_module *module, const struct elf_file *file,
                              const Elf64_Sym *interpreter)
{
    struct cpython *python = &module->python;
    if (version_of(file) < VERSION_3_11_2)
        return "Python 3.11.0 and 3.11.1 reach it only in a mode that can crash them; use a later release";
    FOR_EACH_USDT_SITE (site, module)
        python->line = is_probe(site, "line") && site->semaphore ? site : python->line;
    uint64_t address;
    if (!python->line || !usdt_find_guard(file, interpreter, python->line->address - module->bias, &address))
        return "Python 3.11 reaches it only while sdt_python:line is on, which ftrail cannot arrange safely "
               "in this "
               "build";
    struct cursor code = elf_bytes_at(file, address, PF_X);
    memcpy(python->linked_guard, code.at, arch_read_usdt_guard(code, address).bytes);
    python->guard = (uint8_t *)(module->bias + address);
    return NULL;
}

void cpython_examine(struct usdt_module *module, const struct elf_file *file)
{
    Elf64_Sym interpreter;
    module->python.is_there = find_symbol(file, INTERPRETER_FUNCTION, &interpreter);
    unsigned roles = 0;
    FOR_EACH_USDT_SITE (site, module) {
        if (is_probe(site, "function__entry"))
            give_role(module, file, &interpreter, site, PYTHON_ENTRY);
        else if (is_probe(site, "function__return"))
            give_role(module, file, &interpreter, site, PYTHON_RETURN);
        roles |= 1U << site->python.role;
    }
    if (!(roles >> PYTHON_ENTRY & 1) || !(roles >> PYTHON_RETURN & 1))
        module->python.obstacle =
            "it lacks the probes function__entry and function__return, which Python has up to "
            "3.11 if it was built --with-dtrace";
    else if (version_of(file) >= VERSION_3_11 && version_of(file) < VERSION_3_12)
        module->python.obstacle = find_guard(module, file, &interpreter);
}

bool cpython_choose(struct usdt_module *module)
{
    struct cpython *python = &module->python;
    if (!python->is_there)
        return false;
    bool is_wanted = python_calls_are_wanted();
    if (is_wanted && python->obstacle)
        publish_note("the Python functions of %s were not traced: %s", module->name, python->obstacle);
    python->is_graphed = is_wanted && !python->obstacle && python_calls_prepare();
    FOR_EACH_USDT_SITE (site, module) {
        STORE_RELEASE(site->python.is_graphed, python->is_graphed && site->python.role);
        site->is_wanted |= site->python.is_graphed;
    }
    return python->is_graphed;
}

/* A debugger's breakpoint, or any other change, makes the guard one that is not known. */
static void switch_guard(struct cpython *python, bool shuts)
{
    if (!python->guard || shuts == python->is_guard_shut)
        return;
    struct usdt_guard guard =
        arch_read_usdt_guard(cursor_over(python->linked_guard, sizeof python->linked_guard), 0);
    uint8_t *byte = python->guard + guard.switch_offset;
    bool is_known =
        shuts ? memcmp(python->guard, python->linked_guard, guard.bytes) == 0 : *byte == guard.shut;
    if (is_known &&
        change_code_byte(byte, shuts ? guard.shut : python->linked_guard[guard.switch_offset]) == 0)
        python->is_guard_shut = shuts;
}

void cpython_before_semaphores(struct usdt_module *module)
{
    struct cpython *python = &module->python;
    bool needs_entries = false;
    FOR_EACH_USDT_SITE (site, module)
        needs_entries |= site->is_hooked && site->python.role == PYTHON_ENTRY;
    if (!needs_entries || (python->line && python->line->semaphore_owner->needs_semaphore))
        return;
    switch_guard(python, true);
    if (python->line && python->is_guard_shut)
        python->line->semaphore_owner->needs_semaphore = true;
    else if (python->guard || python->obstacle)
        publish_note("sdt_python:function__entry is not recorded in %s: %s", module->name,
                     python->obstacle ? python->obstacle : "its code cannot be changed");
}

void cpython_after_semaphores(struct usdt_module *module)
{
    const struct usdt_site *line = module->python.line;
    if (line && (line->is_hooked || !line->semaphore_owner->holds_semaphore))
        switch_guard(&module->python, false);
}
