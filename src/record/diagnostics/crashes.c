/*
 * A signal handler in the program could report every detail, but the program could see it, a debugger would
 * stop twice, and a stack overflow would die with another si_code. Using ptrace would keep debuggers out. So
 * a death is pieced together from three things that change nothing:
 *
 *   perf's page faults      the thread, the instruction and the address of SIGSEGV and SIGBUS
 *   the runtime's wrappers  the thread and the caller of abort(), raise() and kill()
 *   the zombie's flags      whether the main thread took a signal that dumps core
 *
 * Only the command's status is known. Another process counts as crashed if it ended with calls open.
 */
#include "record/diagnostics/crashes.h"

#include "base/proc/stat.h"
#include "clock/clock.h"
#include "read/crash_text.h"
#include "read/symbols.h"
#include "record/diagnostics/code_place.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define KEPT_SIGNALS 256
/* A test suite may abort thousands of times. */
#define MOST_CRASHES 64
/* Without a core to write, a process ends well within this time of its fault or signal. */
#define DYING_NS NS_PER_S
/* A process that goes on for longer than this after a fault may well have survived it. */
#define PROMPT_NS (50 * NS_PER_MS)
/* The kernel maps nothing below this, so no fault there can have been waiting to be served. */
#define LOWEST_MAPPING (64 * KB)
/* A frame or a probe of the stack reaches this far from the stack pointer. */
#define STACK_REACH (64 * KB)
/* After its message, abort() touches only a few new pages. */
#define FAULTS_OF_ABORT 8

struct seen_signal {
    struct sent_signal sent; /* its pid is 0 once it is in the catalog */
    uint64_t seen_ns;
    bool was_caught;
    bool is_overdue;  /* half of DYING_NS has passed */
    bool was_dumping; /* the process had begun to write its core by then */
};

struct crash_monitor {
    struct trail *trail;
    uint32_t pid;
    time_t started;
    bool awaits_status;
    struct last_faults first_faults;
    char *why_no_faults; /* as the sampler gave it when the first process ended, or NULL */
    bool has_first_ended;
    unsigned crashes;
    uint64_t signals_read;
    uint64_t signals_kept;
    struct seen_signal signals[KEPT_SIGNALS];
};

/* What is known of one process's end. */
struct death {
    uint32_t pid;
    int signal; /* 0 if it is not known */
    bool has_core;
    bool is_in_main_thread;
    const struct last_faults *last;
    const struct code_maps *maps;
};

struct crash_monitor *crash_monitor_create(struct trail *trail, uint32_t pid, bool is_child)
{
    struct crash_monitor *monitor = allocate_zeroed(1, sizeof *monitor);
    monitor->trail = trail;
    monitor->pid = pid;
    monitor->started = time(NULL);
    monitor->awaits_status = is_child;
    return monitor;
}

void crash_monitor_destroy(struct crash_monitor *monitor)
{
    free(monitor->first_faults.faults.items);
    free(monitor->why_no_faults);
    free(monitor);
}

static void note_catch(struct crash_monitor *monitor, const struct sent_signal *jump)
{
    for (struct seen_signal *seen = monitor->signals; seen < monitor->signals + KEPT_SIGNALS; seen++)
        seen->was_caught |=
            seen->sent.pid == jump->pid && seen->sent.tid == jump->tid && seen->sent.signal == SIGABRT;
}

/* A core may take any time to write, so the time of the end does not tell whether a signal led to it. */
static void check_overdue(struct crash_monitor *monitor)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    for (struct seen_signal *seen = monitor->signals; seen < monitor->signals + KEPT_SIGNALS; seen++) {
        if (!seen->sent.pid || seen->was_caught || seen->is_overdue || now - seen->seen_ns < DYING_NS / 2)
            continue;
        seen->is_overdue = true;
        seen->was_dumping = proc_stat_of((pid_t)seen->sent.tid).began_core_dump ||
                            proc_stat_of((pid_t)seen->sent.pid).began_core_dump;
    }
}

