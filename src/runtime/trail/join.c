/* Joining a trail. If any step fails, the program runs untraced. */
#include "runtime/trail/join.h"
#include "runtime/waits/usage.h"

#include "base/io.h"
#include "base/pages.h"
#include "base/span.h"
#include "base/system_call.h"
#include "elf/cache/analysis_cache.h"
#include "launch/preload.h"
#include "runtime/core/lineage.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/events/events.h"
#include "runtime/events/sites.h"
#include "runtime/events/synthetic_events.h"
#include "runtime/interpose/exec.h"
#include "runtime/interpose/interpose.h"
#include "runtime/interpose/resource_limits.h"
#include "runtime/interpose/signals.h"
#include "runtime/patch/launchers.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/control_thread.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/state.h"
#include "shm/attach_request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <sys/stat.h>

static struct startup_state *const startup = &trail_state.startup;
static struct trail_location *const location = &trail_state.location;

struct trail_header *join_header(void)
{
    return LOAD_ACQUIRE(runtime.joined) ? runtime.trail.header : startup->front;
}

bool join_can_reach_trail(void)
{
    return arch_access(location->path, R_OK | W_OK) == 0;
}

bool join_is_named_by(const char *directory, const char *name)
{
    struct span path = span_of(location->path);
    size_t length = strlen(name);
    if (path.length <= length || location->path[path.length - length - 1] != '/' ||
        !span_is(span_after(path, path.length - length), name))
        return false;
    path.length -= length + 1;
    return directory && *directory ? span_is(path, directory) : span_is(path, location->default_directory);
}

static int open_trail(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (fd < 0)
        return -errno;
    /* A file that someone else planted would let them read the trace. */
    if (fstat(fd, &status) == 0 && status.st_uid == runtime.user && !(status.st_mode & (S_IRWXG | S_IRWXO)))
        return fd;
    close(fd);
    return -EPERM;
}

/* The linker puts it in the first page. Inside a program, the id is the program's, and may be a fixed one. */
static struct cursor own_build_id(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)__ehdr_start;
    struct elf_file first_page = {.bytes = (const uint8_t *)header,
                                  .size = page_bytes(),
                                  .header = header,
                                  .segments = (const Elf64_Phdr *)(__ehdr_start + header->e_phoff),
                                  .segment_count = header->e_phnum};
    return runtime.is_in_program ? (struct cursor){0} : elf_build_id(&first_page, NULL);
}

static void read_header(void)
{
    struct trail_header *header = runtime.trail.header;
    runtime.lossless = header->lossless;
    runtime.lossy = header->lossy;
    runtime.changeable = !header->owner_pid;
    uint64_t pid_namespace = trail_pid_namespace();
    runtime.foreign = pid_namespace && pid_namespace != header->pid_namespace;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        /*
         * The instance's other members may be an earlier trail's. Those stay valid until they are replaced.
         */
        STORE(runtime.instances[index].head, &header->instances[index]);
        runtime.instances[index].version = 0;
    }
}

bool runtime_is_in_program(void)
{
    return getauxval(AT_ENTRY) - (uintptr_t)__ehdr_start < (size_t)(_end - __ehdr_start);
}

static void apply_on_own_stack(void *fd)
{
    apply_to_instances(*(const int *)fd);
}

static void connect_events(void *unused)
{
    (void)unused;
    events_rejoin();
    synthetic_events_connect();
    interpose_connect_events();
}

static int join_under_lock(const char *path, bool is_attached)
{
    if (runtime.joined)
        return -EALREADY;
    if (!startup->follows_forks || LOAD(runtime.confined))
        return -EPERM;
    runtime.has_rseq = __rseq_size > 0;
    runtime.is_in_program = runtime_is_in_program();
    runtime.user = geteuid();
    runtime.rseq_offset = __rseq_offset;
    AUTO_CLOSE int fd = open_trail(path);
    struct trail trail;
    int result = fd < 0 ? fd : trail_map(&trail, fd);
    if (result == -EPROTO)
        trail_note_refusal(fd);
    if (result < 0)
        return result;
    if (process_reserve() < 0) {
        trail_unmap(&trail);
        return -ENOMEM;
    }
    fstat(fd, &location->file);
    snprintf(location->path, sizeof location->path, "%s", path);
    runtime.trail = trail;
    steady_init(&runtime.clock, &trail.header->clock, loader.clock_gettime, &runtime.confined);
    runtime.join_count++;
    runtime.is_attached = runtime.awaits_stop = is_attached;
    read_header();
    analysis_cache_enable(own_build_id(), trail.header->seccomp_filters);
    runtime_call_on_stack(apply_on_own_stack, &fd);
    const struct joined_buffers *buffers = runtime.instances[TOP_INSTANCE].buffers;
    if (!buffers || buffers->join_count != runtime.join_count) {
        leave_trail();
        return -ENOMEM;
    }
    runtime.main_stack_top = getauxval(AT_RANDOM);
    runtime.restorer = runtime.restorer ? runtime.restorer : signal_find_restorer();
    process_init();
    lineage_look_up();
    STORE_RELEASE(runtime.joined, true);
    runtime_count(PROCESSES_JOINED, 1);
    prefault_runtime();
    if (runtime.interposed || runtime.join_count > 1 || *top_settings()->synthetic_events ||
        usage_is_among(TIMING_TRIGGERS))
        runtime_call_on_stack(connect_events, NULL);
    for (const struct ftrail_module *module = sites_modules(); module; module = module->next)
        events_connect(module);
    return 0;
}

static void find_trail(const char *name, char path[PATH_MAX])
{
    snprintf(location->default_directory, sizeof location->default_directory, TRAIL_DEFAULT_DIRECTORY,
             (unsigned)geteuid());
    trail_directory(path);
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, "/%s", name);
}

