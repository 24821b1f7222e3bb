/* Every answer that comes through the index must be that of a plain pass, whatever state the index is in. */
#include "analysis/durations.h"
#include "analysis/profile.h"
#include "base/io.h"
#include "format/chunk_reader.h"
#include "read/index/intervals.h"
#include "read/trail_file.h"
#include "simulation.h"
#include "unit.h"
#include "views/export/export.h"
#include "views/text/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>

#define STEPS 40000
#define INTERVAL_RECORDS 1500

enum asking {
    ASK_REPORT,
    ASK_LONG_CALLS,
    ASK_JSONL,
    ASK_PERFETTO,
    ASK_PROFILE,
    ASK_CALLERS,
    ASK_WHOLE_PROFILE,
    ASK_SLOWEST,
    ASK_COUNT,
};

struct test_question {
    enum asking asking;
    char from[32];
    char to[32];
    char min_duration[32];
    char functions[16];
    char threads[16];
    bool is_raw;
};

static char folder[] = "/tmp/ftrail-index.XXXXXX";
static char cache[sizeof folder + sizeof "/cache"];
static uint64_t pieces_read;

static void count_piece(void)
{
    FETCH_ADD(pieces_read, 1);
}

static struct test_question make_question(enum asking asking, uint64_t end)
{
    struct test_question question = {asking, .is_raw = !random_below(4)};
    uint32_t span_us = (uint32_t)((end - SIMULATION_START) / NS_PER_US);
    uint32_t from = random_below(span_us);
    if (asking == ASK_SLOWEST || (asking < ASK_WHOLE_PROFILE && !random_below(4)))
        snprintf(question.functions, sizeof question.functions, "f%u\n", random_below(SIMULATED_FUNCTIONS));
    if (asking >= ASK_WHOLE_PROFILE)
        return question;
    if (asking == ASK_LONG_CALLS || !random_below(3))
        snprintf(question.min_duration, sizeof question.min_duration, "%ums", 40 + random_below(200));
    if (!random_below(5))
        snprintf(question.threads, sizeof question.threads, random_below(2) ? "100\n" : "name-*\n");
    if (*question.min_duration && random_below(2))
        return question;
    snprintf(question.from, sizeof question.from, "%uus", from);
    snprintf(question.to, sizeof question.to, "%uus",
             from + random_below(*question.min_duration ? span_us / 4 : 60000));
    return question;
}

static void print_profile(struct trace *trace, struct narrowing *narrowing, enum profile_mode mode,
                          const bool *chosen, struct output *output)
{
    struct profile profile;
    profile_init(&profile, trace, narrowing, mode, chosen, NULL);
    output_format(output, "reasons %x, off CPU %d\n", profile.reasons, profile.knows_off_cpu);
    for (const struct profile_row *row = profile.rows.items; row < profile.rows.items + profile.rows.count;
         row++) {
        const uint64_t numbers[] = {row->calls,
                                    row->total,
                                    row->self,
                                    row->overhead,
                                    row->self_overhead,
                                    row->off_cpu.sleeping,
                                    row->off_cpu.preempted,
                                    row->suspended,
                                    row->durations.count,
                                    row->durations.least,
                                    histogram_percentile(&row->durations, 500),
                                    histogram_percentile(&row->durations, 990),
                                    row->durations.most,
                                    row->reasons[0],
                                    row->reasons[1],
                                    row->reasons[2],
                                    row->reasons[3],
                                    row->may_have_wrong_calls};
        output_format(output, "%s", row->name);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            output_format(output, " %" PRIu64, numbers[i]);
        output_format(output, "\n");
    }
    profile_deinit(&profile);
}

static void print_slowest(struct trace *trace, struct narrowing *narrowing, const bool *chosen,
                          struct output *output)
{
    struct slowest_calls slowest;
    slowest_calls_init(&slowest, trace, narrowing, chosen, 4, NULL);
    output_format(output, "reasons %x\n", slowest.ranking_mark.reasons);
    for (const struct slow_call *call = slowest.calls.items; call < slowest.calls.items + slowest.calls.count;
         call++)
        output_format(output, "%" PRIu64 " %" PRIu64 " %s-%u\n", call->duration, call->end, call->task.name,
                      call->task.tid);
    slowest_calls_deinit(&slowest);
}

