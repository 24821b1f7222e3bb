/*
 * The wrappers of the functions that start a program.
 *
 * A new program joins the trail through its environment. The runtime does not put back what the caller took
 * out, but it counts such programs, so that the trace can say which were not followed, and why. It does take
 * its own entry out of LD_PRELOAD where that could do harm (launch/preload.h). Under a seccomp filter that
 * can kill, it takes both that entry and the trail's name out, because looking at the program needs system
 * calls, and so does joining.
 *
 * This also runs in a program that is itself untraced, for the sake of its children.
 */
#include "runtime/interpose/exec.h"

#include "base/system_call.h"
#include "launch/preload.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/runtime.h"
#include "runtime/hooks/return_address.h"
#include "runtime/interpose/resource_limits.h"
#include "runtime/trail/control_thread.h"
#include "runtime/trail/join.h"

#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define NAME_PREFIX TRAIL_NAME_VARIABLE "="
#define DIRECTORY_PREFIX TRAIL_DIRECTORY_VARIABLE "="
#define KEEP_PREFIX PRELOAD_KEEP_VARIABLE "="
#define PRELOAD_PREFIX PRELOAD_VARIABLE "="

/* A call of one of the wrapped functions. */
struct exec_call {
    enum wrapped function;
    int directory;
    const char *path;
    char *const *arguments;
    char *const *environment;
    int flags;
    pid_t *pid; /* NULL unless it spawns */
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* What becomes of the environment and the limits. */
struct exec_plan {
    char *list;        /* LD_PRELOAD's value; NULL if it is not set */
    struct span entry; /* the runtime's entry in that list */
    bool keeps_entry;
    bool loses_children;
    bool drops_name;
    bool unpads;  /* undo the padding of the limits, which the new program would not hide */
    bool is_lost; /* it will join no trail */
    enum untraced_reason reason;
    bool is_awaited; /* it may join, and counts as not followed if it never does */
};

static char *find_value(char *const *environment, const char *prefix)
{
    for (size_t length = strlen(prefix); environment && *environment; environment++)
        if (strncmp(*environment, prefix, length) == 0)
            return *environment + length;
    return NULL;
}

static enum untraced_reason find_loss(const struct exec_plan *plan, char *const *environment)
{
    if (plan->drops_name)
        return UNTRACED_SECCOMP;
    if (geteuid() != runtime.user)
        return UNTRACED_OTHER_USER;
    if (!plan->entry.length)
        return UNTRACED_NO_PRELOAD;
    return find_value(environment, NAME_PREFIX) ? UNTRACED_NO_REASON : UNTRACED_NO_NAME;
}

/* The part of the plan that needs no look at the program. */
static struct exec_plan plan_for_environment(char *const *environment)
{
    struct exec_plan plan = {.list = find_value(environment, PRELOAD_PREFIX),
                             .drops_name = confinement_is_likely() && join_header()};
    plan.entry = preload_find(plan.list ? plan.list : "");
    if (!join_header())
        return plan;
    plan.reason = find_loss(&plan, environment);
    plan.is_lost = plan.reason;
    const char *directory = find_value(environment, DIRECTORY_PREFIX);
    if (!plan.is_lost && !join_is_named_by(directory, find_value(environment, NAME_PREFIX)))
        plan.reason = directory ? UNTRACED_OTHER_TRAIL : UNTRACED_NO_NAME;
    plan.is_awaited = !plan.reason;
    return plan;
}

/* A static program may hold the runtime itself, and a setuid bit may have no effect. */
static enum untraced_reason likely_reason(enum program_kind kind)
{
    static const enum untraced_reason reasons[PROGRAM_UNREADABLE + 1] = {
        [PROGRAM_STATIC] = UNTRACED_STATIC, [PROGRAM_GO] = UNTRACED_GO, [PROGRAM_SETUID] = UNTRACED_SETUID};
    return reasons[kind];
}

/* `found` is what looking at the program, the runtime's file and the trail has shown. */
static void settle_reason(struct exec_plan *plan, enum program_kind kind, enum untraced_reason found)
{
    if (kind == PROGRAM_MISSING)
        plan->reason = UNTRACED_NO_REASON;
    else if (!plan->reason)
        plan->reason = found ? found : likely_reason(kind);
    plan->is_awaited = kind != PROGRAM_MISSING && !untraced_is_certain(plan->reason);
}

static bool is_about_limits(enum untraced_reason reason)
{
    return reason == UNTRACED_ADDRESS_SPACE || reason == UNTRACED_DATA || reason == UNTRACED_STACK;
}

static bool is_forced_in(char *const *environment)
{
    return preload_is_forced(find_value(environment, KEEP_PREFIX));
}

static struct exec_plan plan_for_call(const struct exec_call *call)
{
    struct exec_plan plan = plan_for_environment(call->environment);
    if (confinement_is_likely())
        return plan;
    struct limit_padding padding = runtime_padding();
    bool is_padded = limits_are_padded(padding);
    if (!plan.entry.length && !is_padded)
        return plan;

