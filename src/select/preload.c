#include "select/preload.h"

#include "base/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PLATFORM_32_BIT "i686"
#define PLATFORM_ANY "$PLATFORM"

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

/* Empty if the entry is the ordinary library, outside PRELOAD_DIRECTORY. */
static struct span platform_of(struct span entry)
{
    take_last_component(&entry);
    struct span platform = take_last_component(&entry);
    platform.length = span_is(take_last_component(&entry), PRELOAD_DIRECTORY) ? platform.length : 0;
    return platform;
}

void preload_rewrite(struct span list, struct span entry, const char *platform, char *out)
{
    const char *end = list.start + list.length;
    struct span old = platform ? platform_of(entry) : entry;
    struct span new = span_of(platform && old.length ? platform : "");
    /* An entry leaves with the separator that follows it. */
    if (!platform && old.start + old.length < end)
        old.length++;
    struct span parts[] = {span_between(list.start, old.start), new,
                           span_between(old.start + old.length, end)};
    for (size_t i = 0; i < COUNT_OF(parts); out += parts[i++].length)
        memmove(out, parts[i].start, parts[i].length);
    *out = '\0';
}

bool preload_is_readable(struct span entry, const char *platform)
{
    char path[entry.length + PRELOAD_GROWTH];
    preload_rewrite(entry, entry, platform, path);
    /* access() judges without the capabilities that the exec drops, but only open() knows of Landlock. */
    long fd = SYSTEM_CALL(SYS_access, (long)path, R_OK) == 0
                  ? SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                  : -EACCES;
    if (fd >= 0)
        SYSTEM_CALL(SYS_close, fd);
    /* The exec may free a descriptor. */
    return fd >= 0 || fd == -EMFILE;
}

struct preload_plan preload_plan(struct span entry, enum program_kind kind, struct limit_padding padding,
                                 struct footprint footprint, bool may_pad)
{
    if (kind == PROGRAM_OTHER_CPU)
        return (struct preload_plan){NULL, UNTRACED_OTHER_CPU};
    enum untraced_reason refusal = preload_is_readable(entry, PRELOAD_NATIVE)
                                       ? limits_check(padding, footprint, may_pad)
                                       : UNTRACED_NO_RUNTIME;
    enum untraced_reason reason = kind == PROGRAM_32_BIT ? UNTRACED_32_BIT : refusal;
    if (refusal)
        return (struct preload_plan){NULL, reason};
    if ((kind == PROGRAM_32_BIT || program_is_unwrapped(kind)) && platform_of(entry).length &&
        preload_is_readable(entry, PLATFORM_32_BIT))
        return (struct preload_plan){PLATFORM_ANY, reason};
    return (struct preload_plan){reason ? NULL : PRELOAD_NATIVE, reason};
}
