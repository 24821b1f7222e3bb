#include "random_recording.h"

#include "builder.h"
#include "read/files/stored.h"
#include "unit.h"

#include <unistd.h>

#define MOST_DEPTH 12
/* No thread gets to another CPU within one tick of the slowest clock here. */
#define MIGRATION_TICKS 100

struct model_thread {
    uint32_t runs;
    uint32_t depth;
    struct {
        uint64_t time;
        uint32_t word;
        uint32_t run;
    } calls[MOST_DEPTH];
};

/* Threads that move between CPUs and call at random, as a recorder saves them: with losses, and in uneven
 * pieces. */
struct model {
    struct builder *builder;
    struct model_thread threads[THREADS];
    struct piece_builder pieces[BUILDER_CPUS];
    uint64_t now;
};

static void end_piece(struct model *model, uint16_t cpu, bool is_lost)
{
    struct stream_piece piece = piece_finish(&model->pieces[cpu], model->builder->written[cpu]);
    model->builder->written[cpu] += piece.records;
    struct chunk_header header = {
        .type = CHUNK_RECORDS, .stream = cpu, .first_record = piece.first_record, .records = piece.records};
    if (!is_lost)
        chunk_write(&model->builder->writer, header, piece.columns, piece.size);
}

static struct stored_record next_record(struct model *model, struct model_thread *thread, bool is_first)
{
    if (random_below(40) == 0)
        return stored_wide(model->now += !is_first, WIDE_NOTHING, 0, 0);
    if (!thread->depth || (thread->depth < MOST_DEPTH && random_below(2))) {
        uint32_t function = 1 + random_below(4);
        uint32_t word = function | (function == 4 ? RECORD_UNTIMED : 0);
        model->now += is_first || function == 4 ? 0 : random_below(50);
        thread->calls[thread->depth].time = model->now;
        thread->calls[thread->depth].word = word;
        thread->calls[thread->depth++].run = thread->runs;
        return (struct stored_record){RECORD_ENTRY, word, .time = model->now};
    }
    uint32_t word = thread->calls[--thread->depth].word;
    bool is_short = thread->calls[thread->depth].run == thread->runs;
    model->now += is_first || (is_short && (word & RECORD_UNTIMED)) ? 0 : 1 + random_below(50);
    return is_short ? (struct stored_record){RECORD_EXIT, .time = model->now}
                    : stored_wide(model->now, WIDE_EXIT, word,
                                  span_make(model->now - thread->calls[thread->depth].time, thread->depth));
}

static void add_model_run(struct model *model, uint32_t records, bool has_losses)
{
    uint32_t id = 1 + random_below(THREADS);
    uint16_t cpu = (uint16_t)random_below(BUILDER_CPUS);
    struct model_thread *thread = &model->threads[id - 1];
    struct sync_payload sync = {model->now += MIGRATION_TICKS + random_below(99),
                                id,
                                id,
                                1,
                                1,
                                thread->depth,
                                thread->runs++,
                                .cpu = cpu};
    piece_add(&model->pieces[cpu],
              &(struct stored_record){RECORD_SIZED, SIZED_SYNC, sync.time, sizeof sync, (uint8_t *)&sync});
    for (uint32_t i = 0; i < records; i++) {
        struct stored_record record = next_record(model, thread, i == 0);
        piece_add(&model->pieces[cpu], &record);
        if (random_below(60) == 0 && i + 1 < records)
            end_piece(model, cpu, false);
    }
    if (random_below(4) == 0)
        end_piece(model, cpu, has_losses && random_below(8) == 0);
}

int make_recording(struct model_clock clock, bool has_losses)
{
    struct model model = {builder_create(CALLS_AS_GRAPH), .now = 1000 * clock.ticks_per_us};
    struct chunk_writer *writer = &model.builder->writer;
    struct file_host host = {.to_unix_ns = clock.to_unix_ns};
    snprintf(host.name, sizeof host.name, "%s", clock.host);
    const struct clock_point points[] = {{model.now, NS_PER_MS}, {model.now * 1001, 1001 * NS_PER_MS}};
    chunk_write(writer, (struct chunk_header){.type = CHUNK_HOST}, &host, sizeof host);
    chunk_write(writer, (struct chunk_header){.type = CHUNK_CLOCK}, points, sizeof points);
    for (const char *name = "a\0b\0c\0d\0"; *name; name += 2)
        builder_address(model.builder, name);
    for (uint32_t left = RECORDS, records; left; left -= records) {
        records = (uint32_t)min_u64(left, 1 + random_below(random_below(2) ? 4 : 80));
        add_model_run(&model, records, has_losses);
    }
    for (uint16_t cpu = 0; cpu < BUILDER_CPUS; cpu++) {
        end_piece(&model, cpu, false);
        piece_builder_deinit(&model.pieces[cpu]);
    }
    builder_finish(model.builder);
    int fd = dup(writer->fd);
    builder_destroy(model.builder);
    return fd;
}
