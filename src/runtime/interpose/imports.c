#include "runtime/interpose/imports.h"

#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/dynamic.h"
#include "runtime/core/loader.h"
#include "runtime/coroutine/boost_context.h"
#include "runtime/interpose/landings.h"
#include "runtime/interpose/unwinders.h"
#include "runtime/patch/module_memory.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

static const Elf64_Phdr *segment_of_type(const struct dl_phdr_info *loaded, uint32_t type)
{
    for (size_t i = 0; i < loaded->dlpi_phnum; i++)
        if (loaded->dlpi_phdr[i].p_type == type)
            return &loaded->dlpi_phdr[i];
    return NULL;
}

static const char *version_named(const struct link_map *module, const char *names, Elf64_Half index)
{
    const char *file = index > VER_NDX_GLOBAL ? dynamic_table(module, DT_VERNEED) : NULL;
    for (const Elf64_Verneed *need; (need = (const Elf64_Verneed *)file);
         file = need->vn_next ? file + need->vn_next : NULL) {
        const char *entry = file + need->vn_aux;
        for (size_t i = 0; i < need->vn_cnt; i++, entry += ((const Elf64_Vernaux *)entry)->vna_next)
            if (((const Elf64_Vernaux *)entry)->vna_other == index)
                return names + ((const Elf64_Vernaux *)entry)->vna_name;
    }
    return NULL;
}

struct imports_walk {
    const struct dl_phdr_info *loaded;
    struct link_map module;
    const char *names;
    const Elf64_Half *versions; /* may be NULL */
    void (*visit)(const struct import *import, void *context);
    void *context;
};

static void visit_if_import(const Elf64_Rela *relocation, const Elf64_Sym *symbol, void *context)
{
    const struct imports_walk *walk = context;
    struct import import = {
        .module = walk->loaded,
        .name = walk->names + symbol->st_name,
        .place = (void **)(walk->module.l_addr + relocation->r_offset),
        .own = symbol->st_shndx != SHN_UNDEF ? (void *)(walk->module.l_addr + symbol->st_value) : NULL,
    };
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case ELF_RELOCATION_JUMP_SLOT:
        import.use = IMPORT_FOR_CALLS;
        if (walk->versions)
            import.version =
                version_named(&walk->module, walk->names, walk->versions[ELF64_R_SYM(relocation->r_info)]);
        break;
    case ELF_RELOCATION_GLOB_DAT:
        import.use = IMPORT_ADDRESS;
        break;
    case ELF_RELOCATION_ABSOLUTE:
        import.use = IMPORT_DATA;
        break;
    default:
        return;
    }
    if (relocation->r_offset % sizeof(void *) == 0)
        walk->visit(&import, walk->context);
}

void imports_visit(const struct dl_phdr_info *loaded,
                   void (*visit)(const struct import *import, void *context), void *context)
{
    const Elf64_Phdr *segment = segment_of_type(loaded, PT_DYNAMIC);
    if (!segment)
        return;
    struct imports_walk walk = {
        .loaded = loaded,
        .module = {.l_addr = loaded->dlpi_addr, .l_ld = (Elf64_Dyn *)(loaded->dlpi_addr + segment->p_vaddr)},
        .visit = visit,
        .context = context,
    };
    walk.names = dynamic_table(&walk.module, DT_STRTAB);
    walk.versions = dynamic_table(&walk.module, DT_VERSYM);
    if (walk.names)
        dynamic_visit_relocations(&walk.module, visit_if_import, &walk);
}

bool import_is_unbound(const struct import *import, const void *value)
{
    uintptr_t start;
    uintptr_t end;
    module_extent(import->module, &start, &end);
    return import->use == IMPORT_FOR_CALLS && value != import->own && (uintptr_t)value - start < end - start;
}

