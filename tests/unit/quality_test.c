/*
 * Random call trees with known times, on threads and coroutines, are written as the runtime would write them,
 * and put through losses, thresholds, untimed calls and cuts. No figure may be both wrong and unmarked.
 */
#include "analysis/call_tree.h"
#include "analysis/profile.h"
#include "builder.h"
#include "read/trail_file.h"
#include "unit.h"

#include <inttypes.h>
#include <unistd.h>

#define CASES 1000
#define STEPS 160
#define THREADS 2
#define STACKS (THREADS + 3) /* the threads' own come first */
#define FUNCTIONS 5
#define MOST_DEPTH 6
#define NOBODY (-1)

enum trouble {
    LOSSES = 1,
    THRESHOLD = 2,
    HEARD_SWITCHES = 4,
    UNHEARD_SWITCHES = 8,
    INFERRED_ENDS = 16,
    EARLY_END = 32,
    WINDOW = 64,
    UNTIMED = 128,
    TROUBLES = 256,
};

static const char *const names[FUNCTIONS] = {"a", "b", "c", "d", "e"};

struct truth {
    uint64_t calls;
    uint64_t total;
    uint64_t self;
    uint64_t suspended;
    uint64_t least;
    uint64_t most;
    uint64_t calls_from[FUNCTIONS];
};

struct model_call {
    int function;
    uint64_t entered;
    uint64_t suspended;
    unsigned run; /* that has its entry */
    bool is_inferred;
    bool is_untimed;
    uint64_t stamp; /* the time in its entry's record */
};

struct model_stack {
    struct model_call calls[MOST_DEPTH];
    uint32_t depth;
    int thread;
    uint32_t id;
    uint32_t resumes;
    bool was_intercepted;
};

struct model_thread {
    int stack;
    int stored_stack; /* the one that its hooks last saw */
    uint32_t runs;
    uint64_t last_time; /* of its last record */
    bool has_dead_call; /* just above its stack's open ones, which no hook has found yet */
};

struct model {
    unsigned number;
    unsigned troubles;
    uint64_t thresh;
    unsigned untimed; /* a bit for each function */
    struct time_range window;
    uint64_t now;
    struct model_thread threads[THREADS];
    struct model_stack stacks[STACKS];
    uint32_t stacks_named;
    struct truth whole[FUNCTIONS];
    struct truth within[FUNCTIONS]; /* the window */

    struct builder *builder;
    bool has_stopped;
    int writer; /* whose run is open */
    unsigned run;
    uint64_t last_record;
    uint16_t cpu;
    bool is_losing;
    uint64_t lost[BUILDER_CPUS];
};

static bool is_outermost(const struct model_stack *stack, uint32_t index)
{
    for (uint32_t i = 0; i < index; i++)
        if (stack->calls[i].function == stack->calls[index].function)
            return false;
    return true;
}

static void spend(struct truth *truths, const struct model_stack *stack, uint64_t ns)
{
    for (uint32_t i = 0; i < stack->depth; i++) {
        struct truth *truth = &truths[stack->calls[i].function];
        truth->total += is_outermost(stack, i) ? ns : 0;
        truth->suspended += is_outermost(stack, i) && stack->thread == NOBODY ? ns : 0;
        truth->self += i + 1 == stack->depth && stack->thread != NOBODY ? ns : 0;
    }
}

/* Times are even, and the window's ends are odd. */
static void let_time_pass(struct model *model)
{
    uint64_t ns = 2 * (uint64_t)(1 + random_below(40));
    uint64_t within =
        excess_over(min_u64(model->now + ns, model->window.to), max_u64(model->now, model->window.from));
    for (struct model_stack *stack = model->stacks; stack < model->stacks + STACKS; stack++) {
        spend(model->whole, stack, ns);
        spend(model->within, stack, within);
        for (uint32_t i = 0; i < stack->depth && stack->thread == NOBODY; i++)
            stack->calls[i].suspended += ns;
    }
    model->now += ns;
}

