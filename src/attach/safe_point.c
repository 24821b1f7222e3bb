/*
 * A thread that is inside the allocator or the loader holds their locks; and with one thread, malloc takes
 * none, and would be entered twice. So the thread's stack is unwound. It must have no frame in those, and it
 * may be in libc only to wait, or for input or output. Locks that other threads hold do no harm, since those
 * are let get on (hold_advance()).
 */
#include "attach/safe_point.h"

#include "arch/ptrace.h"
#include "shm/attach_request.h"

#include <elfutils/libdwfl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#define MOST_FRAMES 256

enum ground {
    GROUND_ORDINARY,
    GROUND_TO_WAIT_IN, /* an allocator's module, in which most functions have no names; or the runtime */
    GROUND_LOCK,       /* a function that waits for a lock of the program's own */
    GROUND_ALLOCATOR,
    GROUND_LOADER,
};

struct region {
    uintptr_t start;
    uintptr_t end;
    enum ground ground;
};

struct safe_point_check {
    const struct target *target;
    Dwfl *session;
    ARRAY(struct region) regions;
};

static enum ground ground_of_function(const char *name, bool is_in_program)
{
    static const char *const allocators[] = {"malloc",   "calloc",  "realloc",  "valloc", "aligned_alloc",
                                             "memalign", "mallopt", "mallinfo", "tcache", "_Znw",
                                             "_Zna",     "_Zdl",    "_Zda",     "je_",    "pthread_create"};
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (strstr(name, allocators[i]))
            return GROUND_ALLOCATOR;
    if (is_in_program ? strcmp(name, "free") == 0 : strstr(name, "free") || strstr(name, "fork"))
        return GROUND_ALLOCATOR;
    return strcmp(name, "pthread_mutex_lock") == 0 || strcmp(name, "syscall") == 0 ? GROUND_LOCK
                                                                                   : GROUND_ORDINARY;
}

static void add_module(struct safe_point_check *check, const struct target_module *module)
{
    const struct elf_file *file = &module->file;
    /* Its file is gone, so it may be an allocator. */
    if (!file->bytes) {
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, GROUND_TO_WAIT_IN});
        return;
    }
    bool allocates = target_symbol(module, "malloc");
    bool has_names = elf_section_of_type(file, SHT_SYMTAB);
    bool is_program = elf_segment(file, PT_INTERP) && module != check->target->libc;
    if (target_symbol(module, "_rtld_global"))
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, GROUND_LOADER});
    else if ((allocates || target_symbol(module, ATTACH_ENTRY)) && !(is_program && has_names))
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, GROUND_TO_WAIT_IN});
    struct elf_symbols symbols = elf_symbols(file, has_names ? SHT_SYMTAB : SHT_DYNSYM);
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; allocates && (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        enum ground ground = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? ground_of_function(name, is_program)
                                                                       : GROUND_ORDINARY;
        if (ground && symbol.st_shndx != SHN_UNDEF)
            ARRAY_PUSH(check->regions,
                       (struct region){module->bias + symbol.st_value,
                                       module->bias + symbol.st_value + symbol.st_size, ground});
    }
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)sum, (void)found;
    return -1;
}

static int read_rules(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr start, void *context)
{
    (void)data, (void)name, (void)start, (void)context;
    dwfl_module_eh_cfi(module, &(Dwarf_Addr){0});
    return DWARF_CB_OK;
}

struct safe_point_check *safe_point_check_create(const struct target *target)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = find_no_debug_file};
    struct safe_point_check *check = allocate_zeroed(1, sizeof *check);
    check->target = target;
    for (size_t i = 0; i < target->modules.count; i++)
        if (target->modules.items[i].is_code)
            add_module(check, &target->modules.items[i]);
    struct thread_ids ids = target_threads(target);
    if (ids.count && (check->session = dwfl_begin(&callbacks))) {
        dwfl_linux_proc_report(check->session, *ids.items);
        dwfl_report_end(check->session, NULL, NULL);
        dwfl_linux_proc_attach(check->session, *ids.items, true);
        dwfl_getmodules(check->session, read_rules, NULL, 0);
    }
    free(ids.items);
    return check;
}

void safe_point_check_destroy(struct safe_point_check *check)
{
    dwfl_end(check->session);
    free(check->regions.items);
    free(check);
}

struct hearing {
    const struct safe_point_check *check;
    bool is_waiting;
    bool waits_for_lock; /* that may be one of libc's own */
    size_t frames;
    const char *objection;
};

static int hear_frame(Dwfl_Frame *frame, void *context)
{
    struct hearing *hearing = context;
    Dwarf_Addr place;
    bool is_interrupted;
    if (!dwfl_frame_pc(frame, &place, &is_interrupted))
        return DWARF_CB_ABORT;
    place -= !is_interrupted;
    bool is_first = !hearing->frames++;
    /* The return from a signal handler counts as interrupted too, and a handler may have interrupted
     * anything. */
    for (size_t i = 0; i < hearing->check->regions.count; i++) {
        const struct region *region = &hearing->check->regions.items[i];
        if (place < region->start || place >= region->end)
            continue;
        hearing->waits_for_lock &= region->ground != GROUND_LOCK;
        if (region->ground == GROUND_LOADER)
            hearing->objection = "in the dynamic loader";
        else if (region->ground == GROUND_ALLOCATOR)
            hearing->objection = "in the allocator";
        else if (is_interrupted && !(is_first && hearing->is_waiting) && !hearing->objection)
            hearing->objection = is_first ? "busy in libc" : "in a signal handler";
    }
    return hearing->frames < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* The kernel would not notice that the sequence had been left and resumed. */
static bool is_in_sequence(const struct target *target, const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration configuration = {0};
    uint64_t address = 0;
    struct rseq_cs sequence;
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof configuration, &configuration);
    return configuration.rseq_abi_pointer &&
           target_read(target, configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
                       sizeof address, &address) &&
           address && target_read(target, address, sizeof sequence, &sequence) &&
           machine_program_counter(&tracee->registers) - sequence.start_ip < sequence.post_commit_offset;
}

const char *safe_point_objection(struct safe_point_check *check, const struct tracee *tracee,
                                 bool is_in_unfinished_call)
{
    const machine_registers *registers = &tracee->registers;
    struct hearing hearing = {
        .check = check,
        .is_waiting =
            is_in_unfinished_call || machine_was_asleep(registers) || machine_has_done_io(registers),
        .waits_for_lock = machine_system_call(registers) == SYS_futex &&
                          (machine_interrupted_call(registers).arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT,
    };
    if (tracee->state != TRACEE_STOPPED)
        return "taking a signal";
    if (check->session)
        dwfl_getthread_frames(check->session, tracee->tid, hear_frame, &hearing);
    return hearing.objection                       ? hearing.objection
           : !hearing.frames                       ? "on a stack that cannot be read"
           : hearing.waits_for_lock                ? "waiting for one of libc's locks"
           : is_in_sequence(check->target, tracee) ? "in a restartable sequence"
                                                   : NULL;
}