static void print_answer(struct trace *trace, struct narrowing *narrowing,
                         const struct test_question *question, struct output *output)
{
    bool chosen[SIMULATED_FUNCTIONS + 1] = {0};
    chosen[1 + strtoul(question->functions + 1, NULL, 10)] = true;
    struct export export = {.trace = trace, .narrowing = narrowing, .output = output};
    if (question->asking <= ASK_LONG_CALLS)
        text_report(trace, narrowing, DEFAULT_OPTIONS | OPTION_GRAPH_PROC | OPTION_GRAPH_ABSTIME, output,
                    NULL);
    else if (question->asking <= ASK_PERFETTO)
        assert_int_equal(
            (question->asking == ASK_JSONL ? export_jsonl : export_perfetto)(&export, &(struct error){0}), 0);
    else if (question->asking == ASK_SLOWEST)
        print_slowest(trace, narrowing, chosen, output);
    else
        print_profile(trace, narrowing, question->asking == ASK_CALLERS ? PROFILE_CALLERS : PROFILE_FUNCTIONS,
                      chosen, output);
    output_format(output, "until %" PRIu64 "\n",
                  question->asking == ASK_WHOLE_PROFILE ? replay_last_time(trace) : 0);
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

/* Returns a file that holds the answer. */
static int ask(int fd, const struct test_question *question, bool is_plain)
{
    setenv(INDEX_VARIABLE, is_plain ? "off" : "", true);
    struct error error;
    struct trace trace;
    assert_int_equal(trace_open_fd(&trace, dup(fd), "simulated", &error), 0);
    trace.interval_records = INTERVAL_RECORDS;
    trace.keeps_overhead = question->is_raw;
    trace.before_each_piece = count_piece;
    struct narrowing_request request = {.functions =
                                            question->asking == ASK_SLOWEST ? NULL : question->functions,
                                        .threads = question->threads,
                                        .from = or_null(question->from),
                                        .to = or_null(question->to),
                                        .min_duration = or_null(question->min_duration)};
    struct narrowing *narrowing;
    int answer = open_scratch_file();
    struct output *output = output_create(answer, false);
    if (narrowing_create(&trace, &request, &narrowing, &error) < 0) {
        output_format(output, "%s\n", error.text);
    } else {
        print_answer(&trace, narrowing, question, output);
        narrowing_destroy(narrowing);
    }
    assert_int_equal(output_destroy(output), 0);
    trace_close(&trace);
    return answer;
}

static char *contents_of(int fd, size_t *size)
{
    *size = (size_t)lseek(fd, 0, SEEK_END);
    char *bytes = allocate_zeroed(*size + 1, 1);
    assert_int_equal(read_all_at(fd, 0, *size, bytes), 0);
    return bytes;
}

/* Returns the share of the plain pass's pieces that the index has read, in percent. */
static uint64_t compare(int fd, const struct test_question *question, unsigned quirks)
{
    size_t sizes[2];
    char *answers[2];
    uint64_t pieces[2];
    for (int is_plain = 0; is_plain < 2; is_plain++) {
        pieces_read = 0;
        AUTO_CLOSE int answer = ask(fd, question, is_plain);
        answers[is_plain] = contents_of(answer, &sizes[is_plain]);
        pieces[is_plain] = pieces_read;
    }
    size_t same = 0;
    while (same < min_u64(sizes[0], sizes[1]) && answers[0][same] == answers[1][same])
        same++;
    if (same < max_u64(sizes[0], sizes[1]))
        fail_msg("quirks %#x, question %d from '%s' to '%s' over '%s' of '%s' in '%s':\n%.500s\n-- and in a "
                 "plain pass:\n%.500s",
                 quirks, question->asking, question->from, question->to, question->min_duration,
                 question->functions, question->threads, answers[0] + excess_over(same, 200),
                 answers[1] + excess_over(same, 200));
    free(answers[0]);
    free(answers[1]);
    return 100 * pieces[0] / pieces[1];
}

/* Puts a new trace in place of the last one, under the same name and inode. */
static int make_trace(unsigned quirks, uint64_t *end)
{
    struct builder *builder = simulate(quirks, STEPS, end);
    size_t size;
    AUTO_FREE char *bytes = contents_of(builder->writer.fd, &size);
    builder_destroy(builder);
    AUTO_FREE char *path = string_format("%s/trace", folder);
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write_all(fd, bytes, size), 0);
    return fd;
}