static void count_call(struct truth *truth, const struct model_stack *stack, uint64_t duration)
{
    truth->least = truth->calls++ ? min_u64(truth->least, duration) : duration;
    truth->most = max_u64(truth->most, duration);
    if (stack->depth)
        truth->calls_from[stack->calls[stack->depth - 1].function]++;
}

/* Returns whether the record that follows is kept. */
static bool begin_record(struct model *model, int writer, uint32_t depth, bool is_counted)
{
    struct model_thread *thread = &model->threads[writer];
    const struct model_stack *stack = &model->stacks[thread->stored_stack];
    if (model->has_stopped)
        return false;
    /* Runs never tie in time. */
    if (model->writer != writer || (model->last_record < model->now && !random_below(12))) {
        model->writer = writer;
        model->run++;
        thread->last_time = model->now;
        model->cpu = (uint16_t)random_below(BUILDER_CPUS);
        model->is_losing = (model->troubles & LOSSES) && is_counted && !random_below(8);
        struct sync_payload sync = {.time = model->now,
                                    .thread = (uint32_t)writer + 1,
                                    .depth = model->thresh ? 0 : depth,
                                    .run = thread->runs++,
                                    .cpu = model->cpu};
        union stack_name name = {
            .id = stack->id, .resumes = stack->resumes, .was_intercepted = stack->was_intercepted};
        if (!model->is_losing) {
            add_run(model->builder, model->lost[model->cpu], sync);
            model->lost[model->cpu] = 0;
        }
        if (!model->is_losing && stack->resumes)
            add_wide(model->builder, model->now, WIDE_STACK, "a", name.word);
    }
    model->last_record = model->now;
    model->lost[model->cpu] += model->is_losing && is_counted;
    return !model->is_losing;
}

static void notice_switch(struct model *model, int writer, bool is_heard)
{
    struct model_thread *thread = &model->threads[writer];
    struct model_stack *stack = &model->stacks[thread->stack];
    bool had_calls = model->stacks[thread->stored_stack].depth;
    if (thread->stored_stack == thread->stack)
        return;
    thread->stored_stack = thread->stack;
    if (thread->stack >= THREADS && !stack->depth)
        *stack = (struct model_stack){.thread = writer, .id = ++model->stacks_named};
    stack->resumes++;
    stack->was_intercepted = is_heard;
    model->writer = NOBODY;
    if ((had_calls || stack->depth) && !model->thresh && begin_record(model, writer, stack->depth, false))
        add_wide(model->builder, model->now, WIDE_NOTHING, "a", 0);
}

static void begin_hook(struct model *model, int writer)
{
    struct model_thread *thread = &model->threads[writer];
    const struct model_stack *stack = &model->stacks[thread->stack];
    notice_switch(model, writer, false);
    const struct model_call *dead = &stack->calls[stack->depth % MOST_DEPTH];
    thread->last_time = thread->has_dead_call ? model->now : thread->last_time;
    if (thread->has_dead_call && !model->thresh && begin_record(model, writer, stack->depth + 1, true))
        add_wide(model->builder, model->now, WIDE_INFERRED, names[dead->function],
                 span_make(model->now - dead->entered, stack->depth));
    thread->has_dead_call = false;
}

static uint64_t take_time(struct model *model, int writer, bool repeats)
{
    struct model_thread *thread = &model->threads[writer];
    return thread->last_time = repeats ? thread->last_time : model->now;
}

static void enter(struct model *model, int writer)
{
    struct model_stack *stack = &model->stacks[model->threads[writer].stack];
    int function = (int)random_below(FUNCTIONS);
    begin_hook(model, writer);
    bool is_inferred = (model->troubles & INFERRED_ENDS) && stack->depth && !random_below(6);
    bool is_untimed = (model->untimed >> function & 1) && !is_inferred && random_below(6);
    bool is_kept = !model->thresh && begin_record(model, writer, stack->depth, true);
    uint64_t stamp = take_time(model, writer, is_untimed);
    if (is_kept && is_untimed)
        mark_next_untimed(model->builder);
    if (is_kept)
        add_entry(model->builder, stamp, names[function]);
    stack->calls[stack->depth++] =
        (struct model_call){function, model->now, 0, model->run, is_inferred, is_untimed, stamp};
}

