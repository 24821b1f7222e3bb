/* The text's columns, and what it shows across gaps, task switches and a clock that steps back. */
#include "base/io.h"
#include "builder.h"
#include "unit.h"

#define GRAPH_HEADER_LINES 4
#define LINES_HEADER_LINES 12

static const char *after_lines(const char *text, int lines)
{
    while (lines-- && *text)
        text = strchr(text, '\n') + 1;
    return text;
}

static void assert_body(struct builder *builder, const char *options, int header_lines, const char *expected)
{
    AUTO_FREE char *text = builder_report(builder, options);
    assert_string_equal(after_lines(text, header_lines), expected);
}

static void assert_profile(struct builder *builder, const char *expected)
{
    AUTO_FREE char *text = builder_profile(builder);
    assert_string_equal(after_lines(text, 1), expected);
}

#define SYNC(when, ...) ((struct sync_payload){.time = (when), .thread = __VA_ARGS__})

TEST(slow_marks_and_digits)
{
    static const uint64_t durations[] = {763,     10000,    80807,     115433,
                                         3109613, 30109629, 300109299, 12000109000};
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    uint64_t time = 1;
    for (uint32_t i = 0; i < COUNT_OF(durations); i++, time++) {
        add_run(builder, 0, SYNC(time, 7, .run = 2 * i));
        add_entry(builder, time, "f");
        add_run(builder, 0, SYNC(time += durations[i], 7, .depth = 1, .run = 2 * i + 1));
        add_wide(builder, time, WIDE_EXIT, "f", span_make(durations[i], 0));
    }
    builder_finish(builder);
    assert_body(builder, "", GRAPH_HEADER_LINES,
                " 0)   0.763 us    |  f();\n"
                " 0)   10.000 us   |  f();\n"
                " 0) + 80.807 us   |  f();\n"
                " 0) ! 115.433 us  |  f();\n"
                " 0) # 3109.613 us |  f();\n"
                " 0) * 30109.62 us |  f();\n"
                " 0) @ 300109.2 us |  f();\n"
                " 0) $ 12000109 us |  f();\n");
    assert_body(builder, "classic-format", GRAPH_HEADER_LINES + 7, " 0) ! 12000109 us |  f();\n");
    builder_destroy(builder);
}

TEST(an_exit_after_a_task_switch_or_a_migration_names_its_function)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 0, SYNC(1000, 148, .name = "bash"));
    add_entry(builder, 1000, "outer");
    add_entry(builder, 1100, "inner");
    add_run(builder, 0, SYNC(2000, 18, .name = "ksoftirqd/0"));
    add_entry(builder, 2000, "other");
    add_exit(builder, 2500);
    add_run(builder, 0, SYNC(3000, 148, .depth = 2, .run = 1, .name = "bash"));
    add_wide(builder, 3000, WIDE_EXIT, "inner", span_make(1900, 1));
    add_run(builder, 0, SYNC(4000, 148, .depth = 1, .run = 2, .cpu = 1, .name = "bash"));
    add_wide(builder, 4000, WIDE_EXIT, "outer", span_make(3000, 0));
    builder_finish(builder);
    assert_body(builder, "", GRAPH_HEADER_LINES,
                " 0)               |  outer() {\n"
                " 0)               |    inner() {\n"
                " ------------------------------------------\n"
                " 0)    bash-148    =>   ksoftir-18  \n"
                " ------------------------------------------\n\n"
                " 0)   0.500 us    |  other();\n"
                " ------------------------------------------\n"
                " 0)   ksoftir-18   =>    bash-148   \n"
                " ------------------------------------------\n\n"
                " 0)   1.900 us    |    } /* inner */\n"
                " 1)   3.000 us    |  } /* outer */\n");
    assert_body(builder, "classic-format funcgraph-abstime funcgraph-proc", GRAPH_HEADER_LINES + 12,
                "    0.000004 |   1)    bash-148    |   3.000 us    |  } (outer)\n");
    assert_profile(builder, "outer,1,3000,1100\ninner,1,1900,1900\nother,1,500,500\n");
    builder_destroy(builder);
}

