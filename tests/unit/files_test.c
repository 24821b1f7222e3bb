/* Cuts traces at random, and checks the cuts against the whole: alone, read together, and merged with others.
 */
#include "base/io.h"
#include "builder.h"
#include "random_recording.h"
#include "read/files/inputs.h"
#include "read/files/join_plan.h"
#include "read/files/runs.h"
#include "read/files/save.h"
#include "unit.h"

#include <fcntl.h>

#define MOST_FILES 24

static const char *const fixtures[] = {"1-budget",   "1-coroutines", "1-graph",
                                       "1-inferred", "1-system",     "2-untimed"};

struct file_set {
    int fds[MOST_FILES];
    size_t count;
};

static void add_file(struct file_set *files, int fd)
{
    assert_true(fd >= 0 && files->count < MOST_FILES);
    files->fds[files->count++] = fd;
}

static void close_files(struct file_set *files)
{
    while (files->count)
        close(files->fds[--files->count]);
}

static void open_files(struct trace *trace, const struct file_set *files)
{
    char names[MOST_FILES][32];
    char *paths[MOST_FILES];
    for (size_t i = 0; i < files->count; i++)
        snprintf(paths[i] = names[i], sizeof *names, "/dev/fd/%d", files->fds[i]);
    struct error error;
    if (inputs_open(trace, (struct path_list){paths, files->count}, &error) < 0)
        fail_msg("%s", error.text);
}

static int save_cut(struct trace *trace, struct time_range range, const struct id_map *threads)
{
    int fd = open_scratch_file();
    assert_int_equal(trace_save(trace, range, threads, fd, NULL), 0);
    return fd;
}

/* All that a view is told of an event. */
struct seen {
    uint64_t kind, flags, depth, function, parent, cpu, reasons, self_reasons, thread, tid, time, duration,
        self, suspended, other;
};

struct sighting {
    struct sink sink;
    ARRAY(struct seen) events;
    unsigned reasons;
};

static void take(struct sink *sink, const struct event *event)
{
    uint64_t other = event->kind == EVENT_RECORD ? hash_bytes(0, event->record.bytes + FTRAIL_COMMON_BYTES,
                                                              event->record.size - FTRAIL_COMMON_BYTES)
                                                 : event->lost;
    ARRAY_PUSH(((struct sighting *)sink)->events,
               (struct seen){event->kind, event->flags, event->depth, event->function, event->parent,
                             event->cpu, event->reasons, event->self_reasons,
                             event->task ? event->task->id : 0, event->task ? event->task->tid : 0,
                             event->time, event->duration, event->self, event->suspended, other});
}

static struct sighting sight(struct trace *trace, bool estimates)
{
    struct sighting sighting = {.sink = {take, .adds_up_time = estimates, .estimates_times = estimates}};
    sighting.reasons = replay(trace, ALL_TIME, &sighting.sink, NULL);
    assert_true(trace->source->first_damage == UINT64_MAX);
    return sighting;
}

/* Returns how many outlines the source has. Their identities are only compared with each other, and `longest`
 * is a bound. */
static size_t check_outlines(struct trace *trace)
{
    static struct outline_builder made;
    static struct series stated[OUTLINE_MAX_SERIES];
    size_t count = 0;
    for (uint32_t stream = 0; trace->source->operations->describe_piece && stream < trace->streams.count;
         stream++) {
        struct piece_reader *reader = trace->source->operations->open_stream(trace->source, stream);
        for (uint64_t number = trace->streams.items[stream].pieces; number-- > 0;) {
            struct piece_facts facts = piece_facts_of(trace, stream, number);
            struct stream_piece piece;
            struct outline_head head;
            reader->seek(reader, number);
            assert_true(reader->next(reader, &piece));
            assert_true(piece.first_record == facts.first_record && piece.records == facts.records);
            if (!cursor_left(&facts.outline))
                continue;
            count++;
            outline_of_columns(&made, piece.columns, piece.size);
            assert_true(outline_decode(facts.outline, &head, stated));
            assert_memory_equal(&head, &made.head, sizeof head);
            for (uint32_t i = 0; i < head.count; i++) {
                assert_in_range(stated[i].longest - made.series[i].longest, 0, 1);
                stated[i].longest = made.series[i].longest;
                stated[i].identity = made.series[i].identity;
                assert_memory_equal(&stated[i], &made.series[i], sizeof *stated);
            }
        }
        reader->destroy(reader);
    }
    return count;
}

