/*
 * A new program joins the trail through its environment. The runtime does not put back what the caller took
 * out, but it counts such programs, so that the trace can say that they were not followed.
 */
#include "runtime/loader.h"
#include "runtime/runtime.h"

#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static bool defines(char *const *environment, const char *prefix)
{
    size_t length = strlen(prefix);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, prefix, length) == 0 && (*environment)[length])
            return true;
    return false;
}

static bool loses_trail(char *const *environment)
{
    return runtime.joined &&
           !(defines(environment, TRAIL_NAME_VARIABLE "=") && defines(environment, "LD_PRELOAD="));
}

/* An exec that works never returns, so it is counted first, and taken back if it fails. */
#define COUNTED_EXEC(environment, call)                                                                      \
    ({                                                                                                       \
        bool lost = loses_trail(environment);                                                                \
        if (lost)                                                                                            \
            runtime_tally(TALLY_NOT_FOLLOWED, 1);                                                            \
        int result = (call);                                                                                 \
        if (lost && result != 0)                                                                             \
            runtime_tally(TALLY_NOT_FOLLOWED, UINT64_MAX);                                                   \
        result;                                                                                              \
    })

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return COUNTED_EXEC(environment, NEXT(execve)(path, arguments, environment));
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return COUNTED_EXEC(environ, NEXT(execv)(path, arguments));
}

EXPORTED int execvp(const char *file, char *const arguments[])
{
    return COUNTED_EXEC(environ, NEXT(execvp)(file, arguments));
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return COUNTED_EXEC(environment, NEXT(execvpe)(file, arguments, environment));
}

EXPORTED int execveat(int directory, const char *path, char *const arguments[], char *const environment[],
                      int flags)
{
    return COUNTED_EXEC(environment, NEXT(execveat)(directory, path, arguments, environment, flags));
}

EXPORTED int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return COUNTED_EXEC(environment, NEXT(fexecve)(fd, arguments, environment));
}

/* Runs a call of the execl family as its execv twin. With `takes_environment`, one follows the arguments. */
static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list list,
                     bool takes_environment)
{
    va_list counting;
    va_copy(counting, list);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(list, char *);
    char *const *environment = takes_environment ? va_arg(list, char *const *) : environ;
    return COUNTED_EXEC(environment, exec(path, arguments, environment));
}

#define EXEC_LIST_WRAPPER(name, twin, takes_environment)                                                     \
    EXPORTED int name(const char *path, const char *first, ...)                                              \
    {                                                                                                        \
        va_list list;                                                                                        \
        va_start(list, first);                                                                               \
        int result = exec_list(NEXT(twin), path, first, list, takes_environment);                            \
        va_end(list);                                                                                        \
        return result;                                                                                       \
    }

EXEC_LIST_WRAPPER(execl, execve, false)
EXEC_LIST_WRAPPER(execle, execve, true)
EXEC_LIST_WRAPPER(execlp, execvpe, false)

#define SPAWN_WRAPPER(name)                                                                                  \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,               \
                      const posix_spawnattr_t *attributes, char *const arguments[],                          \
                      char *const environment[])                                                             \
    {                                                                                                        \
        int result = NEXT(name)(pid, path, actions, attributes, arguments, environment);                     \
        if (result == 0 && loses_trail(environment))                                                         \
            runtime_tally(TALLY_NOT_FOLLOWED, 1);                                                            \
        return result;                                                                                       \
    }

SPAWN_WRAPPER(posix_spawn)
SPAWN_WRAPPER(posix_spawnp)