TEST(a_gap_is_shown_where_it_was_and_counts_no_call_twice)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 0, SYNC(1000, 7));
    add_entry(builder, 1000, "main");
    add_entry(builder, 1100, "ended_unseen");
    add_run(builder, 434, SYNC(5000, 7, .depth = 2, .run = 9));
    add_wide(builder, 5000, WIDE_EXIT, "began_unseen", span_make(700, 1));
    add_wide(builder, 5200, WIDE_EXIT, "main", span_make(4200, 0));
    builder_finish(builder);
    assert_body(builder, "", GRAPH_HEADER_LINES,
                " 0)               |  main() {\n"
                " 0)               |    ended_unseen() {\n"
                "CPU:0 [LOST 434 EVENTS]\n"
                " 0)   0.700 us    |    } /* began_unseen */\n"
                " 0)   4.200 us    |  } /* main */\n");
    assert_profile(builder, "main,1,4200,300\nbegan_unseen,1,700,0\nended_unseen,1,,\n");
    builder_destroy(builder);
}

TEST(recursion_counts_its_time_once_with_or_without_entries)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 5, SYNC(1000, 7, .depth = 2, .run = 3));
    add_entry(builder, 1000, "fib");
    add_entry(builder, 1100, "fib");
    add_exit(builder, 1200);
    add_exit(builder, 1300);
    add_wide(builder, 1400, WIDE_EXIT, "fib", span_make(600, 1));
    add_wide(builder, 1500, WIDE_EXIT, "fib", span_make(1000, 0));
    add_entry(builder, 2000, "fib");
    add_exit(builder, 2050);
    builder_finish(builder);
    assert_profile(builder, "fib,5,1050,550\n");
    builder_destroy(builder);
}

TEST(a_clock_that_steps_back_gives_no_negative_or_huge_duration)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 0, SYNC(900000, 7));
    add_entry(builder, 900000, "outer");
    add_entry(builder, 900100, "inner");
    add_exit(builder, 900200);
    add_run(builder, 0, SYNC(5000, 7, .depth = 1, .run = 1, .cpu = 1));
    add_entry(builder, 5000, "inner");
    add_exit(builder, 5100);
    add_wide(builder, 5200, WIDE_EXIT, "outer", span_make(0, 0));
    builder_finish(builder);
    assert_profile(builder, "inner,2,200,200\nouter,2,200,100\n");
    builder_destroy(builder);
}

static struct builder *build_function_trace(void)
{
    struct builder *builder = builder_create(CALLS_AS_LIST);
    add_run(builder, 0, SYNC(3269441000, 148, .cpu = 1, .name = "bash"));
    add_wide(builder, 3269441000, WIDE_CALLER, "unlock", builder_address(builder, "write") + 0xe5);
    add_wide(builder, 3269495000, WIDE_CALLER, "unlock", 0x1234);
    builder_finish(builder);
    return builder;
}

TEST(function_lines)
{
    struct builder *builder = build_function_trace();
    assert_body(builder, "", LINES_HEADER_LINES,
                "            bash-148     [001] .....     3.269441: unlock <-write\n"
                "            bash-148     [001] .....     3.269495: unlock <-0x00001234\n");
    assert_body(builder, "record-tgid noprint-parent", LINES_HEADER_LINES + 1,
                "            bash-148     (    148) [001] .....     3.269495: unlock\n");
    assert_body(builder, "noirq-info noprint-parent", 7,
                "            bash-148     [001]      3.269495: unlock\n");
    assert_body(builder, "classic-format noprint-parent", LINES_HEADER_LINES,
                "            bash-148     [001] ....     3.269495: unlock\n");
    assert_body(builder, "nocontext-info sym-offset sym-addr", 2,
                "unlock+0x0/0x100 <0000000000400200> <-write+0xe5/0x100 <00000000004001e5>\n"
                "unlock+0x0/0x100 <0000000000400200> <-0x00001234 <0000000000001234>\n");
    assert_body(builder, "latency-format noprint-parent", 18,
                "    bash-148       1.....    0us+: unlock\n"
                "    bash-148       1.....   54us : unlock\n");
    builder_destroy(builder);
}

