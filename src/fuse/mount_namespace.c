#include "fuse/mount_namespace.h"

#include "base/io.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* After <sys/mount.h>, whose enums it would spoil. */
#include <linux/mount.h>

#define DEBUG_DIRECTORY "/sys/kernel/debug"
#define FAKE_MOUNTS "/sys/kernel/.mounts"
#define STACK_SYSCTL "/proc/sys/kernel/stack_tracer_enabled"
#define HARMLESS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* Turns the result of a system call into this project's convention. */
static int errno_if_failed(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* glibc 2.35 has no functions for these two system calls. */
static int clone_tree(const char *path, unsigned flags)
{
    return errno_if_failed(
        syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | flags));
}

static int mount_tree(int tree, const char *path)
{
    return errno_if_failed(syscall(SYS_move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH));
}

static int write_text(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}

/* An ordinary user keeps their ids, and so loses the namespace's rights at the next exec. */
static int enter_user_namespace(void)
{
    AUTO_FREE char *users = string_format("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *groups = string_format("%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -errno;
    int result = write_text("/proc/self/setgroups", "deny");
    if (result == 0)
        result = write_text("/proc/self/uid_map", users);
    return result < 0 ? result : write_text("/proc/self/gid_map", groups);
}

static int enter_namespaces(struct error *error)
{
    int result = unshare(CLONE_NEWNS) == 0 ? 0 : enter_user_namespace();
    if (result < 0)
        return FAIL(
            error, -result,
            "cannot make a user namespace: %s; allow them (user.max_user_namespaces, and on some systems "
            "kernel.unprivileged_userns_clone or AppArmor), or use 'ftrail mount', 'get' and 'set'",
            strerror(-result));
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return FAIL(error, errno, "cannot keep mounts private: %s; use 'ftrail mount', 'get' and 'set'",
                    strerror(errno));
    return 0;
}

/* The path need not exist, and may be covered already. */
static int make_read_only(const char *path)
{
    if (access(path, F_OK) < 0)
        return 0;
    if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return -errno;
    return errno_if_failed(mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | HARMLESS, NULL));
}

/* Covers every tracefs and debugfs, and makes every /proc/sys read-only. The other mounts are listed in
 * `others`. */
static int cover_kernel(FILE *others)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return -errno;
    ARRAY(char *) covered = {0};
    ARRAY(char *) read_only = {0};
    for (const struct mntent *entry; (entry = getmntent(table));) {
        if (strcmp(entry->mnt_type, "tracefs") == 0 || strcmp(entry->mnt_type, "debugfs") == 0)
            ARRAY_PUSH(covered, string_copy(entry->mnt_dir));
        else
            addmntent(others, entry);
        if (strcmp(entry->mnt_type, "proc") == 0)
            ARRAY_PUSH(read_only, string_format("%s/sys", entry->mnt_dir));
    }
    endmntent(table);
    int result = 0;
    for (size_t i = 0; i < covered.count; free(covered.items[i++])) {
        struct stat status;
        /* What this user cannot reach is no danger. */
        if (result == 0 && stat(covered.items[i], &status) == 0)
            result = errno_if_failed(
                S_ISDIR(status.st_mode) ? mount("none", covered.items[i], "tmpfs", MS_RDONLY | HARMLESS, NULL)
                                        : mount("/dev/null", covered.items[i], NULL, MS_BIND, NULL));
    }
    for (size_t i = 0; i < read_only.count; free(read_only.items[i++]))
        result = result < 0 ? result : make_read_only(read_only.items[i]);
    free(covered.items);
    free(read_only.items);
    return result;
}

/* Puts a tmpfs over `path`, with a link for each of its entries, so that single ones can be replaced or
 * added. */
static int overlay_with_links(const char *path)
{
    AUTO_CLOSE int real = clone_tree(path, AT_RECURSIVE);
    AUTO_FREE char *hidden = string_format("%s/.real", path);
    if (real < 0)
        return real;
    if (mount("none", path, "tmpfs", HARMLESS, "mode=755") < 0 || mkdir(hidden, 0755) < 0)
        return -errno;
    int result = mount_tree(real, hidden);
    if (result < 0)
        return result;
    DIR *entries = opendir(hidden);
    if (!entries)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        AUTO_FREE char *link = string_format("%s/%s", path, entry->d_name);
        AUTO_FREE char *target = string_format(".real/%s", entry->d_name);
        if (entry->d_name[0] != '.' && symlink(target, link) < 0)
            break;
    }
    return errno_if_failed(closedir(entries));
}

