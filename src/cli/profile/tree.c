/* "ftrail profile --tree". */
#include "cli/profile/request.h"
#include "cli/share.h"
#include "cli/terminal.h"
#include "views/tables/results.h"

#define ONE_PERCENT (WHOLE_SHARE / 100)

void profile_choose_folding(struct profile_request *request)
{
    if (!request->shape.recursion)
        request->shape.recursion = RECURSION_DIRECT;
    /* --only picks its rows from the table, so that must have the small ones too. */
    bool has_count = request->rows && !request->only;
    request->folding = (struct tree_folding){
        .min_share = request->rows || request->only ? 0 : ONE_PERCENT,
        .most_rows = has_count ? min_u64(request->rows, TREE_MOST_ROWS) : TREE_MOST_ROWS,
    };
    if (request->min_share)
        request->folding.min_share = min_share_of(request->reading.command, request->min_share);
}

int profile_read_tree(struct profile_request *request, struct trace *trace, struct narrowing *narrowing,
                      struct tree_folding folding, struct tree_profile *profile, struct error *error)
{
    int result = trace_require_timed_calls(trace, error);
    if (result < 0)
        return result;
    struct call_tree tree;
    call_tree_init(&tree, trace, narrowing, request->shape, progress_of_reading);
    tree_profile_init(profile, &tree, folding);
    if (tree.lacks_spans)
        profile_add_note(request, string_copy(TREE_LACKS_SPANS));
    call_tree_deinit(&tree);
    return 0;
}

void profile_note_cut(struct profile_request *request, bool is_cut)
{
    if (is_cut && request->folding.most_rows != request->rows)
        profile_add_note(request, string_format("only the %d largest paths were taken; to see smaller ones, "
                                                "narrow the trace with --function",
                                                TREE_MOST_ROWS));
}

int profile_tabulate_tree(struct profile_request *request, struct table *table, struct error *error)
{
    struct tree_profile profile;
    int result = profile_read_tree(request, &request->reading.trace, request->reading.narrowing,
                                   request->folding, &profile, error);
    if (result < 0)
        return result;
    tree_profile_tabulate(&profile, table);
    request->has_overhead = profile.reasons & REASON_OVERHEAD;
    profile_note_cut(request, profile.is_cut);
    if (profile.has_other_paths)
        profile_add_note(request, string_format("Folded includes paths that were too many to keep apart, or "
                                                "over %d functions long",
                                                CALL_TREE_MAX_DEPTH));
    if (profile.has_cycles && request->style == TABLE_FOR_PEOPLE)
        profile_add_note(request, string_copy("some functions call each other in a cycle; with --flatten, "
                                              "each is on a path only once"));
    tree_profile_deinit(&profile);
    return 0;
}
