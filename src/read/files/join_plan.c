/*
 * The pieces of all parts are laid along the stream's positions, and those that overlap form a *cluster*.
 * Nearly every cluster is one piece, or copies of one, and that passes through as it is. Any other is
 * spliced.
 *
 *     part 1   [  a  ][  b  ][ c]
 *     part 2          [ b][  c  ][  d  ]
 *     joined   [  a  ][ spliced ][  d  ]
 */
#include "read/files/join_plan.h"

#include "format/outline.h"
#include "read/files/runs.h"

#include <string.h>

/* No recording gets so far. It keeps the sums of a damaged file's numbers from wrapping. */
#define POSITION_LIMIT (UINT64_C(1) << 62)

struct laid_piece {
    uint64_t first; /* positions */
    uint64_t end;
    /* The same, with a record more on each side whose neighbours the piece must be spliced with. */
    uint64_t reach_first;
    uint64_t reach_end;
    uint64_t number;
    uint32_t part;
    bool is_edge; /* its part lacks the records before or after it, so it may differ from a piece of equal
                     range */
};

struct join_planner {
    struct joined_stream *joined;
    struct trace *const *parts;
    uint32_t stream;
    struct join_point at;
    ARRAY(struct laid_piece) candidates;
};

static uint64_t pieces_in(const struct trace *part, uint32_t stream)
{
    return stream < part->streams.count ? part->streams.items[stream].pieces : 0;
}

static void add_candidates(struct join_planner *planner, uint32_t part)
{
    const struct trace *trace = planner->parts[part];
    struct file_extent extent = trace_extent(trace, planner->stream);
    for (uint64_t number = 0; number < pieces_in(trace, planner->stream); number++) {
        struct piece_facts facts = piece_facts_of(trace, planner->stream, number);
        uint64_t first = min_u64(extent.first + facts.first_record, POSITION_LIMIT);
        struct laid_piece *before = number ? &planner->candidates.items[planner->candidates.count - 1] : NULL;
        bool follows = before && before->end == first;
        if (before && !follows)
            before->is_edge = true;
        /* Records that are not counted lie between two positions, where either neighbour may have them too.
         */
        bool reaches_back = !facts.records || (!follows && (extent.flags & EXTENT_IS_CUT));
        ARRAY_PUSH(planner->candidates,
                   (struct laid_piece){first, first + facts.records, excess_over(first, reaches_back),
                                       first + max_u64(facts.records, 1), number, part,
                                       !follows || number + 1 == pieces_in(trace, planner->stream)});
    }
}

static int compare_candidates(const void *a, const void *b)
{
    const struct laid_piece *first = a;
    const struct laid_piece *second = b;
    if (first->reach_first != second->reach_first)
        return first->reach_first < second->reach_first ? -1 : 1;
    if (first->part != second->part)
        return first->part < second->part ? -1 : 1;
    return (first->number > second->number) - (first->number < second->number);
}

static int compare_by_part(const void *a, const void *b)
{
    const struct laid_piece *first = a;
    const struct laid_piece *second = b;
    if (first->part != second->part)
        return first->part < second->part ? -1 : 1;
    return (first->number > second->number) - (first->number < second->number);
}

static int compare_inputs(const void *a, const void *b)
{
    uint64_t first = ((const struct splice_input *)a)->first;
    uint64_t second = ((const struct splice_input *)b)->first;
    return (first > second) - (first < second);
}

static void pass_through(struct join_planner *planner, const struct laid_piece *candidate)
{
    struct join_point *at = &planner->at;
    if (candidate->first < at->position)
        return;
    struct piece_facts facts =
        piece_facts_of(planner->parts[candidate->part], planner->stream, candidate->number);
    facts.first_record = at->number + (candidate->first - at->position);
    ARRAY_PUSH(planner->joined->pieces,
               (struct joined_piece){facts, false, candidate->part, candidate->number});
    *at = (struct join_point){candidate->end, facts.first_record + facts.records,
                              candidate->first > at->position ? candidate->first : at->whole_from};
}

