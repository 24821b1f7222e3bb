#include "trail/live.h"

#include "base/io.h"
#include "base/parse.h"
#include "trail/growth.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define SMALLEST_DEFAULT_KB 8

/* Opens the directory of live trails, once it is certain that no other user can replace a file there. */
static int open_directory(char path[PATH_MAX], bool create, struct error *error)
{
    char given[PATH_MAX];
    trail_directory(given);
    if (create)
        mkdir(given, S_IRWXU);
    int fd = realpath(given, path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return FAIL(error, errno,
                    "cannot keep live trails in %s: %s; set FTRAIL_DIR to a directory on a tmpfs", given,
                    strerror(errno));
    struct stat link;
    struct stat status;
    bool trusted = lstat(given, &link) == 0 && (link.st_uid == geteuid() || link.st_uid == 0) &&
                   fstat(fd, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
                   (!(status.st_mode & (S_IWGRP | S_IWOTH)) || (status.st_mode & S_ISVTX));
    if (trusted)
        return fd;
    close(fd);
    return FAIL(error, EPERM, "another user owns or can write to %s; set FTRAIL_DIR to a private directory",
                given);
}

static int open_directory_for(const char *name, char path[PATH_MAX], bool create, struct error *error)
{
    if (!trail_name_valid(name))
        return FAIL(error, EINVAL, "'%s' is not a trail name: use up to %d letters, digits and ._-", name,
                    TRAIL_NAME_MAX);
    return open_directory(path, create, error);
}

static int no_such_trail(const char *name, struct error *error)
{
    return FAIL(error, ENOENT, "no live trail is named '%s'; 'ftrail ls' lists them", name);
}

static uint32_t count_cpus(void)
{
    char list[4096];
    cpu_set_t online;
    CPU_ZERO(&online);
    if (read_short_file("/sys/devices/system/cpu/online", sizeof list, list) < 0 ||
        !parse_cpu_list(list, &online))
        sched_getaffinity(0, sizeof online, &online);
    uint32_t count = BANK_MAX_CPUS;
    while (count > 1 && !CPU_ISSET(count - 1, &online))
        count--;
    return count;
}

struct bank_shape live_default_shape(enum trail_use use, uint32_t cpus, uint64_t room)
{
    for (uint64_t kb = use == TRAIL_FLIGHT ? DEFAULT_FLIGHT_KB : DEFAULT_STREAMING_KB;; kb /= 2) {
        struct bank_shape shape = bank_shape_for(cpus, kb);
        if (kb <= SMALLEST_DEFAULT_KB ||
            bank_bytes(&shape, bank_streams(&shape)) <= min_u64(room, DEFAULT_RINGS_MAX_BYTES))
            return shape;
    }
}

/* Leaves a quarter of what is free to the catalog and to other programs. */
static uint64_t room_for_rings(int directory)
{
    struct statvfs status;
    if (fstatvfs(directory, &status) < 0 || !status.f_blocks)
        return UINT64_MAX;
    return excess_over((uint64_t)status.f_bavail * status.f_frsize, TRAIL_CATALOG_OFFSET) / 4 * 3;
}

/* Gives the file its size, and enough of a header for trail_map(). */
static int lay_out(int fd, const struct bank_shape *shape)
{
    if (ftruncate(fd, (off_t)(TRAIL_BANK_OFFSET + bank_bytes(shape, bank_streams(shape)))) < 0)
        return -errno;
    uint64_t magic = TRAIL_MAGIC;
    int result = write_all(fd, &magic, sizeof magic);
    _Static_assert(offsetof(struct trail_header, shape) == sizeof magic, "the shape follows the magic");
    return result < 0 ? result : write_all(fd, shape, sizeof *shape);
}

static void fill_header(struct trail_header *header, const struct settings *settings, bool lossless)
{
    memcpy(&header->settings, settings, offsetof(struct settings, globs));
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        snprintf(header->settings.globs[list], GLOB_LIST_BYTES, "%s", settings->globs[list]);
    header->settings.buffer_kb = (uint64_t)header->shape.sub_bytes * header->shape.subs_per_cpu / KB;
    header->clock = clock_plan_for(settings->clock);
    header->created = clock_point_now(header->clock);
    header->thresh_ticks = clock_ticks_in(header->clock, settings->thresh_ns);
    header->lossless = lossless;
    header->owner_pid = (uint32_t)getpid();
    header->pid_namespace = trail_pid_namespace();
    STORE_RELEASE(header->gate, FIRST_BANK);
}

int live_create(struct live_trail *live, const char *name, const struct settings *settings,
                enum trail_use use, struct error *error)
{
    *live = (struct live_trail){0};
    AUTO_CLOSE int directory = open_directory_for(name, live->directory, true, error);
    if (directory < 0)
        return directory;
    uint32_t cpus = count_cpus();
    struct bank_shape shape = settings->buffer_kb ? bank_shape_for(cpus, settings->buffer_kb)
                                                  : live_default_shape(use, cpus, room_for_rings(directory));
    if (!bank_valid(&shape))
        return FAIL(error, ENOMEM,
                    "%" PRIu64
                    " KB for each of %u CPUs and the pool passes the cap of %zu MB on ring memory; "
                    "choose a smaller -b",
                    settings->buffer_kb, cpus, BANK_MAX_BYTES / MB);

    AUTO_CLOSE int fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return FAIL(error, errno, "cannot create %s/%s: %s", live->directory, name, strerror(errno));
    int result = lay_out(fd, &shape);
    if (result == 0)
        result = trail_map(&live->trail, fd, true);
    /* A size that the user chose, and a program that must not fault, get all of their memory now. */
    if (result == 0)
        result = growth_begin(&live->trail, fd, settings->buffer_kb || (settings->options & OPTION_PREFAULT));
    if (result < 0) {
        trail_unmap(&live->trail);
        unlinkat(directory, name, 0);
        uint64_t needed = TRAIL_CATALOG_OFFSET + bank_bytes(&shape, bank_ready_streams(&shape));
        return FAIL(error, -result, "cannot get %" PRIu64 " MB of shared memory in %s: %s; %s",
                    needed / MB + 1, live->directory, strerror(-result),
                    result == -EFBIG
                        ? "raise the limit on file size (ulimit -f)"
                        : "choose a smaller -b, remove old trails ('ftrail ls'), or set FTRAIL_DIR");
    }
    fill_header(live->trail.header, settings, use == TRAIL_LOSSLESS);
    snprintf(live->name, sizeof live->name, "%s", name);
    return 0;
}

int live_open(struct live_trail *live, const char *name, struct error *error)
{
    AUTO_CLOSE int directory = open_directory_for(name, live->directory, false, error);
    if (directory < 0)
        return directory == -ENOENT ? no_such_trail(name, error) : directory;
    AUTO_CLOSE int fd = openat(directory, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) < 0 || status.st_uid != geteuid()))
        return FAIL(error, EPERM, "live trail '%s' belongs to another user; choose another name", name);
    int result = fd < 0 ? -errno : trail_map(&live->trail, fd, true);
    if (result == -ENOENT)
        return no_such_trail(name, error);
    if (result == -EPROTO)
        return FAIL(error, EPROTO,
                    "live trail '%s' is damaged or from another ftrail; 'ftrail rm' removes it", name);
    if (result < 0)
        return FAIL(error, -result, "cannot open %s/%s: %s", live->directory, name, strerror(-result));
    snprintf(live->name, sizeof live->name, "%s", name);
    return 0;
}

