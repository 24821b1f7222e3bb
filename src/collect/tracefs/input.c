#include "collect/tracefs/input.h"

#include "base/text.h"
#include "collect/tracefs/formats.h"
#include "collect/tracefs/graph.h"
#include "collect/tracefs/instance.h"
#include "collect/tracefs/tracefs.h"
#include "collect/tracefs/wakeup.h"
#include "event/event_rules.h"

#include <errno.h>
#include <event-parse.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* What a record is needed for, besides being recorded itself. */
enum role {
    ROLE_NONE,
    ROLE_ENTRY,
    ROLE_EXIT,
    ROLE_WAKEUP,
    ROLE_SWITCH,
    ROLE_NEW_TASK,
    ROLE_RENAME,
};

struct kernel_event {
    struct kernel_format converted;
    struct collected_event wanted;
    enum role role;
    bool is_enabled; /* in the kernel */
};

struct kernel_input {
    struct pipeline *pipeline;
    struct kernel_instance instance;
    struct tep_handle *tep;
    ARRAY(struct kernel_event *) events; /* by the kernel's id */
    struct kernel_graph graph;
    uint64_t options; /* those that are in force */
    uint16_t wakeup_id;
    bool has_symbols;
    bool is_started;
    int result;
    struct error *error;
};

struct common_fields {
    uint16_t type;
    uint16_t context;
    int32_t tid;
};

struct kernel_input *kernel_input_create(struct pipeline *pipeline, struct error *error)
{
    const struct buffer_place *place = &pipeline->writer.instance->buffer.place;
    struct kernel_input *kernel = allocate_zeroed(1, sizeof *kernel);
    kernel->pipeline = kernel->graph.pipeline = pipeline;
    int result = kernel_instance_init(&kernel->instance, place->shape.cpus, place->clock, error);
    if (result == 0 && !(kernel->tep = tep_alloc()))
        result = FAIL(error, ENOMEM, "out of memory");
    if (result < 0) {
        kernel_input_destroy(kernel);
        errno = -result;
        return NULL;
    }
    tep_set_long_size(kernel->tep, sizeof(long));
    /* Some events point at constant strings. */
    AUTO_FREE char *strings = kernel_read_file("printk_formats", NULL);
    if (strings)
        tep_parse_printk_formats(kernel->tep, strings);
    return kernel;
}

static void forget_followed(struct kernel_input *kernel)
{
    for (size_t i = 0; i < kernel->pipeline->tasks.items.count; i++) {
        struct known_task *task = kernel->pipeline->tasks.items.items[i];
        task->is_in_kernel = false;
        task->calls.count = task->woken_at = 0;
    }
}

void kernel_input_destroy(struct kernel_input *kernel)
{
    pipeline_discard(kernel->pipeline, kernel);
    forget_followed(kernel);
    kernel_instance_deinit(&kernel->instance);
    for (size_t id = 0; id < kernel->events.capacity; id++) {
        struct kernel_event *event = kernel->events.items[id];
        if (event) {
            collected_event_deinit(&event->wanted);
            kernel_format_deinit(&event->converted);
        }
        free(event);
    }
    free(kernel->events.items);
    kernel_graph_deinit(&kernel->graph);
    if (kernel->tep)
        tep_free(kernel->tep);
    free(kernel);
}

static void write_setting(struct kernel_input *kernel, const char *file, const char *text)
{
    if (kernel_instance_write(&kernel->instance, file, text,
                              kernel->result < 0 ? &(struct error){0} : kernel->error) < 0)
        kernel->result = -EIO;
}

static void load_symbols(struct kernel_input *kernel)
{
    FILE *file = kernel->has_symbols ? NULL : fopen("/proc/kallsyms", "re");
    kernel->has_symbols = true;
    if (!file)
        return;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    if (getdelim(&text, &size, '\0', file) > 0)
        tep_parse_kallsyms(kernel->tep, text);
    fclose(file);
}

