#include "collect/tracefs/instance.h"

#include "base/io.h"
#include "base/proc/stat.h"
#include "collect/tracefs/tracefs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <kbuffer.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefs.h>

#define NAME_PREFIX "ftrail-"
#define BUFFER_KB "4096"
#define LARGEST_SUB_BUFFER_BYTES MB

static bool has_ended(unsigned long pid)
{
    char state = proc_stat_of_thread((pid_t)pid, (pid_t)pid).state;
    return !state || state == 'Z';
}

/*
 * An owner in another pid namespace may seem to have ended. But it has its instance's pipes open, so the
 * kernel refuses to remove that instance.
 */
void kernel_instances_sweep(void)
{
    if (kernel_reach(&(struct error){0}) < 0)
        return;
    AUTO_FREE char *path = string_format("%s/instances", kernel_directory());
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *number = entry->d_name + strlen(NAME_PREFIX);
        if (span_starts_with(span_of(entry->d_name), NAME_PREFIX) && *number &&
            !number[strspn(number, "0123456789")] && has_ended(strtoul(number, NULL, 10)))
            unlinkat(dirfd(directory), entry->d_name, AT_REMOVEDIR);
    }
    closedir(directory);
}

static int write_file(struct kernel_instance *instance, const char *file, const char *text, int mode,
                      struct error *error)
{
    AUTO_CLOSE int fd = tracefs_instance_file_open(instance->handle, file, O_WRONLY | mode);
    int result = fd < 0 ? -errno : write_all(fd, text, strlen(text));
    return result < 0 ? FAIL(error, -result, "the kernel refused '%s' for its instance's %s: %s", text, file,
                             strerror(-result))
                      : 0;
}

int kernel_instance_write(struct kernel_instance *instance, const char *file, const char *text,
                          struct error *error)
{
    return write_file(instance, file, text, O_TRUNC, error);
}

int kernel_instance_append(struct kernel_instance *instance, const char *file, const char *text,
                           struct error *error)
{
    return write_file(instance, file, text, O_APPEND, error);
}

static const char *clock_name(struct clock_plan clock)
{
    if (clock.source == TICKS_CPU)
        return COUNTER_TRACE_CLOCK;
    switch (clock.posix_clock) {
    case CLOCK_MONOTONIC_RAW:
        return "mono_raw";
    case CLOCK_BOOTTIME:
        return "boot";
    case CLOCK_TAI:
        return "tai";
    default:
        return "mono";
    }
}

static void close_pipes(struct kernel_instance *instance)
{
    for (size_t cpu = 0; cpu < instance->pipes.count; cpu++)
        if (instance->pipes.items[cpu] >= 0)
            close(instance->pipes.items[cpu]);
}

static void open_pipes(struct kernel_instance *instance)
{
    for (size_t cpu = 0; cpu < instance->pipes.count; cpu++) {
        AUTO_FREE char *file = string_format("per_cpu/cpu%zu/trace_pipe_raw", cpu);
        instance->pipes.items[cpu] =
            tracefs_instance_file_open(instance->handle, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
}

int kernel_instance_set_tracer(struct kernel_instance *instance, const char *tracer, struct error *error)
{
    /* The kernel refuses to change the tracer while a pipe is open. */
    close_pipes(instance);
    int result = kernel_instance_write(instance, "current_tracer", tracer, error);
    open_pipes(instance);
    return result;
}

int kernel_instance_init(struct kernel_instance *instance, uint32_t cpus, struct clock_plan clock,
                         struct error *error)
{
    *instance = (struct kernel_instance){0};
    int result = kernel_reach(error);
    if (result < 0)
        return result;
    kernel_instances_sweep();
    AUTO_FREE char *name = string_format(NAME_PREFIX "%d", getpid());
    /* tracefs_instance_create() would make it in a directory of its own choice. */
    AUTO_FREE char *path = string_format("%s/instances/%s", kernel_directory(), name);
    if ((mkdir(path, 0777) < 0 && errno != EEXIST) ||
        !(instance->handle = tracefs_instance_alloc(kernel_directory(), name)))
        return FAIL(error, errno, "cannot make the kernel's instance %s: %s; run as root", name,
                    strerror(errno));

    /* Without overwriting, the kernel would not say what it lost. */
    const char *const settings[][2] = {
        {"tracing_on", "0"},        {"buffer_size_kb", BUFFER_KB}, {"trace_clock", clock_name(clock)},
        {"options/overwrite", "1"}, {"options/event-fork", "1"},   {"options/function-fork", "1"}};
    for (size_t i = 0; i < COUNT_OF(settings) && result == 0; i++)
        result = kernel_instance_write(instance, settings[i][0], settings[i][1], error);
    ARRAY_RESERVE(instance->pipes, cpus);
    instance->pipes.count = cpus;
    open_pipes(instance);
    instance->page = allocate_zeroed(LARGEST_SUB_BUFFER_BYTES, 1);
    instance->decoder = kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE);
    if (result == 0 && (!instance->decoder || !instance->pipes.count || instance->pipes.items[0] < 0))
        result = FAIL(error, EIO, "cannot read the kernel's instance %s", name);
    return result;
}

void kernel_instance_deinit(struct kernel_instance *instance)
{
    close_pipes(instance);
    free(instance->pipes.items);
    free(instance->page);
    if (instance->decoder)
        kbuffer_free(instance->decoder);
    if (instance->handle) {
        tracefs_instance_destroy(instance->handle);
        tracefs_instance_free(instance->handle);
    }
}

void kernel_instance_read(struct kernel_instance *instance, uint64_t until, kernel_record_callback *take,
                          void *context)
{
    struct kbuffer *decoder = instance->decoder;
    for (uint32_t cpu = 0; cpu < instance->pipes.count; cpu++) {
        unsigned long long time = 0;
        while (instance->pipes.items[cpu] >= 0 && time <= until &&
               read(instance->pipes.items[cpu], instance->page, LARGEST_SUB_BUFFER_BYTES) > 0 &&
               kbuffer_load_subbuffer(decoder, instance->page) == 0) {
            uint64_t lost = (uint64_t)abs(kbuffer_missed_events(decoder));
            for (const char *raw = kbuffer_read_event(decoder, &time); raw;
                 raw = kbuffer_next_event(decoder, &time), lost = 0)
                take(context, cpu, time, (struct span){raw, (size_t)kbuffer_event_size(decoder)}, lost);
        }
    }
}
