#include "collect/tracefs/tracefs.h"

#include "base/memory.h"
#include "base/text.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "shm/mapping.h"

#include <dirent.h>
#include <errno.h>
#include <mntent.h>
#include <pthread.h>
#include <string.h>
#include <tracefs.h>
#include <unistd.h>

/* The inode of the pid namespace whose numbers tracefs uses. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

void settings_visit_kernel_patterns(const struct settings *settings,
                                    void (*visit)(void *context, struct span pattern), void *context)
{
    for (int listener = 0; listener < LISTENER_COUNT; listener++) {
        const char *rest = settings->events[listener].enabled;
        for (struct span line; glob_list_next(&rest, &line);)
            if (is_for_kernel(line))
                visit(context, line);
    }
    FOR_EACH_SLOT (slot, settings_triggers(settings)) {
        const struct trigger_text *text = &settings->trigger_texts[slot];
        if ((settings->event_triggers & slot_bit(slot)) && is_for_kernel(span_of(text->subject)))
            visit(context, span_of(text->subject));
        if (is_for_kernel(span_of(text->target)))
            visit(context, span_of(text->target));
    }
}

static void note_pattern(void *found, struct span pattern)
{
    (void)pattern;
    *(bool *)found = true;
}

bool settings_need_kernel(const struct settings *settings)
{
    bool found = tracer_has(settings->tracer, TRAIT_TIMES_WAKEUPS) || settings_graph_kernel(settings);
    settings_visit_kernel_patterns(settings, note_pattern, &found);
    return found;
}

/*
 * Returns the path of a tracefs mount that no later mount hides, or NULL. The caller frees it.
 *
 * libtracefs's own search would mount tracefs, and would mistake the mount of "ftrail shell" for the
 * kernel's. This reads only the table of mounts, since the caller may be the very FUSE server that is mounted
 * there.
 */
static char *find_mount(void)
{
    ARRAY(char *) found = {0};
    FILE *table = setmntent("/proc/self/mounts", "re");
    char strings[2 * PATH_MAX];
    for (struct mntent entry; table && getmntent_r(table, &entry, strings, sizeof strings);) {
        size_t length = strlen(entry.mnt_dir);
        for (size_t i = 0; i < found.count; i++)
            if (length > 1 && strncmp(found.items[i], entry.mnt_dir, length) == 0 &&
                (found.items[i][length] == '/' || !found.items[i][length]))
                found.items[i][0] = '\0';
        if (strcmp(entry.mnt_type, "tracefs") == 0)
            ARRAY_PUSH(found, string_copy(entry.mnt_dir));
    }
    if (table)
        endmntent(table);
    char *path = NULL;
    for (size_t i = 0; i < found.count; i++) {
        if (!path && found.items[i][0])
            path = found.items[i];
        else
            free(found.items[i]);
    }
    free(found.items);
    return path;
}

/* Set once, under the lock in kernel_reach(), through which each reader has passed. */
static struct tracefs_instance *top_instance;

int kernel_reach(struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    AUTO_FREE char *path = find_mount();
    if (!path)
        return FAIL(error, ENOENT,
                    "kernel tracing needs tracefs, which is not mounted here; as root, 'mount -t tracefs "
                    "nodev /sys/kernel/tracing'");
    AUTO_FREE char *events = string_format("%s/events", path);
    if (eaccess(events, R_OK | X_OK) < 0)
        return FAIL(error, EACCES, "kernel tracing needs access to %s; run as root", path);
    pthread_mutex_lock(&lock);
    bool is_open = top_instance || (top_instance = tracefs_instance_alloc(path, NULL));
    pthread_mutex_unlock(&lock);
    return is_open ? 0 : FAIL(error, EIO, "cannot open the kernel's tracing in %s", path);
}

const char *kernel_directory(void)
{
    return tracefs_instance_get_trace_dir(top_instance);
}

char *kernel_read_file(const char *file, int *size)
{
    return tracefs_instance_file_read(top_instance, file, size);
}

static int is_directory(const struct dirent *entry)
{
    return entry->d_type == DT_DIR && entry->d_name[0] != '.';
}