void live_close(struct live_trail *live)
{
    trail_unmap(&live->trail);
}

void live_stop_tracing(struct live_trail *live)
{
    STORE_RELEASE(live->trail.header->gate, 0);
    for (uint32_t stream = 0; stream < live->trail.shape.cpus; stream++)
        STORE_RELEASE(trail_ring(&live->trail, stream).cursor->closed, UINT64_C(1) << COMMIT_BANK_SHIFT);
}

bool owner_is_alive(uint32_t owner)
{
    return (owner & OWNER_IS_FOREIGN) || kill((pid_t)owner, 0) == 0 || errno != ESRCH;
}

int live_remove(const char *name, struct error *error)
{
    char path[PATH_MAX];
    AUTO_CLOSE int directory = open_directory_for(name, path, false, error);
    if (directory < 0)
        return directory == -ENOENT ? no_such_trail(name, error) : directory;
    if (unlinkat(directory, name, 0) == 0)
        return 0;
    if (errno == ENOENT)
        return no_such_trail(name, error);
    return FAIL(error, errno, "cannot remove %s/%s: %s", path, name, strerror(errno));
}

int live_list(void (*visit)(const char *name, uint64_t bytes), struct error *error)
{
    char path[PATH_MAX];
    AUTO_CLOSE int directory = open_directory(path, false, error);
    if (directory < 0)
        return directory == -ENOENT ? 0 : directory;
    struct dirent **entries;
    int count = scandirat(directory, ".", &entries, NULL, alphasort);
    if (count < 0)
        return FAIL(error, errno, "cannot list %s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct stat status;
        if (trail_name_valid(name) && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && status.st_uid == geteuid())
            visit(name, (uint64_t)status.st_blocks * S_BLKSIZE);
        free(entries[i]);
    }
    free(entries);
    return 0;
}
