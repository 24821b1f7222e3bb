#include "record/abandoned.h"

#include "base/io.h"
#include "probe/result_types.h"
#include "record/output_file.h"
#include "record/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* The newest trails stay in shared memory for a while, so that whoever has just lost a recorder finds them
 * there. */
#define KEPT_TRAILS 2
#define KEPT_SECONDS 600
#define SWEEP_NS NS_PER_S
#define MOST_NAMED 5

struct abandoned {
    char name[TRAIL_NAME_MAX + 1];
    uint64_t bytes;
    struct timespec modified;
    bool is_moved;
};

struct abandoned_sweep {
    ARRAY(struct abandoned) trails;
    caveat_callback *say;
};

static void consider(void *context, const char *name, uint64_t bytes)
{
    struct abandoned_sweep *sweep = context;
    struct live_trail live;
    struct stat status;
    if (live_open(&live, name, &(struct error){0}) < 0)
        return;
    if (live_is_orphaned(&live) && fstat(live.fd, &status) == 0 && status.st_nlink) {
        struct abandoned trail = {.bytes = bytes, .modified = status.st_mtim};
        memcpy(trail.name, live.name, sizeof trail.name);
        ARRAY_PUSH(sweep->trails, trail);
    }
    live_close(&live);
}

static int compare_ages(const void *a, const void *b)
{
    struct timespec first = ((const struct abandoned *)a)->modified;
    struct timespec second = ((const struct abandoned *)b)->modified;
    return first.tv_sec != second.tv_sec
               ? (first.tv_sec > second.tv_sec) - (first.tv_sec < second.tv_sec)
               : (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static bool is_own_directory(const char *path)
{
    struct stat status;
    return path && path[0] == '/' && stat(path, &status) == 0 && status.st_uid == geteuid();
}

/* Under sudo, $HOME may be another user's. The caller frees it. */
static char *state_directory(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    if (state && state[0] == '/' && (access(state, F_OK) < 0 || is_own_directory(state)))
        return string_format("%s/ftrail", state);
    const char *home = getenv("HOME");
    const struct passwd *user = is_own_directory(home) ? NULL : getpwuid(geteuid());
    if (user)
        home = user->pw_dir;
    return string_format("%s/.local/state/ftrail", home ? home : "");
}

static void make_directories(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    mkdir(path, S_IRWXU);
}

/* The file is synced to disk, since the only other copy is about to be removed. */
static int save_buffer(const struct live_instance *instance, const char *directory, const char *path,
                       struct output_file *file, struct error *error)
{
    if (output_file_open_new(file, path, error) < 0)
        return FAIL(error, EIO, "no file can be made in %s", directory);
    result_types_publish(instance);
    int result = recorder_copy(instance, file->fd, instance->live->name).failure;
    AUTO_CLOSE int parent = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (result == 0 && (fsync(file->fd) < 0 || fsync(parent) < 0))
        result = -errno;
    if (result < 0)
        output_file_discard(file);
    else
        result = output_file_close(file);
    return result < 0 ? FAIL(error, -result, "cannot write %s: %s", file->name, strerror(-result)) : 0;
}

static bool holds_records(const struct trace_buffer *buffer)
{
    for (uint32_t stream = 0; stream < buffer->streams; stream++)
        if (LOAD(buffer_cursor(buffer, stream)->commit))
            return true;
    return false;
}

/* Returns how many files it has made. The first has the newest records. */
static int save(struct live_instance *instance, const char *directory, const char *stem,
                struct output_file files[BUFFER_SET_LIMIT], struct error *error)
{
    AUTO_FREE char *path = string_format("%s/%s.trail", directory, stem);
    int result = save_buffer(instance, directory, path, &files[0], error);
    /* A recording with snapshots has its earlier records in other buffers. A latency tracer's file has both.
     */
    const struct buffer_set *buffers = &instance->buffers;
    uint32_t newest = (uint32_t)(buffer_set_find(buffers, instance->buffer.place.serial) - buffers->items);
    uint32_t saved = result == 0;
    for (uint32_t age = 1; result == 0 && age < buffers->count &&
                           !tracer_has(instance->settings.tracer, TRAIT_KEEPS_MAX_LATENCY);
         age++) {
        instance->buffer = buffers->items[(newest + buffers->count - age) % buffers->count];
        instance->shows_snapshot = true;
        AUTO_FREE char *earlier = string_format("%s/%s-earlier-%u.trail", directory, stem, age);
        if (holds_records(&instance->buffer))
            saved += (result = save_buffer(instance, directory, earlier, &files[saved], error)) == 0;
    }
    for (uint32_t i = 0; result < 0 && i < saved; i++)
        unlink(files[i].name);
    return result < 0 ? result : (int)saved;
}

/* Fails only for a reason that would make the next trail fail too, such as a full disk. */
static int move_to_disk(struct abandoned_sweep *sweep, struct abandoned *trail, struct error *error)
{
    struct live_trail live;
    if (live_open(&live, trail->name, error) < 0)
        return 0;
    struct live_instance *instance = NULL;
    int result = 0;
    if (live_is_orphaned(&live) && live_is_unused(&live) &&
        live_instance_open(&live, TOP_INSTANCE, &instance, error) == 0) {
        AUTO_FREE char *directory = state_directory();
        make_directories(directory);
        char date[32];
        strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&trail->modified.tv_sec, &(struct tm){0}));
        AUTO_FREE char *stem = string_format("%s-%s", trail->name, date);
        AUTO_FREE struct output_file *files = allocate_zeroed(BUFFER_SET_LIMIT, sizeof *files);
        result = save(instance, directory, stem, files, error);
        trail->is_moved = result > 0 && !live_is_removed(&live) && live_remove(trail->name, error) == 0;
        AUTO_FREE char *sentence =
            string_format("moved live trail '%s', whose recorder was killed, to %s%s", trail->name,
                          files[0].name, result > 1 ? ", with its earlier snapshots beside it" : "");
        if (trail->is_moved)
            sweep->say(sentence);
    }
    live_instance_close(instance);
    live_close(&live);
    return result;
}

