#include "attach/locked_memory.h"

#include "base/proc/status.h"
#include "launch/system_calls.h"
#include "shm/attach_request.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define CURES "(--force accepts that); start it with 'ftrail run'"
/* The kernel gives the first user namespace this fixed number. */
#define INITIAL_USER_NAMESPACE 0xeffffffd

/* CAP_IPC_LOCK lifts the limit, but not within a user namespace. */
static uint64_t lockable_bytes(const struct target *target)
{
    AUTO_FREE char *path = string_format("/proc/%d/ns/user", target->pid);
    struct stat namespace;
    struct rlimit limit;
    bool is_privileged = (proc_status_of(target->pid).capabilities & (UINT64_C(1) << CAP_IPC_LOCK)) &&
                         (stat(path, &namespace) < 0 || namespace.st_ino == INITIAL_USER_NAMESPACE);
    return is_privileged || prlimit(target->pid, RLIMIT_MEMLOCK, NULL, &limit) < 0 ? RLIM_INFINITY
                                                                                   : limit.rlim_cur;
}

bool locked_memory_is_scarce(const struct target *target)
{
    return !target->is_forced && lockable_bytes(target) != RLIM_INFINITY;
}

static bool has_own_instruction(const struct elf_file *file)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        struct cursor code =
            segment->p_type == PT_LOAD ? elf_bytes_at(file, segment->p_vaddr, PF_X) : (struct cursor){0};
        if (system_calls_in(code.at, cursor_left(&code)) & OWN_MLOCKALL)
            return true;
    }
    return false;
}

int locked_memory_check(const struct target *target, struct error *error)
{
    if (target->is_forced || target_runtime_section(target, ATTACH_LEFTOVER_SECTION))
        return 0;
    /* In a process that is already larger than its limit, mlockall(MCL_CURRENT) fails in any case. */
    bool is_tight = locked_memory_is_scarce(target) &&
                    proc_status_of(target->pid).mapped_kb * KB <= lockable_bytes(target);
    for (size_t i = 0; i < target->modules.count; i++) {
        const struct target_module *module = &target->modules.items[i];
        if (!module->file.bytes || module == target->libc)
            continue;
        if (has_own_instruction(&module->file))
            return FAIL(
                error, EPERM,
                "cannot attach to %s: %s calls mlockall without libc, which would lock ftrail's memory "
                "too (--force accepts that)",
                target->name, module->path);
        if (is_tight && elf_imports(&module->file, "mlockall"))
            return FAIL(
                error, EPERM,
                "%s can call mlockall, and attaching might take it past its limit on locked memory " CURES,
                target->name);
    }
    return 0;
}

int locked_memory_explain_future(const struct target *target, struct error *error)
{
    return FAIL(error, EPERM,
                "%s locks all its new memory, and attaching would use up some of its limit on that " CURES,
                target->name);
}
