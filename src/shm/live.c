#include "shm/live.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/parse.h"
#include "base/proc/status.h"
#include "shm/growth.h"
#include "shm/live_instance.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define SMALLEST_DEFAULT_KB 8
/* A trail has such a name while it is being made. No valid name starts with a dot. */
#define UNFINISHED_PREFIX ".draft~"

/* A recorder holds this lock for its life. It lies beyond the claims of change.c. */
static struct flock recorder_lock(void)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = TRAIL_MAX_BYTES, .l_len = 1};
}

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

uint32_t live_count_cpus(void)
{
    char list[4096];
    cpu_set_t online;
    CPU_ZERO(&online);
    if (read_short_file("/sys/devices/system/cpu/online", sizeof list, list) < 0 ||
        !parse_cpu_list(list, &online))
        sched_getaffinity(0, sizeof online, &online);
    uint32_t count = BUFFER_MAX_CPUS;
    while (count > 1 && !CPU_ISSET(count - 1, &online))
        count--;
    return count;
}

struct buffer_shape live_default_shape(enum trail_use use, uint32_t cpus, uint64_t room)
{
    for (uint64_t kb = use == TRAIL_FLIGHT || use == TRAIL_CHANGEABLE ? DEFAULT_FLIGHT_KB
                                                                      : DEFAULT_STREAMING_KB;
         ; kb /= 2) {
        struct buffer_shape shape = buffer_shape_for(cpus, kb);
        if (kb <= SMALLEST_DEFAULT_KB ||
            buffer_bytes(&shape, buffer_streams(&shape)) <= min_u64(room, DEFAULT_RINGS_MAX_BYTES))
            return shape;
    }
}

/* Leaves a quarter of what is free to the catalog and to other programs. */
static uint64_t room_for_rings(int fd)
{
    struct statvfs status;
    if (fstatvfs(fd, &status) < 0 || !status.f_blocks)
        return UINT64_MAX;
    return excess_over((uint64_t)status.f_bavail * status.f_frsize,
                       TRAIL_SETTINGS_OFFSET + 2 * TRAIL_SETTINGS_BYTES) /
           4 * 3;
}

uint64_t live_default_kb(const struct live_trail *live, enum trail_use use, uint64_t held_kb,
                         uint32_t buffers)
{
    uint32_t cpus = live_count_cpus();
    uint64_t room = room_for_rings(live->fd);
    struct buffer_shape shape = live_default_shape(
        use, cpus, min_u64(max_u64(room, room + held_kb * KB * cpus), DEFAULT_RINGS_MAX_BYTES) / buffers);
    return (uint64_t)shape.sub_bytes * shape.subs_per_cpu / KB;
}

const char *live_chosen_name(const char *given)
{
    if (given)
        return given;
    const char *inherited = getenv(TRAIL_NAME_VARIABLE);
    return inherited && *inherited ? inherited : "default";
}

static int map(struct live_trail *live)
{
    int result = trail_map(&live->trail, live->fd);
    if (result == 0)
        steady_init(&live->clock, &live->trail.header->clock, clock_find_vdso(), NULL);
    return result;
}

static int lay_out(struct live_trail *live, enum trail_use use, bool all_at_once, struct error *error)
{
    uint64_t magic = TRAIL_MAGIC;
    int result =
        ftruncate(live->fd, TRAIL_EXTENTS_OFFSET) < 0 ? -errno : write_all(live->fd, &magic, sizeof magic);
    if (result == 0)
        result = map(live);
    if (result == 0)
        result = growth_begin_shadow_stacks(&live->trail, live->fd, all_at_once);
    if (result < 0)
        return live_fail_for_room(live, result, TRAIL_SETTINGS_OFFSET, error);
    struct trail_header *header = live->trail.header;
    header->lossless = use == TRAIL_LOSSLESS;
    header->lossy = use == TRAIL_STREAMING;
    header->waits = (struct recorder_waits){.heartbeat = 1, .origin_ns = clock_ns(CLOCK_MONOTONIC)};
    header->owner_pid = use == TRAIL_CHANGEABLE ? 0 : (uint32_t)getpid();
    header->pid_namespace = trail_pid_namespace();
    header->seccomp_filters = proc_status_of(getpid()).seccomp_filters;
    live->is_recorder = use != TRAIL_CHANGEABLE;
    /*
     * A recorder soon measures the clock's rate better, so a rough one will do. Any other trail may lie idle
     * until after a suspend, which cannot be taken out of the ticks without a good rate.
     */
    steady_rate(&live->clock, live->is_recorder ? CALIBRATION_NS / 32 : CALIBRATION_NS);
    struct flock lock = recorder_lock();
    if (live->is_recorder && fcntl(live->fd, F_OFD_SETLK, &lock) < 0)
        return FAIL(error, errno, "cannot lock a file in %s: %s; set FTRAIL_DIR to a directory on a tmpfs",
                    live->directory, strerror(errno));
    return 0;
}