/* Runs the splice once, to learn what its pieces are. */
static void add_splice(struct join_planner *planner, struct splice_plan plan)
{
    struct joined_stream *joined = planner->joined;
    plan.stream = planner->stream;
    plan.start = planner->at;
    if (plan.inputs.count)
        qsort(plan.inputs.items, plan.inputs.count, sizeof *plan.inputs.items, compare_inputs);
    AUTO_FREE struct outline_builder *builder = allocate_zeroed(1, sizeof *builder);
    struct piece_reader *reader = splice_open(&plan);
    uint64_t number = 0;
    for (struct stream_piece piece; reader->next(reader, &piece); number++) {
        struct cursor outline = outline_of_columns(builder, piece.columns, piece.size);
        size_t size = cursor_left(&outline);
        outline = cursor_over(memcpy(allocate_zeroed(size, 1), outline.at, size), size);
        ARRAY_PUSH(joined->pieces, (struct joined_piece){{piece.first_record, piece.records, outline},
                                                         true,
                                                         (uint32_t)joined->splices.count,
                                                         number});
    }
    planner->at = splice_reached(reader);
    reader->destroy(reader);
    joined->longest_splice = max_u64(joined->longest_splice, number);
    ARRAY_PUSH(joined->splices, plan);
}

static bool are_copies(const struct laid_piece *cluster, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (cluster[i].is_edge || cluster[i].first != cluster->first || cluster[i].end != cluster->end ||
            cluster[i].first == cluster[i].end)
            return false;
    return true;
}

static void add_cluster(struct join_planner *planner, struct laid_piece *cluster, size_t count)
{
    qsort(cluster, count, sizeof *cluster, compare_by_part);
    if (cluster->part == cluster[count - 1].part || are_copies(cluster, count)) {
        for (size_t i = 0; i < count && cluster[i].part == cluster->part; i++)
            pass_through(planner, &cluster[i]);
        return;
    }
    struct splice_plan plan = {0};
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && cluster[last + 1].part == cluster[first].part)
            last++;
        ARRAY_PUSH(plan.inputs,
                   (struct splice_input){planner->parts[cluster[first].part], cluster[first].number,
                                         cluster[last].number - cluster[first].number + 1,
                                         cluster[first].first, cluster[last].end});
        plan.end = max_u64(plan.end, cluster[last].end);
    }
    add_splice(planner, plan);
}

static void plan_dense(struct join_planner *planner, size_t parts)
{
    for (uint32_t part = 0; part < parts; part++)
        add_candidates(planner, part);
    struct laid_piece *candidates = planner->candidates.items;
    size_t count = planner->candidates.count;
    if (count)
        qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (uint64_t reach = candidates[first].reach_end; end < count && candidates[end].reach_first < reach;
             end++)
            reach = max_u64(reach, candidates[end].reach_end);
        add_cluster(planner, candidates + first, end - first);
    }
    free(candidates);
    if (planner->at.position < planner->joined->extent.end)
        add_splice(planner, (struct splice_plan){.end = planner->joined->extent.end});
}

void joined_stream_init(struct joined_stream *joined, struct trace *const *parts, size_t count,
                        uint32_t stream)
{
    *joined = (struct joined_stream){.extent = {.first = UINT64_MAX, .stream = stream}};
    struct splice_plan whole = {.inputs = {allocate_zeroed(count, sizeof(struct splice_input)), 0, count}};
    for (size_t i = 0; i < count; i++) {
        struct file_extent extent = trace_extent(parts[i], stream);
        joined->extent.flags |= extent.flags;
        ARRAY_PUSH(whole.inputs,
                   (struct splice_input){parts[i], 0, pieces_in(parts[i], stream), extent.first, extent.end});
    }
    qsort(whole.inputs.items, count, sizeof *whole.inputs.items, compare_inputs);
    joined->extent.first = joined->extent.end = whole.inputs.items[0].first;
    for (size_t i = 0; i < count; i++) {
        joined->missing += excess_over(whole.inputs.items[i].first, joined->extent.end);
        joined->extent.end = max_u64(joined->extent.end, whole.inputs.items[i].end);
    }
    struct join_planner planner = {joined, parts, stream,
                                   .at = {joined->extent.first, 0, joined->extent.first}};
    /* The positions in a sparse stream's piece are known only once it is read. */
    whole.is_sparse = joined->extent.flags & EXTENT_IS_SPARSE;
    whole.end = joined->extent.end;
    if (whole.is_sparse) {
        add_splice(&planner, whole);
    } else {
        free(whole.inputs.items);
        plan_dense(&planner, count);
    }
}

void joined_stream_deinit(struct joined_stream *joined)
{
    for (size_t i = 0; i < joined->pieces.count; i++)
        if (joined->pieces.items[i].is_spliced)
            free((void *)joined->pieces.items[i].facts.outline.at);
    for (size_t i = 0; i < joined->splices.count; i++)
        free(joined->splices.items[i].inputs.items);
    free(joined->pieces.items);
    free(joined->splices.items);
}
