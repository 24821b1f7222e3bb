#include "launch/preload.h"

#include "base/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* Cuts the last component off `path`, with its slash, and returns it. */
static struct span take_last_component(struct span *path)
{
    size_t start = path->length;
    while (start && path->start[start - 1] != '/')
        start--;
    struct span last = span_after(*path, start);
    path->length = excess_over(start, 1);
    return last;
}

struct span preload_find(const char *list)
{
    for (const char *start = list, *end = list; *end; start = end + 1) {
        for (end = start; *end && *end != ':' && *end != ' ';)
            end++;
        struct span directory = span_between(start, end);
        if (directory.length < PATH_MAX &&
            span_starts_with(take_last_component(&directory), "libftrail.so") && directory.length)
            return span_between(start, end);
    }
    return (struct span){list, 0};
}

void preload_remove(char *list, struct span entry)
{
    const char *rest = entry.start + entry.length;
    /* The separator that follows the entry is removed with it. */
    rest += *rest != '\0';
    memmove(list + (entry.start - list), rest, strlen(rest) + 1);
}

bool preload_is_readable(struct span entry)
{
    char path[entry.length + 1];
    memcpy(path, entry.start, entry.length);
    path[entry.length] = '\0';
    /*
     * Both checks are needed: access() ignores the capabilities that the exec will drop, but only open() is
     * subject to Landlock.
     */
    long fd = arch_access(path, R_OK) == 0
                  ? SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                  : -EACCES;
    if (fd >= 0)
        SYSTEM_CALL(SYS_close, fd);
    /* Having no free descriptor proves nothing, because the exec may close some. */
    return fd >= 0 || fd == -EMFILE;
}

struct preload_plan preload_plan(const struct preload_request *request)
{
    struct program program = request->program;
    if (program.kind == PROGRAM_OTHER_CPU)
        return (struct preload_plan){.reason = UNTRACED_OTHER_CPU};
    if (program.kind == PROGRAM_32_BIT)
        return (struct preload_plan){.reason = UNTRACED_32_BIT};
    if (!request->is_forced) {
        /*
         * No reason is given, because a static program may have the runtime linked in, and be traced after
         * all.
         */
        if (program.kind == PROGRAM_STATIC || program.kind == PROGRAM_GO)
            return (struct preload_plan){.loses_children = program.own_calls & OWN_EXEC};
        if (program.kind == PROGRAM_UNREADABLE)
            return (struct preload_plan){.reason = UNTRACED_UNREADABLE};
        if (program.own_calls & OWN_MLOCKALL)
            return (struct preload_plan){.reason = UNTRACED_OWN_MLOCKALL};
    }
    enum untraced_reason refusal = preload_is_readable(request->entry)
                                       ? limits_check(request->padding, request->footprint, request->may_pad)
                                       : UNTRACED_NO_RUNTIME;
    return (struct preload_plan){.keeps_entry = !refusal, .reason = refusal};
}