    struct program program = call->function == WRAPPED_execvpe || call->function == WRAPPED_posix_spawnp
                                 ? program_in_path(call->path, find_value(environ, "PATH="))
                                 : program_at(call->directory, call->path, NULL);
    enum program_kind kind = program.kind;
    /* After a failed exec this process runs on, and needs its padding. So does one that spawns. */
    bool will_start = kind != PROGRAM_MISSING && kind != PROGRAM_UNKNOWN;
    bool is_followed = join_header() && !plan.is_lost;
    bool finds_trail = is_followed && join_can_reach_trail();
    bool hides_padding = finds_trail && program_can_hide_padding(program);
    struct preload_plan preload = {0};
    if (plan.entry.length)
        preload = preload_plan(&(struct preload_request){.entry = plan.entry,
                                                         .program = program,
                                                         .padding = padding,
                                                         .footprint = runtime_footprint(),
                                                         .may_pad = hides_padding,
                                                         .is_forced = is_forced_in(call->environment)});
    /*
     * Where the padding has to stay, the new program's runtime is kept. It leaves the program untraced, but
     * hides the padding.
     */
    if (is_padded && hides_padding && (call->pid || !will_start) && is_about_limits(preload.reason))
        preload = (struct preload_plan){.keeps_entry = true};
    settle_reason(&plan, kind,
                  !preload.reason && is_followed && !finds_trail ? UNTRACED_NO_TRAIL : preload.reason);
    plan.keeps_entry = preload.keeps_entry;
    plan.loses_children = preload.loses_children && is_followed;
    if (hides_padding && plan.keeps_entry)
        runtime_pad_limits(runtime_footprint());
    else
        plan.unpads = is_padded && (will_start || call->pid);
    return plan;
}

static int call_next(const struct exec_call *call, char *const *environment)
{
    /* Only a recent glibc has execveat(). */
    if (call->function == WRAPPED_execveat && loader.is_foreign)
        return (int)system_call_with_errno((long[7]){system_call_hidden(SYS_execveat), call->directory,
                                                     (long)call->path, (long)call->arguments,
                                                     (long)environment, call->flags});
    void *next = loader_next(call->function);
    if (call->pid)
        return ((__typeof__(posix_spawn) *)next)(call->pid, call->path, call->actions, call->attributes,
                                                 call->arguments, environment);
    if (call->function == WRAPPED_execveat)
        return ((__typeof__(execveat) *)next)(call->directory, call->path, call->arguments, environment,
                                              call->flags);
    if (call->function == WRAPPED_fexecve)
        return ((__typeof__(fexecve) *)next)(call->directory, call->arguments, environment);
    return ((__typeof__(execve) *)next)(call->path, call->arguments, environment);
}

/* `variable` stands in for LD_PRELOAD. The copy is on the stack, since a vfork child may not allocate. */
static int call_with_copy(const struct exec_call *call, const struct exec_plan *plan, char *variable)
{
    size_t count = 0;
    while (call->environment[count])
        count++;
    char *copy[count + 1];
    size_t kept = 0;
    for (char *const *old = call->environment; *old; old++) {
        if (plan->entry.length && *old == plan->list - strlen(PRELOAD_PREFIX)) {
            if (variable[strlen(PRELOAD_PREFIX)])
                copy[kept++] = variable;
        } else if (!plan->drops_name || strncmp(*old, NAME_PREFIX, strlen(NAME_PREFIX)) != 0) {
            copy[kept++] = *old;
        }
    }
    copy[kept] = NULL;
    return call_next(call, copy);
}

static int call_as_planned(const struct exec_call *call, const struct exec_plan *plan)
{
    if (!call->environment || (plan->entry.length ? plan->keeps_entry : !plan->drops_name))
        return call_next(call, call->environment);
    const char *list = plan->list && plan->entry.length ? plan->list : "";
    char variable[sizeof PRELOAD_PREFIX + strlen(list)];
    char *value = variable + strlen(PRELOAD_PREFIX);
    memcpy(variable, PRELOAD_PREFIX, sizeof PRELOAD_PREFIX);
    memcpy(value, list, strlen(list) + 1);
    preload_remove(value, preload_find(value));
    return call_with_copy(call, plan, variable);
}

/* `amount` is 1, or -1 to take that back. */
static void count_program(const struct exec_plan *plan, const char *path, int amount)
{
    struct trail_header *header = join_header();
    if (!header)
        return;
    __typeof__(untraced_add) *count = amount > 0 ? untraced_add : untraced_take_back;
    const char *name = *path ? path : "a program started by its descriptor";
    if (plan->reason)
        count(&header->untraced, name, plan->reason);
    if (plan->loses_children)
        count(&header->untraced, name, UNTRACED_CHILDREN);
    if (untraced_is_certain(plan->reason))
        FETCH_ADD(header->loss_counters[LOSS_NOT_FOLLOWED], (uint64_t)amount);
    if (plan->is_awaited)
        FETCH_ADD(header->untraced.awaited, amount);
}

/* An exec that works does not return. So the program is counted first, and taken back after a failure. */
static int start_program(const struct exec_call *call)
{
    struct exec_plan plan = plan_for_call(call);
    count_program(&plan, call->path, 1);
    if (plan.unpads && !call->pid)
        limits_unpad(runtime_padding(), 0);
    struct kernel_action action;
    bool changed_action = !call->pid && control_thread_prepare_exec(&action);
    int result = call_as_planned(call, &plan);
    if (changed_action)
        control_thread_undo_exec(&action);
    if (result != 0)
        count_program(&plan, call->path, -1);
    if (plan.unpads && !call->pid)
        runtime_pad_limits(runtime_footprint());
    else if (plan.unpads && result == 0)
        limits_unpad(runtime_padding(), *call->pid);
    return result;
}

static int exec_as(enum wrapped function, int directory, const char *path, char *const arguments[],
                   char *const environment[], int flags)
{
    return start_program(
        &(struct exec_call){function, directory, path, arguments, environment, .flags = flags});
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return exec_as(WRAPPED_execve, AT_FDCWD, path, arguments, environment, 0);
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return exec_as(WRAPPED_execvpe, AT_FDCWD, file, arguments, environment, 0);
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
    return exec_as(WRAPPED_execveat, directory, path, arguments, environment, flags);
}

EXPORTED int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return exec_as(WRAPPED_fexecve, fd, "", arguments, environment, 0);
}

