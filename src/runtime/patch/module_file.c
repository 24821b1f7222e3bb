#include "runtime/patch/module_file.h"

#include "base/system_call.h"
#include "elf/names/names.h"
#include "runtime/patch/state.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Whether `path` is still the file that was loaded, which may have been replaced since. If so, it is left
 * open. */
static bool open_if_same(struct elf_file *file, const char *path, const struct dl_phdr_info *loaded)
{
    if (!path || elf_open(file, path) < 0)
        return false;
    uint64_t address = 0;
    struct cursor build_id = elf_build_id(file, &address);
    bool same = file->segment_count == loaded->dlpi_phnum &&
                memcmp(file->segments, loaded->dlpi_phdr, file->segment_count * sizeof(Elf64_Phdr)) == 0;
    if (same && build_id.at && elf_bytes_at(file, address, PF_R).at)
        same = memcmp(build_id.at, (const void *)(loaded->dlpi_addr + address), cursor_left(&build_id)) == 0;
    if (!same)
        elf_close(file);
    return same;
}

/* Whether `path` is a name of the file. The kernel's own links do not count, since "exe" or a descriptor's
 * number says nothing about a program. */
static bool leads_to(const char *path, const struct elf_file *file)
{
    struct stat status;
    return path && !span_starts_with(span_of(path), "/proc/") &&
           !span_starts_with(span_of(path), "/dev/fd/") && stat(path, &status) == 0 &&
           status.st_dev == file->status.st_dev && status.st_ino == file->status.st_ino;
}

static void learn_run_as(const struct elf_file *file, const char *real_path)
{
    patch_state.run_as.is_known = true;
    /* For a script, the kernel was given the script, and made its interpreter the first argument. */
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!leads_to(path, file) && !leads_to(path = program_invocation_name, file))
        return;
    char own[MODULE_NAME_BYTES];
    module_name(real_path, own);
    module_name(path, patch_state.run_as.name);
    if (strcmp(own, patch_state.run_as.name) == 0)
        patch_state.run_as.name[0] = '\0';
}

const char *module_file_run_as(void)
{
    return patch_state.run_as.name[0] ? patch_state.run_as.name : NULL;
}

/* Opens the program's file through one of the kernel's links, and leaves the link's target in `buffer`. */
static bool open_own_file(struct elf_file *file, const char *link, const struct dl_phdr_info *loaded,
                          char buffer[PATH_MAX])
{
    ssize_t length = readlink(link, buffer, PATH_MAX - 1);
    buffer[length > 0 ? length : 0] = '\0';
    if (!open_if_same(file, link, loaded))
        return false;
    if (!patch_state.run_as.is_known)
        learn_run_as(file, buffer);
    return true;
}

/* The tools that read the file later have another working directory. */
static const char *absolute_path(const char *path, char buffer[PATH_MAX])
{
    long bytes = *path == '/' ? 0 : SYSTEM_CALL(SYS_getcwd, (long)buffer, PATH_MAX);
    const char *rest = path + (span_starts_with(span_of(path), "./") ? strlen("./") : 0);
    if (bytes <= 0 || *buffer != '/' || (size_t)bytes + strlen(rest) >= PATH_MAX)
        return path;
    buffer[bytes - 1] = '/';
    memcpy(buffer + bytes - (bytes == sizeof "/"), rest, strlen(rest) + 1);
    return buffer;
}

const char *module_file_open(struct elf_file *file, const struct dl_phdr_info *loaded, char buffer[PATH_MAX])
{
    const char *path = loaded->dlpi_name;
    if (!*path) {
        /* The first link works after the main thread has left. Under valgrind, only the second is the
         * program. */
        if (open_own_file(file, "/proc/thread-self/exe", loaded, buffer) ||
            open_own_file(file, "/proc/self/exe", loaded, buffer))
            return buffer;
        /* There is no /proc, or the program was started through ld.so. */
        path = program_invocation_name;
        if (open_if_same(file, (const char *)getauxval(AT_EXECFN), loaded))
            return path;
    }
    /* The vDSO's name is no path. Looking it up could hang, as in the mount of the control files. */
    if (strcmp(path, "linux-vdso.so.1") == 0)
        return NULL;
    if (open_if_same(file, path, loaded))
        return absolute_path(path, buffer);
    publish_note("%s was not traced: its file cannot be read, or has changed since it was loaded", path);
    return NULL;
}