static void record_exit(struct model *model, int writer, const struct model_call *call, uint32_t depth)
{
    const char *name = names[call->function];
    uint64_t duration = model->now - call->stamp;
    bool is_kept = duration >= model->thresh && begin_record(model, writer, depth + 1, true);
    uint64_t stamp = take_time(model, writer, call->is_untimed && call->run == model->run);
    if (!is_kept)
        return;
    if (call->is_untimed)
        mark_next_untimed(model->builder);
    if (model->thresh && call->suspended)
        add_wide(model->builder, model->now, WIDE_SUSPENDED, name, call->suspended);
    if (call->run == model->run && !model->thresh)
        add_exit(model->builder, stamp);
    else
        add_wide(model->builder, model->now, model->thresh ? WIDE_SLOW_CALL : WIDE_EXIT, name,
                 span_make(duration, depth));
}

static void leave(struct model *model, int writer)
{
    struct model_thread *thread = &model->threads[writer];
    struct model_stack *stack = &model->stacks[thread->stack];
    const struct model_call *call = &stack->calls[stack->depth - 1];
    bool is_seen = !call->is_inferred || thread->has_dead_call || thread->stack != thread->stored_stack;
    if (is_seen) {
        begin_hook(model, writer);
        record_exit(model, writer, call, stack->depth - 1);
    }
    thread->has_dead_call = !is_seen;
    stack->depth--;
    count_call(&model->whole[call->function], stack, model->now - call->entered);
    if (call->entered < model->window.to && model->now > model->window.from)
        count_call(&model->within[call->function], stack, model->now - call->entered);
}

static bool is_free(const struct model *model, int stack, int writer)
{
    for (int other = 0; other < THREADS; other++)
        if (model->threads[other].stored_stack == stack || model->threads[other].stack == stack)
            return false;
    return stack >= THREADS || stack == writer;
}

/* Two unheard switches with no hook between them leave no sign at all, so there are none. */
static void switch_stacks(struct model *model, int writer, int to)
{
    struct model_thread *thread = &model->threads[writer];
    if (!is_free(model, to, writer) || thread->has_dead_call || thread->stack != thread->stored_stack)
        return;
    /* Where either has no calls, the time is that of an untraced callee, which the model does not know. */
    bool can_go_unheard =
        (model->troubles & UNHEARD_SWITCHES) && model->stacks[to].depth && model->stacks[thread->stack].depth;
    model->stacks[thread->stack].thread = NOBODY;
    model->stacks[thread->stack = to].thread = writer;
    if (!can_go_unheard)
        notice_switch(model, writer, true);
}

static void take_step(struct model *model)
{
    /* Threads take longer turns, so that stretches of untimed calls can grow. */
    int writer = model->untimed && model->writer != NOBODY && random_below(8) ? model->writer
                                                                              : (int)random_below(THREADS);
    uint32_t depth = model->stacks[model->threads[writer].stack].depth;
    let_time_pass(model);
    if ((model->troubles & (HEARD_SWITCHES | UNHEARD_SWITCHES)) && !random_below(5))
        switch_stacks(model, writer, (int)random_below(STACKS));
    else if (!depth || (depth < MOST_DEPTH && random_below(20) < 11))
        enter(model, writer);
    else
        leave(model, writer);
}

static void return_from_all(struct model *model, int writer)
{
    while (let_time_pass(model), model->stacks[model->threads[writer].stack].depth)
        leave(model, writer);
}

static void run_model(struct model *model)
{
    for (int i = 0; i < STACKS; i++)
        model->stacks[i].thread = i < THREADS ? i : NOBODY;
    for (int i = 0; i < THREADS; i++)
        model->threads[i].stack = model->threads[i].stored_stack = i;
    for (int step = 0; step < STEPS; step++)
        take_step(model);
    /* The trace ends here, but the calls go on. No more begin, so that their number can still be known. */
    model->has_stopped = model->troubles & EARLY_END;
    for (int writer = 0; writer < THREADS; writer++) {
        return_from_all(model, writer);
        for (int stack = STACKS - 1; stack >= 0; stack--) {
            switch_stacks(model, writer, stack);
            return_from_all(model, writer);
        }
    }
    for (uint16_t cpu = 0; cpu < BUILDER_CPUS; cpu++)
        add_run(model->builder, model->lost[cpu],
                (struct sync_payload){.time = model->now, .thread = 9, .cpu = cpu});
    builder_finish(model->builder);
}

