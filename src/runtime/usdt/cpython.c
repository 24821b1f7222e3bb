#include "runtime/usdt/cpython.h"

#include "arch/vectors.h"
#include "elf/frame_rules.h"
#include "elf/usdt/guard.h"
#include "elf/usdt/symbols.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/publish.h"
#include "runtime/usdt/python_calls.h"
#include "runtime/usdt/python_gil.h"
#include "runtime/usdt/sites.h"

#include <errno.h>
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
        module, role, .frame_register = is_in_helper ? rules.row.address.number : DWARF_STACK_POINTER,
        .frame_offset = is_in_helper ? rules.row.address.value : 0};
    if (is_in_helper)
        module->python.helpers[role == PYTHON_RETURN] = rules.function_start;
}

static const char *find_guard(struct usdt_module *module, const struct elf_file *file,
                              const Elf64_Sym *interpreter)
{
    struct cpython *python = &module->python;
    FOR_EACH_USDT_SITE (site, module)
        python->line = is_probe(site, "line") && site->semaphore ? site : python->line;
    Elf64_Sym variables;
    if (find_symbol(file, "_PyRuntime", &variables) && variables.st_size >= python_runtime_bytes())
        python->variables = (struct python_runtime *)(module->bias + variables.st_value);
    if (version_of(file) < VERSION_3_11_2)
        return "Python 3.11.0 and 3.11.1 reach it only in a mode that can crash them; use a later release";
    uint64_t address;
    if (!python->line || !usdt_find_guard(file, interpreter, python->line->address - module->bias, &address))
        return "Python 3.11 reaches it only while sdt_python:line is on, which ftrail cannot arrange safely "
               "in this build";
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
        else if (is_probe(site, "gc__start") || is_probe(site, "gc__done"))
            site->python =
                (struct python_site){module, is_probe(site, "gc__start") ? PYTHON_GC_START : PYTHON_GC_DONE,
                                     .frame_register = DWARF_STACK_POINTER};
        roles |= 1U << site->python.role;
    }
    if (!(roles >> PYTHON_ENTRY & 1) || !(roles >> PYTHON_RETURN & 1))
        module->python.obstacle =
            "it lacks the probes function__entry and function__return, which Python has up to "
            "3.11 if it was built --with-dtrace";
    else if (version_of(file) >= VERSION_3_11 && version_of(file) < VERSION_3_12)
        module->python.obstacle = find_guard(module, file, &interpreter);
}

/* Whether a wanted site needs the semaphore of `line`, which only a return may then be able to raise. */
static bool may_await_return(const struct usdt_module *module)
{
    const struct usdt_site *line = module->python.line;
    if (!line || !module->may_be_running || line->semaphore_owner->holds_semaphore)
        return false;
    for (const struct usdt_site *site = module->sites; site < module->sites + module->site_count; site++)
        if (site->is_wanted && (site->python.role == PYTHON_ENTRY || site->semaphore == line->semaphore))
            return true;
    return false;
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
    bool needs_returns = may_await_return(module);
    FOR_EACH_USDT_SITE (site, module) {
        site->python.is_borrowed = needs_returns && site->python.role == PYTHON_RETURN && !site->is_wanted;
        site->is_wanted |= site->python.is_borrowed;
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

static void need_line_for_entries(struct usdt_module *module)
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

/* Returns false if some thread may be within an instruction. */
static bool try_to_raise_line(struct usdt_module *module)
{
    struct cpython *python = &module->python;
    bool must_bar = module->may_be_running && !python->is_at_return;
    if (must_bar && !(python->variables && python_gil_try_bar(python->variables)))
        return false;
    usdt_hold_semaphore(python->line->semaphore_owner, true);
    if (must_bar)
        python_gil_unbar(python->variables);
    return true;
}

void cpython_before_semaphores(struct usdt_module *module)
{
    struct cpython *python = &module->python;
    need_line_for_entries(module);
    if (!python->line)
        return;
    struct usdt_site *owner = python->line->semaphore_owner;
    STORE(python->awaits_return,
          owner->needs_semaphore && !owner->holds_semaphore && !try_to_raise_line(module));
    owner->needs_semaphore &= !python->awaits_return;
    bool can_return = false;
    FOR_EACH_USDT_SITE (site, module) {
        can_return |= site->is_hooked && site->python.role == PYTHON_RETURN;
        if (site->python.is_borrowed && !python->awaits_return)
            site->is_wanted = site->is_hooked = site->semaphore_owner->needs_semaphore = false;
    }
    if (python->awaits_return && !can_return)
        publish_note(
            "sdt_python:function__entry and line are not recorded in %s until the next 'ftrail attach' "
            "on the process, since the interpreter was busy",
            module->name);
}

void cpython_after_semaphores(struct usdt_module *module)
{
    const struct usdt_site *line = module->python.line;
    if (line &&
        (line->is_hooked || !(line->semaphore_owner->holds_semaphore || module->python.awaits_return)))
        switch_guard(&module->python, false);
}

static void settle_at_return(void *context)
{
    struct usdt_module *module = context;
    module->python.is_at_return = true;
    usdt_module_settle(module);
    module->python.is_at_return = false;
}

static bool raise_under_lock(struct usdt_module *module)
{
    int saved_errno = errno;
    runtime_lock();
    bool has_run = module->python.awaits_return && runtime_call_on_stack(settle_at_return, module) == 0;
    runtime_unlock();
    errno = saved_errno;
    return has_run;
}

void cpython_raise_at_return(struct usdt_module *module)
{
    if (!LOAD(runtime.confined))
        KEEPING_VECTORS(raise_under_lock(module));
}
