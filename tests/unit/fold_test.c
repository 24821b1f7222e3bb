/* report --fold: what it prints for loops, and that its counts and times add up to those of the plain report.
 */
#include "builder.h"
#include "unit.h"

#include <ctype.h>

#define HEADER_LINES 6
#define THREADS 3
#define FUNCTIONS 12
#define DEPTHS 8
/* Durations below 10 ms are printed in full, so a trace must be shorter than that. */
#define MOST_STEPS 4000
#define STALL_NS 777777

static const char *after_header(const char *text)
{
    for (int i = 0; i < HEADER_LINES; i++)
        text = strchr(text, '\n') + 1;
    return text;
}

/* A letter enters that function, a full stop returns after 100 ns, and an exclamation mark after 1 ms. */
static void assert_folds_with(struct text_folding folding, const char *script, const char *expected)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    uint64_t time = 1000;
    add_run(builder, 0, (struct sync_payload){.time = time, .thread = 7});
    for (const char *step = script; *step; step++) {
        if (isalpha(*step))
            add_entry(builder, time, (char[]){*step, 0});
        else if (*step != ' ')
            add_exit(builder, time += *step == '!' ? 1000000 : 100);
    }
    builder_finish(builder);
    AUTO_FREE char *text = builder_folded_report(builder, "nofuncgraph-cpu", folding);
    assert_string_equal(after_header(text), expected);
    builder_destroy(builder);
}

static void assert_folds(const char *script, const char *expected)
{
    assert_folds_with(DEFAULT_FOLDING, script, expected);
}

TEST(a_sequence_is_a_loop_whatever_its_inner_counts_and_rare_calls)
{
    assert_folds("o. a.b.b.b.c. a.b.c. a.b.b.x.c. z.",
                 "  0.100 us    |  o();\n"
                 "              |  loop { /* 3 turns */\n"
                 "  0.300 us    |    a(); /* 3 calls, longest 0.100 us */\n"
                 "  0.600 us    |    b(); /* 6 calls, longest 0.100 us */\n"
                 "  0.100 us    |    x();\n"
                 "  0.300 us    |    c(); /* 3 calls, longest 0.100 us */\n"
                 "  1.300 us    |  } /* loop */\n"
                 "  0.100 us    |  z();\n");
}

TEST(a_call_that_only_comes_again_stays_in_its_place)
{
    assert_folds("l. a. l. b.", "  0.100 us    |  l();\n"
                                "  0.100 us    |  a();\n"
                                "  0.100 us    |  l();\n"
                                "  0.100 us    |  b();\n");
}

TEST(an_outlier_keeps_its_own_callees_even_if_it_comes_first)
{
    assert_folds("ra.w!. ra.. ra.a.. ra..",
                 "              |  r() { /* outlier at 0.000001: 1.000 ms, against a mean of 0.233 us */\n"
                 "  0.100 us    |    a();\n"
                 "! 1000.000 us |    w();\n"
                 "# 1000.200 us |  }\n"
                 "              |  r() { /* 3 calls, longest 0.300 us */\n"
                 "  0.400 us    |    a(); /* 4 calls, longest 0.100 us */\n"
                 "  0.700 us    |  }\n");
}

TEST(most_of_the_calls_are_not_outliers)
{
    assert_folds("a! a! a! a.", "# 3000.100 us |  a(); /* 4 calls, longest 1.000 ms */\n");
}

TEST(a_loop_may_have_many_functions)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 0, (struct sync_payload){.time = 1, .thread = 7});
    for (uint64_t i = 0; i < 3 * UINT64_C(200); i++) {
        AUTO_FREE char *name = string_format("f%u", (unsigned)i % 200);
        add_entry(builder, 1 + 2 * i, name);
        add_exit(builder, 2 + 2 * i);
    }
    builder_finish(builder);
    AUTO_FREE char *text = builder_folded_report(builder, "", (struct text_folding){0});
    size_t lines = 0;
    for (const char *at = text; (at = strstr(at + 1, "/* 3 calls"));)
        lines++;
    assert_int_equal(lines, 200);
    builder_destroy(builder);
}

TEST(short_calls_are_summed_up_around_the_long_ones)
{
    assert_folds_with((struct text_folding){0.01, 0}, "m a. bx.y.. c. d. w! ex.x.. .",
                      "              |  m() {\n"
                      "  0.600 us    |    /* 4 short calls, of b and others, with 2 inside */\n"
                      "! 1000.000 us |    w();\n"
                      "  0.300 us    |    e(); /* with 2 inside */\n"
                      "# 1001.000 us |  }\n");
}

TEST(calls_too_deep_to_hold_are_all_printed)
{
    enum {
        DEPTH = 3000
    };
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    add_run(builder, 0, (struct sync_payload){.time = 1, .thread = 7});
    for (uint64_t i = 0; i < DEPTH; i++)
        add_entry(builder, 1 + i, "f");
    for (uint64_t i = 0; i < DEPTH; i++)
        add_exit(builder, DEPTH + i);
    builder_finish(builder);
    AUTO_FREE char *plain = builder_report(builder, "funcgraph-tail");
    AUTO_FREE char *folded = builder_folded_report(builder, "funcgraph-tail", (struct text_folding){0});
    assert_true(strcmp(strstr(plain, "# CPU"), strstr(folded, "# CPU")) == 0);
    builder_destroy(builder);
}

