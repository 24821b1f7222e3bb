#include "runtime/core/lineage.h"

#include "base/proc/file.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/lock.h"
#include "runtime/core/thread.h"
#include "runtime/trail/publish.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#define ANCESTOR_LIMIT 64

static struct pid_lists lists_at(unsigned instance)
{
    return (struct pid_lists){&runtime.trail.header->descendants, runtime.instances[instance].settings,
                              instance};
}

list_set lineage_following(void)
{
    list_set lists = 0;
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++)
        if (active_settings(instance))
            lists |= pid_lists_following(lists_at(instance).settings) << instance * PID_LIST_COUNT;
    return lists;
}

list_set lineage_holding(uint32_t tid)
{
    list_set lists = 0;
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++)
        if (active_settings(instance))
            lists |= pid_lists_holding(lists_at(instance), tid) << instance * PID_LIST_COUNT;
    return lists;
}

list_set lineage_passed_on(uint32_t tid)
{
    list_set following = lineage_following();
    return following ? following & lineage_holding(tid) : 0;
}

void lineage_note_failure(void)
{
    if (confinement_is_possible())
        return;
    runtime_lock();
    publish_note("function-fork or event-fork has missed a thread: there is room for about %d",
                 DESCENDANT_LIMIT);
    runtime_unlock();
}

static void add_to_lists(list_set lists, uint32_t tid, uint64_t start_ns)
{
    bool fits = true;
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        if (!active_settings(instance))
            continue;
        pid_lists_forget(lists_at(instance), tid, start_ns);
        fits &= pid_lists_add(lists_at(instance), lists_of_instance(lists, instance), tid,
                              !confinement_is_possible());
    }
    if (!fits)
        lineage_note_failure();
}

void lineage_inherit(list_set lists)
{
    /* The lists hold ids of the trail's own pid namespace. */
    if (LOAD(runtime.foreign) || !lineage_following())
        return;
    add_to_lists(lists, thread_libc_tid(), UINT64_MAX);
    /* A signal handler may have looked at the lists already. */
    if (tls.thread)
        tls.thread->generation = NO_GENERATION;
    tls.fast_generation = NO_GENERATION;
}

static int open_in_proc(uint32_t pid, const char *directory, const char *thread, const char *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/%s%.10s%s", pid, directory, thread, file);
    return (int)SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC);
}

static void close_file(const struct proc_file *file)
{
    if (file->fd >= 0)
        SYSTEM_CALL(SYS_close, file->fd);
}

#define AUTO_FILE __attribute__((cleanup(close_file)))

struct process_origin {
    uint32_t parent; /* 0 if it has none, or has ended */
    uint64_t start_ns;
};

static uint64_t ns_per_clock_tick(void)
{
    return NS_PER_S / max_u64(getauxval(AT_CLKTCK), 1);
}

static struct process_origin origin_of(uint32_t pid)
{
    /* As proc_pid_stat(5) numbers them. The name before them may hold any character. */
    enum {
        FIELD_NAME = 2,
        FIELD_PARENT = 4,
        FIELD_START = 22
    };
    AUTO_FILE struct proc_file file = PROC_FILE(open_in_proc(pid, "stat", "", ""), KB);
    char text[KB];
    struct process_origin origin = {0};
    const char *at = proc_next_text(&file, '\0', sizeof text, text) ? strchr(text, ')') : NULL;
    while (at && strchr(at + 1, ')'))
        at = strchr(at + 1, ')');
    for (unsigned field = FIELD_NAME + 1; at && field <= FIELD_START && (at = strchr(at, ' ')); field++) {
        const char *digits = ++at;
        if (field == FIELD_PARENT)
            origin.parent = (uint32_t)proc_take_number(&digits, 10);
        else if (field == FIELD_START)
            origin.start_ns = proc_take_number(&digits, 10) * ns_per_clock_tick();
    }
    return origin;
}

/* The thread of `parent` that started `child`. A kernel that does not list children gives the main one. */
static uint32_t creator_of(uint32_t child, uint32_t parent)
{
    AUTO_FILE struct proc_file threads = PROC_FILE(open_in_proc(parent, "task", "", ""), 4 * KB);
    for (const char *thread; (thread = proc_next_name(&threads));) {
        AUTO_FILE struct proc_file children =
            PROC_FILE(open_in_proc(parent, "task/", thread, "/children"), KB);
        for (char word[16]; proc_next_text(&children, ' ', sizeof word, word);)
            if (proc_take_number(&(const char *){word}, 10) == child)
                return (uint32_t)proc_take_number(&thread, 10);
    }
    return parent;
}

/* The kernel rounds a process's start down to a clock tick. */
static list_set lists_following_at(uint64_t start_ns)
{
    list_set lists = lineage_following();
    FOR_EACH_SLOT (list, lists)
        if (lists_at(list / PID_LIST_COUNT).settings->pids[list % PID_LIST_COUNT].follows_since_ns >=
            start_ns + ns_per_clock_tick())
            lists &= ~(1U << list);
    return lists;
}

static void look_up(void *unused)
{
    (void)unused;
    struct process_origin own = origin_of(process.pid);
    struct process_origin origin = own;
    list_set lists = 0;
    list_set open = lists_following_at(own.start_ns);
    for (uint32_t pid = process.pid, step = 0; step < ANCESTOR_LIMIT && origin.parent && open; step++) {
        lists |= open & lineage_holding(creator_of(pid, origin.parent));
        origin = origin_of(pid = origin.parent);
        open &= ~lists & lists_following_at(origin.start_ns);
    }
    AUTO_FILE struct proc_file threads = PROC_FILE(open_in_proc(process.pid, "task", "", ""), 4 * KB);
    for (const char *thread; (thread = proc_next_name(&threads));)
        add_to_lists(lists, (uint32_t)proc_take_number(&thread, 10), own.start_ns);
}

void lineage_look_up(void)
{
    if (!LOAD(runtime.foreign) && lineage_following())
        runtime_call_on_stack(look_up, NULL);
}
