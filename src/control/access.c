#include "control/access.h"

#include "attach/attach.h"
#include "base/text.h"
#include "collect/supervisor.h"
#include "control/files/handlers.h"
#include "control/files/pipe.h"

#include <errno.h>
#include <string.h>

/* The size of a new instance's rings, which is the same as in the kernel. */
#define INSTANCE_DEFAULT_KB 1408

int access_open_or_create(struct live_trail *live, const char *name, struct control *draft, bool *created,
                          struct error *error)
{
    int result = live_open(live, name, error);
    *created = false;
    if (result != -ENOENT)
        return result;
    struct control plain;
    control_init_draft(&plain);
    result = control_create_trail(draft ? draft : &plain, live, name, TRAIL_CHANGEABLE, error);
    control_deinit(&plain);
    *created = result == 0;
    /* Another process has created the trail in the meantime. */
    return result == -EEXIST ? live_open(live, name, error) : result;
}

int access_resolve(struct control *control, struct live_trail *live, const char *path, struct place *place,
                   struct error *error)
{
    struct span instance = path_take_instance(&path);
    *place = (struct place){0};
    int result = control_init(control, live, instance, false, error);
    if (result == 0 && (result = control_resolve(control, path, false, place, error)) < 0)
        control_deinit(control);
    return result;
}

static int copy_pipe(struct control *control, struct place place, bool waits, FILE *out, struct error *error)
{
    struct pipe *pipe;
    int result = pipe_open(control, place, &pipe, error);
    if (result < 0)
        return result;
    /* Without a limit, writers that are faster than this reader would keep it from ever returning. */
    uint64_t left = waits ? UINT64_MAX : 16 * MB;
    char bytes[64 * KB];
    ssize_t size;
    while ((size = pipe_read(pipe, bytes, sizeof bytes)) > 0 || (size == -EAGAIN && waits)) {
        if (size < 0)
            nanosleep(&(struct timespec){.tv_nsec = PIPE_POLL_NS}, NULL);
        else if (fwrite(bytes, (size_t)size, 1, out) != 1 || fflush(out) != 0 ||
                 (!(left = excess_over(left, (size_t)size)) && (size_t)size < sizeof bytes))
            break;
    }
    pipe_close(pipe);
    return size < 0 && size != -EAGAIN
               ? FAIL(error, (int)-size, "cannot read the pipe: %s", strerror((int)-size))
               : 0;
}

static void print_entry(void *out, const char *name, bool is_directory)
{
    (void)is_directory;
    AUTO_FREE char *safe = text_escape(name);
    fprintf(out, "%s\n", safe);
}

int access_read(struct live_trail *live, const char *path, bool waits, FILE *out, struct error *error)
{
    struct control control;
    struct place place;
    int result = access_resolve(&control, live, path, &place, error);
    if (result < 0)
        return result;
    path_take_instance(&path);
    if (!place.file)
        control_list(&control, path, print_entry, out);
    else if (place.file->flags & FILE_IS_PIPE)
        result = copy_pipe(&control, place, waits, out, error);
    else
        result = control_read(&control, place, out, error);
    control_deinit(&control);
    return result;
}

static int write_instances(struct live_trail *live, struct span text, struct error *error)
{
    AUTO_FREE char *name =
        string_format("%.*s", (int)min_u64(span_find(text, '\n'), 2 * INSTANCE_NAME_BYTES), text.start);
    return *name == '!' ? access_remove_instance(live, name + 1, error)
                        : access_add_instance(live, name, error);
}

int access_write(struct live_trail *live, const struct writing *writing, struct error *error)
{
    const char *path = writing->path;
    if (strcmp(path, "instances") == 0)
        return write_instances(live, writing->text, error);
    struct span instance = path_take_instance(&path);
    struct control control;
    int result = control_init(&control, live, instance, true, error);
    if (result < 0)
        return result;
    control.warn = writing->warn;
    control.writer = writing->writer ? writing->writer : control.writer;
    struct place place;
    result = control_resolve(&control, path, true, &place, error);
    if (result == 0)
        result = control_write(&control, place, writing->text, writing->mode, error);
    if (result == 0)
        result = control_commit_strictly(&control, !(place.file->flags & FILE_ACTS_AT_ONCE), error);
    if (result < 0 && result != -EINPROGRESS) {
        AUTO_FREE char *command =
            string_format("%.*s", (int)min_u64(writing->text.length, KB), writing->text.start);
        control_log(&control, path + strspn(path, "/"), error, command);
    }
    control_deinit(&control);
    return result;
}

