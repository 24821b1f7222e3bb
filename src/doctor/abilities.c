#include "doctor/abilities.h"

#include "arch/decoder.h"
#include "base/io.h"
#include "collect/perf/sched.h"
#include "collect/tracefs/tracefs.h"
#include "control/control.h"
#include "launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/wait.h>

/* Makes an attempt in a child, because it would change this process, or a sandbox might kill the process for
 * it. Returns 0 or a negative errno. */
static int try_in_child(long (*attempt)(void))
{
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        _exit(attempt() < 0 ? errno : 0);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static int check_runtime(struct error *error)
{
    char path[PATH_MAX];
    return launch_find_runtime(path, error);
}

static int check_shared_memory(struct error *error)
{
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    AUTO_FREE char *name = string_format("doctor-%d", getpid());
    struct live_trail live;
    int result = control_create_trail(&draft, &live, name, TRAIL_FLIGHT, error);
    if (result < 0)
        return result;
    live_close(&live);
    return live_remove(name, error);
}

static int check_rseq(struct error *error)
{
    return __rseq_size ? 0
                       : FAIL(error, ENOSYS,
                              "each record takes a lock, and calls cost up to twice as much; take "
                              "glibc.pthread.rseq=0 out of "
                              "GLIBC_TUNABLES, "
                              "or allow rseq in the seccomp profile. valgrind and qemu-user have none");
}

static int check_counter(struct error *error)
{
    return clock_plan_for(TRACE_CLOCK_LOCAL).source == TICKS_CPU
               ? 0
               : FAIL(error, ENOSYS,
                      "the kernel does not trust it, so each call costs two or three times as much; give a "
                      "guest "
                      "an invariant " COUNTER_NAME ", or use -C " COUNTER_TRACE_CLOCK " on one CPU");
}

static int check_decoder(struct error *error)
{
    struct decoder *decoder = decoder_create();
    if (!decoder && errno != ENOENT)
        return FAIL(error, errno,
                    "cannot load " DECODER_LIBRARY
                    " (%s); reinstall it, or build programs with " PATCH_SITE_FLAG,
                    strerror(errno));
    if (!decoder)
        return FAIL(error, ENOENT,
                    "install " DECODER_LIBRARY_WANTED ", or build programs with " PATCH_SITE_FLAG);
    decoder_destroy(decoder);
    return 0;
}

/* Yama lets a process trace its own children, so tracing the parent is the test for an unrelated process.
 * PTRACE_SEIZE does not stop the parent. */
static long seize_parent(void)
{
    return ptrace(PTRACE_SEIZE, getppid(), NULL, NULL);
}

static int check_ptrace(struct error *error)
{
    int result = try_in_child(seize_parent);
    char scope[16] = "0";
    read_short_file("/proc/sys/kernel/yama/ptrace_scope", sizeof scope, scope);
    if (result < 0 && *scope != '0')
        return FAIL(
            error, -result, "kernel.yama.ptrace_scope is %s; %s start programs with 'ftrail run'", scope,
            *scope == '3' ? "that holds until a reboot, so" : "set it to 0, give ftrail CAP_SYS_PTRACE, or");
    return result < 0
               ? FAIL(error, -result,
                      "%s; a container needs --cap-add SYS_PTRACE, or start programs with 'ftrail run'",
                      strerror(-result))
               : 0;
}

static int check_fuse(struct error *error)
{
    char helper[PATH_MAX];
    AUTO_CLOSE int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, errno, "/dev/fuse: %s; %s, or use 'get' and 'set'", strerror(errno),
                    errno == ENOENT ? "load the module fuse or give the container that device"
                                    : "let users open it (chmod a+rw)");
    return geteuid() && launch_find_program("fusermount3", helper, error) < 0
               ? FAIL(error, ENOENT, "install fusermount3 (the package fuse3), which 'mount' needs")
               : 0;
}

static long make_namespace(void)
{
    return unshare(CLONE_NEWNS) == 0 ? 0 : unshare(CLONE_NEWUSER | CLONE_NEWNS);
}

static int check_namespaces(struct error *error)
{
    int result = try_in_child(make_namespace);
    return result < 0 ? FAIL(error, -result,
                             "%s; allow user namespaces (user.max_user_namespaces, "
                             "kernel.unprivileged_userns_clone, AppArmor), or use 'mount'",
                             strerror(-result))
                      : 0;
}

static int check_tracefs(struct error *error)
{
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    stpcpy(draft.settings->events[LISTENER_RINGS].enabled, KERNEL_PREFIX "sched:sched_switch\n");
    return kernel_check(draft.settings, error);
}

static long become_real_time(void)
{
    return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
}

static int check_real_time(struct error *error)
{
    int result = try_in_child(become_real_time);
    return result < 0
               ? FAIL(error, -result, "%s; raise 'ulimit -r', or give ftrail CAP_SYS_NICE", strerror(-result))
               : 0;
}

const struct ability_kind abilities[ABILITY_COUNT] = {
    [ABILITY_RUNTIME] = {"runtime", "all tracing", check_runtime},
    [ABILITY_SHARED_MEMORY] = {"shared memory", "all tracing", check_shared_memory},
    [ABILITY_RSEQ] = {"rseq", "records without locks", check_rseq},
    [ABILITY_COUNTER] = {COUNTER_NAME, "the fast clock", check_counter},
    [ABILITY_DECODER] = {DECODER_LIBRARY, "programs without patch sites", check_decoder},
    [ABILITY_PTRACE] = {"ptrace", "attach, record -P", check_ptrace},
    [ABILITY_PERF] = {"perf", "-e sched", perf_check},
    [ABILITY_FUSE] = {"FUSE", "mount, shell", check_fuse},
    [ABILITY_NAMESPACES] = {"namespaces", "shell", check_namespaces},
    [ABILITY_TRACEFS] = {"tracefs", "the kernel's events, the wakeup tracers", check_tracefs},
    [ABILITY_REAL_TIME] = {"real time", "hwlat --priority", check_real_time},
};