void crash_monitor_poll(struct crash_monitor *monitor)
{
    const struct sent_signals *log = &monitor->trail->header->sent_signals;
    uint64_t count = LOAD(log->count);
    uint64_t first = max_u64(min_u64(monitor->signals_read, count), excess_over(count, SENT_SIGNAL_ROOM)) + 1;
    for (uint64_t number = first; number - 1 < count; number++) {
        const struct sent_signal *entry = &log->items[number % SENT_SIGNAL_ROOM];
        /* This pairs with the release store of `number`, with which the runtime finishes the entry. */
        bool is_whole = LOAD_ACQUIRE(entry->number) == number;
        struct seen_signal seen = {.sent = *entry, .seen_ns = clock_ns(CLOCK_MONOTONIC)};
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        /* An entry that is still being written is tried again at the next poll, unless a later one is whole.
         */
        if (!is_whole || LOAD(entry->number) != number)
            continue;
        seen.sent.path[sizeof seen.sent.path - 1] = '\0';
        if (seen.sent.signal)
            monitor->signals[monitor->signals_kept++ % KEPT_SIGNALS] = seen;
        else
            note_catch(monitor, &seen.sent);
        monitor->signals_read = number;
    }
    check_overdue(monitor);
}

static void publish(struct crash_monitor *monitor, struct catalog_crash crash, const char *text)
{
    if (crash.pid != monitor->pid && monitor->crashes++ >= MOST_CRASHES)
        return;
    struct catalog_crash *entry = trail_catalog_reserve(monitor->trail, sizeof crash + strlen(text) + 1);
    if (!entry)
        return;
    *entry = crash;
    memcpy(entry + 1, text, strlen(text) + 1);
    trail_catalog_publish(entry, CATALOG_CRASH);
}

/* The file may have been rebuilt while the process ran. */
static bool is_same_file(const struct crash_monitor *monitor, const struct sent_signal *sent)
{
    struct stat status;
    return stat(sent->path, &status) == 0 &&
           (sent->inode ? status.st_ino == sent->inode : status.st_ctime <= monitor->started);
}

/* The name of the link through which the file was run; NULL if there is none, or several. The caller frees
 * it. */
static char *run_as_of(const struct crash_monitor *monitor, const char *path)
{
    struct symbols symbols = {0};
    symbols_load(&symbols, monitor->trail);
    const struct symbol_module *found = NULL;
    bool is_certain = true;
    for (size_t i = 0; i < symbols.modules.count; i++) {
        const struct symbol_module *module = &symbols.modules.items[i];
        if (strcmp(module->strings + module->head.path, path) != 0)
            continue;
        is_certain &= !found || strcmp(found->name, module->name) == 0;
        found = module;
    }
    char *name = found && is_certain && found->file_name ? string_copy(found->name) : NULL;
    symbols_deinit(&symbols);
    return name;
}

static char *place_of_caller(const struct crash_monitor *monitor, const struct sent_signal *sent)
{
    if (sent->is_from_handler)
        return string_copy("a signal handler");
    AUTO_FREE char *run_as = run_as_of(monitor, sent->path);
    return is_same_file(monitor, sent) ? code_place_of_call(sent->path, run_as, sent->caller - sent->bias)
                                       : string_copy(sent->path);
}

static void forget_signals(struct crash_monitor *monitor, uint32_t pid)
{
    for (size_t i = 0; i < KEPT_SIGNALS; i++)
        if (monitor->signals[i].sent.pid == pid)
            monitor->signals[i].sent.pid = 0;
}

static void publish_sent(struct crash_monitor *monitor, struct sent_signal *sent, uint16_t flags)
{
    AUTO_FREE char *place = place_of_caller(monitor, sent);
    publish(monitor,
            (struct catalog_crash){sent->pid, sent->tid, CRASH_SENT, flags, sent->signal,
                                   sent->is_from_handler ? 0 : sent->caller, 0},
            place);
    forget_signals(monitor, sent->pid);
}

static bool is_fresh(const struct seen_signal *seen)
{
    return seen->was_dumping || clock_ns(CLOCK_MONOTONIC) - seen->seen_ns < DYING_NS;
}

/* The signal that the process sent itself last, unless that only repeats an abort, as the program's handler
 * of SIGABRT does. NULL if there is none. */
static struct seen_signal *find_sent(struct crash_monitor *monitor, const struct death *death)
{
    struct seen_signal *found = NULL;
    for (uint64_t back = 1; back <= min_u64(monitor->signals_kept, KEPT_SIGNALS); back++) {
        struct seen_signal *seen = &monitor->signals[(monitor->signals_kept - back) % KEPT_SIGNALS];
        bool fits = seen->sent.pid == death->pid && !seen->was_caught &&
                    (!death->signal || seen->sent.signal == (uint32_t)death->signal);
        /* A process may well have outlived any other signal. */
        bool may_kill = death->signal || signal_is_crash((int)seen->sent.signal);
        /* This abort has had the time to end the process, so its handler may have parked or ended the thread.
         */
        if (fits && seen->sent.is_abort && !is_fresh(seen) && found)
            return found;
        if (fits && seen->sent.is_abort)
            return found && found->sent.tid != seen->sent.tid ? found : seen;
        if (fits && is_fresh(seen) && may_kill && !found)
            found = seen;
    }
    return found;
}