/* A file that a real kernel printed. */
static char *reference(const char *name)
{
    const char *directory = getenv("REFERENCE");
    AUTO_FREE char *path = string_format("%s/%s.txt", directory ? directory : KERNEL_SAMPLES, name);
    static char text[128 * KB];
    if (read_short_file(path, sizeof text, text) < 0)
        fail_msg("cannot read %s", path);
    return string_format("%s\n", text);
}

static void assert_like_reference(struct builder *builder, const char *name, const char *options, int first,
                                  int end)
{
    AUTO_FREE char *expected = reference(name);
    AUTO_FREE char *actual = builder_report(builder, options);
    expected[after_lines(expected, end) - expected] = '\0';
    actual[after_lines(actual, end) - actual] = '\0';
    assert_string_equal(after_lines(actual, first), after_lines(expected, first));
}

/* Makes the records that the kernel printed as `text`. */
static struct builder *build_from_graph(const char *text)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    uint64_t time = 1;
    uint64_t entered[64] = {0};
    size_t depth = 0;
    add_run(builder, 0, SYNC(time, 148, .name = "bash"));
    for (const char *line = after_lines(text, GRAPH_HEADER_LINES); *line; line = after_lines(line, 1)) {
        uint64_t ns = (uint64_t)(strtod(line + strlen(" 0) + "), NULL) * 1000 + 0.5);
        const char *call = strchr(line, '|') + 1;
        call += strspn(call, " ");
        if (*call != '}') {
            AUTO_FREE char *name = string_format("%.*s", (int)strcspn(call, "("), call);
            add_entry(builder, entered[depth++ % COUNT_OF(entered)] = time, name);
        }
        if (ns)
            add_exit(builder, time = entered[--depth % COUNT_OF(entered)] + ns);
    }
    builder_finish(builder);
    return builder;
}

TEST(the_graph_equals_the_kernels)
{
    char *source = reference("graph-tail");
    source[after_lines(source, 100) - source] = '\0';
    struct builder *builder = build_from_graph(source);
    free(source);
    assert_like_reference(builder, "graph-tail", "funcgraph-tail", 0, 90);
    assert_like_reference(builder, "graph-set_graph_function", "", 0, 90);
    assert_like_reference(builder, "graph-proc", "funcgraph-proc", 0, 90);
    assert_like_reference(builder, "graph-overrun", "funcgraph-overrun", 0, 90);
    assert_like_reference(builder, "graph-nocpu", "nofuncgraph-cpu", 0, 40);
    assert_like_reference(builder, "graph-noduration", "nofuncgraph-duration", 0, 40);
    assert_like_reference(builder, "graph-nooverhead", "nofuncgraph-overhead", 0, 40);
    assert_like_reference(builder, "graph-abstime", "funcgraph-abstime", 0, 4);
    assert_like_reference(builder, "graph-proc-abstime-tail", "funcgraph-abstime funcgraph-proc", 0, 4);
    assert_like_reference(builder, "graph-latency-format", "latency-format", 0, 4);
    assert_like_reference(builder, "graph-latency-format", "latency-format", 5, 16);
    builder_destroy(builder);

    builder = build_function_trace();
    assert_like_reference(builder, "function", "", 3, LINES_HEADER_LINES);
    assert_like_reference(builder, "nop-events-tgid", "record-tgid", 3, LINES_HEADER_LINES);
    assert_like_reference(builder, "nop-events-noirq-info", "noirq-info", 3, 6);
    assert_like_reference(builder, "nop-events-latency-format", "latency-format", 5, 18);
    builder_destroy(builder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_marks_and_digits),
        cmocka_unit_test(an_exit_after_a_task_switch_or_a_migration_names_its_function),
        cmocka_unit_test(a_gap_is_shown_where_it_was_and_counts_no_call_twice),
        cmocka_unit_test(recursion_counts_its_time_once_with_or_without_entries),
        cmocka_unit_test(a_clock_that_steps_back_gives_no_negative_or_huge_duration),
        cmocka_unit_test(function_lines),
        cmocka_unit_test(the_graph_equals_the_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
