/* Wall-clock times for --from, --to and report, on made-up traces that cross midnight, summer time and
 * suspends. */
#include "builder.h"
#include "read/time_choice.h"
#include "read/trail_file.h"
#include "read/wall_clock.h"
#include "unit.h"
#include "views/text/wall_times.h"

#include <unistd.h>

#define SECONDS(count) ((uint64_t)(count)*NS_PER_S)
#define MINUTES(count) SECONDS((count)*60)
/* Every trace starts at this timestamp. */
#define START SECONDS(1000)
/* Central Europe, whose clocks changed at 01:00 UTC on 29 March and 25 October 2026. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"

static uint64_t utc(const char *text)
{
    struct tm fields = {0};
    assert_string_equal(strptime(text, "%F %T", &fields), "");
    return SECONDS(timegm(&fields));
}

/* The wall clock moves by `step_ns` more than the ticks do, at `step_at` after the start, unless that is 0.
 */
static struct trace *trace_of(const char *utc_start, uint64_t length, uint64_t step_at, int64_t step_ns)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    struct file_host host = {.to_unix_ns = (int64_t)(utc(utc_start) - START), .name = "host"};
    struct file_epoch epochs[] = {{0, host.to_unix_ns, 0}, {START + step_at, host.to_unix_ns + step_ns, 0}};
    chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_HOST}, &host, sizeof host);
    if (step_at)
        chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_EPOCH}, epochs, sizeof epochs);
    for (uint32_t run = 0; run < 2; run++) {
        add_run(builder, 0, (struct sync_payload){.time = START + run * length, .thread = 1, .run = run});
        add_entry(builder, START + run * length, "f");
        add_exit(builder, START + run * length);
    }
    builder_finish(builder);
    struct trace *trace = allocate_zeroed(1, sizeof *trace);
    assert_int_equal(trace_open_fd(trace, dup(builder->writer.fd), "built", &(struct error){0}), 0);
    builder_destroy(builder);
    return trace;
}

static void destroy(struct trace **trace)
{
    trace_close(*trace);
    free(*trace);
}

#define AUTO_TRACE __attribute__((cleanup(destroy))) struct trace

static struct time_choice choose(struct trace *trace, const char *from, const char *to)
{
    struct time_choice choice;
    struct error error;
    if (time_choice_init(&choice, trace, from, to, &error) < 0)
        fail_msg("%s", error.text);
    return choice;
}

/* As both --from and --to, `text` selects `length` from `offset` after the start. */
static void check(struct trace *trace, const char *text, uint64_t offset, uint64_t length)
{
    struct time_range range = choose(trace, text, text).range;
    if (range.from != START + offset || range.to - range.from + 1 != length)
        fail_msg("'%s' gave %llu ns from %lld", text, (unsigned long long)(range.to - range.from + 1),
                 (long long)(range.from - START));
}

static void check_refusal(struct trace *trace, const char *from, const char *to, const char *words)
{
    struct error error = {0};
    assert_true(time_choice_init(&(struct time_choice){0}, trace, from, to, &error) < 0);
    if (!strstr(error.text, words))
        fail_msg("'%s' lacks '%s'", error.text, words);
}

static void check_printed(struct trace *trace, uint64_t offset, const char *expected)
{
    AUTO_FREE struct wall_times *times = wall_times_create(trace);
    char text[128];
    *put_wall_time(times, text, START + offset) = '\0';
    assert_string_equal(text, expected);
    check(trace, text, offset, NS_PER_US);
}