static bool prints_symbols(const struct tep_event *event)
{
    for (const char *at = event->print_fmt.format; at && (at = strstr(at, "%p")); at += 2)
        if (at[2] && strchr("sSfFB", at[2]))
            return true;
    return false;
}

static struct kernel_event *event_named(struct kernel_input *kernel, const char *system, const char *name)
{
    AUTO_FREE char *prefixed =
        string_format(KERNEL_PREFIX "%s", without_kernel_prefix(span_of(system)).start);
    struct kernel_format converted;
    struct kernel_event **place =
        kernel_format_init(&converted, kernel_event_parse(kernel->tep, system, name), prefixed) == 0
            ? ARRAY_AT(kernel->events, (uint16_t)converted.event->id)
            : NULL;
    if (!place || *place) {
        kernel_format_deinit(&converted);
        return place ? *place : NULL;
    }
    *place = allocate_zeroed(1, sizeof **place);
    (*place)->converted = converted;
    return *place;
}

static void want_event(void *context, const struct event_format *name)
{
    struct kernel_input *kernel = context;
    const struct live_instance *instance = kernel->pipeline->writer.instance;
    struct kernel_event *event =
        settings_want_event(&instance->settings, name) ? event_named(kernel, name->system, name->name) : NULL;
    if (!event || event->wanted.id)
        return;
    collected_event_init(&event->wanted, instance, &event->converted.format);
    if (prints_symbols(event->converted.event) &&
        (event->wanted.plan.is_enabled || event->wanted.plan.switches))
        load_symbols(kernel);
}

static void want_pattern(void *kernel, struct span pattern)
{
    kernel_visit_events(pattern, want_event, kernel);
}

static void give_role(struct kernel_input *kernel, const char *system, const char *name, enum role role)
{
    struct kernel_event *event = event_named(kernel, system, name);
    if (event)
        event->role = role;
    else
        kernel->result =
            FAIL(kernel->error, ENOENT, "this kernel has no event %s:%s, which ftrail needs", system, name);
}

static void give_roles(struct kernel_input *kernel, const struct live_instance *instance)
{
    /* These give the name and the process of a short-lived thread, which is gone before /proc can be read. */
    give_role(kernel, "task", "task_newtask", ROLE_NEW_TASK);
    give_role(kernel, "task", "task_rename", ROLE_RENAME);
    if (settings_graph_kernel(&instance->settings)) {
        give_role(kernel, "ftrace", "funcgraph_entry", ROLE_ENTRY);
        give_role(kernel, "ftrace", "funcgraph_exit", ROLE_EXIT);
        load_symbols(kernel);
    }
    if (tracer_has(instance->settings.tracer, TRAIT_TIMES_WAKEUPS)) {
        give_role(kernel, "sched", "sched_wakeup", ROLE_WAKEUP);
        give_role(kernel, "sched", "sched_wakeup_new", ROLE_WAKEUP);
        give_role(kernel, "sched", "sched_switch", ROLE_SWITCH);
        AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
        struct event_format format = builtin_format(BUILTIN_WAKEUP, buffer);
        kernel->wakeup_id =
            (uint16_t)trail_publish_event(&instance->live->trail, format.head, format.size) % EVENT_ID_LIMIT;
    }
}

static void switch_event(struct kernel_input *kernel, struct kernel_event *event)
{
    bool is_wanted = event->wanted.id || event->role > ROLE_EXIT;
    if (is_wanted == event->is_enabled)
        return;
    AUTO_FREE char *file =
        string_format("events/%s/%s/enable", event->converted.event->system, event->converted.event->name);
    write_setting(kernel, file, (event->is_enabled = is_wanted) ? "1" : "0");
}

/*
 * An empty list of pids would select every task, so each list starts with the collector's own pid, which the
 * notrace lists then exclude.
 */