static void compare_all(int fd, uint64_t end, unsigned quirks)
{
    for (enum asking asking = 0; asking < ASK_COUNT; asking++) {
        struct test_question question = make_question(asking, end);
        compare(fd, &question, quirks);
    }
}

static void flip_byte(int fd, uint64_t offset)
{
    uint8_t byte;
    assert_int_equal(read_all_at(fd, offset, 1, &byte), 0);
    byte ^= 1 + random_below(255);
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
}

static unsigned rounds(unsigned usual)
{
    const char *factor = getenv("TEST_ROUNDS");
    return factor ? usual * (unsigned)strtoul(factor, NULL, 10) : usual;
}

/* Losses and coroutines stop the index from cutting, so most traces do without them. */
static unsigned random_quirks(void)
{
    return random_below(random_below(3) ? QUIRK_LOSSES : QUIRK_LIMIT);
}

TEST(answers_are_those_of_a_plain_pass)
{
    for (unsigned round = 0; round < rounds(24); round++) {
        uint64_t end;
        unsigned quirks = round < 10 ? 1U << round : random_quirks();
        AUTO_CLOSE int fd = make_trace(quirks, &end);
        compare_all(fd, end, quirks);
    }
}

/* A thread's own records then end its time off the CPU, and the plan may pass over those. */
TEST(long_pauses_are_the_same_if_some_switches_are_missing)
{
    for (unsigned round = 0; round < rounds(12); round++) {
        uint64_t end;
        unsigned quirks = QUIRK_COLLECTOR | (round % 3 ? 0 : QUIRK_LOST_SWITCHES);
        AUTO_CLOSE int fd = make_trace(quirks, &end);
        compare(fd, &(struct test_question){ASK_LONG_CALLS, .min_duration = "150ms"}, quirks);
    }
}

TEST(answers_need_few_of_the_pieces)
{
    uint64_t end;
    AUTO_CLOSE int fd = make_trace(QUIRK_CALIBRATION, &end);
    struct test_question window = {ASK_PROFILE, .from = "4s", .to = "4001ms"};
    assert_in_range(compare(fd, &window, 0), 1, 15);
    assert_in_range(compare(fd, &(struct test_question){ASK_LONG_CALLS, .min_duration = "2s"}, 0), 1, 25);
    assert_true(compare(fd, &(struct test_question){.asking = ASK_WHOLE_PROFILE}, 0) >= 50);
    assert_in_range(compare(fd, &(struct test_question){.asking = ASK_WHOLE_PROFILE}, 0), 0, 1);
    assert_in_range(compare(fd, &(struct test_question){ASK_PROFILE, .min_duration = "2s"}, 0), 1, 25);
    assert_in_range(compare(fd, &(struct test_question){ASK_SLOWEST, .functions = "f3\n"}, 0), 1, 50);
}

static void ignore(struct sink *sink, const struct event *event)
{
    (void)sink, (void)event;
}

/* A thread that is killed, or execs, keeps its calls open, so every later seek must read their entries. */
TEST(workers_seek_rarely_where_seeks_are_dear)
{
    uint64_t end;
    struct trace trace;
    setenv(INDEX_VARIABLE, "", true);
    assert_int_equal(
        trace_open_fd(&trace, make_trace(QUIRK_SHORT_THREADS, &end), "simulated", &(struct error){0}), 0);
    trace.interval_records = INTERVAL_RECORDS / 4;
    struct intervals intervals;
    intervals_init(&intervals, &trace, NULL);
    assert_true(intervals.starts.count > 50);
    struct sink *sinks[16];
    struct sink sink = {.take = ignore, .adds_up_time = true};
    for (size_t i = 0; i < COUNT_OF(sinks); i++)
        sinks[i] = &sink;
    trace.before_each_piece = count_piece;
    uint64_t pieces[2];
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        pieces_read = 0;
        struct interval_work work = {.workers = is_shared ? COUNT_OF(sinks) : 1, .sinks = sinks};
        assert_true(intervals_replay(&intervals, &trace, &work));
        pieces[is_shared] = pieces_read;
    }
    assert_in_range(pieces[1], pieces[0] + 1, 3 * pieces[0]);
    free(intervals.starts.items);
    trace_close(&trace);
}

