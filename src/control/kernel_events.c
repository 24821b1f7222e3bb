#include "control/kernel_events.h"

#include "collect/tracefs/formats.h"
#include "collect/tracefs/tracefs.h"
#include "match/events.h"
#include "match/program_events.h"
#include "read/symbols.h"

#include <string.h>

/* Whether ftrail or a program has this system. With `or_name`, an event of that name counts too. */
static bool is_taken(const struct symbols *symbols, struct span system, bool or_name)
{
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if (event_is_selectable(format) && !is_for_kernel(span_of(format->system)) &&
            (span_is(system, format->system) || (or_name && span_is(system, format->name))))
            return true;
    }
    return false;
}

static bool is_taken_by_program(const struct control *control, struct span system, bool or_name)
{
    struct symbols symbols = {0};
    if (control->program)
        program_events_add_all(&symbols, control->program);
    bool taken = is_taken(&symbols, system, or_name);
    symbols_deinit(&symbols);
    return taken;
}

/* A user without access to tracefs cannot list the kernel's systems. These few are enough to give a hint. */
static bool is_well_known(struct span system)
{
    static const char *const systems[] = {"irq",   "irq_vectors", "syscalls", "raw_syscalls",
                                          "block", "workqueue",   "power",    "drm"};
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (span_is(system, systems[i]))
            return true;
    return false;
}

/* ftrail's page faults stand in for the kernel's, which a flag still means wherever they can be had. */
static bool means_kernels_faults(const struct control *control, struct span system)
{
    return control->from_flags && span_is(system, FAULT_SYSTEM) && kernel_reach(&(struct error){0}) == 0 &&
           kernel_has_events(span_of(KERNEL_PREFIX FAULT_SYSTEM ":*")) &&
           !is_taken_by_program(control, system, false);
}

static bool means_kernel(struct control *control, struct span pattern)
{
    struct span system = {pattern.start, span_find(pattern, ':')};
    bool is_alone = system.length == pattern.length;
    if (means_kernels_faults(control, system))
        return true;
    if (!is_event_pattern(system, false) || is_taken(control_catalog(control), system, is_alone))
        return false;
    AUTO_FREE char *whole_system = string_format(KERNEL_PREFIX "%.*s:*", (int)system.length, system.start);
    struct error error;
    bool is_reached = kernel_reach(&error) == 0;
    if (!(is_reached ? kernel_has_events(span_of(whole_system)) : is_well_known(system)) ||
        is_taken_by_program(control, system, is_alone))
        return false;
    /* This is only a warning, because a library or a child process may yet have a system of that name. */
    if (!is_reached && control->warn && control->from_flags && !control->has_warned_of_kernel) {
        AUTO_FREE char *sentence = string_format("if '%.*s' is meant to be the kernel's system: %s",
                                                 (int)system.length, system.start, error.text);
        control->warn(sentence);
        control->has_warned_of_kernel = true;
    }
    return is_reached;
}

/*
 * Warns of a pattern such as sched:sched_wakeup, where ftrail has the system but only the kernel has the
 * event.
 */
static void warn_if_only_the_kernels(struct control *control, struct span pattern)
{
    struct span system = {pattern.start, span_find(pattern, ':')};
    bool is_own = false;
    for (enum builtin_event event = 0; event < BUILTIN_COUNT; event++)
        is_own |= span_is(system, builtin_name(event).system);
    if (!is_own || !control->warn || control->has_warned_of_kernel ||
        events_check_pattern(control_catalog(control), pattern, &(struct error){0}) == 0 ||
        is_taken_by_program(control, system, false))
        return;
    AUTO_FREE char *sentence = string_format(
        "ftrail has no event '%.*s' ('ftrail list' shows its own); for the kernel's, write " KERNEL_PREFIX
        "%.*s",
        (int)min_u64(pattern.length, 100), pattern.start, (int)min_u64(pattern.length, 100), pattern.start);
    control->warn(sentence);
    control->has_warned_of_kernel = true;
}

char *kernel_resolve_pattern(struct control *control, struct span pattern)
{
    bool adds_prefix = !is_for_kernel(pattern) && means_kernel(control, pattern);
    if (!adds_prefix)
        warn_if_only_the_kernels(control, pattern);
    char *resolved =
        string_format("%s%.*s%s", adds_prefix ? KERNEL_PREFIX : "", (int)pattern.length, pattern.start,
                      adds_prefix && span_find(pattern, ':') == pattern.length ? ":*" : "");
    if (is_for_kernel(span_of(resolved)))
        kernel_events_add(control_catalog(control), span_of(resolved));
    return resolved;
}

struct name_visitor {
    const struct symbols *catalog;
    void (*visit)(void *context, const char *name);
    void *context;
};

static void visit_if_unprefixed(void *context, const char *system)
{
    const struct name_visitor *visitor = context;
    if (!is_taken(visitor->catalog, span_of(system), false))
        visitor->visit(visitor->context, system);
}

void kernel_visit_unprefixed_systems(struct control *control, void (*visit)(void *context, const char *name),
                                     void *context)
{
    kernel_visit_systems(visit_if_unprefixed,
                         &(struct name_visitor){control_catalog(control), visit, context});
}

static void visit_name(void *context, const struct event_format *name)
{
    const struct name_visitor *visitor = context;
    visitor->visit(visitor->context, name->name);
}

void kernel_visit_unprefixed_events(struct control *control, struct span system,
                                    void (*visit)(void *context, const char *name), void *context)
{
    AUTO_FREE char *pattern = string_format(KERNEL_PREFIX "%.*s:*", (int)system.length, system.start);
    if (!is_taken(control_catalog(control), system, false))
        kernel_visit_events(span_of(pattern), visit_name, &(struct name_visitor){NULL, visit, context});
}