struct score {
    uint64_t exact;
    uint64_t marked;
};

static void check(const struct model *model, struct score *score, const char *what, struct mark mark,
                  uint64_t figure, uint64_t within, uint64_t whole)
{
    *(mark.quality ? &score->marked : &score->exact) += 1;
    bool is_true = mark.quality ? mark.quality != QUALITY_AT_LEAST || figure <= whole : figure == within;
    /* Nor may it cry wolf. */
    if (!is_true || (mark.quality && !(model->troubles & ~(unsigned)HEARD_SWITCHES)))
        fail_msg("case %u, troubles %#x: %s is %" PRIu64 " (%s), but is really %" PRIu64 " of %" PRIu64,
                 model->number, model->troubles, what, figure, mark_text(mark).text, within, whole);
}

static const struct profile_row *row_named(const struct profile *profile, const char *name,
                                           struct profile_row *missing)
{
    for (size_t i = 0; i < profile->rows.count; i++)
        if (strcmp(profile->rows.items[i].name, name) == 0)
            return &profile->rows.items[i];
    *missing = (struct profile_row){0};
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        missing->reasons[figure] = profile->reasons;
    return missing;
}

/* Untimed calls leave the counts exact, and the estimates must be consistent with what was measured. */
static void check_estimates(const struct model *model, const struct profile *profile)
{
    for (int i = 0; i < FUNCTIONS; i++) {
        struct profile_row missing;
        const struct profile_row *row = row_named(profile, names[i], &missing);
        assert_int_equal(profile_mark(row, FIGURE_CALLS).quality, QUALITY_EXACT);
        assert_true(row->self <= row->total);
        if (!(model->untimed >> i & 1))
            assert_int_equal(profile_mark(row, FIGURE_TOTAL).quality, QUALITY_EXACT);
    }
}

static void check_profile(const struct model *model, struct score *score, struct trace *trace,
                          struct narrowing *narrowing)
{
    struct profile profile;
    profile_init(&profile, trace, narrowing, PROFILE_FUNCTIONS, NULL, NULL);
    for (int i = 0; i < FUNCTIONS; i++) {
        struct profile_row missing;
        const struct profile_row *row = row_named(&profile, names[i], &missing);
        const struct truth *within = &model->within[i];
        const struct truth *whole = &model->whole[i];
        check(model, score, "a count", profile_mark(row, FIGURE_CALLS), row->calls, within->calls,
              whole->calls);
        check(model, score, "a total", profile_mark(row, FIGURE_TOTAL), row->total, within->total,
              whole->total);
        check(model, score, "a self time", profile_mark(row, FIGURE_SELF), row->self, within->self,
              whole->self);
        check(model, score, "a time suspended", profile_mark_of_parts(row), row->suspended, within->suspended,
              0);
        check(model, score, "a minimum", profile_mark(row, FIGURE_DURATIONS), row->durations.least,
              within->least, 0);
        check(model, score, "a maximum", profile_mark(row, FIGURE_DURATIONS), row->durations.most,
              within->most, 0);
    }
    if (model->troubles == UNTIMED)
        check_estimates(model, &profile);
    profile_deinit(&profile);
}

