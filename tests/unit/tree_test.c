/* Call trees against a model: random recursive programs, with few nodes to spare. A tick is a nanosecond. */
#include "analysis/tree_profile.h"
#include "builder.h"
#include "read/trail_file.h"
#include "unit.h"

#include <unistd.h>

#define FUNCTIONS 5
#define DEEPEST 12

struct path_figures {
    uint64_t values[SUMMED_FIGURES];
    uint64_t recursive_calls;
};

/* Each function's name is one letter, so a path is a word. */
struct tree_model {
    struct builder *builder;
    enum recursion recursion;
    bool has_entries; /* otherwise only exits name the calls, as under a threshold */
    uint64_t now;
    uint32_t runs;
    uint64_t whole;
    struct name_table paths;
    ARRAY(struct path_figures) figures;
    struct trace trace;
    struct narrowing *narrowing;
};

static void start_run(struct tree_model *model, uint32_t depth)
{
    add_run(model->builder, 0,
            (struct sync_payload){
                .time = model->now, .thread = 1, .depth = depth, .run = model->runs++, .name = "app"});
}

static struct tree_model begin(enum recursion recursion, bool has_entries)
{
    struct tree_model model = {builder_create(CALLS_AS_GRAPH), recursion, has_entries, .now = 1000};
    start_run(&model, 0);
    return model;
}

static struct path_figures *figures_of(struct tree_model *model, const char *path, size_t length)
{
    uint32_t number = name_table_number(&model->paths, (struct span){path, length});
    return ARRAY_AT(model->figures, number);
}

static void spend(struct tree_model *model, const char *path, uint64_t ns)
{
    model->now += ns;
    model->whole += ns;
    figures_of(model, path, strlen(path))->values[FIGURE_SELF] += ns;
    for (size_t length = 1; length <= strlen(path); length++)
        figures_of(model, path, length)->values[FIGURE_TOTAL] += ns;
}

static void add_random_call(struct tree_model *model, const char *caller, char function, uint32_t depth)
{
    char name[] = {function, '\0'};
    const char *same = strrchr(caller, function);
    bool is_recursive = same && model->recursion && (model->recursion == RECURSION_FLATTENED || !same[1]);
    AUTO_FREE char *path =
        string_format("%.*s%s", (int)(is_recursive ? (size_t)(same - caller) : strlen(caller)), caller, name);
    figures_of(model, path, strlen(path))->values[FIGURE_CALLS]++;
    figures_of(model, path, strlen(path))->recursive_calls += is_recursive;
    uint64_t entered = model->now;
    if (model->has_entries)
        add_entry(model->builder, entered, name);
    spend(model, path, 1 + random_below(50));
    for (uint32_t callees = depth < DEEPEST ? random_below(4) : 0; callees; callees--)
        add_random_call(model, path, (char)('a' + random_below(FUNCTIONS)), depth + 1);
    if (model->has_entries)
        add_exit(model->builder, model->now);
    else
        add_wide(model->builder, model->now, WIDE_SLOW_CALL, name, span_make(model->now - entered, depth));
}

static void add_random_calls(struct tree_model *model, unsigned count)
{
    while (count--) {
        start_run(model, 0);
        add_random_call(model, "", (char)('a' + random_below(2)), 0);
    }
}

static void read_tree(struct tree_model *model, size_t most_nodes, struct call_tree *tree)
{
    struct error error;
    builder_finish(model->builder);
    assert_int_equal(trace_open_fd(&model->trace, dup(model->builder->writer.fd), "test", &error), 0);
    assert_int_equal(
        narrowing_create(&model->trace, &(struct narrowing_request){0}, &model->narrowing, &error), 0);
    struct tree_shape shape = {model->recursion, .most_nodes = most_nodes};
    call_tree_init(tree, &model->trace, model->narrowing, shape, NULL);
}

static void finish(struct tree_model *model, struct call_tree *tree)
{
    call_tree_deinit(tree);
    narrowing_destroy(model->narrowing);
    trace_close(&model->trace);
    builder_destroy(model->builder);
    name_table_deinit(&model->paths);
    free(model->figures.items);
}

/* Every row's parts add up, and its figures are the model's, or no more than those if they are marked.
 * Returns how many rows are marked. */
static size_t check_rows(struct tree_model *model, const struct tree_profile *profile)
{
    char path[DEEPEST + 2];
    size_t marked = 0;
    assert_int_equal(profile->rows.items[0].values[FIGURE_TOTAL], model->whole);
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct tree_row *row = &profile->rows.items[i];
        uint64_t parts = row->values[FIGURE_SELF] + row->folded;
        for (size_t j = i + 1; j < profile->rows.count && profile->rows.items[j].depth > row->depth; j++)
            if (profile->rows.items[j].depth == row->depth + 1)
                parts += profile->rows.items[j].values[FIGURE_TOTAL];
        assert_int_equal(parts, row->values[FIGURE_TOTAL]);
        if (!i)
            continue;
        path[row->depth - 1] = row->name[0];
        struct path_figures truth = *figures_of(model, path, row->depth);
        for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++) {
            if (row->marks[figure].reasons & REASON_PRUNED)
                assert_true(row->values[figure] <= truth.values[figure]);
            else
                assert_int_equal(row->values[figure], truth.values[figure]);
        }
        if (row->marks[FIGURE_CALLS].reasons & REASON_PRUNED)
            marked++;
        else
            assert_int_equal(row->recursive_calls, truth.recursive_calls);
    }
    return marked;
}