long exec_system_call(long number, long first, long second, long third, long fourth, long fifth)
{
    return number == SYS_execve
               ? execve((const char *)first, (char **)second, (char **)third)
               : execveat((int)first, (const char *)second, (char **)third, (char **)fourth, (int)fifth);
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
        return start_program(&(struct exec_call){WRAPPED_##name, AT_FDCWD, path, arguments, environment, 0,  \
                                                 pid ? pid : &(pid_t){0}, actions, attributes});             \
    }

SPAWN_WRAPPER(posix_spawn)
SPAWN_WRAPPER(posix_spawnp)

static void plan_for_shell(struct exec_plan *plan)
{
    struct program shell = program_at(AT_FDCWD, _PATH_BSHELL, NULL);
    struct preload_plan preload = preload_plan(&(struct preload_request){.entry = plan->entry,
                                                                         .program = shell,
                                                                         .padding = runtime_padding(),
                                                                         .footprint = runtime_footprint(),
                                                                         .may_pad = true,
                                                                         .is_forced = is_forced_in(environ)});
    /* Where the limits leave no room, the shell's runtime leaves the shell untraced by itself. */
    plan->keeps_entry = preload.keeps_entry || is_about_limits(preload.reason);
    plan->loses_children = preload.loses_children;
    if (!plan->keeps_entry)
        settle_reason(plan, shell.kind, preload.reason);
}

/*
 * For system() and popen(), libc starts the shell by itself, with the environment as it is. So an entry that
 * the shell must not get is taken out for good. That is done in place, since setenv() allocates, and may move
 * the array under another thread.
 */
static void *start_shell(enum wrapped function)
{
    struct exec_plan plan = plan_for_environment(environ);
    if (plan.list && plan.entry.length && !confinement_is_likely())
        plan_for_shell(&plan);
    bool drops_entry = plan.list && plan.entry.length && !plan.keeps_entry;
    /* The shell would not hide the padding. */
    if (plan.is_lost || drops_entry)
        runtime_stop_padding();
    if (drops_entry)
        preload_remove(plan.list, plan.entry);
    count_program(&plan, _PATH_BSHELL, 1);
    return loader_next(function);
}

void exec_withdraw_entry(void)
{
    char *list = find_value(environ, PRELOAD_PREFIX);
    struct span entry = preload_find(list ? list : "");
    /* A sanitizer can exec past libc too, but does so only for its symbolizer and to restart the program. */
    if (!list || !entry.length || is_forced_in(environ) || return_addresses_are_all_read())
        return;
    preload_remove(list, entry);
    runtime_stop_padding();
    const char *program = (const char *)getauxval(AT_EXECFN);
    if (join_header())
        untraced_add(&join_header()->untraced, program ? program : "the program", UNTRACED_CHILDREN);
}

void *wrapper_system(void)
{
    return start_shell(WRAPPED_system);
}

void *wrapper_popen(void)
{
    return start_shell(WRAPPED_popen);
}