/*
 * A handler can keep the process alive unseen, as by parking or ending its thread. So a signal that had one
 * is known to be fatal only if the thread has since sent it again, with no handler.
 */
static bool may_have_survived(const struct crash_monitor *monitor, const struct sent_signal *sent)
{
    for (const struct seen_signal *seen = monitor->signals; seen < monitor->signals + KEPT_SIGNALS; seen++)
        if (seen->sent.pid == sent->pid && seen->sent.tid == sent->tid && seen->sent.signal == sent->signal &&
            seen->sent.number >= sent->number && !seen->sent.may_be_caught)
            return false;
    return true;
}

static bool is_near_stack(const struct sample *fault)
{
    return fault->address - fault->stack_pointer + STACK_REACH < 2 * STACK_REACH;
}

/* Whether this cannot be a valid fault that the kernel was still serving when the thread was killed. */
static bool is_surely_bad(const struct death *death, const struct sample *fault)
{
    return fault->address < LOWEST_MAPPING ||
           (fault->address == fault->code &&
            !code_maps_find(death->maps, death->pid, fault->code, &(uint64_t){0}));
}

static bool is_recent(const struct death *death, const struct page_fault *fault)
{
    return death->has_core || excess_over(death->last->ended_ns, fault->sample.ns) < DYING_NS;
}

/* Writing a core takes any time, but no thread runs meanwhile. */
static bool is_prompt(const struct death *death, const struct page_fault *fault)
{
    return excess_over(death->has_core ? death->last->seen_ns : death->last->ended_ns, fault->sample.ns) <
           PROMPT_NS;
}

/*
 * The fault after which a thread never ran again. Other threads may have been killed while the kernel was
 * serving theirs, so with several, one that is surely bad goes first, and then the earliest.
 */
static const struct page_fault *find_fatal_fault(const struct death *death, bool *is_ambiguous)
{
    const struct page_fault *found = NULL;
    for (size_t i = 0; i < death->last->faults.count; i++) {
        const struct page_fault *fault = &death->last->faults.items[i];
        if (!fault->is_last || !is_recent(death, fault) ||
            (death->is_in_main_thread && fault->sample.tid != death->pid))
            continue;
        if (found && !is_prompt(death, found) && is_prompt(death, fault)) {
            found = NULL;
            *is_ambiguous = false;
        }
        *is_ambiguous |= found != NULL;
        if (!found || (is_surely_bad(death, &fault->sample) && !is_surely_bad(death, &found->sample)))
            found = fault;
    }
    return found;
}

/* The last fault that went to a signal handler, in the thread `tid`, or in any if that is 0. */
static const struct page_fault *find_handled_fault(const struct death *death, uint32_t tid)
{
    for (size_t i = death->last->faults.count; i-- > 0;) {
        const struct page_fault *fault = &death->last->faults.items[i];
        if (!fault->was_served && is_recent(death, fault) && (!tid || fault->sample.tid == tid))
            return fault;
    }
    return NULL;
}

/* A program that lives through faults, as a JVM does, may have lived through this one too. */
static bool survived_other_faults(const struct death *death, const struct page_fault *fatal)
{
    for (const struct page_fault *fault = death->last->faults.items; fault < fatal; fault++)
        if (!fault->was_served && !fault->is_last && fault->sample.ns >= death->last->whole_from_ns &&
            (fault->sample.code != fatal->sample.code || fault->sample.address != fatal->sample.address))
            return true;
    return false;
}

static void publish_fault(struct crash_monitor *monitor, const struct death *death,
                          const struct page_fault *fault, uint16_t flags)
{
    const struct sample *sample = &fault->sample;
    uint64_t offset = 0;
    const struct code_file *file = code_maps_find(death->maps, death->pid, sample->code, &offset);
    AUTO_FREE char *run_as = file ? run_as_of(monitor, file->path) : NULL;
    AUTO_FREE char *place = file ? code_place_in_file(file, run_as, offset) : NULL;
    flags |= is_near_stack(sample) ? CRASH_IS_NEAR_STACK : 0;
    flags |= sample->ns < death->last->whole_from_ns && !is_surely_bad(death, sample) ? CRASH_IS_INFERRED : 0;
    publish(monitor,
            (struct catalog_crash){death->pid, sample->tid, CRASH_FAULT, flags, (uint32_t)death->signal,
                                   sample->code, sample->address},
            place ? place : "");
}