static void expect_same(struct trace *whole, const struct file_set *files)
{
    struct trace joined;
    open_files(&joined, files);
    assert_int_equal(joined.records, whole->records);
    assert_int_equal(joined.lost, whole->lost);
    assert_int_equal(joined.missing, 0);
    check_outlines(&joined);
    assert_int_equal(joined.stack_count, whole->stack_count);
    assert_int_equal(joined.counts.count, whole->counts.count);
    assert_int_equal(joined.symbols.steps.all.count, whole->symbols.steps.all.count);
    assert_int_equal(joined.timeline.rate.ns_per_tick, whole->timeline.rate.ns_per_tick);
    assert_memory_equal(&joined.end, &whole->end, sizeof whole->end);
    struct sighting expected = sight(whole, true);
    struct sighting found = sight(&joined, true);
    for (size_t i = 0; i < min_u64(found.events.count, expected.events.count); i++)
        assert_memory_equal(&found.events.items[i], &expected.events.items[i], sizeof(struct seen));
    assert_int_equal(found.events.count, expected.events.count);
    assert_int_equal(found.reasons, expected.reasons);
    free(expected.events.items);
    free(found.events.items);
    trace_close(&joined);
}

/* At or next to the time of some record. */
static uint64_t random_time(const struct sighting *whole)
{
    uint64_t time;
    do
        time = whole->events.items[random_below((uint32_t)whole->events.count)].time;
    while (!time || time == UINT64_MAX);
    return time + random_below(3) - 1;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_cuts_by_thread(struct file_set *files, struct trace *trace, const struct sighting *whole,
                               struct time_range range)
{
    struct id_map halves[2] = {0};
    for (const struct seen *seen = whole->events.items; seen < whole->events.items + whole->events.count;
         seen++) {
        const uint32_t ids[] = {(uint32_t)seen->thread, thread_id_from_tid((uint32_t)seen->tid)};
        for (size_t i = 0; i < COUNT_OF(ids) && seen->thread; i++)
            if (!id_map_find(&halves[seen->tid % 2], ids[i]))
                id_map_add(&halves[seen->tid % 2], ids[i], 0);
    }
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        add_file(files, save_cut(trace, range, &halves[i]));
        id_map_deinit(&halves[i]);
    }
}

/* Replaces the files with one that holds the same. */
static void merge_files(struct file_set *files)
{
    struct trace joined;
    open_files(&joined, files);
    close_files(files);
    add_file(files, save_cut(&joined, ALL_TIME, NULL));
    trace_close(&joined);
}

/* The cuts cover the whole, in any order. Some overlap, some are by thread, and some are of other cuts. */
static void cut_and_rejoin(int fd)
{
    struct trace whole;
    open_files(&whole, &(struct file_set){{fd}, 1});
    struct sighting sighting = sight(&whole, false);
    uint64_t starts[7] = {0};
    size_t count = 2 + random_below(5);
    for (size_t i = 1; i < count; i++)
        starts[i] = random_time(&sighting);
    qsort(starts, count, sizeof *starts, compare_times);
    struct file_set files = {0};
    bool by_thread = random_below(3) == 0;
    for (size_t done = 0, first = random_below((uint32_t)count); done < count; done++) {
        size_t i = (first + done) % count;
        struct time_range range = {starts[i], starts[i + 1] - 1};
        struct time_range wider = {min_u64(range.from, random_time(&sighting)),
                                   max_u64(range.to, random_time(&sighting))};
        uint32_t how = random_below(8);
        if (how < 3 && by_thread) {
            add_cuts_by_thread(&files, &whole, &sighting, range);
        } else if (how == 3) {
            struct trace larger;
            AUTO_CLOSE int larger_fd = save_cut(&whole, wider, NULL);
            open_files(&larger, &(struct file_set){{larger_fd}, 1});
            add_file(&files, save_cut(&larger, range, NULL));
            trace_close(&larger);
        } else {
            add_file(&files, save_cut(&whole, how == 4 ? wider : range, NULL));
        }
        if (random_below(8) == 0)
            add_file(&files, dup(files.fds[0]));
        if (random_below(8) == 0 && !by_thread)
            merge_files(&files);
    }
    expect_same(&whole, &files);
    add_file(&files, dup(fd));
    expect_same(&whole, &files);
    close_files(&files);
    free(sighting.events.items);
    trace_close(&whole);
}