static int add_instance(struct control *top, const char *name, struct error *error)
{
    struct live_trail *live = top->live;
    if (!live_is_changeable(live))
        return FAIL(error, EPERM, "live trail '%s' belongs to a recording, which has no instances",
                    live->name);
    if (!trail_name_valid(name) || strlen(name) >= INSTANCE_NAME_BYTES)
        return FAIL(error, EINVAL, "'%s' is not an instance's name: use up to %d letters, digits and ._-",
                    name, INSTANCE_NAME_BYTES - 1);
    if (control_find_instance(live, span_of(name)) >= 0)
        return FAIL(error, EEXIST, "the instance '%s' exists already", name);
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    unsigned index = TOP_INSTANCE + 1;
    while (index < INSTANCE_LIMIT && trail_read_settings(&live->trail, index, settings) &&
           settings->buffer.serial)
        index++;
    if (index == INSTANCE_LIMIT)
        return FAIL(error, ENOSPC, "a trail has room for %d instances; remove one first", INSTANCE_LIMIT - 1);
    control_defaults(settings);
    stpcpy(settings->name, name);
    settings->buffer_kb = INSTANCE_DEFAULT_KB;
    struct live_instance *instance = live_instance_create(live, index, settings);
    int result = live_instance_establish(instance, true, error);
    live_instance_close(instance);
    return result;
}

static int remove_instance(struct control *top, const char *name, struct error *error)
{
    int index = *name ? control_find_instance(top->live, span_of(name)) : -ENOENT;
    if (index < 0)
        return FAIL(error, ENOENT, "there is no instance '%s'", name);
    if (live_is_claimed(top->live, (unsigned)index, CLAIM_OPEN))
        return FAIL(error, EBUSY, "a file of the instance '%s' is open; close it first", name);
    struct live_instance *instance;
    int result = live_instance_open(top->live, (unsigned)index, &instance, error);
    if (result == 0) {
        collectors_stop(instance);
        live_instance_remove(instance);
        live_instance_close(instance);
    }
    return result;
}

static int change_instances(struct live_trail *live, __typeof__(add_instance) *change, const char *name,
                            struct error *error)
{
    struct control top;
    int result = control_init(&top, live, span_of(""), true, error);
    if (result < 0)
        return result;
    result = change(&top, name, error);
    if (result < 0)
        control_log(&top, "instances", error, name);
    else
        control_announce(&top);
    control_deinit(&top);
    return result;
}

int access_add_instance(struct live_trail *live, const char *name, struct error *error)
{
    return change_instances(live, add_instance, name, error);
}

int access_remove_instance(struct live_trail *live, const char *name, struct error *error)
{
    return change_instances(live, remove_instance, name, error);
}

/* Keeps the trace buffers, the ids that triggers have used, and the rules of a running "ftrail stat -a". */
static int reset_top(struct control *top, struct error *error)
{
    struct settings *settings = top->settings;
    control_defaults(settings);
    memcpy(settings->buffers, top->before->buffers, sizeof settings->buffers);
    settings->last_buffer = top->before->last_buffer;
    settings->buffer_set = top->before->buffer_set;
    settings->last_trigger_id = top->before->last_trigger_id;
    settings->events[LISTENER_COUNTERS] = top->before->events[LISTENER_COUNTERS];
    if (!live_is_claimed(top->live, TOP_INSTANCE, CLAIM_COUNTERS))
        settings->events[LISTENER_COUNTERS].enabled[0] = '\0';
    settings->buffer_kb = live_default_kb(top->live, TRAIL_CHANGEABLE, top->before->buffer_kb, 1);
    top->effects = (struct effects){.switches = true,
                                    .on = true,
                                    .masks_cpus = true,
                                    .clears = true,
                                    .cleared_cpu = ALL_CPUS,
                                    .sets_latency = true};
    STORE(top->instance->head->errors, 0);
    int result = control_commit_strictly(top, true, error);
    if (result == 0 || result == -EINPROGRESS)
        forget_deepest_stack(top->live->trail.header, 0);
    return result;
}

int access_reset(struct live_trail *live, void (*warn)(const char *sentence), struct error *error)
{
    struct control top;
    int result = control_init(&top, live, span_of(""), true, error);
    if (result < 0)
        return result;
    top.warn = warn;
    int top_result = reset_top(&top, error);
    result = top_result == -EINPROGRESS ? 0 : top_result;
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    for (unsigned index = TOP_INSTANCE + 1; index < INSTANCE_LIMIT && result == 0; index++)
        if (trail_read_settings(&live->trail, index, settings) && settings->buffer.serial &&
            (result = remove_instance(&top, settings->name, error)) == 0)
            control_announce(&top);
    control_deinit(&top);
    return result < 0 ? result : top_result;
}

static void ignore_lagging_process(void *context, uint32_t pid, enum lag lag)
{
    (void)context, (void)pid, (void)lag;
}

static void remove_all_instances(struct live_trail *live)
{
    struct error unused;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct live_instance *instance;
        if (live_instance_open(live, index, &instance, &unused) < 0)
            continue;
        collectors_stop(instance);
        control_defaults(&instance->settings);
        live_instance_remove(instance);
        live_instance_close(instance);
    }
    live_announce(live, ignore_lagging_process, NULL);
}

int access_remove(const char *name, struct error *error)
{
    struct live_trail live;
    struct error unused;
    /* A trail that cannot be opened can still be removed. */
    bool is_open = live_open(&live, name, &unused) == 0;
    int result = live_remove(name, error);
    if (result == 0 && is_open && live_is_changeable(&live) && live_lock(&live, &unused) == 0)
        remove_all_instances(&live);
    if (result == 0 && is_open)
        detach_processes(&live, 0, &unused);
    live_close(&live);
    return result;
}