static void start_afresh(struct kernel_input *kernel, uint64_t options)
{
    AUTO_FREE char *own = string_format("%d", getpid());
    write_setting(kernel, "tracing_on", "0");
    forget_followed(kernel);
    write_setting(kernel, "set_event_notrace_pid", own);
    write_setting(kernel, "set_event_pid", options & OPTION_KERNEL_ALL_TASKS ? "" : own);
    if (options & OPTION_KERNEL_GRAPH) {
        write_setting(kernel, "set_ftrace_notrace_pid", own);
        write_setting(kernel, "set_ftrace_pid", own);
    }
    if (kernel->result == 0 && ((options | kernel->options) & OPTION_KERNEL_GRAPH) &&
        kernel_instance_set_tracer(
            &kernel->instance, options & OPTION_KERNEL_GRAPH ? "function_graph" : "nop", kernel->error) < 0) {
        text_append(kernel->error->text, sizeof kernel->error->text, "; ",
                    "--kernel-graph needs Linux 6.10 or later");
        kernel->result = -EINVAL;
    }
    kernel->options = options;
    if ((kernel->is_started = kernel->result == 0))
        write_setting(kernel, "tracing_on", "1");
}

int kernel_input_apply(struct kernel_input *kernel, struct error *error)
{
    const struct live_instance *instance = kernel->pipeline->writer.instance;
    kernel->error = error;
    kernel->result = 0;
    uint64_t options = (instance->settings.options & OPTION_KERNEL_ALL_TASKS) |
                       (settings_graph_kernel(&instance->settings) ? OPTION_KERNEL_GRAPH : 0);
    if (options != kernel->options || !kernel->is_started)
        start_afresh(kernel, options);

    for (size_t id = 0; id < kernel->events.capacity; id++) {
        if (kernel->events.items[id]) {
            collected_event_deinit(&kernel->events.items[id]->wanted);
            kernel->events.items[id]->role = ROLE_NONE;
        }
    }
    settings_visit_kernel_patterns(&instance->settings, want_pattern, kernel);
    give_roles(kernel, instance);
    for (size_t id = 0; id < kernel->events.capacity; id++)
        if (kernel->events.items[id])
            switch_event(kernel, kernel->events.items[id]);
    return kernel->result;
}

static void follow_thread(void *context, struct known_task *task)
{
    struct kernel_input *kernel = context;
    AUTO_FREE char *tid = string_format("%u", task->tid);
    struct error unused;
    task->is_in_kernel = true;
    if (kernel->options & OPTION_KERNEL_GRAPH)
        kernel_instance_append(&kernel->instance, "set_ftrace_pid", tid, &unused);
    if (!(kernel->options & OPTION_KERNEL_ALL_TASKS))
        kernel_instance_append(&kernel->instance, "set_event_pid", tid, &unused);
}

void kernel_input_follow(struct kernel_input *kernel, uint32_t pid)
{
    tasks_visit_threads(&kernel->pipeline->tasks, pid, follow_thread, kernel);
    tasks_get(&kernel->pipeline->tasks, pid)->is_in_kernel = true;
}

static void take_new_task(struct kernel_input *kernel, const struct kernel_record *record)
{
    struct known_task *child =
        tasks_get(&kernel->pipeline->tasks, (uint32_t)kernel_record_number(record, "pid"));
    child->pid = kernel_record_number(record, "clone_flags") & CLONE_THREAD ? record->task->pid : child->tid;
    child->uid = record->task->uid;
    child->is_in_kernel = record->task->is_in_kernel;
    child->refreshed_round = kernel->pipeline->tasks.round + 1;
    child->calls.count = child->woken_at = 0;
    kernel_record_name(record, "comm", child->name);
}

/* Later kernels leave the pid out. */
static void take_rename(struct kernel_input *kernel, const struct kernel_record *record)
{
    uint32_t tid = (uint32_t)kernel_record_number(record, "pid");
    record->task->is_launching = false;
    kernel_record_name(record, "newcomm",
                       tid ? tasks_get(&kernel->pipeline->tasks, tid)->name : record->task->name);
}

/* Treats a thread as followed if its process is, in case the record of its creation was lost. */
static void follow_with_its_process(const struct tasks *tasks, struct known_task *task)
{
    const struct known_task *process = task->is_in_kernel ? NULL : tasks_find(tasks, task->pid);
    if (process)
        task->is_in_kernel = process->is_in_kernel;
}