static const struct model_clock usual_clock = {"one", 2500, 0};

TEST(cuts_read_together_are_the_whole)
{
    for (int round = 0; round < (getenv("THOROUGH") ? 3000 : 100); round++) {
        AUTO_CLOSE int fd = make_recording(usual_clock, round % 2);
        cut_and_rejoin(fd);
    }
}

TEST(so_are_cuts_of_real_recordings)
{
    for (size_t round = 0; round < COUNT_OF(fixtures) * (getenv("THOROUGH") ? 100 : 4); round++) {
        AUTO_FREE char *path =
            string_format(KERNEL_SAMPLES "/../format-%s.trail", fixtures[round % COUNT_OF(fixtures)]);
        AUTO_CLOSE int fd = open(path, O_RDONLY);
        cut_and_rejoin(fd);
    }
}

/* One of the files that share out the whole's pieces, as a recorder that rotates its output would write them.
 */
static int save_share(struct trace *whole, uint64_t share, uint64_t shares)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    struct {
        struct file_identity head;
        struct file_extent extents[BUILDER_CPUS];
    } identity = {.head.recording = 7};
    for (uint16_t cpu = 0; cpu < BUILDER_CPUS; cpu++) {
        uint64_t pieces = whole->streams.items[cpu].pieces;
        uint64_t first = piece_facts_of(whole, cpu, pieces * share / shares).first_record;
        identity.extents[cpu] = (struct file_extent){first, .stream = cpu};
        struct piece_reader *reader = whole->source->operations->open_stream(whole->source, cpu);
        reader->seek(reader, pieces * share / shares);
        struct stream_piece piece;
        for (uint64_t i = pieces * share / shares;
             i < pieces * (share + 1) / shares && reader->next(reader, &piece); i++) {
            struct chunk_header header = {.type = CHUNK_RECORDS,
                                          .stream = cpu,
                                          .first_record = piece.first_record - first,
                                          .records = piece.records};
            if (piece.size > sizeof(struct column_sizes))
                chunk_write(&builder->writer, header, piece.columns, piece.size);
        }
        reader->destroy(reader);
    }
    chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_IDENTITY}, &identity, sizeof identity);
    chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_CLOCK}, whole->timeline.points.items,
                2 * sizeof(struct clock_point));
    chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_END}, &whole->end, sizeof whole->end);
    int fd = dup(builder->writer.fd);
    builder_destroy(builder);
    return fd;
}

TEST(files_that_meet_between_pieces_pass_through_unchanged)
{
    struct trace whole;
    struct trace joined;
    AUTO_CLOSE int fd = make_recording(usual_clock, false);
    open_files(&whole, &(struct file_set){{fd}, 1});
    struct file_set files = {0};
    for (uint64_t share = 0; share < 4; share++)
        add_file(&files, save_share(&whole, share, 4));
    expect_same(&whole, &files);
    open_files(&joined, &files);
    for (uint32_t cpu = 0; cpu < BUILDER_CPUS; cpu++) {
        struct joined_stream stream;
        joined_stream_init(&stream, joined.parts.items, joined.parts.count, cpu);
        assert_true(stream.pieces.count > 10 && stream.splices.count == 0);
        joined_stream_deinit(&stream);
    }
    close_files(&files);
    trace_close(&whole);
    trace_close(&joined);
}

static bool is_true_end(const struct seen *seen)
{
    return (seen->kind == EVENT_EXIT || seen->kind == EVENT_CALL) && !(seen->flags & EVENT_INEXACT);
}

static uint64_t end_of(const struct seen *seen)
{
    return seen->time + (seen->kind == EVENT_CALL ? seen->duration : 0);
}