/* glibc's calls of its own abort() bypass the wrapper. But glibc first writes its message to a new page, and
 * that page fault shows the thread. */
static const struct page_fault *find_abort_of_libc(const struct death *death)
{
    struct id_map later = {0};
    const struct page_fault *found = NULL;
    for (size_t i = death->last->faults.count; i-- > 0 && !found;) {
        const struct sample *sample = &death->last->faults.items[i].sample;
        if (!id_map_find(&later, sample->tid))
            id_map_add(&later, sample->tid, 0);
        uint64_t offset = 0;
        const struct code_file *file = code_maps_find(death->maps, death->pid, sample->code, &offset);
        if (id_map_find(&later, sample->tid)->value++ < FAULTS_OF_ABORT && file &&
            code_place_prepares_abort(file, offset))
            found = &death->last->faults.items[i];
    }
    id_map_deinit(&later);
    return found;
}

static bool has_aborted(const struct crash_monitor *monitor, uint32_t tid, bool was_caught)
{
    for (const struct seen_signal *seen = monitor->signals; seen < monitor->signals + KEPT_SIGNALS; seen++)
        if (seen->sent.pid && seen->sent.tid == tid && seen->sent.signal == SIGABRT &&
            seen->was_caught == was_caught)
            return true;
    return false;
}

/* Returns whether such an abort was to blame. `seen` is the signal that would be blamed otherwise, or NULL.
 */
static bool publish_abort_of_libc(struct crash_monitor *monitor, const struct death *death,
                                  const struct seen_signal *seen)
{
    bool has_other_suspect = seen && is_fresh(seen);
    if ((death->signal && death->signal != SIGABRT) || (has_other_suspect && seen->sent.signal != SIGABRT))
        return false;
    const struct page_fault *fault = find_abort_of_libc(death);
    if (!fault)
        return false;
    uint32_t tid = fault->sample.tid;
    /* An assertion writes its message in the same way, so this may be the page of one that was caught. */
    bool is_doubtful = !is_prompt(death, fault) || has_aborted(monitor, tid, true);
    /* Another thread's signal may have been handled, but the thread's own tells more than the page does. */
    if ((has_other_suspect && (is_doubtful || has_aborted(monitor, tid, false))) ||
        (death->is_in_main_thread && tid != death->pid))
        return false;
    publish(monitor,
            (struct catalog_crash){death->pid, tid, CRASH_SENT,
                                   is_doubtful || has_other_suspect ? CRASH_IS_INFERRED : 0, SIGABRT, 0, 0},
            "libc, after a check of its own failed");
    return true;
}

/* Adds the cause of the death to the catalog. Returns whether one was found. */
static bool explain(struct crash_monitor *monitor, const struct death *death)
{
    bool may_be_fault = !death->signal || death->signal == SIGSEGV || death->signal == SIGBUS;
    bool is_ambiguous = false;
    const struct page_fault *fatal = may_be_fault ? find_fatal_fault(death, &is_ambiguous) : NULL;
    struct seen_signal *seen = find_sent(monitor, death);
    struct sent_signal *sent = seen ? &seen->sent : NULL;
    /* A handler that touches no new page leaves its fault looking like the last. */
    if (fatal && !(sent && (sent->tid == fatal->sample.tid || !is_surely_bad(death, &fatal->sample)))) {
        bool is_plain = is_surely_bad(death, &fatal->sample) || is_near_stack(&fatal->sample);
        bool is_certain = !is_ambiguous && is_prompt(death, fatal) && !survived_other_faults(death, fatal) &&
                          (death->signal || is_plain);
        publish_fault(monitor, death, fatal, is_certain ? 0 : CRASH_IS_INFERRED);
        return true;
    }
    if (publish_abort_of_libc(monitor, death, seen))
        return true;
    if (sent) {
        const struct page_fault *handled =
            signal_is_crash((int)sent->signal) ? find_handled_fault(death, sent->tid) : NULL;
        bool is_its_cause = handled && !survived_other_faults(death, handled) &&
                            (sent->signal != SIGABRT || is_prompt(death, handled));
        if (handled)
            publish_fault(monitor, death, handled,
                          CRASH_WAS_HANDLED | (is_its_cause ? 0 : CRASH_IS_INFERRED));
        publish_sent(monitor, sent,
                     is_fresh(seen) && !may_have_survived(monitor, sent) ? 0 : CRASH_IS_INFERRED);
        return true;
    }
    /* A fault's handler may have sent the signal again, in a way that the runtime does not intercept. */
    const struct page_fault *handled =
        death->signal && may_be_fault ? find_handled_fault(death, death->is_in_main_thread ? death->pid : 0)
                                      : NULL;
    if (handled)
        publish_fault(monitor, death, handled, CRASH_WAS_HANDLED | CRASH_IS_INFERRED);
    return handled;
}