static int fill(struct live_trail *live, const struct settings *settings, enum trail_use use,
                struct error *error)
{
    /* Only a recorder lets rings grow later, and only one trace buffer of the default size. */
    bool all_at_once = settings->buffer_kb || (settings->options & OPTION_PREFAULT) ||
                       use == TRAIL_CHANGEABLE || settings->spare_buffers;
    uint64_t kb = settings->buffer_kb ? settings->buffer_kb
                                      : live_default_kb(live, use, 0, settings->spare_buffers + 1);
    int result = lay_out(live, use, all_at_once && use != TRAIL_CALIBRATION, error);
    if (result < 0)
        return result;
    struct live_instance *top = live_instance_create(live, TOP_INSTANCE, settings);
    top->settings.buffer_kb = kb;
    result = live_instance_establish(top, all_at_once, error);
    live_instance_close(top);
    return result;
}

int live_create(struct live_trail *live, const char *name, const struct settings *settings,
                enum trail_use use, struct error *error)
{
    *live = (struct live_trail){.fd = -1};
    AUTO_CLOSE int directory = open_directory_for(name, live->directory, true, error);
    if (directory < 0)
        return directory;
    snprintf(live->name, sizeof live->name, "%s", name);
    /* A pid would not be unique where several pid namespaces share the directory. */
    AUTO_FREE char *unfinished = string_format("%s/" UNFINISHED_PREFIX "XXXXXX", live->directory);
    live->fd = mkostemp(unfinished, O_CLOEXEC);
    int result = live->fd < 0 ? 0 : fill(live, settings, use, error);
    if (result == 0 && (live->fd < 0 || linkat(AT_FDCWD, unfinished, directory, name, 0) < 0))
        result = FAIL(error, errno, "cannot create %s/%s: %s", live->directory, name, strerror(errno));
    if (live->fd >= 0)
        unlink(unfinished);
    if (result < 0)
        live_close(live);
    return result;
}