int runtime_join(const char *name, bool at_start)
{
    if (!trail_name_valid(name))
        return -EINVAL;
    char path[PATH_MAX];
    find_trail(name, path);
    runtime_lock();
    runtime.is_command = !at_start || launcher_leads_here();
    int result = join_under_lock(path, false);
    if (result == 0 && at_start)
        interpose_begin_at_start();
    runtime_unlock();
    if (result == 0) {
        modules_update(at_start);
        control_thread_begin();
    }
    return result;
}

int runtime_join_attached(const char *path)
{
    runtime_lock();
    int result = join_under_lock(path, true);
    runtime_unlock();
    return result;
}

bool runtime_is_in(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino == location->file.st_ino &&
           status.st_dev == location->file.st_dev;
}

bool runtime_recording_is_over(void)
{
    const struct trail_header *header = runtime.trail.header;
    return !runtime.changeable &&
           (LOAD(header->is_over) || (!LOAD(runtime.foreign) && !owner_is_alive(LOAD(header->owner_pid))));
}

bool runtime_trail_is_gone(void)
{
    return runtime_recording_is_over() || !runtime_is_in(location->path);
}

static bool is_being_attached(void)
{
    char name[THREAD_NAME_BYTES] = "";
    SYSTEM_CALL(SYS_prctl, PR_GET_NAME, (long)name);
    return strcmp(name, ATTACH_THREAD_NAME) == 0;
}

/*
 * libftrail.a does not wrap getrlimit(), so it could not hide the padding. And an exec past libc would pass
 * the padded limits on to the next program.
 */
static bool can_pad_limits(void)
{
    return !runtime_is_in_program() && !(startup->own_calls & OWN_EXEC);
}

/* Pads the limits for what the join will map, or says why there is no room for that. */
static enum untraced_reason make_room(int fd)
{
    struct footprint footprint = runtime_footprint();
    struct trail trail;
    if (trail_map(&trail, fd) < 0)
        return UNTRACED_ADDRESS_SPACE;
    footprint.bytes[LIMIT_ADDRESS_SPACE] +=
        PROCESS_RESERVE_BYTES + TRAIL_CATALOG_OFFSET + limits_ring_bytes(&trail);
    footprint.bytes[LIMIT_DATA] += PROCESS_RESERVE_BYTES;
    trail_unmap(&trail);
    enum untraced_reason refusal = limits_check(runtime_padding(), footprint, can_pad_limits());
    if (!refusal && can_pad_limits())
        runtime_pad_limits(footprint);
    return refusal;
}

/*
 * Returns why the program must run untraced, if it must, and then leaves `startup->front` mapped for saying
 * so. This must work with little stack, and under a foreign libc.
 */
static enum untraced_reason find_refusal(const char *name)
{
    bool has_stack = limits_allow_stack();
    bool locks_runtime =
        (startup->own_calls & OWN_MLOCKALL) && !preload_is_forced(secure_getenv(PRELOAD_KEEP_VARIABLE));
    if (!loader.is_foreign && has_stack && !locks_runtime && !limits_are_set())
        return UNTRACED_NO_REASON;
    runtime.user = geteuid();
    find_trail(name, location->path);
    AUTO_CLOSE int fd = open_trail(location->path);
    startup->front = fd < 0 ? NULL : trail_map_front(fd);
    if (loader.is_foreign)
        return loader_defines("gnu_get_libc_version") ? UNTRACED_OLD_GLIBC : UNTRACED_OTHER_LIBC;
    if (locks_runtime)
        return UNTRACED_OWN_MLOCKALL;
    if (!has_stack)
        return UNTRACED_STACK;
    return startup->front ? make_room(fd) : UNTRACED_NO_REASON;
}

static void join_at_start(const char *name)
{
    const char *program = (const char *)getauxval(AT_EXECFN);
    startup->own_calls = program ? program_at(AT_FDCWD, program, NULL).own_calls : 0;
    enum untraced_reason refusal = find_refusal(name);
    if (!refusal && runtime_join(name, true) == -ENOMEM && limits_are_set())
        refusal = UNTRACED_ADDRESS_SPACE;
    if (startup->own_calls & OWN_EXEC)
        exec_withdraw_entry();
    if (!join_header())
        return;
    bool is_child = untraced_arrive(&join_header()->untraced, program ? program : "");
    if (refusal)
        untraced_add(&join_header()->untraced, program ? program : "a program", refusal);
    if (refusal && is_child)
        FETCH_ADD(join_header()->loss_counters[LOSS_NOT_FOLLOWED], 1);
    if (can_pad_limits())
        runtime_pad_limits(runtime_footprint());
    if (runtime.joined && startup->front) {
        pages_destroy(startup->front, TRAIL_FRONT_BYTES);
        startup->front = NULL;
    }
}

__attribute__((constructor)) void runtime_start(void)
{
    /* A library that does not need libc can be initialised before libc has set `environ`. */
    if (startup->has_started || !environ)
        return;
    startup->has_started = true;
    /* Before 2.17, glibc lacks even the functions that it takes to report why the program is untraced. */
    if (loader_has_later_runtime() || (loader.is_foreign && !loader_defines("secure_getenv")))
        return;
    int saved_errno = errno;
    startup->follows_forks = !loader.is_foreign && process_follow_forks() == 0;
    const char *name = secure_getenv(TRAIL_NAME_VARIABLE);
    if (name && trail_name_valid(name) && !LOAD(runtime.confined) && !is_being_attached())
        join_at_start(name);
    errno = saved_errno;
}