/* The next call of this tid with a true end in the range, or NULL. */
static const struct seen *next_end(const struct sighting *sighting, size_t *at, uint64_t tid,
                                   struct time_range range)
{
    while (*at < sighting->events.count) {
        const struct seen *seen = &sighting->events.items[(*at)++];
        if (is_true_end(seen) && seen->tid == tid && end_of(seen) >= range.from && end_of(seen) <= range.to)
            return seen;
    }
    return NULL;
}

TEST(a_cut_has_each_call_that_ends_in_it_and_no_losses)
{
    for (int round = 0; round < 50; round++) {
        struct trace whole;
        struct trace cut;
        AUTO_CLOSE int fd = make_recording(usual_clock, false);
        open_files(&whole, &(struct file_set){{fd}, 1});
        struct sighting all = sight(&whole, false);
        struct time_range range = {random_time(&all), UINT64_MAX};
        range.to = max_u64(range.from, random_time(&all));
        struct id_map second = {0};
        id_map_add(&second, 2, 0);
        AUTO_CLOSE int cut_fd = save_cut(&whole, range, round % 2 ? &second : NULL);
        open_files(&cut, &(struct file_set){{cut_fd}, 1});
        struct sighting part = sight(&cut, false);
        assert_int_equal(cut.lost, 0);
        assert_false(part.reasons & REASON_LOST);
        for (uint64_t tid = 1; tid <= THREADS; tid++) {
            size_t in_whole = round % 2 && tid != 2 ? all.events.count : 0;
            size_t in_cut = 0;
            for (const struct seen *expected; (expected = next_end(&all, &in_whole, tid, range));) {
                const struct seen *found = next_end(&part, &in_cut, tid, ALL_TIME);
                assert_non_null(found);
                assert_true(found->function == expected->function && found->depth == expected->depth &&
                            found->duration == expected->duration && end_of(found) == end_of(expected));
            }
            assert_null(next_end(&part, &in_cut, tid, ALL_TIME));
        }
        id_map_deinit(&second);
        free(all.events.items);
        free(part.events.items);
        trace_close(&whole);
        trace_close(&cut);
    }
}

TEST(a_missing_cut_counts_as_lost)
{
    for (int round = 0; round < 30; round++) {
        struct trace whole;
        struct trace joined;
        AUTO_CLOSE int fd = make_recording(usual_clock, false);
        open_files(&whole, &(struct file_set){{fd}, 1});
        struct sighting all = sight(&whole, false);
        uint64_t from = all.events.items[all.events.count / 4].time + random_below(999);
        struct file_set files = {0};
        add_file(&files, save_cut(&whole, (struct time_range){from + 5000, UINT64_MAX}, NULL));
        if (round % 2)
            add_cuts_by_thread(&files, &whole, &all, (struct time_range){0, from});
        else
            add_file(&files, save_cut(&whole, (struct time_range){0, from}, NULL));
        open_files(&joined, &files);
        assert_in_range(joined.missing, 1, RECORDS);
        assert_int_equal(joined.lost, joined.missing);
        assert_int_equal(joined.records + joined.lost, whole.records);
        struct sighting part = sight(&joined, false);
        uint64_t shown = 0;
        for (size_t i = 0; i < part.events.count; i++)
            shown += part.events.items[i].kind == EVENT_LOST ? part.events.items[i].other : 0;
        assert_int_equal(shown, joined.lost);
        assert_true(part.reasons & REASON_LOST);
        free(all.events.items);
        free(part.events.items);
        close_files(&files);
        trace_close(&whole);
        trace_close(&joined);
    }
}

static uint64_t unix_ns(struct trace *trace, uint64_t ticks)
{
    return timeline_ns(&trace->timeline, ticks) + (uint64_t)trace->host.to_unix_ns;
}

