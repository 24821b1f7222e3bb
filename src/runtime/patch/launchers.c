#include "runtime/patch/launchers.h"

#include "base/io.h"
#include "base/span.h"
#include "base/system_call.h"
#include "shm/layout.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* These run the one command that follows their flags. */
#define WRAPPERS                                                                                             \
    "chroot chrt env flock gdb ionice nice nohup nsenter numactl prlimit setarch setpriv setsid stdbuf "     \
    "strace "                                                                                                \
    "taskset time timeout unshare valgrind.bin "
/* These run many commands, mostly the system's own tools. */
#define SHELLS "bash dash make sh xargs zsh "

static bool is_among(const char *names, struct span name)
{
    for (struct span rest = span_of(names); rest.length; rest = span_after(rest, span_find(rest, ' ') + 1))
        if (spans_equal(name, (struct span){rest.start, span_find(rest, ' ')}))
            return true;
    return false;
}

bool launcher_is_named(const char *module)
{
    return is_among(WRAPPERS SHELLS, span_of(module));
}

static bool is_wrapper(long pid)
{
    char text[32];
    snprintf(text, sizeof text, "/proc/%ld/comm", pid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    long size = SYSTEM_CALL(SYS_read, fd, (long)text, sizeof text);
    return size > 0 && is_among(WRAPPERS, (struct span){text, (size_t)size - 1});
}

static bool is_pid(const char *text, long pid)
{
    char number[24];
    snprintf(number, sizeof number, "%ld", pid);
    return span_is(span_of(text), number);
}

bool launcher_leads_here(void)
{
    const char *named = secure_getenv(TRAIL_COMMAND_VARIABLE);
    long parent = SYSTEM_CALL(SYS_getppid);
    return !named || is_pid(named, SYSTEM_CALL(SYS_getpid)) || (is_pid(named, parent) && is_wrapper(parent));
}