int live_open(struct live_trail *live, const char *name, struct error *error)
{
    *live = (struct live_trail){.fd = -1};
    AUTO_CLOSE int directory = open_directory_for(name, live->directory, false, error);
    if (directory < 0)
        return directory == -ENOENT ? no_such_trail(name, error) : directory;
    snprintf(live->name, sizeof live->name, "%s", name);
    live->fd = openat(directory, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    bool is_others = live->fd >= 0 && (fstat(live->fd, &status) < 0 || status.st_uid != geteuid());
    int result = live->fd < 0 ? -errno : -EPERM;
    if (live->fd >= 0 && !is_others)
        result = map(live);
    if (result == 0) {
        live->is_foreign = LOAD(live->trail.header->pid_namespace) != trail_pid_namespace();
        return 0;
    }
    unsigned layout = result == -EPROTO ? trail_other_layout(live->fd) : 0;
    live_close(live);
    if (layout)
        return FAIL(error, EPROTO,
                    "live trail '%s' is from another version of ftrail (layout %u, and this has %u); use "
                    "that version, or 'ftrail rm' it",
                    name, layout, layout_of_magic(TRAIL_MAGIC));
    if (is_others)
        return FAIL(error, EPERM, "live trail '%s' belongs to another user; choose another name", name);
    if (result == -ENOENT)
        return no_such_trail(name, error);
    if (result == -EPROTO)
        return live_fail_for_damage(live, error);
    return FAIL(error, -result, "cannot open %s/%s: %s", live->directory, name, strerror(-result));
}

int live_reopen(struct live_trail *again, const struct live_trail *live, struct error *error)
{
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", live->fd);
    *again = *live;
    again->trail = (struct trail){0};
    again->fd = open(path, O_RDWR | O_CLOEXEC);
    int result = again->fd < 0 ? -errno : map(again);
    if (result == 0)
        return 0;
    live_close(again);
    return FAIL(error, -result, "cannot open live trail '%s' again: %s", live->name, strerror(-result));
}

void live_close(struct live_trail *live)
{
    trail_unmap(&live->trail);
    close_pointed_to(&live->fd);
    live->fd = -1;
}

bool live_is_removed(const struct live_trail *live)
{
    struct stat status;
    return fstat(live->fd, &status) < 0 || !status.st_nlink;
}

bool live_is_orphaned(const struct live_trail *live)
{
    struct flock lock = recorder_lock();
    return live_is_removed(live) || (!live_is_changeable(live) && !live->is_recorder &&
                                     fcntl(live->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK);
}

/* The kernel grants a write lease only while there is no other open file, and a mapping keeps one open. */
static bool is_unused(int fd)
{
    /* If another process opens the file during the lease, the default signal, SIGIO, would end this one. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        return false;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return true;
}

bool live_is_unused(const struct live_trail *live)
{
    return is_unused(live->fd);
}

uint32_t live_own_mark(const struct live_trail *live)
{
    return (uint32_t)getpid() | (live->is_foreign ? OWNER_IS_FOREIGN : 0);
}

bool live_owner_is_alive(const struct live_trail *live, uint32_t owner)
{
    return live->is_foreign || owner_is_alive(owner);
}

int live_check_refusals(const struct live_trail *live, struct error *error)
{
    unsigned layout = layout_of_magic(LOAD(live->trail.header->refused_magic));
    return layout ? FAIL(error, EPROTO,
                         "a program was not traced: its runtime is from another version of ftrail (layout "
                         "%u, and this has %u); "
                         "link it again, or use that version",
                         layout, layout_of_magic(TRAIL_MAGIC))
                  : 0;
}

int live_fail_for_damage(const struct live_trail *live, struct error *error)
{
    return FAIL(error, EPROTO, "live trail '%s' is damaged; 'ftrail rm' removes it", live->name);
}

int live_fail_for_room(const struct live_trail *live, int failure, uint64_t bytes, struct error *error)
{
    return FAIL(error, ENOMEM, "cannot get %" PRIu64 " MB of shared memory in %s: %s; %s", bytes / MB + 1,
                live->directory, strerror(-failure),
                failure == -EFBIG
                    ? "raise the limit on file size (ulimit -f)"
                    : "choose a smaller -b, remove old trails ('ftrail ls'), or set FTRAIL_DIR");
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

int live_list(void (*visit)(void *context, const char *name, uint64_t bytes), void *context,
              struct error *error)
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
            visit(context, name, (uint64_t)status.st_blocks * S_BLKSIZE);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

int live_lock_directory(void)
{
    char path[PATH_MAX];
    int directory = open_directory(path, false, &(struct error){0});
    if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) == 0)
        return directory;
    close(directory);
    return -EBUSY;
}

static int is_unfinished(const struct dirent *entry)
{
    return strncmp(entry->d_name, UNFINISHED_PREFIX, strlen(UNFINISHED_PREFIX)) == 0;
}

void live_remove_unfinished(int directory)
{
    struct dirent **entries;
    int count = scandirat(directory, ".", &entries, is_unfinished, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        AUTO_CLOSE int fd = openat(directory, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
        struct stat status;
        /* An empty file may look unused because the open() that creates it has not finished. */
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() && status.st_size &&
            is_unused(fd))
            unlinkat(directory, name, 0);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}