static void move_old_trails(struct abandoned_sweep *sweep)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + SWEEP_NS;
    for (size_t i = 0; i < sweep->trails.count && clock_ns(CLOCK_MONOTONIC) < deadline; i++) {
        struct abandoned *trail = &sweep->trails.items[i];
        struct error error;
        bool is_old =
            i + KEPT_TRAILS < sweep->trails.count || time(NULL) - trail->modified.tv_sec > KEPT_SECONDS;
        if (is_old && move_to_disk(sweep, trail, &error) < 0) {
            AUTO_FREE char *sentence = string_format(
                "cannot move live trail '%s' to disk: %s; set XDG_STATE_HOME to a directory with room",
                trail->name, error.text);
            sweep->say(sentence);
            return;
        }
    }
}

static void name_the_rest(const struct abandoned_sweep *sweep)
{
    size_t count = 0;
    uint64_t unnamed_bytes = 0;
    for (size_t i = sweep->trails.count; i-- > 0;) {
        const struct abandoned *trail = &sweep->trails.items[i];
        if (trail->is_moved)
            continue;
        AUTO_FREE char *sentence = string_format("a killed recorder left %" PRIu64
                                                 " MB in shared memory; 'ftrail extract -t %s -o FILE' "
                                                 "saves its records, and 'ftrail rm %s' removes it",
                                                 round_up(trail->bytes, MB) / MB, trail->name, trail->name);
        if (++count <= MOST_NAMED)
            sweep->say(sentence);
        else
            unnamed_bytes += trail->bytes;
    }
    AUTO_FREE char *sentence =
        string_format("killed recorders left another %" PRIu64 " MB; 'ftrail ls' lists all",
                      round_up(unnamed_bytes, MB) / MB);
    if (count > MOST_NAMED)
        sweep->say(sentence);
}

void abandoned_trails_sweep(caveat_callback *say)
{
    /* If another recorder holds the lock, it is doing this already. */
    AUTO_CLOSE int lock = live_lock_directory();
    if (lock < 0)
        return;
    live_remove_unfinished(lock);
    struct abandoned_sweep sweep = {.say = say};
    live_list(consider, &sweep, &(struct error){0});
    if (sweep.trails.count)
        qsort(sweep.trails.items, sweep.trails.count, sizeof *sweep.trails.items, compare_ages);
    move_old_trails(&sweep);
    name_the_rest(&sweep);
    free(sweep.trails.items);
}
