/*
 * The functions of <ftrail.h>. A program with libftrail.a inside may also have libftrail.so preloaded. The
 * first copy then does nothing itself, and passes every call on to the second.
 */
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/events/sites.h"
#include "runtime/events/tail.h"
#include "runtime/events/tracepoint_probes.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/join.h"

#include <errno.h>
#include <ftrail/switches.h>

#define PASS_ON(function, ...)                                                                               \
    if (UNLIKELY(loader_has_later_runtime()))                                                                \
    return NEXT(function)(__VA_ARGS__)

/* LOCK_FOR_SCOPE holds the runtime's lock until the end of its scope, and then restores errno. */
static int begin_change(void)
{
    int saved_errno = errno;
    runtime_start();
    runtime_lock();
    return saved_errno;
}

static void end_change(const int *saved_errno)
{
    runtime_unlock();
    errno = *saved_errno;
}

#define LOCK_FOR_SCOPE const int saved_errno __attribute__((cleanup(end_change), unused)) = begin_change()

/* Returns whether the module's events are the first that need the names of addresses. */
static bool add_module(struct ftrail_module *module, struct ftrail_site *first, struct ftrail_site *end)
{
    LOCK_FOR_SCOPE;
    bool had_names = runtime.names_callers;
    sites_add_module(module, first, end);
    return !had_names && runtime.names_callers;
}

EXPORTED void ftrail_module_add(struct ftrail_module *module, struct ftrail_site *first,
                                struct ftrail_site *end)
{
    PASS_ON(ftrail_module_add, module, first, end);
    /* modules_name() takes the loader's lock, so the runtime's must be free by now (see core/lock.h). */
    if (add_module(module, first, end))
        modules_name();
}

EXPORTED void ftrail_module_remove(struct ftrail_module *module)
{
    PASS_ON(ftrail_module_remove, module);
    LOCK_FOR_SCOPE;
    sites_remove_module(module);
}

EXPORTED int ftrail_probe_add(const char *names, void (*function)(void), void *data, int priority)
{
    PASS_ON(ftrail_probe_add, names, function, data, priority);
    LOCK_FOR_SCOPE;
    return probes_add(names, (struct ftrail_probe){function, data, priority});
}

EXPORTED int ftrail_probe_remove(const char *names, void (*function)(void), void *data)
{
    PASS_ON(ftrail_probe_remove, names, function, data);
    LOCK_FOR_SCOPE;
    return probes_remove(names, (struct ftrail_probe){function, data, 0});
}

EXPORTED unsigned ftrail_probes_enter(void)
{
    PASS_ON(ftrail_probes_enter);
    return probes_enter();
}

EXPORTED void ftrail_probes_leave(const unsigned *ticket)
{
    PASS_ON(ftrail_probes_leave, ticket);
    probes_leave(*ticket);
}

EXPORTED void ftrail_probes_synchronize(void)
{
    PASS_ON(ftrail_probes_synchronize);
    probes_synchronize();
}

EXPORTED uint32_t ftrail_tail_add_string(struct ftrail_tail *tail, const char *text, size_t limit)
{
    return tail_add_string(tail, text, limit);
}

EXPORTED uint32_t ftrail_tail_replace_string(struct ftrail_tail *tail, uint32_t old, const char *text,
                                             size_t limit)
{
    return tail_replace_string(tail, old, text, limit);
}

EXPORTED uint32_t ftrail_tail_add_array(struct ftrail_tail *tail, size_t count, size_t item_size)
{
    return tail_add_array(tail, count, item_size);
}

EXPORTED int ftrail_join(const char *name)
{
    PASS_ON(ftrail_join, name);
    int saved_errno = errno;
    runtime_start();
    int result = runtime_join(name ? name : "default", false);
    errno = saved_errno;
    return result;
}

EXPORTED void ftrail_switch(int on)
{
    PASS_ON(ftrail_switch, on);
    const struct joined_instance *top = &runtime.instances[TOP_INSTANCE];
    const struct joined_buffers *buffers = LOAD_ACQUIRE(top->buffers);
    if (buffers)
        instance_switch(top->head, &buffers->set, on != 0, writer_now(thread_if_any(), TOP_INSTANCE));
}

EXPORTED void ftrail_snapshot(void)
{
    PASS_ON(ftrail_snapshot);
    triggers_snapshot();
}

EXPORTED int ftrail_is_on(void)
{
    PASS_ON(ftrail_is_on);
    return LOAD_ACQUIRE(runtime.joined) && LOAD(runtime.instances[TOP_INSTANCE].head->on);
}
