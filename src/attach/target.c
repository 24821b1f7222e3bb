#include "attach/target.h"

#include "base/io.h"
#include "base/pages.h"
#include "base/proc/lists.h"
#include "base/proc/maps.h"
#include "base/proc/status.h"
#include "elf/functions.h"
#include "shm/attach_request.h"
#include "shm/identity.h"
#include "shm/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#define SECCOMP_STRICT 1

/* A process without memory is exiting, unless it is a kernel thread, which never had any. */
static bool is_ending(const struct target *target, const struct proc_status *status)
{
    return !target_has_memory(target) && !status->is_kernel_thread;
}

int target_explain_failure(const struct target *target, int failure, struct error *error)
{
    char scope[16];
    read_short_file("/proc/sys/kernel/yama/ptrace_scope", sizeof scope, scope);
    struct stat owner;
    AUTO_FREE char *path = string_format("/proc/%d/mem", target->pid);
    struct proc_status status = proc_status_of(target->pid);
    if (!status.state || !target_is_alive(target) || is_ending(target, &status))
        return FAIL(error, ESRCH, "%s has ended", target->name);
    if (status.tracer)
        return FAIL(error, EBUSY, "%s is held by a debugger, process %d; detach that first", target->name,
                    status.tracer);
    if (stat(path, &owner) == 0 && owner.st_uid != geteuid())
        return FAIL(error, EPERM,
                    "%s is not dumpable, as after a change of user, so the kernel keeps debuggers out; start "
                    "it with 'ftrail run'",
                    target->name);
    if (*scope == '3')
        return FAIL(error, EPERM,
                    "Yama forbids all attaching (kernel.yama.ptrace_scope is 3); start the program with "
                    "'ftrail run'");
    if (*scope && *scope != '0')
        return FAIL(
            error, EPERM,
            "Yama forbids attaching to %s (kernel.yama.ptrace_scope is %s); set that to 0, give ftrail "
            "CAP_SYS_PTRACE, or start the program with 'ftrail run'",
            target->name, scope);
    return FAIL(
        error, failure,
        "cannot use ptrace on %s: %s; a sandbox or a security module may forbid it (a container needs "
        "--cap-add SYS_PTRACE), or else start the program with 'ftrail run'",
        target->name, strerror(failure));
}

static int in_other_container(const struct target *target, const char *evidence, struct error *error)
{
    return FAIL(error, EXDEV,
                "%s is in another container: %s; run ftrail inside it (nsenter -a -t %d, or docker exec)",
                target->name, evidence, target->pid);
}