static unsigned entries_damaged;

static int damage_entry(const char *path, const struct stat *status, int kind)
{
    if (kind != FTW_F || !status->st_size)
        return 0;
    AUTO_CLOSE int fd = open(path, O_RDWR);
    uint32_t offset = random_below((uint32_t)status->st_size);
    if (random_below(3))
        flip_byte(fd, offset);
    else
        assert_int_equal(ftruncate(fd, offset), 0);
    entries_damaged++;
    return 0;
}

static void damage_contents(int fd)
{
    struct chunk_reader reader;
    assert_int_equal(chunk_reader_init(&reader, fd, "simulated", &(struct error){0}), 0);
    unsigned skipped = random_below(2);
    struct chunk_header header;
    uint64_t offset = sizeof(struct file_header);
    for (;; offset += sizeof header + header.stored_bytes) {
        assert_true(chunk_find(&reader, &offset, &header));
        if (header.type == CHUNK_CONTENTS && !skipped--)
            break;
    }
    flip_byte(fd, offset + sizeof header + random_below(header.stored_bytes));
    chunk_reader_deinit(&reader);
}

TEST(a_damaged_or_stale_index_changes_no_answer)
{
    for (unsigned round = 0; round < rounds(3); round++) {
        uint64_t end;
        unsigned quirks = random_quirks();
        AUTO_CLOSE int fd = make_trace(quirks, &end);
        damage_contents(fd);
        compare_all(fd, end, quirks);
        entries_damaged = 0;
        assert_int_equal(ftw(cache, damage_entry, 4), 0);
        assert_true(entries_damaged >= 2);
        compare_all(fd, end, quirks);
        /* What has been kept is now of a longer file. */
        assert_int_equal(ftruncate(fd, lseek(fd, 0, SEEK_END) * (50 + random_below(49)) / 100), 0);
        compare(fd, &(struct test_question){.asking = ASK_WHOLE_PROFILE}, quirks);
    }
}

/* The Contents chunks still list such a chunk as sound. */
TEST(damaged_records_give_the_same_profile)
{
    for (unsigned round = 0; round < rounds(4); round++) {
        uint64_t end;
        unsigned quirks = random_below(QUIRK_UNTIMED);
        AUTO_CLOSE int fd = make_trace(quirks, &end);
        struct test_question question = {.asking = ASK_WHOLE_PROFILE};
        compare(fd, &question, quirks);
        struct chunk_reader reader;
        assert_int_equal(chunk_reader_init(&reader, fd, "simulated", &(struct error){0}), 0);
        struct chunk_header header;
        uint64_t offset = random_below((uint32_t)reader.size / 2);
        while (chunk_find(&reader, &offset, &header) && header.type != CHUNK_RECORDS)
            offset++;
        flip_byte(fd, offset + sizeof header + header.stored_bytes - 1);
        chunk_reader_deinit(&reader);
        compare(fd, &question, quirks);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_those_of_a_plain_pass),
        cmocka_unit_test(long_pauses_are_the_same_if_some_switches_are_missing),
        cmocka_unit_test(answers_need_few_of_the_pieces),
        cmocka_unit_test(workers_seek_rarely_where_seeks_are_dear),
        cmocka_unit_test(a_damaged_or_stale_index_changes_no_answer),
        cmocka_unit_test(damaged_records_give_the_same_profile),
    };
    if (!mkdtemp(folder))
        return 1;
    snprintf(cache, sizeof cache, "%s/cache", folder);
    setenv("FTRAIL_CACHE", cache, true);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(folder, remove_entry, 4, FTW_DEPTH);
    return failures;
}