static void check_callers(const struct model *model, struct score *score, struct trace *trace,
                          struct narrowing *narrowing)
{
    AUTO_FREE bool *chosen = allocate_zeroed(trace->symbols.id_limit, sizeof *chosen);
    for (uint32_t id = 1; id < trace->symbols.id_limit; id++)
        chosen[id] = strcmp(symbols_label(&trace->symbols, id)->text, names[0]) == 0;
    struct profile profile;
    profile_init(&profile, trace, narrowing, PROFILE_CALLERS, chosen, NULL);
    uint64_t named = 0;
    for (int i = 0; i < FUNCTIONS; i++) {
        struct profile_row missing;
        const struct profile_row *row = row_named(&profile, names[i], &missing);
        check(model, score, "a caller's count", profile_mark(row, FIGURE_CALLS), row->calls,
              model->within[0].calls_from[i], model->whole[0].calls_from[i]);
        named += row->calls;
    }
    /* With the least threshold every call is there, and only exits say who made it. */
    for (int i = 0; i < FUNCTIONS && model->thresh == 1 &&
                    !(model->troubles & (LOSSES | INFERRED_ENDS | EARLY_END | WINDOW));
         i++)
        named -= model->whole[0].calls_from[i];
    if (model->thresh == 1 && !(model->troubles & (LOSSES | INFERRED_ENDS | EARLY_END | WINDOW)))
        assert_int_equal(named, 0);
    profile_deinit(&profile);
}

static void check_tree(const struct model *model, struct score *score, struct trace *trace,
                       struct narrowing *narrowing)
{
    struct call_tree tree;
    call_tree_init(&tree, trace, narrowing, (struct tree_shape){0}, NULL);
    uint64_t within = 0;
    uint64_t whole = 0;
    for (int i = 0; i < FUNCTIONS; i++) {
        within += model->within[i].self;
        whole += model->whole[i].self;
    }
    check(model, score, "a flame graph's width", call_tree_mark(&tree, 0, FIGURE_TOTAL),
          call_tree_node(&tree, 0)->ns, within, whole);
    call_tree_deinit(&tree);
}

static void try_case(unsigned number, struct score *score)
{
    struct model model = {.number = number, .window = ALL_TIME, .now = 1000, .writer = NOBODY};
    /* Each alone, and then any of them together. */
    model.troubles = number % 2 ? (unsigned)TROUBLES >> (1 + random_below(9)) : random_below(TROUBLES);
    if (model.troubles & THRESHOLD)
        model.thresh = random_below(3) * 150 + 1;
    else if (model.troubles & UNTIMED)
        model.untimed = 1 + random_below((1 << FUNCTIONS) - 1);
    if (model.troubles & WINDOW) {
        model.window.from = 1001 + 2 * random_below(1500);
        model.window.to = model.window.from + 2 * (uint64_t)random_below(1500);
    }
    model.builder = builder_create(CALLS_AS_GRAPH);
    run_model(&model);

    struct trace trace;
    struct narrowing *narrowing;
    assert_int_equal(trace_open_fd(&trace, dup(model.builder->writer.fd), "built", &(struct error){0}), 0);
    trace.expects_untimed = model.untimed && random_below(2);
    trace.info.thresh_ns = model.thresh;
    trace.end.loss_counters[LOSS_INFERRED] = model.troubles & INFERRED_ENDS;
    /* Then times can be given as ticks. */
    trace.info.clock = TRACE_CLOCK_CPU;
    AUTO_FREE char *from = string_format("%" PRIu64, model.window.from);
    AUTO_FREE char *to = string_format("%" PRIu64, model.window.to);
    assert_int_equal(narrowing_create(&trace, &(struct narrowing_request){.from = from, .to = to}, &narrowing,
                                      &(struct error){0}),
                     0);
    check_profile(&model, score, &trace, narrowing);
    check_callers(&model, score, &trace, narrowing);
    check_tree(&model, score, &trace, narrowing);
    narrowing_destroy(narrowing);
    trace_close(&trace);
    builder_destroy(model.builder);
}

TEST(no_figure_is_both_wrong_and_unmarked)
{
    struct score score = {0};
    for (unsigned i = 0; i < CASES * (getenv("THOROUGH") ? 30 : 1); i++)
        try_case(i, &score);
    print_message("%" PRIu64 " figures were exact, and %" PRIu64 " marked\n", score.exact, score.marked);
    assert_true(score.exact > score.marked / 4 && score.marked > score.exact / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_figure_is_both_wrong_and_unmarked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