/* trace-cmd writes to these sysctls, so they become plain files. */
static int fake_sysctls(void)
{
    static const char *const files[][2] = {
        {"/proc/sys/kernel/ftrace_enabled", "1\n"},
        {"/proc/sys/kernel/kptr_restrict", "0\n"},
    };
    int result = overlay_with_links("/proc/sys/kernel");
    for (size_t i = 0; i < COUNT_OF(files) && result == 0; i++) {
        unlink(files[i][0]);
        result = write_text(files[i][0], files[i][1]);
    }
    if (result < 0)
        return result;
    unlink(STACK_SYSCTL);
    return errno_if_failed(symlink(TRACING_DIRECTORY "/stack_tracer_enabled", STACK_SYSCTL));
}

static int make_directories(void)
{
    int result = overlay_with_links("/sys/kernel");
    if (result < 0)
        return result;
    unlink(TRACING_DIRECTORY);
    unlink(DEBUG_DIRECTORY);
    if (mkdir(TRACING_DIRECTORY, 0755) < 0 || mkdir(DEBUG_DIRECTORY, 0755) < 0)
        return -errno;
    return errno_if_failed(mkdir(DEBUG_DIRECTORY "/tracing", 0755));
}

/* Tools look for the type "tracefs" in /proc/mounts. That is a link, which only move_mount() can cover. */
static int fake_mounts(const char *others)
{
    AUTO_FREE char *text =
        string_format("tracefs " TRACING_DIRECTORY " tracefs rw,nosuid,nodev,relatime 0 0\n"
                      "debugfs " DEBUG_DIRECTORY " debugfs rw,nosuid,nodev,noexec,relatime 0 0\n%s",
                      others);
    int result = write_text(FAKE_MOUNTS, text);
    if (result < 0)
        return result;
    AUTO_CLOSE int file = clone_tree(FAKE_MOUNTS, 0);
    return file < 0 ? file : mount_tree(file, "/proc/mounts");
}

static int fail_to(const char *step, int result, struct error *error)
{
    return FAIL(error, -result,
                "cannot %s in a private mount namespace: %s; use 'ftrail mount', 'get' and 'set'", step,
                strerror(-result));
}

int mount_namespace_enter(struct error *error)
{
    int result = enter_namespaces(error);
    if (result < 0)
        return result;
    AUTO_FREE char *others = NULL;
    size_t size;
    FILE *list = open_memstream(&others, &size);
    result = list ? cover_kernel(list) : -errno;
    if (list)
        fclose(list);
    if (result < 0)
        return fail_to("cover the kernel's tracing", result, error);
    if ((result = fake_sysctls()) < 0)
        return fail_to("replace the sysctls of tracing", result, error);
    if ((result = make_directories()) < 0)
        return fail_to("make " TRACING_DIRECTORY, result, error);
    if ((result = fake_mounts(others)) < 0)
        return fail_to("replace /proc/mounts", result, error);
    return 0;
}

/* Each of these capabilities would let root mount the real files, uncover them, or reach them through another
 * process. */
static int give_up_rights(void)
{
    static const unsigned rights[] = {CAP_SYS_ADMIN,  CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH,
                                      CAP_SYS_MODULE, CAP_SYS_RAWIO,  CAP_PERFMON,
                                      CAP_BPF};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    for (size_t i = 0; i < COUNT_OF(rights); i++) {
        /* An older kernel does not know the last two. */
        if (prctl(PR_CAPBSET_DROP, rights[i], 0, 0, 0) < 0 && errno != EINVAL)
            return -errno;
        sets[CAP_TO_INDEX(rights[i])].inheritable &= ~CAP_TO_MASK(rights[i]);
    }
    return errno_if_failed(syscall(SYS_capset, &header, sets));
}

static int seal(void)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    if (mount(TRACING_DIRECTORY, DEBUG_DIRECTORY "/tracing", NULL, MS_BIND, NULL) < 0)
        return -errno;
    if (access("/proc/kallsyms", F_OK) == 0 &&
        mount(TRACING_DIRECTORY "/kallsyms", "/proc/kallsyms", NULL, MS_BIND, NULL) < 0)
        return -errno;
    int result = give_up_rights();
    /* The working directory may be one that is covered now, so it is entered again by name. */
    if (result == 0 && directory && chdir(directory) < 0 && errno != EACCES)
        result = errno_if_failed(chdir("/"));
    return result;
}

int mount_namespace_seal(struct error *error)
{
    int result = seal();
    return result < 0
               ? FAIL(error, -result, "cannot finish the private view of the system: %s", strerror(-result))
               : 0;
}