/* libtracefs's own lists look into each directory, which takes many times as long. */
static void visit_directories(const char *system, void (*visit)(void *context, const char *name),
                              void *context)
{
    AUTO_FREE char *path = string_format("%s/events/%s", kernel_directory(), system);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_directory, alphasort);
    for (int i = 0; i < count; i++) {
        /* The system "ftrace" has the tracers' own records, which cannot be enabled as events. */
        if (*system || strcmp(entries[i]->d_name, "ftrace") != 0)
            visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

void kernel_visit_systems(void (*visit)(void *context, const char *system), void *context)
{
    if (kernel_reach(&(struct error){0}) == 0)
        visit_directories("", visit, context);
}

struct event_search {
    struct span pattern;
    void (*visit)(void *context, const struct event_format *name);
    void *context;
    const char *system;
};

static void consider_event(void *context, const char *name)
{
    static const struct catalog_event plain;
    const struct event_search *search = context;
    struct event_format format = {.head = &plain, .system = search->system, .name = name};
    if (pattern_selects(search->pattern, &format))
        search->visit(search->context, &format);
}

static void consider_system(void *context, const char *system)
{
    struct event_search *search = context;
    struct span pattern = without_kernel_prefix(search->pattern);
    size_t colon = span_find(pattern, ':');
    AUTO_FREE char *prefixed = string_format(KERNEL_PREFIX "%s", system);
    search->system = prefixed;
    if (!colon || colon == pattern.length ||
        glob_matches((struct span){pattern.start, colon}, span_of(system)))
        visit_directories(system, consider_event, search);
}

void kernel_visit_events(struct span pattern, void (*visit)(void *context, const struct event_format *name),
                         void *context)
{
    kernel_visit_systems(consider_system, &(struct event_search){pattern, visit, context, NULL});
}

static void note_event(void *found, const struct event_format *name)
{
    (void)name;
    *(bool *)found = true;
}

bool kernel_has_events(struct span pattern)
{
    bool found = false;
    kernel_visit_events(pattern, note_event, &found);
    return found;
}

static void offer_event(void *suggestions, const struct event_format *name)
{
    AUTO_FREE char *whole = string_format("%s:%s", name->system, name->name);
    suggestions_offer(suggestions, whole);
    suggestions_offer(suggestions, name->system);
}

struct pattern_check {
    struct error *error;
    int result;
};

static void check_pattern(void *context, struct span pattern)
{
    struct pattern_check *check = context;
    if (check->result < 0 || kernel_has_events(pattern))
        return;
    AUTO_FREE char *wanted = string_format("%.*s", (int)min_u64(pattern.length, 100), pattern.start);
    struct suggestions suggestions = {.wanted = wanted};
    kernel_visit_events(span_of(KERNEL_PREFIX "*"), offer_event, &suggestions);
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    check->result = FAIL(check->error, EINVAL,
                         "this kernel has no event '%s'%s; 'ftrail list --kernel' shows those that it has, "
                         "and a driver's come with its module",
                         wanted, phrase);
}

static bool lets_instances_graph(void)
{
    AUTO_FREE char *tracers = kernel_read_file("available_tracers", NULL);
    return tracers && strstr(tracers, "function_graph");
}

int kernel_check(const struct settings *settings, struct error *error)
{
    struct pattern_check check = {error, kernel_reach(error)};
    if (check.result < 0)
        return check.result;
    AUTO_FREE char *instances = string_format("%s/instances", kernel_directory());
    if (eaccess(instances, W_OK) < 0)
        return FAIL(error, EACCES, "kernel tracing needs to make a directory in %s; run as root", instances);
    if (!(settings->options & OPTION_KERNEL_ALL_TASKS) && trail_pid_namespace() != FIRST_PID_NAMESPACE)
        return FAIL(
            error, EPERM,
            "the kernel's tracing does not know this container's pids; share the host's pid namespace");
    if (settings_graph_kernel(settings) && !lets_instances_graph())
        return FAIL(error, EINVAL,
                    "--kernel-graph needs a kernel with CONFIG_FUNCTION_GRAPH_TRACER; -e kernel/syscalls "
                    "works without");
    settings_visit_kernel_patterns(settings, check_pattern, &check);
    return check.result;
}