/* A process that was attached to may die within calls that began before, and that are on no shadow stack. */
static bool may_have_crashed(const struct crash_monitor *monitor, uint32_t pid)
{
    bool has_open_calls = false;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        if (LOAD(monitor->trail->header->shadow_stack_owners[i]) != pid)
            continue;
        if (LOAD(monitor->trail->shadow_stacks[i].head.exiting))
            return false;
        has_open_calls |= LOAD(monitor->trail->shadow_stacks[i].head.depth) != 0;
    }
    return has_open_calls || pid == monitor->pid;
}

static void keep_first_faults(struct crash_monitor *monitor, struct sampler *sampler)
{
    const char *why = sampler_why_no_faults(sampler);
    if (monitor->has_first_ended)
        return;
    monitor->has_first_ended = true;
    monitor->first_faults = sampler_last_faults(sampler, monitor->pid);
    monitor->why_no_faults = why ? string_copy(why) : NULL;
}

void crash_monitor_notice_end(struct crash_monitor *monitor, struct sampler *sampler, uint32_t pid)
{
    if (pid == monitor->pid && monitor->awaits_status) {
        keep_first_faults(monitor, sampler);
    } else if (monitor->crashes < MOST_CRASHES && may_have_crashed(monitor, pid) &&
               !(pid == monitor->pid && monitor->has_first_ended)) {
        monitor->has_first_ended |= pid == monitor->pid;
        crash_monitor_poll(monitor);
        struct last_faults last = sampler_last_faults(sampler, pid);
        explain(monitor, &(struct death){.pid = pid, .last = &last, .maps = sampler_maps(sampler)});
        free(last.faults.items);
    }
}

static const char *why_not_known(const struct crash_monitor *monitor, int signal)
{
    if (signal == SIGSEGV || signal == SIGBUS)
        return monitor->why_no_faults
                   ? monitor->why_no_faults
                   : "no page fault led to it, as with a non-canonical pointer, a misaligned "
                     "vector, or a signal that was sent";
    if (signal == SIGABRT && monitor->why_no_faults)
        return monitor->why_no_faults;
    return signal == SIGABRT ? "it came from outside, or in a way that ftrail does not intercept, such as "
                               "pthread_kill() or any abort in a static or musl program"
                             : "for this signal, only a core or a debugger can tell";
}

void crash_monitor_explain(struct crash_monitor *monitor, struct sampler *sampler, int status,
                           bool main_thread_took_signal)
{
    if (!WIFSIGNALED(status))
        return;
    keep_first_faults(monitor, sampler);
    struct death death = {monitor->pid,           WTERMSIG(status),
                          WCOREDUMP(status),      main_thread_took_signal,
                          &monitor->first_faults, sampler_maps(sampler)};
    if (explain(monitor, &death) || !signal_is_crash(death.signal))
        return;
    publish(monitor,
            (struct catalog_crash){.pid = death.pid,
                                   .tid = main_thread_took_signal ? death.pid : 0,
                                   .cause = CRASH_UNKNOWN,
                                   .signal = (uint32_t)death.signal},
            why_not_known(monitor, death.signal));
}

void crash_monitor_finish(struct crash_monitor *monitor)
{
    for (uint64_t i = excess_over(monitor->signals_kept, KEPT_SIGNALS); i < monitor->signals_kept; i++) {
        struct sent_signal *sent = &monitor->signals[i % KEPT_SIGNALS].sent;
        if (sent->pid && sent->is_abort && !monitor->signals[i % KEPT_SIGNALS].was_caught &&
            monitor->crashes < MOST_CRASHES && (sent->pid != monitor->pid || !monitor->awaits_status))
            publish_sent(monitor, sent, CRASH_IS_INFERRED);
    }
}
