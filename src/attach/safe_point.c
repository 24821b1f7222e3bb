/*
 * A thread that is inside the allocator or the dynamic loader holds their locks. In a process with one thread
 * malloc takes no lock, but must still not be entered twice. So the thread's stack is unwound. It must have
 * no frame in the allocator or the loader, and the thread may be in libc only to wait, or for input or
 * output. Locks that other threads hold do no harm, because hold_advance() lets those threads run.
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

#define MAX_FRAMES 256

enum region_kind {
    REGION_ORDINARY,
    /*
     * A module in which a thread is safe only while it waits: the runtime, or an allocator's module, most of
     * whose functions have no names.
     */
    REGION_WAIT_ONLY,
    REGION_LOCK, /* a function that waits for a lock of the program's own */
    REGION_ALLOCATOR,
    REGION_LOADER,
};

struct region {
    uintptr_t start;
    uintptr_t end;
    enum region_kind kind;
};

struct safe_point_check {
    const struct target *target;
    Dwfl *session;
    ARRAY(struct region) regions;
};

static enum region_kind kind_of_function(const char *name, bool is_in_program)
{
    static const char *const allocators[] = {"malloc",   "calloc",  "realloc",  "valloc", "aligned_alloc",
                                             "memalign", "mallopt", "mallinfo", "tcache", "_Znw",
                                             "_Zna",     "_Zdl",    "_Zda",     "je_",    "pthread_create"};
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (strstr(name, allocators[i]))
            return REGION_ALLOCATOR;
    if (is_in_program ? strcmp(name, "free") == 0 : strstr(name, "free") || strstr(name, "fork"))
        return REGION_ALLOCATOR;
    return strcmp(name, "pthread_mutex_lock") == 0 || strcmp(name, "syscall") == 0 ? REGION_LOCK
                                                                                   : REGION_ORDINARY;
}

static void add_module(struct safe_point_check *check, const struct target_module *module)
{
    const struct elf_file *file = &module->file;
    /* The module's file is gone, so it cannot be ruled out as an allocator. */
    if (!file->bytes) {
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, REGION_WAIT_ONLY});
        return;
    }
    bool allocates = target_symbol(module, "malloc");
    bool has_names = elf_section_of_type(file, SHT_SYMTAB);
    bool is_program = elf_segment(file, PT_INTERP) && module != check->target->libc;
    if (target_symbol(module, "_rtld_global"))
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, REGION_LOADER});
    else if ((allocates || target_symbol(module, ATTACH_ENTRY)) && !(is_program && has_names))
        ARRAY_PUSH(check->regions, (struct region){module->start, module->end, REGION_WAIT_ONLY});
    struct elf_symbols symbols = elf_symbols(file, has_names ? SHT_SYMTAB : SHT_DYNSYM);
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; allocates && (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        enum region_kind kind =
            ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? kind_of_function(name, is_program) : REGION_ORDINARY;
        if (kind && symbol.st_shndx != SHN_UNDEF)
            ARRAY_PUSH(check->regions,
                       (struct region){module->bias + symbol.st_value,
                                       module->bias + symbol.st_value + symbol.st_size, kind});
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

struct stack_check {
    const struct safe_point_check *check;
    bool is_waiting;
    bool waits_for_lock; /* it waits on a futex, which may be one of libc's internal locks */
    size_t frames;
    const char *hazard;
};

static int check_frame(Dwfl_Frame *frame, void *context)
{
    struct stack_check *stack = context;
    Dwarf_Addr address;
    bool is_interrupted;
    if (!dwfl_frame_pc(frame, &address, &is_interrupted))
        return DWARF_CB_ABORT;
    address -= !is_interrupted;
    bool is_first = !stack->frames++;
    /*
     * A frame counts as interrupted if it is the innermost one, or is libc's code for returning from a signal
     * handler. A handler may have interrupted anything, so a thread inside one is not safe.
     */
    for (size_t i = 0; i < stack->check->regions.count; i++) {
        const struct region *region = &stack->check->regions.items[i];
        if (address < region->start || address >= region->end)
            continue;
        stack->waits_for_lock &= region->kind != REGION_LOCK;
        if (region->kind == REGION_LOADER)
            stack->hazard = "in the dynamic loader";
        else if (region->kind == REGION_ALLOCATOR)
            stack->hazard = "in the allocator";
        else if (is_interrupted && !(is_first && stack->is_waiting) && !stack->hazard)
            stack->hazard = is_first ? "busy in libc" : "in a signal handler";
    }
    return stack->frames < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* A thread in a restartable sequence cannot be borrowed, because the kernel would not abort the sequence. */
static bool is_in_sequence(const struct target *target, const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration configuration = {0};
    uint64_t address = 0;
    struct rseq_cs sequence;
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof configuration, &configuration);
    return configuration.rseq_abi_pointer &&
           target_read(target, configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
                       sizeof address, &address) == 0 &&
           address && target_read(target, address, sizeof sequence, &sequence) == 0 &&
           machine_program_counter(&tracee->registers) - sequence.start_ip < sequence.post_commit_offset;
}

const char *safe_point_hazard(struct safe_point_check *check, const struct tracee *tracee,
                              bool is_in_unfinished_call)
{
    const machine_registers *registers = &tracee->registers;
    struct stack_check stack = {
        .check = check,
        .is_waiting =
            is_in_unfinished_call || machine_was_asleep(registers) || machine_has_done_io(registers),
        .waits_for_lock = machine_system_call(registers) == SYS_futex &&
                          (machine_interrupted_call(registers).arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT,
    };
    if (tracee->state != TRACEE_STOPPED)
        return "taking a signal";
    if (check->session)
        dwfl_getthread_frames(check->session, tracee->tid, check_frame, &stack);
    if (stack.hazard)
        return stack.hazard;
    if (!stack.frames)
        return "on a stack that cannot be read";
    if (stack.waits_for_lock)
        return "waiting for one of libc's locks";
    return is_in_sequence(check->target, tracee) ? "in a restartable sequence" : NULL;
}