/* A program may have protected its own data. This asks the kernel to add 0 to the word, which fails if so. */
static bool is_writable(void **place)
{
    uint32_t nobody_waits = 0;
    return SYSTEM_CALL(SYS_futex, (long)&nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, (long)place,
                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

void import_replace(const struct import *import, void *old, void *value)
{
    /* The loader protects the whole pages of this segment once it has relocated them. */
    const Elf64_Phdr *relro = segment_of_type(import->module, PT_GNU_RELRO);
    uintptr_t start = relro ? import->module->dlpi_addr + relro->p_vaddr : 0;
    uintptr_t page = page_start((uintptr_t)import->place);
    if (is_writable(import->place)) {
        COMPARE_EXCHANGE(*import->place, old, value);
    } else if (relro && page + page_bytes() > start && page + page_bytes() <= start + relro->p_memsz &&
               mprotect((void *)page, page_bytes(), PROT_READ | PROT_WRITE) == 0) {
        COMPARE_EXCHANGE(*import->place, old, value);
        mprotect((void *)page, page_bytes(), PROT_READ);
    }
}

int capset(void *header, const void *data);
void __longjmp_chk(jmp_buf buffer, int value);
void __assert_fail(const char *assertion, const char *file, unsigned line, const char *function);

struct wrapper {
    const char *name;
    void *function;
    enum wrapped wrapped;
};

/* With `is_deep`, it looks only among the wrappers up to that of syscall(), which BINDS_DEEP_WRAPPERS covers.
 */
static const struct wrapper *wrapper_named(const char *name, bool is_deep)
{
    // clang-format off
#define WRAPPER(function) {#function, (void *)(function), WRAPPED_##function}
    static const struct wrapper wrappers[] = {
        WRAPPER(vfork), // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        WRAPPER(dlopen), WRAPPER(dlmopen), WRAPPER(dlsym), WRAPPER(dlvsym), WRAPPER(clone), WRAPPER(prctl),
        WRAPPER(mlockall), WRAPPER(syscall),
        WRAPPER(unshare), WRAPPER(setns), WRAPPER(capset), WRAPPER(sigaltstack), WRAPPER(pthread_setname_np), WRAPPER(_exit),
        WRAPPER(longjmp), WRAPPER(_longjmp), WRAPPER(siglongjmp), WRAPPER(__longjmp_chk),
        WRAPPER(abort), WRAPPER(__assert_fail), WRAPPER(raise), WRAPPER(kill),
        WRAPPER(makecontext), WRAPPER(setcontext), WRAPPER(swapcontext),
    };
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (strcmp(wrappers[i].name, name) == 0)
            return &wrappers[i];
        if (is_deep && wrappers[i].wrapped == WRAPPED_syscall)
            break;
    }
    return NULL;
}

struct binding {
    unsigned before;
    unsigned wanted;
};

/* An import that is bound to another library's wrapper is left alone. */
static bool leads_to_libc(const struct import *import, void *value, const struct wrapper *wrapper)
{
    return (import_is_unbound(import, value) ? loader_find(import->name).address : value) ==
           loader_next(wrapper->wrapped);
}

/* The runtime's memory stays after a detach, and must still be kept out of an mlockall(). */
static bool outlasts_detach(const struct wrapper *wrapper)
{
    return wrapper->wrapped == WRAPPED_mlockall || wrapper->wrapped == WRAPPED_syscall;
}

static void bind_one(const struct import *import, void *context)
{
    const struct binding *binding = context;
    void *value = LOAD(*import->place);
    if (binding->wanted & BINDS_LANDINGS)
        landings_bind(import);
    if (import->own)
        return;
    if (binding->wanted & BINDS_UNWINDER)
        unwinders_bind(import);
    if (binding->wanted & BINDS_BOOST_CONTEXT)
        boost_context_bind(import);
    const struct wrapper *deep =
        binding->wanted & BINDS_DEEP_WRAPPERS ? wrapper_named(import->name, true) : NULL;
    const struct wrapper *late =
        ((binding->before | binding->wanted) & BINDS_LATE_WRAPPERS) && import->use != IMPORT_DATA
            ? wrapper_named(import->name, false)
            : NULL;
    if (deep)
        import_replace(import, value, deep->function);
    else if (late && !(binding->wanted & BINDS_LATE_WRAPPERS) && !outlasts_detach(late) &&
             loader_find(import->name).address != late->function)
        import_replace(import, late->function, loader_next(late->wrapped));
    else if (late && leads_to_libc(import, value, late))
        import_replace(import, value, late->function);
}

void imports_bind(const struct dl_phdr_info *loaded, unsigned before, unsigned wanted)
{
    if (before | wanted)
        imports_visit(loaded, bind_one, &(struct binding){before, wanted});
}