int target_check_sees_file(const struct target *target, const char *path, struct error *error)
{
    struct thread_ids ids = target_threads(target);
    AUTO_FREE char *seen = string_format("/proc/%d/root%s", ids.count ? *ids.items : target->pid, path);
    free(ids.items);
    struct stat ours;
    struct stat theirs;
    if (stat(path, &ours) == 0 && stat(seen, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
        ours.st_ino == theirs.st_ino)
        return 0;
    AUTO_FREE char *evidence = string_format("it does not see %s", path);
    return in_other_container(target, evidence, error);
}

static int check_status(const struct target *target, const struct proc_status *status, struct error *error)
{
    uid_t user = status->effective_user;
    const struct passwd *account = user == geteuid() ? NULL : getpwuid(user);
    AUTO_FREE char *user_name = account ? string_copy(account->pw_name) : string_format("'#%u'", user);
    if (status->process != target->pid)
        return FAIL(error, EINVAL, "%d is a thread; name its process, %d", target->pid, status->process);
    if (target->pid == getpid() || !target_is_alive(target))
        return FAIL(error, ESRCH, "%s has ended", target->name);
    if (user != geteuid())
        return FAIL(error, EPERM,
                    "%s belongs to another user, and a trail is one user's; run ftrail as that one: sudo -u "
                    "%s ftrail ...",
                    target->name, user_name);
    if (status->tracer)
        return target_explain_failure(target, EPERM, error);
    if (status->state == 'T')
        return FAIL(error, EBUSY, "%s is stopped; continue it first (kill -CONT %d)", target->name,
                    target->pid);
    if (status->seccomp_mode == SECCOMP_STRICT)
        return FAIL(
            error, EPERM,
            "%s is in seccomp's strict mode, in which it can load nothing; start it with 'ftrail run'",
            target->name);
    if (!target->is_forced && status->seccomp_filters > proc_status_of(getpid()).seccomp_filters)
        return FAIL(error, EPERM,
                    "%s has a seccomp filter, which might kill it for loading the runtime; start it with "
                    "'ftrail run', "
                    "or give --force if the filter allows threads and libraries",
                    target->name);
    return 0;
}

static void add_mapping(struct target *target, const struct proc_mapping *mapping)
{
    const char *name = strchr(mapping->name, '/');
    if (!name)
        return;
    bool is_first = mapping->offset == 0;
    struct target_module *last =
        target->modules.count ? &target->modules.items[target->modules.count - 1] : NULL;
    if (target->modules.count && strcmp(last->path, name) == 0 &&
        (!is_first || mapping->start == last->end)) {
        last->end = mapping->end;
        last->is_code |= mapping->is_executable;
    } else if (is_first) {
        ARRAY_PUSH(target->modules,
                   (struct target_module){string_copy(name), mapping->start, mapping->end,
                                          .first_end = mapping->end, .is_code = mapping->is_executable});
    }
}

/*
 * If the module's file has been replaced, the original can still be opened through `exe` if it is the
 * program, and through `map_files` by root.
 */
static bool open_module(struct target_module *module, pid_t thread)
{
    AUTO_FREE char *seen = string_format("/proc/%d/root%s", thread, module->path);
    AUTO_FREE char *mapped =
        string_format("/proc/%d/map_files/%" PRIxPTR "-%" PRIxPTR, thread, module->start, module->first_end);
    AUTO_FREE char *program = string_format("/proc/%d/exe", thread);
    char name[PATH_MAX] = "";
    bool is_program = readlink(program, name, sizeof name - 1) > 0 && strcmp(name, module->path) == 0;
    return elf_open(&module->file, is_program ? program : seen) == 0 || elf_open(&module->file, mapped) == 0;
}

static int read_modules(struct target *target, pid_t thread, struct error *error)
{
    AUTO_PROC_CLOSE struct proc_file maps = PROC_OPEN("%d/maps", thread);
    if (maps.fd < 0)
        return target_explain_failure(target, -maps.fd, error);
    char line[PROC_MAPS_PREFIX_BYTES + PATH_MAX];
    for (struct proc_mapping mapping; proc_next_mapping(&maps, sizeof line, line, &mapping);)
        add_mapping(target, &mapping);
    for (size_t i = 0; i < target->modules.count; i++) {
        struct target_module *module = &target->modules.items[i];
        const Elf64_Phdr *first =
            module->is_code && open_module(module, thread) ? elf_segment(&module->file, PT_LOAD) : NULL;
        module->bias = first ? module->start - page_start(first->p_vaddr) : 0;
        if (!target->libc && target_symbol(module, "gnu_get_libc_version"))
            target->libc = module;
    }
    return 0;
}

static int check_program(const struct target *target, pid_t thread, struct error *error)
{
    AUTO_FREE char *path = string_format("/proc/%d/exe", thread);
    struct elf_file file;
    int result = elf_open(&file, path);
    /*
     * Two kinds of file look static but are not refused: one that links the runtime, and ld.so itself, which
     * is the file of a program that was started through it.
     */
    bool is_exempt =
        result == 0 && (elf_find_symbol(&file, "ftrail_join") || elf_find_symbol(&file, "_rtld_global"));
    const char *refusal = NULL;
    if (result == -ENOTSUP)
        refusal = "it is not an " ARCH_NAME " program";
    else if (result == 0 && !is_exempt)
        refusal = functions_refusal(&file);
    elf_close(&file);
    if (!refusal && !(target->libc && target_symbol(target->libc, "_dl_find_object")))
        refusal = "it does not use glibc 2.35 or later, or that has been replaced since it started; restart "
                  "it with 'ftrail run'";
    for (size_t i = 0; !refusal && i < target->modules.count; i++)
        if (target->modules.items[i].file.bytes && target_symbol(&target->modules.items[i], "__tsan_init"))
            refusal = "ThreadSanitizer would crash on a thread that it has not started; restart it with "
                      "'ftrail run'";
    return refusal ? FAIL(error, ENOEXEC, "cannot attach to %s: %s", target->name, refusal) : 0;
}

static int examine(struct target *target, pid_t thread, struct error *error)
{
    AUTO_FREE char *memory = string_format("/proc/%d/mem", thread);
    if ((target->memory = open(memory, O_RDWR | O_CLOEXEC)) < 0)
        return target_explain_failure(target, errno, error);
    AUTO_FREE char *namespace = string_format("/proc/%d/ns/pid", thread);
    struct stat status;
    if (stat(namespace, &status) == 0 && status.st_ino != trail_pid_namespace())
        return in_other_container(target, "it has a pid namespace of its own", error);
    int result = read_modules(target, thread, error);
    return result < 0 ? result : check_program(target, thread, error);
}

int target_open(struct target *target, pid_t pid, bool force, struct error *error)
{
    *target = (struct target){.pid = pid, .pidfd = -1, .memory = -1, .is_forced = force};
    int pidfd = process_open((uint32_t)pid);
    if (pidfd == -EXDEV)
        return FAIL(error, EXDEV,
                    "/proc is that of another pid namespace; mount this one's (unshare --mount-proc)");
    struct proc_status status = proc_status_of(pid);
    if (!status.state) {
        close_pointed_to(&pidfd);
        return FAIL(error, ESRCH, "no process has the id %d; 'ps' lists them", pid);
    }
    snprintf(target->name, sizeof target->name, "process %d (%s)", pid, status.name);
    target->pidfd = pidfd;
    int result = check_status(target, &status, error);
    if (result == 0 && target->pidfd < 0)
        result = FAIL(error, -target->pidfd, "cannot open a pidfd for %s: %s", target->name,
                      strerror(-target->pidfd));
    struct thread_ids ids = target_threads(target);
    if (result == 0)
        result = examine(target, ids.count ? *ids.items : pid, error);
    free(ids.items);
    if (result == 0 && !process_exists(target->pidfd))
        result = FAIL(error, ESRCH, "%s has ended", target->name);
    if (result < 0)
        target_close(target);
    return result;
}

void target_close(struct target *target)
{
    for (size_t i = 0; i < target->modules.count; i++) {
        free(target->modules.items[i].path);
        elf_close(&target->modules.items[i].file);
    }
    free(target->modules.items);
    close_pointed_to(&target->memory);
    close_pointed_to(&target->pidfd);
    *target = (struct target){.pidfd = -1, .memory = -1};
}

uintptr_t target_symbol(const struct target_module *module, const char *name)
{
    uint64_t address = module->file.bytes ? elf_find_symbol(&module->file, name) : 0;
    return address ? module->bias + address : 0;
}

/* A copy of the runtime in the program defers to one in a library, which comes later in the list. */
uintptr_t target_runtime_section(const struct target *target, const char *name)
{
    uintptr_t address = 0;
    for (size_t i = 0; i < target->modules.count; i++) {
        const struct target_module *module = &target->modules.items[i];
        const Elf64_Shdr *section = module->file.bytes ? elf_section_named(&module->file, name) : NULL;
        if (section && target_symbol(module, ATTACH_ENTRY))
            address = module->bias + section->sh_addr;
    }
    return address;
}

int target_read(const struct target *target, uintptr_t address, size_t size, void *out)
{
    return read_all_at(target->memory, address, size, out);
}

int target_write(const struct target *target, uintptr_t address, const void *data, size_t size)
{
    ssize_t written = pwrite(target->memory, data, size, (off_t)address);
    if (written < 0)
        return -errno;
    return (size_t)written == size ? 0 : -EIO;
}
