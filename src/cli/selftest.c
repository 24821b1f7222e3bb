#include "cli/selftest.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/abilities.h"
#include "launch/launch.h"
#include "tracers/tracer.h"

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
    const char *needle; /* that the report has, on `count` lines; on at least one if that is 0 */
    size_t count;
};

/* These follow the tests that the tracers describe. */
static const struct selftest selftests[] = {
    {"sched", "context switches", NEEDS(PERF), {"-esched_switch"}, "once", "prev_state=S", 0},
    {"probe",
     "a result, from moved code",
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

void print_finding(const char *state, const char *name, const char *detail, const char *advice)
{
    AUTO_FREE char *safe = text_escape(advice ? advice : "");
    printf("%-8s %-15s %s%s%s\n", state, name, detail, advice ? ": " : "", safe);
    fflush(stdout);
}

/* Runs this command, with both of its outputs in `out`. */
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

/* The subject closes its standard output once it runs. Returns 0 if it cannot be started. */
static pid_t start_subject(const char *subject, const char *mode)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return 0;
    AUTO_CLOSE int reading = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int failure = posix_spawn(&child, subject, &actions, NULL,
                              (char *[]){(char *)subject, (char *)mode, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return failure || read(reading, &(char){0}, 1) < 0 ? 0 : child;
}

static bool record(const struct selftest *test, const char *subject, const char *path, FILE *out)
{
    const char *words[2 * MOST_WORDS] = {"ftrail", "record", "-b1024", "-o", path};
    size_t count = 5;
    for (const char *const *flag = test->flags; *flag; flag++)
        words[count++] = *flag;
    pid_t running = test->needs & NEEDS(PTRACE) ? start_subject(subject, test->mode) : 0;
    AUTO_FREE char *pid = string_format("%d", running);
    words[count++] = test->needs & NEEDS(PTRACE) ? pid : subject;
    words[count] = test->needs & NEEDS(PTRACE) ? NULL : test->mode;
    bool works = run_command_into(words, out);
    int status = 0;
    if (running && (kill(running, SIGTERM) < 0 || waitpid(running, &status, 0) < 0 || status != SIGTERM))
        return fprintf(out, "the process did not survive\n") < 0;
    return works;
}

/* Returns what is wrong, which the caller frees; or NULL. */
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

/* False if the test has failed. One that needs a `missing` ability is skipped. */
static bool run_test(const struct selftest *test, unsigned missing, const char *subject, const char *path)
{
    unsigned lacking = test->needs & missing;
    if (lacking) {
        AUTO_FREE char *reason = string_format("it needs %s", abilities[__builtin_ctz(lacking)].name);
        print_finding("skipped", test->name, test->shows, reason);
        return true;
    }
    AUTO_FREE char *fault = find_fault(test, subject, path);
    print_finding(fault ? "FAILED" : "passed", test->name, test->shows, fault);
    unlink(path);
    return !fault;
}

static bool run_tracer_test(const struct tracer *tracer, unsigned missing, const char *subject,
                            const char *path)
{
    const struct tracer_selftest *own = &tracer->selftest;
    struct selftest test = {tracer->name, own->shows,  0,         {"-p", tracer->name},
                            own->mode,    own->needle, own->count};
    memcpy(&test.flags[2], own->flags, sizeof own->flags);
    if (tracer_has(tracer->traits, TRAIT_TIMES_WAKEUPS))
        test.needs |= NEEDS(TRACEFS);
    if (tracer_has(tracer->traits, TRAIT_REAL_TIME_ONLY))
        test.needs |= NEEDS(REAL_TIME);
    return run_test(&test, missing, subject, path);
}

bool selftest_run(unsigned missing)
{
    char runtime[PATH_MAX] = "/";
    launch_find_runtime(runtime, &(struct error){0});
    AUTO_FREE char *subject =
        string_format("%.*s/" SUBJECT_FILE, (int)(strrchr(runtime, '/') - runtime), runtime);
    AUTO_FREE char *directory =
        string_format("%s/ftrail-selftest.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(directory)) {
        print_finding("FAILED", "selftest", "cannot make a directory",
                      "set TMPDIR to one that you may write");
        return false;
    }
    AUTO_FREE char *path = string_format("%s/trace.trail", directory);
    bool has_passed = true;
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->selftest.needle)
            has_passed &= run_tracer_test(tracers[i], missing, subject, path);
    for (size_t i = 0; i < COUNT_OF(selftests); i++)
        has_passed &= run_test(&selftests[i], missing, subject, path);
    rmdir(directory);
    return has_passed;
}
