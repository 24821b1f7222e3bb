/* "ftrail doctor" says what this machine allows. */
#include "base/text.h"
#include "cli/commands/commands.h"
#include "doctor/abilities.h"
#include "doctor/selftest.h"

#include <stdio.h>

/* Prints one row of the table. `advice` may be NULL. */
static void print_finding(const char *state, const char *name, const char *detail, const char *advice)
{
    AUTO_FREE char *safe = text_escape(advice ? advice : "");
    printf("%-8s %-15s %s%s%s\n", state, name, detail, advice ? ": " : "", safe);
    fflush(stdout);
}

static void print_result(const struct selftest_result *result)
{
    static const char *const states[] = {
        [SELFTEST_PASSED] = "passed", [SELFTEST_SKIPPED] = "skipped", [SELFTEST_FAILED] = "FAILED"};
    print_finding(states[result->outcome], result->name, result->shows, result->reason);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {"selftest", no_argument, NULL, 's'}, {0}};
    bool tests = false;
    while (next_flag(&doctor_command, argc, argv, ":h", longs) != -1)
        tests = true;
    if (optind < argc)
        usage_error(&doctor_command, "doctor takes no argument");
    unsigned missing = 0;
    bool is_usable = true;
    for (enum ability ability = 0; ability < ABILITY_COUNT; ability++) {
        struct error error;
        bool works = abilities[ability].check(&error) == 0;
        print_finding(works ? "ok" : "missing", abilities[ability].name, abilities[ability].gives,
                      works ? NULL : error.text);
        missing |= (unsigned)!works << ability;
        is_usable &= works || !ability_is_essential(ability);
    }
    if (tests && is_usable) {
        putchar('\n');
        is_usable = selftest_run(missing, print_result) == 0;
    }
    return finish_output() || !is_usable ? STATUS_FAILED : 0;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "say what this machine allows, and how to get the rest",
    .run = run,
    .help =
        "usage: ftrail doctor [--selftest]\n"
        "\n"
        "Says what this machine allows, what each of those gives, and how to get what is missing. It exits\n"
        "with 1 if nothing can be traced, or if a test fails.\n"
        "\n"
        "  --selftest  also run each tracer on a built-in program, and check its trace\n"
        "\n"
        "example: ftrail doctor --selftest\n",
};