/* A thread of a random program. A step is a function's number for an entry, or -1 for an exit. */
struct random_thread {
    ARRAY(int) steps;
    size_t next;
    uint32_t runs;
    uint32_t depth;
    struct {
        int function;
        uint64_t time;
        uint32_t run;
    } open[DEPTHS];
};

/* `shape` decides the loops of a body, so that each call of it has the same ones, with other counts. */
static void plan_body(struct random_thread *thread, uint32_t shape, uint32_t depth)
{
    uint32_t length = depth ? shape % 4 : 1 + shape % 4;
    uint32_t turns = depth && shape / 4 % 2 ? 1 : 1 + random_below(depth ? 5 : 40);
    for (uint32_t i = 0; depth < DEPTHS && i < turns * length && thread->steps.count < MOST_STEPS; i++) {
        uint32_t callee =
            random_below(20) ? (shape * 2654435761U + i % length * 40503U) >> 7 : random_below(99);
        ARRAY_PUSH(thread->steps, (int)(callee / 8 % FUNCTIONS));
        plan_body(thread, callee % 3 ? callee : 0, depth + 1);
        ARRAY_PUSH(thread->steps, -1);
    }
}

static const char *name_of(int function)
{
    static const char names[FUNCTIONS][2] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
    return names[function];
}

/* With no builder, the step's record is lost. */
static void take_step(struct builder *builder, struct random_thread *thread, uint64_t time)
{
    int function = thread->steps.items[thread->next++];
    typeof(thread->open[0]) *call = &thread->open[function >= 0 ? thread->depth++ : --thread->depth];
    if (function >= 0)
        *call = (typeof(*call)){function, time, thread->runs};
    if (!builder)
        return;
    if (function >= 0)
        add_entry(builder, time, name_of(function));
    else if (call->function == FUNCTIONS - 1 || call->run != thread->runs)
        add_wide(builder, time, call->function == FUNCTIONS - 1 ? WIDE_INFERRED : WIDE_EXIT,
                 name_of(call->function), span_make(time - call->time, thread->depth));
    else
        add_exit(builder, time);
}

/* Returns whether the trace has a call that took STALL_NS. */
static bool build_random_trace(struct builder *builder)
{
    struct random_thread threads[THREADS] = {0};
    size_t left = 0;
    for (size_t i = 0; i < THREADS; i++) {
        plan_body(&threads[i], random_below(1000), 0);
        left += threads[i].steps.count;
    }
    size_t stall_from = random_below((uint32_t)left);
    bool has_losses = !random_below(3);
    bool has_stall = false;
    for (uint64_t time = 1000; left;) {
        struct random_thread *thread = &threads[random_below(THREADS)];
        uint32_t lost = 0;
        for (uint32_t i = has_losses && !random_below(8) ? 9 : 0; i && thread->next < thread->steps.count;
             i--) {
            thread->runs += !lost++;
            take_step(NULL, thread, time += 10);
        }
        add_run(builder, lost,
                (struct sync_payload){.time = time += 10,
                                      .thread = 100 + (uint32_t)(thread - threads),
                                      .depth = thread->depth,
                                      .run = thread->runs++,
                                      .cpu = (uint16_t)random_below(BUILDER_CPUS)});
        left -= lost;
        for (uint32_t i = 0, most = 1 + random_below(300); i < most && thread->next < thread->steps.count;
             i++) {
            const int *step = &thread->steps.items[thread->next];
            bool stalls = !has_stall && left <= stall_from && i && *step < 0 && step[-1] == 0;
            has_stall |= stalls;
            take_step(builder, thread, time += stalls ? STALL_NS : 1 + random_below(200));
            left--;
        }
    }
    for (size_t i = 0; i < THREADS; i++)
        free(threads[i].steps.items);
    builder_finish(builder);
    return has_stall;
}

/* What a report says of the calls of one function from another, at one depth of one thread. */
struct sums {
    uint64_t begun;
    uint64_t ended;
    uint64_t inferred;
    uint64_t ns;
    uint64_t longest;
};

struct reading {
    struct sums sums[THREADS][DEPTHS][FUNCTIONS + 1][FUNCTIONS];
    /* These hold even where short calls are summed up. */
    struct {
        uint64_t calls;
        uint64_t outermost_ns;
        uint64_t inferred;
        uint64_t losses;
        uint64_t stalls;
    } whole;
};

struct open_line {
    int function; /* from 1; 0 if none is open at this depth */
    uint64_t count;
    uint64_t longest;
};

static uint64_t ns_at(const char *text)
{
    char *unit;
    double number = strtod(text, &unit);
    return (uint64_t)(number * (unit[1] == 'm' ? 1e6 : 1e3) + 0.5);
}

