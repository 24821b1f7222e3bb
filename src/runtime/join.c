/* Joining a trail. If any step fails, the program runs untraced. */
#include "base/io.h"
#include "base/pages.h"
#include "runtime/loader.h"
#include "runtime/modules.h"
#include "runtime/prefault.h"
#include "runtime/process.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/stat.h>

#define USUAL_STACK_BYTES (8 * MB)
#define LARGEST_STACK_BYTES (1024 * MB)

struct runtime runtime;

/* Gives the whole pool its memory, which only a process without rseq needs. */
static bool allocate_pool(int fd, const struct bank_shape *shape)
{
    return fallocate(fd, 0, TRAIL_BANK_OFFSET, (off_t)bank_bytes(shape, bank_streams(shape))) == 0;
}

static bool map_trail(const char *name)
{
    char directory[PATH_MAX];
    char path[PATH_MAX + TRAIL_NAME_MAX + 1];
    trail_directory(directory);
    snprintf(path, sizeof path, "%s/%s", directory, name);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    /* A file that someone else planted would let them read the trace. */
    if (status.st_uid != runtime.user || (status.st_mode & (S_IRWXG | S_IRWXO)))
        return false;
    if (trail_map(&runtime.trail, fd, !runtime.has_rseq) < 0)
        return false;
    if (runtime.has_rseq || allocate_pool(fd, &runtime.trail.shape))
        return true;
    trail_unmap(&runtime.trail);
    return trail_map(&runtime.trail, fd, false) == 0;
}

static bool copy_settings(void)
{
    const struct trail_header *header = runtime.trail.header;
    struct settings *settings = pages_create(sizeof *settings);
    if (!settings)
        return false;
    __builtin_memcpy(settings, &header->settings, offsetof(struct settings, globs));
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        for (size_t i = 0; i < GLOB_LIST_BYTES - 1 && header->settings.globs[list][i]; i++)
            settings->globs[list][i] = header->settings.globs[list][i];
    runtime.settings = settings;
    runtime.clock = header->clock;
    runtime.thresh_ticks = header->thresh_ticks;
    runtime.lossless = header->lossless;
    runtime.stale_heartbeat = UINT64_MAX;
    uint64_t pid_namespace = trail_pid_namespace();
    runtime.foreign = pid_namespace && pid_namespace != header->pid_namespace;
    return settings->tracer < TRACER_COUNT;
}

static bool make_lanes(void)
{
    const struct trail *trail = &runtime.trail;
    runtime.lanes = pages_create(trail->streams * sizeof *runtime.lanes);
    for (uint32_t stream = 0; runtime.lanes && stream < trail->streams; stream++)
        runtime.lanes[stream] = (struct lane){
            .ring = trail_ring(trail, stream),
            .room_mask = trail->shape.sub_bytes - RECORD_WIDE_BYTES,
            .cpu = stream < trail->shape.cpus ? stream : LANE_IN_POOL,
        };
    return runtime.lanes != NULL;
}

static void measure_stacks(void)
{
    struct rlimit limit;
    bool limited = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    runtime.stack_reach = limited ? min_u64(limit.rlim_cur, LARGEST_STACK_BYTES) : USUAL_STACK_BYTES;
    runtime.main_stack_top = getauxval(AT_RANDOM);
}

static void join(const char *name)
{
    runtime.has_rseq = __rseq_size > 0;
    runtime.user = geteuid();
    runtime.rseq_offset = __rseq_offset;
    if (!trail_name_valid(name) || !map_trail(name))
        return;
    measure_stacks();
    if (!copy_settings() || !make_lanes() || !process_init()) {
        trail_unmap(&runtime.trail);
        return;
    }
    runtime.joined = true;
    runtime_tally(TALLY_PROCESSES, 1);
    prefault_runtime();
    modules_update();
}

__attribute__((constructor)) void runtime_join(void)
{
    static bool tried;
    /* A library that does not need libc can be initialised before it. */
    if (tried || !environ)
        return;
    tried = true;
    int saved_errno = errno;
    loader_init();
    const char *name = secure_getenv(TRAIL_NAME_VARIABLE);
    if (name)
        join(name);
    errno = saved_errno;
}