static void take(void *input, const struct queued_record *queued)
{
    struct kernel_input *kernel = input;
    const struct common_fields *common = queued->bytes;
    const struct kernel_event *event = kernel->events.items[common->type];
    struct known_task *task = tasks_refresh(&kernel->pipeline->tasks, (uint32_t)common->tid);
    follow_with_its_process(&kernel->pipeline->tasks, task);
    struct kernel_record record = {event->converted.event,
                                   {queued->bytes, queued->size},
                                   task_origin(task, queued->time, queued->cpu),
                                   task};
    /* The graph's records leave out the context, since each change of it would need a new sync record. */
    record.origin.context = event->role == ROLE_ENTRY || event->role == ROLE_EXIT ? 0 : common->context;

    if (event->wanted.id) {
        _Alignas(uint64_t) uint8_t bytes[FTRAIL_RECORD_MAX_BYTES];
        bool with_text = event->wanted.plan.is_enabled || event->wanted.plan.switches;
        pipeline_fire(kernel->pipeline, &event->wanted, task, &record.origin,
                      kernel_record_convert(&event->converted, record.raw, with_text, bytes), true);
    }
    if (event->role == ROLE_ENTRY)
        kernel_graph_take_entry(&kernel->graph, &record);
    else if (event->role == ROLE_EXIT)
        kernel_graph_take_exit(&kernel->graph, &record);
    else if (event->role == ROLE_WAKEUP)
        wakeup_take_wakeup(kernel->pipeline, kernel->wakeup_id, &record);
    else if (event->role == ROLE_SWITCH)
        wakeup_take_switch(kernel->pipeline, kernel->wakeup_id, &record);
    else if (event->role == ROLE_NEW_TASK)
        take_new_task(kernel, &record);
    else if (event->role == ROLE_RENAME)
        take_rename(kernel, &record);
}

/* A wakeup whose switch was lost must not be paired with a later one. */
static void take_loss(void *input, const struct queued_record *queued)
{
    struct pipeline *pipeline = ((struct kernel_input *)input)->pipeline;
    pipeline_note_loss(pipeline, *(const uint64_t *)queued->bytes);
    for (size_t i = 0; i < pipeline->tasks.items.count; i++)
        pipeline->tasks.items.items[i]->woken_at = 0;
}

/*
 * If the kernel's timestamps are the CPU's raw counter, this returns the clock that converts them to the
 * trail's ticks. Otherwise they need no conversion, and it returns NULL.
 */
static const struct steady_clock *steady_clock_of(const struct kernel_input *kernel)
{
    const struct live_instance *instance = kernel->pipeline->writer.instance;
    return instance->buffer.place.clock.source == TICKS_CPU ? &instance->live->clock : NULL;
}

static void queue(void *input, uint32_t cpu, uint64_t time, struct span raw, uint64_t lost)
{
    struct kernel_input *kernel = input;
    const struct steady_clock *clock = steady_clock_of(kernel);
    time = clock ? steady_ticks_at(clock, time) : time;
    struct common_fields common = {0};
    memcpy(&common, raw.start, min_u64(raw.length, sizeof common));
    if (lost)
        pipeline_add(
            kernel->pipeline,
            (struct queued_record){
                .time = time, .handle = take_loss, .input = kernel, .size = sizeof lost, .bytes = &lost});
    if (common.type < kernel->events.capacity && kernel->events.items[common.type])
        pipeline_add(kernel->pipeline, (struct queued_record){.time = time,
                                                              .handle = take,
                                                              .input = kernel,
                                                              .cpu = cpu,
                                                              .size = (uint32_t)raw.length,
                                                              .bytes = (void *)raw.start});
}

void kernel_input_drain(struct kernel_input *kernel, uint64_t until)
{
    const struct steady_clock *clock = steady_clock_of(kernel);
    kernel_instance_read(&kernel->instance, until - (clock ? LOAD(clock->offset) : 0), queue, kernel);
}
