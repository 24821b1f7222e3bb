#include "cli/why/main_path.h"

#include "analysis/call_tree.h"
#include "read/files/inputs.h"
#include "read/time_choice.h"
#include "views/why/words.h"

#define MAIN_SHARE 0.7

static uint32_t largest_child(const struct call_tree *tree, uint32_t node)
{
    uint32_t best = call_tree_node(tree, node)->first_child;
    for (uint32_t child = best; child; child = call_tree_node(tree, child)->next)
        best = call_tree_node(tree, child)->ns > call_tree_node(tree, best)->ns ? child : best;
    return best;
}

static char *describe(const struct call_tree *tree, const struct why_snapshot *snapshot)
{
    struct paths paths;
    paths_init(&paths);
    uint32_t path = 0;
    uint64_t ns = 0;
    for (uint32_t node = largest_child(tree, 0);
         node && (double)call_tree_node(tree, node)->ns >= MAIN_SHARE * (double)snapshot->ns;
         node = largest_child(tree, node)) {
        const char *name = call_tree_name(tree, node);
        if (path || strcmp(name, snapshot->subject) == 0)
            path = paths_callee(&paths, path, paths_name_number(&paths, name));
        ns = min_u64(call_tree_node(tree, node)->ns, snapshot->ns);
    }
    AUTO_FREE char *words = path_words(&paths, path, 0);
    paths_deinit(&paths);
    return path ? string_format("spent %.0f%% in %s", 100 * (double)ns / (double)snapshot->ns, words) : NULL;
}

/* A snapshot ends with its slow call. */
char *main_path_of(const struct why_snapshot *snapshot)
{
    struct trace trace;
    struct error error;
    if (inputs_open(&trace, (struct path_list){&snapshot->path, 1}, &error) < 0)
        return NULL;
    trace.keeps_overhead = true;
    uint64_t start = excess_over(replay_last_time(&trace), ns_to_ticks(trace.timeline.rate, snapshot->ns));
    struct timestamp_text from = timestamp_text(&trace, max_u64(start, replay_first_time(&trace)));
    AUTO_FREE char *thread = string_format("%u\n", snapshot->tid);
    struct narrowing *narrowing;
    char *text = NULL;
    if (narrowing_create(&trace, &(struct narrowing_request){.threads = thread, .from = from.text},
                         &narrowing, &error) == 0) {
        struct call_tree tree;
        call_tree_init(&tree, &trace, narrowing, (struct tree_shape){.recursion = RECURSION_FLATTENED}, NULL);
        text = describe(&tree, snapshot);
        call_tree_deinit(&tree);
        narrowing_destroy(narrowing);
    }
    trace_close(&trace);
    return text;
}
