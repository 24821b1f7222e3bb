/*
 * A new program joins the trail through its environment. The runtime does not put back what the caller took
 * out, but it counts such programs, so that the trace can say that they were not followed. Under a seccomp
 * filter that can kill, it takes the trail's name out itself: joining needs system calls.
 */
#include "runtime/loader.h"
#include "runtime/runtime.h"

#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define NAME_PREFIX TRAIL_NAME_VARIABLE "="

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool variable_holds(char *const *environment, const char *prefix, const char *wanted)
{
    for (; environment && *environment; environment++)
        if (starts_with(*environment, prefix))
            for (const char *at = *environment + strlen(prefix); *at; at++)
                if (starts_with(at, wanted))
                    return true;
    return false;
}

static bool loses_trail(char *const *environment)
{
    return runtime.joined && (!variable_holds(environment, NAME_PREFIX, "") ||
                              !variable_holds(environment, "LD_PRELOAD=", loader.own_path) ||
                              (!LOAD(runtime.confined) && geteuid() != runtime.user));
}

/* The room that safe_environment() needs. */
static size_t room_for(char *const *environment)
{
    size_t count = 0;
    while (LOAD(runtime.confined) && environment && environment[count])
        count++;
    return count + 1;
}

static char *const *safe_environment(char *const *environment, char **room, size_t size)
{
    if (!runtime.joined || size == 1)
        return environment;
    size_t kept = 0;
    for (size_t i = 0; i + 1 < size; i++)
        if (!starts_with(environment[i], NAME_PREFIX))
            room[kept++] = environment[i];
    room[kept] = NULL;
    return room;
}

/*
 * Makes `call`, which passes on `safe` as the environment and returns 0 or not at all when it works. So the
 * program is counted first, and taken back after a failure.
 */
#define START_PROGRAM(environment, call)                                                                     \
    ({                                                                                                       \
        char *room[room_for(environment)];                                                                   \
        char *const *safe = safe_environment(environment, room, COUNT_OF(room));                             \
        bool lost = loses_trail(safe);                                                                       \
        if (lost)                                                                                            \
            runtime_tally(TALLY_NOT_FOLLOWED, 1);                                                            \
        int result = (call);                                                                                 \
        if (lost && result != 0)                                                                             \
            runtime_tally(TALLY_NOT_FOLLOWED, UINT64_MAX);                                                   \
        result;                                                                                              \
    })

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return START_PROGRAM(environment, NEXT(execve)(path, arguments, safe));
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return START_PROGRAM(environment, NEXT(execvpe)(file, arguments, safe));
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORTED int execvp(const char *file, char *const arguments[])
{
    return execvpe(file, arguments, environ);
}

EXPORTED int execveat(int directory, const char *path, char *const arguments[], char *const environment[],
                      int flags)
{
    return START_PROGRAM(environment, NEXT(execveat)(directory, path, arguments, safe, flags));
}

EXPORTED int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return START_PROGRAM(environment, NEXT(fexecve)(fd, arguments, safe));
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
    return exec(path, arguments, environment);
}

#define EXEC_LIST_WRAPPER(name, twin, takes_environment)                                                     \
    EXPORTED int name(const char *path, const char *first, ...)                                              \
    {                                                                                                        \
        va_list list;                                                                                        \
        va_start(list, first);                                                                               \
        int result = exec_list(twin, path, first, list, takes_environment);                                  \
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
        return START_PROGRAM(environment, NEXT(name)(pid, path, actions, attributes, arguments, safe));      \
    }

SPAWN_WRAPPER(posix_spawn)
SPAWN_WRAPPER(posix_spawnp)

/* libc starts the shell of these two by itself, with the environment as it is. */
static void *start_shell(enum wrapped function)
{
    if (loses_trail(environ))
        runtime_tally(TALLY_NOT_FOLLOWED, 1);
    return loader_next(function);
}

void *wrapper_system(void)
{
    return start_shell(WRAPPED_system);
}

void *wrapper_popen(void)
{
    return start_shell(WRAPPED_popen);
}