static void try_program(enum recursion recursion, bool has_entries, size_t most_nodes)
{
    struct tree_model model = begin(recursion, has_entries);
    add_random_calls(&model, 30);
    size_t paths = model.paths.names.count;
    struct call_tree tree;
    read_tree(&model, most_nodes, &tree);
    assert_true(!most_nodes ||
                (tree.nodes.was_pruned && tree.nodes.all.count <= most_nodes + 2 * (size_t)DEEPEST));
    const struct tree_folding foldings[] = {{0, TREE_MOST_ROWS}, {WHOLE_SHARE / 100, TREE_MOST_ROWS}, {0, 7}};
    for (size_t i = 0; i < COUNT_OF(foldings); i++) {
        struct tree_profile profile;
        tree_profile_init(&profile, &tree, foldings[i]);
        size_t marked = check_rows(&model, &profile);
        assert_true(profile.rows.count > 1 && profile.rows.count <= foldings[i].most_rows);
        if (!most_nodes)
            assert_true(!marked && (i || profile.rows.count == paths + 1));
        tree_profile_deinit(&profile);
    }
    finish(&model, &tree);
}

TEST(every_path_has_its_own_figures)
{
    try_program(RECURSION_KEPT, true, 0);
    try_program(RECURSION_DIRECT, true, 0);
    try_program(RECURSION_FLATTENED, true, 0);
    try_program(RECURSION_KEPT, false, 0);
    try_program(RECURSION_DIRECT, false, 0);
}

TEST(a_pruned_tree_is_exact_or_says_so)
{
    for (size_t most_nodes = 100; most_nodes < 1000; most_nodes += 200) {
        try_program(RECURSION_KEPT, true, most_nodes);
        try_program(RECURSION_DIRECT, true, most_nodes);
        try_program(RECURSION_KEPT, false, most_nodes);
        try_program(RECURSION_DIRECT, false, most_nodes);
    }
    try_program(RECURSION_FLATTENED, true, 80);
}

/* Between two prunings it has far less time than the paths that have gathered theirs from the start. */
TEST(a_path_that_grows_hot_late_is_kept)
{
    struct tree_model model = begin(RECURSION_DIRECT, true);
    add_random_calls(&model, 100);
    for (int i = 0; i < 100; i++) {
        add_random_calls(&model, 1);
        add_entry(model.builder, model.now, "z");
        spend(&model, "z", 5000);
        add_exit(model.builder, model.now);
    }
    struct call_tree tree;
    read_tree(&model, 200, &tree);
    uint64_t kept = 0;
    for (uint32_t child = call_tree_node(&tree, 0)->first_child; child;
         child = call_tree_node(&tree, child)->next)
        kept += strcmp(call_tree_name(&tree, child), "z") == 0 ? call_tree_node(&tree, child)->ns : 0;
    assert_in_range(kept, 100 * 5000 * 3 / 4, 100 * 5000);
    finish(&model, &tree);
}

/* Calls `functions` in turn, each inside the last, with a nanosecond in each. */
static void add_chain(struct tree_model *model, const char *functions, uint32_t depth)
{
    for (uint32_t i = 0; i < 2 * depth; i++) {
        if (i < depth)
            add_entry(model->builder, model->now++, (char[]){functions[i % strlen(functions)], '\0'});
        else
            add_exit(model->builder, model->now);
    }
}

static struct tree_row last_row_of_chain(enum recursion recursion, const char *functions, uint32_t depth)
{
    struct tree_model model = begin(recursion, true);
    add_chain(&model, functions, depth);
    struct call_tree tree;
    struct tree_profile profile;
    read_tree(&model, 0, &tree);
    tree_profile_init(&profile, &tree, (struct tree_folding){0, TREE_MOST_ROWS});
    struct tree_row row = profile.rows.items[profile.rows.count - 1];
    assert_int_equal(profile.rows.items[0].values[FIGURE_TOTAL], depth);
    assert_int_equal(profile.has_other_paths, row.folded != 0);
    tree_profile_deinit(&profile);
    finish(&model, &tree);
    return row;
}

TEST(a_deep_stack_loses_no_time)
{
    struct tree_row row = last_row_of_chain(RECURSION_DIRECT, "a", 1000);
    assert_true(row.depth == 1 && row.values[FIGURE_CALLS] == 1000 && row.recursive_calls == 999);
    row = last_row_of_chain(RECURSION_FLATTENED, "ab", 1000);
    assert_true(row.depth == 2 && row.values[FIGURE_CALLS] == 500 && row.values[FIGURE_SELF] == 500);
    row = last_row_of_chain(RECURSION_DIRECT, "ab", 1000);
    assert_int_equal(row.depth, CALL_TREE_MAX_DEPTH);
    assert_int_equal(row.values[FIGURE_SELF], 1);
    assert_int_equal(row.folded, 1000 - CALL_TREE_MAX_DEPTH);
}

TEST(missing_callers_share_one_node)
{
    struct tree_model model = {builder_create(CALLS_AS_GRAPH), RECURSION_DIRECT, .now = 1000};
    start_run(&model, 100000);
    add_entry(model.builder, 1000, "a");
    add_exit(model.builder, 1500);
    struct call_tree tree;
    struct tree_profile profile;
    read_tree(&model, 0, &tree);
    tree_profile_init(&profile, &tree, (struct tree_folding){0, TREE_MOST_ROWS});
    assert_int_equal(profile.rows.count, 3);
    assert_string_equal(profile.rows.items[1].name, "<unknown>");
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        assert_true(profile.rows.items[1].marks[figure].reasons & REASON_PARTIAL);
    assert_int_equal(profile.rows.items[2].values[FIGURE_TOTAL], 500);
    tree_profile_deinit(&profile);
    finish(&model, &tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_has_its_own_figures),
        cmocka_unit_test(a_pruned_tree_is_exact_or_says_so),
        cmocka_unit_test(a_path_that_grows_hot_late_is_kept),
        cmocka_unit_test(a_deep_stack_loses_no_time),
        cmocka_unit_test(missing_callers_share_one_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