/* Reads "TASK-TID | DURATION |  TEXT". */
static void read_call(struct reading *reading, struct open_line open[THREADS][DEPTHS], size_t loops,
                      char *line)
{
    size_t thread = strtoul(strchr(line, '-') + 1, NULL, 10) - 100;
    const char *duration = strchr(line, '|') + 3;
    const char *text = strchr(duration, '|') + 3;
    size_t depth = strspn(text, " ") / 2 - loops;
    text += strspn(text, " ");
    assert_true(thread < THREADS && depth < DEPTHS);
    const char *inside = strstr(text, "with ");
    reading->whole.calls += inside ? strtoul(inside + strlen("with "), NULL, 10) : 0;
    uint64_t ns = ns_at(duration + 1);
    reading->whole.outermost_ns += depth ? 0 : ns;
    if (*text == '/') {
        reading->whole.calls += strtoul(text + strlen("/* "), NULL, 10);
        return;
    }
    const char *longest = strstr(text, "longest ");
    struct open_line call = {text[*text == '}' ? strlen("} /* ") : 0] - 'a' + 1,
                             strstr(text, " calls") ? strtoul(strstr(text, "/* ") + 3, NULL, 10) : 1,
                             longest ? ns_at(longest + strlen("longest ")) : 0};
    struct sums *sums =
        &reading->sums[thread][depth][depth ? open[thread][depth - 1].function : 0][call.function - 1];
    sums->begun += *text == '}' ? 0 : call.count;
    if (strchr(text, '{')) {
        open[thread][depth] = call;
        return;
    }
    if (*text == '}' && open[thread][depth].function)
        call = open[thread][depth];
    open[thread][depth].function = 0;
    sums->ended += call.count;
    sums->inferred += strstr(duration, "(inferred)") ? call.count : 0;
    sums->ns += ns;
    /* In milliseconds, the longest has only whole microseconds. */
    sums->longest = max_u64(sums->longest, (call.count > 1 ? call.longest : ns) / 1000);
    reading->whole.calls += call.count;
    reading->whole.inferred += strstr(duration, "(inferred)") ? call.count : 0;
    reading->whole.stalls += ns == STALL_NS && call.count == 1;
}

/* Returns the number of lines. */
static size_t read_report(char *text, struct reading *reading)
{
    struct open_line open[THREADS][DEPTHS] = {0};
    size_t loops = 0;
    size_t lines = 0;
    for (char *line; (line = strsep(&text, "\n")); lines++) {
        if (strstr(line, "[LOST")) {
            reading->whole.losses++;
            memset(open, 0, sizeof open);
        } else if (strstr(line, "loop")) {
            loops += strchr(line, '{') ? 1 : -1;
        } else if (*line != '#' && strchr(line, '|')) {
            read_call(reading, open, loops, line);
        }
    }
    assert_int_equal(loops, 0);
    return lines;
}

TEST(counts_and_times_add_up_and_a_stall_has_its_own_line)
{
    static const char options[] = "nofuncgraph-cpu funcgraph-proc funcgraph-tail";
    size_t plain_lines = 0;
    size_t folded_lines = 0;
    size_t brief_lines = 0;
    for (int round = 0; round < 100; round++) {
        struct builder *builder = builder_create(CALLS_AS_GRAPH);
        bool has_stall = build_random_trace(builder);
        AUTO_FREE char *plain_text = builder_report(builder, options);
        AUTO_FREE char *folded_text = builder_folded_report(builder, options, (struct text_folding){0});
        AUTO_FREE char *brief_text = builder_folded_report(builder, options, (struct text_folding){0.05, 0});
        AUTO_FREE struct reading *plain = allocate_zeroed(1, sizeof *plain);
        AUTO_FREE struct reading *folded = allocate_zeroed(1, sizeof *folded);
        AUTO_FREE struct reading *brief = allocate_zeroed(1, sizeof *brief);
        brief_lines += read_report(brief_text, brief);
        plain_lines += read_report(plain_text, plain);
        folded_lines += read_report(folded_text, folded);
        assert_int_equal(folded->whole.stalls, has_stall);
        assert_memory_equal(plain, folded, sizeof *plain);
        assert_memory_equal(&plain->whole, &brief->whole, sizeof plain->whole);
        builder_destroy(builder);
    }
    assert_true(folded_lines * 3 < plain_lines && brief_lines < folded_lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sequence_is_a_loop_whatever_its_inner_counts_and_rare_calls),
        cmocka_unit_test(a_call_that_only_comes_again_stays_in_its_place),
        cmocka_unit_test(an_outlier_keeps_its_own_callees_even_if_it_comes_first),
        cmocka_unit_test(most_of_the_calls_are_not_outliers),
        cmocka_unit_test(a_loop_may_have_many_functions),
        cmocka_unit_test(short_calls_are_summed_up_around_the_long_ones),
        cmocka_unit_test(calls_too_deep_to_hold_are_all_printed),
        cmocka_unit_test(counts_and_times_add_up_and_a_stall_has_its_own_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