TEST(each_spelling_of_a_second_selects_that_second)
{
    static const char *const spellings[] = {
        "14:02:05",
        " 14:02:05 ",
        "2:02:05 PM",
        "14:02:05 CET",
        "13:02:05Z",
        "2026-12-31T14:02:05",
        "2026-12-31t13:02:05z",
        "2026-12-31 14:02:05",
        "2026-12-31T14:02:05+01:00",
        "2026-12-31T14:02:05+0100",
        "2026-12-31 14:02:05+01",
        "2026-12-31T18:32:05+05:30",
        "2027-01-01 02:02:05 +1300",
        "2026-12-31 05:02:05 -0800 PST",
        "2026-12-31 13:02:05 UTC",
        "20261231T130205Z",
        "2026/12/31 14:02:05",
        "31.12.2026 14:02:05",
        "[31/Dec/2026:13:02:05 +0000]",
        "31-Dec-2026 14:02:05",
        "31 Dec 2026 14:02:05",
        "Dec 31 14:02:05",
        "Dec 31, 2026 2:02:05 pm",
        "Thu Dec 31 14:02:05 CET 2026",
        "Thu Dec 31 02:02:05 PM CET 2026",
        "Thu 2026-12-31 14:02:05 CET",
        "Thu, 31 Dec 2026 13:02:05 GMT",
        "Thu Dec 31 2026 15:02:05 GMT+0200",
        "@1798722125",
        "1798722125",
    };
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), 0, 0);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        check(trace, spellings[i], SECONDS(125), NS_PER_S);
}

TEST(an_end_takes_in_all_of_its_last_digit)
{
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), 0, 0);
    check(trace, "14:02", MINUTES(2), MINUTES(1));
    check(trace, "14:02:05.1", SECONDS(125) + 100 * NS_PER_MS, 100 * NS_PER_MS);
    check(trace, "2026-12-31 14:02:05,123", SECONDS(125) + 123 * NS_PER_MS, NS_PER_MS);
    check(trace, "2026-12-31T13:02:05.1234567891Z", SECONDS(125) + 123456789, 1);
    check(trace, "1798722125.123", SECONDS(125) + 123 * NS_PER_MS, NS_PER_MS);
    check(trace, "1798722125123", SECONDS(125) + 123 * NS_PER_MS, NS_PER_MS);
    check(trace, "1798722125123456789", SECONDS(125) + 123456789, 1);
    check(trace, "1125.123456", SECONDS(125) + 123456 * NS_PER_US, NS_PER_US);
    check_printed(trace, SECONDS(125) + 42 * NS_PER_US, "14:02:05.000042");
}

TEST(what_is_malformed_or_ambiguous_is_refused)
{
    static const char *const malformed[] = {
        "",
        "25:00",
        "14:61",
        "14:02.5",
        "14:02:05 later on",
        "14:02:05 PM",
        "2026-02-30 14:02",
        "26-12-31 14:02",
        "14:02:05+1",
        "14:02:05 2026",
        "9999-01-01",
        "@",
        "@-1",
        "Thu",
        "14",
    };
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), 0, 0);
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        check_refusal(trace, malformed[i], NULL, "is not a time");
    check_refusal(trace, "12/31/2026 14:02", NULL, "write the date as 2026-12-31");
    check_refusal(trace, "14:02:05 IST", NULL, "the local time zone is not IST");
    check_refusal(trace, "14:05", "14:02", "swap them");
}

TEST(a_time_outside_the_trace_gives_the_span)
{
    static const char span[] =
        "runs from 2026-12-31T14:00:00.000000+01:00 to 2026-12-31T14:10:00.000000+01:00";
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), 0, 0);
    check_refusal(trace, "15:02", NULL, span);
    check_refusal(trace, "13:02", "13:03", span);
    check_refusal(trace, NULL, "2026-12-30", span);
    struct time_choice choice = choose(trace, "00:00", "23:59");
    assert_true(choice.range.from == START && choice.range.to == UINT64_MAX);
    assert_non_null(strstr(choice.remark, span));
    assert_string_equal(choose(trace, "14:00", "14:10").remark, "");
}

