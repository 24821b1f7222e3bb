#include "doctor/selftest.h"

#include "base/io.h"
#include "base/memory.h"
#include "doctor/abilities.h"
#include "launch/launch.h"
#include "tracers/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#define SUBJECT_FILE "ftrail-selftest"
#define MOST_WORDS 10
#define NEEDS(ability) (1U << ABILITY_##ability)

struct selftest {
    const char *name;
    const char *shows;
    unsigned needs;
    const char *flags[MOST_WORDS];
    const char *mode;   /* the subject's argument */
    const char *needle; /* the report must have it on `count` lines, or on at least one if `count` is 0 */
    size_t count;
};

/* These follow the tests that the tracers describe. */
static const struct selftest selftests[] = {
    {"sched", "context switches", NEEDS(PERF), {"-esched_switch"}, "once", "prev_state=S", 0},
    {"probe",
     "a result, from relocated code",
     NEEDS(DECODER),
     {"--probe=r unprepared value=$retval:s32"},
     "once",
     "value=42",
     3},
    {"attach",
     "calls of a running process",
     NEEDS(PTRACE),
     {"-pfunction", "-d0.3", "-P"},
     "endless",
     ": inner <-outer",
     0},
};

/* Runs ftrail itself, with both of its outputs in `out`. Returns whether it exited with 0. */
static bool run_command_into(const char **words, FILE *out)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDERR_FILENO);
    pid_t child;
    int status = -1;
    if (posix_spawn(&child, "/proc/self/exe", &actions, NULL, (char **)words, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

/* Waits until the subject runs, which it shows by closing its standard output. Returns its pid, or a negative
 * errno. */
static pid_t start_subject(const char *subject, const char *mode)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int reading = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int failure = posix_spawn(&child, subject, &actions, NULL,
                              (char *[]){(char *)subject, (char *)mode, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure)
        return -failure;
    return read(reading, &(char){0}, 1) < 0 ? -errno : child;
}

/* Returns whether the recording succeeded. If it did not, `out` says why. */
static bool record(const struct selftest *test, const char *subject, const char *path, FILE *out)
{
    const char *words[2 * MOST_WORDS] = {"ftrail", "record", "-b1024", "-o", path};
    size_t count = 5;
    for (const char *const *flag = test->flags; *flag; flag++)
        words[count++] = *flag;
    pid_t running = test->needs & NEEDS(PTRACE) ? start_subject(subject, test->mode) : 0;
    if (running < 0) {
        fprintf(out, "cannot start %s: %s\n", subject, strerror(-running));
        return false;
    }
    AUTO_FREE char *pid = string_format("%d", running);
    words[count++] = test->needs & NEEDS(PTRACE) ? pid : subject;
    words[count] = test->needs & NEEDS(PTRACE) ? NULL : test->mode;
    bool works = run_command_into(words, out);
    int status = 0;
    if (running && (kill(running, SIGTERM) < 0 || waitpid(running, &status, 0) < 0 || status != SIGTERM)) {
        fputs("the process did not survive\n", out);
        return false;
    }
    return works;
}

/* Runs one test. Returns NULL if it passes, or else a description of what is wrong, which the caller frees.
 */
static char *find_fault(const struct selftest *test, const char *subject, const char *path)
{
    FILE *out = open_spool(false);
    if (!out)
        return string_copy("there is no memory for its report");
    bool has_run = record(test, subject, path, out) &&
                   run_command_into((const char *[]){"ftrail", "report", path, NULL}, out);
    rewind(out);
    size_t count = 0;
    AUTO_FREE char *first = NULL;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, out) > 0; count += strstr(line, test->needle) != NULL)
        first = first ? first : string_format("%.*s", (int)strcspn(line, "\n"), line);
    fclose(out);
    if (has_run && (test->count ? count == test->count : count))
        return NULL;
    return string_format("%zu lines have '%s'; %s", count, test->needle,
                         first ? first : "there was no output");
}

struct selftest_suite {
    unsigned missing;
    selftest_callback *report;
    const char *subject;
    const char *trail_path;
    unsigned failures;
};

static void run_test(struct selftest_suite *suite, const struct selftest *test)
{
    unsigned lacking = test->needs & suite->missing;
    if (lacking) {
        AUTO_FREE char *reason = string_format("it needs %s", abilities[__builtin_ctz(lacking)].name);
        suite->report(&(struct selftest_result){SELFTEST_SKIPPED, test->name, test->shows, reason});
        return;
    }
    AUTO_FREE char *fault = find_fault(test, suite->subject, suite->trail_path);
    suite->report(
        &(struct selftest_result){fault ? SELFTEST_FAILED : SELFTEST_PASSED, test->name, test->shows, fault});
    suite->failures += fault != NULL;
    unlink(suite->trail_path);
}

static void run_tracer_test(struct selftest_suite *suite, const struct tracer *tracer)
{
    const struct tracer_selftest *own = &tracer->selftest;
    struct selftest test = {tracer->name, own->shows,  0,         {"-p", tracer->name},
                            own->mode,    own->needle, own->count};
    memcpy(&test.flags[2], own->flags, sizeof own->flags);
    if (tracer_has(tracer->traits, TRAIT_TIMES_WAKEUPS))
        test.needs |= NEEDS(TRACEFS);
    if (tracer_has(tracer->traits, TRAIT_REAL_TIME_ONLY))
        test.needs |= NEEDS(REAL_TIME);
    run_test(suite, &test);
}

unsigned selftest_run(unsigned missing, selftest_callback *report)
{
    char runtime[PATH_MAX] = "/";
    launch_find_runtime(runtime, &(struct error){0});
    AUTO_FREE char *subject =
        string_format("%.*s/" SUBJECT_FILE, (int)(strrchr(runtime, '/') - runtime), runtime);
    AUTO_FREE char *directory =
        string_format("%s/ftrail-selftest.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(directory)) {
        report(&(struct selftest_result){SELFTEST_FAILED, "selftest", "cannot make a directory",
                                         "set TMPDIR to one that you may write"});
        return 1;
    }
    AUTO_FREE char *path = string_format("%s/trace.trail", directory);
    struct selftest_suite suite = {
        .missing = missing, .report = report, .subject = subject, .trail_path = path};
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->selftest.needle)
            run_tracer_test(&suite, tracers[i]);
    for (size_t i = 0; i < COUNT_OF(selftests); i++)
        run_test(&suite, &selftests[i]);
    rmdir(directory);
    return suite.failures;
}