static void expect_within(struct trace *merged, const struct sighting *all, int fd, uint64_t slack_ns)
{
    struct trace alone;
    open_files(&alone, &(struct file_set){{fd}, 1});
    struct sighting own = sight(&alone, false);
    size_t recording = 0;
    while (strcmp(merged->recordings.items[recording].head.host, alone.host.name) != 0)
        recording++;
    for (uint64_t tid = 1; tid <= THREADS; tid++) {
        uint64_t new_tid = tid + merged->recordings.items[recording].head.pid_offset;
        size_t in_own = 0;
        size_t in_all = 0;
        for (const struct seen *expected; (expected = next_end(&own, &in_own, tid, ALL_TIME));) {
            const struct seen *found = next_end(all, &in_all, new_tid, ALL_TIME);
            assert_non_null(found);
            assert_true(found->function == expected->function && found->depth == expected->depth &&
                        found->flags == expected->flags);
            assert_in_range(timeline_duration(&merged->timeline, found->duration) + slack_ns -
                                timeline_duration(&alone.timeline, expected->duration),
                            0, 2 * slack_ns);
            assert_in_range(unix_ns(merged, end_of(found)) + slack_ns - unix_ns(&alone, end_of(expected)), 0,
                            2 * slack_ns);
        }
        assert_null(next_end(all, &in_all, new_tid, ALL_TIME));
    }
    free(own.events.items);
    trace_close(&alone);
}

/* All three have the same ids for everything. In odd rounds, one has a tick of 40 ns. */
TEST(merged_recordings_keep_their_calls_and_their_wall_clock)
{
    size_t outlines = 0;
    for (int round = 0; round < 10; round++) {
        const struct model_clock clocks[] = {{"one", 2500, 7 * NS_PER_S},
                                             {"two", 1000, 7 * NS_PER_S - 3000},
                                             {"three", round % 2 ? 25 : 3700, 7 * NS_PER_S + 2000}};
        struct file_set files = {0};
        for (size_t i = 0; i < COUNT_OF(clocks); i++)
            add_file(&files, make_recording(clocks[i], false));
        /* A merged file can be merged again. */
        struct file_set inputs = {{dup(files.fds[0]), dup(files.fds[1])}, 2};
        if (round % 4 > 1)
            merge_files(&inputs);
        add_file(&inputs, dup(files.fds[2]));
        struct trace merged;
        open_files(&merged, &inputs);
        struct sighting all = sight(&merged, false);
        assert_int_equal(merged.symbols.modules.count, 1);
        outlines += check_outlines(&merged);
        for (size_t i = 0; i < files.count; i++)
            expect_within(&merged, &all, files.fds[i], round % 2 ? 82 : 3);
        merge_files(&inputs);
        expect_same(&merged, &inputs);
        cut_and_rejoin(inputs.fds[0]);
        free(all.events.items);
        trace_close(&merged);
        close_files(&inputs);
        close_files(&files);
    }
    assert_true(outlines > 100);
}

TEST(hundreds_of_recordings_with_the_same_pids_are_kept_apart)
{
    enum {
        COUNT = 220
    };
    int fds[COUNT];
    char *paths[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        AUTO_FREE char *host = string_format("host%zu", i);
        fds[i] = make_recording((struct model_clock){host, 1000, 0}, false);
        paths[i] = string_format("/dev/fd/%d", fds[i]);
    }
    struct trace merged;
    assert_int_equal(inputs_open(&merged, (struct path_list){paths, COUNT}, &(struct error){0}), 0);
    struct sighting all = sight(&merged, false);
    struct id_map tids = {0};
    for (const struct seen *seen = all.events.items; seen < all.events.items + all.events.count; seen++)
        if (!id_map_find(&tids, (uint32_t)seen->tid))
            id_map_add(&tids, (uint32_t)seen->tid, 0);
    assert_int_equal(tids.count, COUNT * THREADS);
    id_map_deinit(&tids);
    free(all.events.items);
    trace_close(&merged);
    for (size_t i = 0; i < COUNT; i++) {
        close(fds[i]);
        free(paths[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuts_read_together_are_the_whole),
        cmocka_unit_test(so_are_cuts_of_real_recordings),
        cmocka_unit_test(files_that_meet_between_pieces_pass_through_unchanged),
        cmocka_unit_test(a_cut_has_each_call_that_ends_in_it_and_no_losses),
        cmocka_unit_test(a_missing_cut_counts_as_lost),
        cmocka_unit_test(merged_recordings_keep_their_calls_and_their_wall_clock),
        cmocka_unit_test(hundreds_of_recordings_with_the_same_pids_are_kept_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