TEST(a_time_of_day_is_found_on_either_side_of_midnight)
{
    AUTO_TRACE *trace = trace_of("2026-12-31 22:55:00", MINUTES(10), 0, 0);
    check(trace, "23:56", MINUTES(1), MINUTES(1));
    check(trace, "00:02", MINUTES(7), MINUTES(1));
    check(trace, "Jan  1 00:02", MINUTES(7), MINUTES(1));
    check(trace, "Dec 31 23:56", MINUTES(1), MINUTES(1));
    assert_int_equal(choose(trace, NULL, "2026-12-31").range.to, START + MINUTES(5) - 1);
    check_printed(trace, MINUTES(7), "2027-01-01T00:02:00.000000+01:00");

    AUTO_TRACE *earlier = trace_of("2026-12-31 22:45:00", MINUTES(10), 0, 0);
    assert_int_equal(choose(earlier, "23:50", "00:05").range.from, START + MINUTES(5));
    AUTO_TRACE *long_one = trace_of("2026-12-30 13:00:00", MINUTES(25 * 60), 0, 0);
    check(long_one, "13:30", MINUTES(23 * 60 + 30), MINUTES(1));
    check_refusal(long_one, "14:30", NULL,
                  "give 2026-12-30T14:30:00.000000+01:00 or 2026-12-31T14:30:00.000000+01:00");
}

TEST(summer_time_repeats_one_hour_and_skips_another)
{
    AUTO_TRACE *autumn = trace_of("2026-10-25 00:20:00", MINUTES(90), 0, 0);
    check_refusal(autumn, "02:30", NULL, "02:30:00.000000+02:00 or 2026-10-25T02:30:00.000000+01:00");
    check(autumn, "02:30 CEST", MINUTES(10), MINUTES(1));
    check(autumn, "2026-10-25 02:30 CET", MINUTES(70), MINUTES(1));
    check(autumn, "02:10", MINUTES(50), MINUTES(1));
    check(autumn, "02:55", MINUTES(35), MINUTES(1));
    check_printed(autumn, MINUTES(70), "2026-10-25T02:30:00.000000+01:00");

    AUTO_TRACE *spring = trace_of("2026-03-29 00:50:00", MINUTES(20), 0, 0);
    check(spring, "03:05", MINUTES(15), MINUTES(1));
    check_refusal(spring, "02:05", NULL, "skips that time");
}

TEST(the_wall_clock_counts_a_suspend)
{
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), MINUTES(5), (int64_t)MINUTES(60));
    check(trace, "14:02", MINUTES(2), MINUTES(1));
    check(trace, "15:07", MINUTES(7), MINUTES(1));
    assert_int_equal(choose(trace, "14:30", NULL).range.from, START + MINUTES(5));
    assert_int_equal(choose(trace, NULL, "14:30").range.to, START + MINUTES(5) - 1);
    check_refusal(trace, "14:30", "14:40", "was suspended");
    check_printed(trace, MINUTES(7), "15:07:00.000000");
}

TEST(a_time_that_a_step_back_repeats_selects_both)
{
    AUTO_TRACE *trace = trace_of("2026-12-31 13:00:00", MINUTES(10), MINUTES(5), -(int64_t)MINUTES(2));
    check(trace, "14:01", MINUTES(1), MINUTES(1));
    check(trace, "14:03", MINUTES(3), MINUTES(3));
    check(trace, "14:06", MINUTES(8), MINUTES(1));
    AUTO_TRACE *far = trace_of("2026-12-31 13:00:00", MINUTES(10), MINUTES(5), -(int64_t)MINUTES(60));
    check(far, "13:07", MINUTES(7), MINUTES(1));
    check(far, "14:02", MINUTES(2), MINUTES(1));
}

int main(void)
{
    setenv("TZ", ZONE, 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_of_a_second_selects_that_second),
        cmocka_unit_test(an_end_takes_in_all_of_its_last_digit),
        cmocka_unit_test(what_is_malformed_or_ambiguous_is_refused),
        cmocka_unit_test(a_time_outside_the_trace_gives_the_span),
        cmocka_unit_test(a_time_of_day_is_found_on_either_side_of_midnight),
        cmocka_unit_test(summer_time_repeats_one_hour_and_skips_another),
        cmocka_unit_test(the_wall_clock_counts_a_suspend),
        cmocka_unit_test(a_time_that_a_step_back_repeats_selects_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
