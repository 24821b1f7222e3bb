#include "read/files/save.h"

#include "event/hist/saved.h"
#include "format/chunk_writer.h"
#include "read/census.h"
#include "read/files/combined.h"
#include "read/files/cut.h"
#include "read/files/join.h"

#include <string.h>

struct trace_saver {
    struct trace *trace;
    struct cut_choice selection;
    struct id_map tids;
    bool is_cut;
    progress_callback *progress;
    struct chunk_writer writer;

    uint64_t pieces_done;
    uint64_t pieces;
    bool has_more; /* the trace goes on after the selected time */
    struct file_identity identity;
    ARRAY(struct file_extent) extents;
    uint64_t dropped;
};

static void save(struct trace_saver *saver, enum chunk_type type, const void *payload, size_t size)
{
    if (size)
        chunk_write(&saver->writer, (struct chunk_header){.type = type}, payload, size);
}

static void save_both(struct trace_saver *saver, enum chunk_type type, const void *head, size_t head_size,
                      const void *rest, size_t rest_size)
{
    AUTO_FREE char *payload = allocate_zeroed(head_size + rest_size, 1);
    memcpy(payload, head, head_size);
    if (rest_size)
        memcpy(payload + head_size, rest, rest_size);
    save(saver, type, payload, head_size + rest_size);
}

/* A cut keeps every point, so that its times are converted just as the whole's are. */
static void save_clock(struct trace_saver *saver)
{
    const struct timeline *timeline = &saver->trace->timeline;
    save(saver, CHUNK_CLOCK, timeline->points.items, timeline->points.count * sizeof *timeline->points.items);
    /* The points that went back were not kept, so one stands for them. */
    if (timeline->has_gone_back)
        save(saver, CHUNK_CLOCK, &(struct clock_point){0, UINT64_MAX}, sizeof(struct clock_point));
    save(saver, CHUNK_EPOCH, timeline->epochs.items, timeline->epochs.count * sizeof *timeline->epochs.items);
}

static void save_descriptions(struct trace_saver *saver)
{
    const struct trace *trace = saver->trace;
    AUTO_FREE char *texts = string_format("%s %s", trace->kernel_release, trace->command);
    size_t size = strlen(texts) + 1;
    texts[strlen(trace->kernel_release)] = '\0';
    save_both(saver, CHUNK_INFO, &trace->info, sizeof trace->info, texts, size);
    if (trace->host.name[0])
        save(saver, CHUNK_HOST, &trace->host, sizeof trace->host);
    for (size_t i = 0; i < trace->recordings.count; i++) {
        const struct trace_recording *recording = &trace->recordings.items[i];
        save_both(saver, CHUNK_RECORDING, &recording->head, sizeof recording->head, recording->command,
                  strlen(recording->command) + 1);
    }
    save_clock(saver);
    if (trace->expects_untimed)
        save(saver, CHUNK_CLOCK_COST, &trace->clock_cost, sizeof trace->clock_cost);
    if (!calibration_is_empty(&trace->calibration))
        save(saver, CHUNK_CALIBRATION, &trace->calibration, sizeof trace->calibration);
    if (trace->max_latency.number)
        save(saver, CHUNK_MAX_LATENCY, &trace->max_latency, sizeof trace->max_latency);
    for (size_t i = 0; i < trace->remarks.count; i++)
        save(saver, CHUNK_REMARK, trace->remarks.items[i], strlen(trace->remarks.items[i]) + 1);
}

/* Saves either the crashes, which belong to the trace's end, or all other entries. */
static void save_catalog(struct trace_saver *saver, bool wants_crashes)
{
    for (size_t i = 0; i < saver->trace->catalog.count; i++) {
        struct cursor entries = saver->trace->catalog.items[i];
        uint32_t type;
        for (struct cursor entry; catalog_next_entry(&entries, &type, &entry);)
            if ((type == CATALOG_CRASH) == wants_crashes)
                save(saver, CHUNK_CATALOG, entry.at, cursor_left(&entry));
    }
}

static void save_stream(struct trace_saver *saver, uint32_t stream)
{
    struct trace *trace = saver->trace;
    struct cut_result result = {.extent = trace_extent(trace, stream)};
    struct piece_reader *reader = NULL;
    if (saver->is_cut)
        reader = cut_open(trace, stream, &saver->selection, &result);
    else if (stream < trace->streams.count)
        reader = trace->source->operations->open_stream(trace->source, stream);
    /* A damaged piece is left out, so that its records count as lost. */
    for (struct stream_piece piece; reader && !saver->writer.failure && reader->next(reader, &piece);) {
        struct chunk_header header = {.type = CHUNK_RECORDS,
                                      .stream = (uint16_t)stream,
                                      .first_record = piece.first_record,
                                      .records = piece.records};
        if (piece.columns)
            chunk_write(&saver->writer, header, piece.columns, piece.size);
        else
            source_note_damage(trace->source, piece.offset);
        if (saver->progress)
            saver->progress(min_u64(++saver->pieces_done, saver->pieces), saver->pieces);
    }
    if (reader)
        reader->destroy(reader);
    if (result.extent.first || result.extent.flags)
        ARRAY_PUSH(saver->extents, result.extent);
    saver->identity.dropped_before += result.dropped_before;
    saver->dropped += result.dropped;
    saver->has_more |= result.has_more;
}

static void save_stacks(struct trace_saver *saver)
{
    struct shadow_stack shadow;
    for (size_t i = 0; i < saver->trace->stack_count; i++) {
        size_t frames = trace_stack(saver->trace, i, &shadow);
        if (frames &&
            (!saver->selection.threads || id_map_find(saver->selection.threads, shadow.head.thread)))
            save(saver, CHUNK_STACK, &shadow, sizeof shadow.head + frames * sizeof *shadow.frames);
    }
}

static void save_hist(struct trace_saver *saver, struct trace_hist hist)
{
    struct saved_hist head = *(const struct saved_hist *)hist.bytes;
    const struct cut_choice *cut = &saver->selection;
    head.flags |= cut->range.from || cut->range.to != UINT64_MAX || cut->threads ? SAVED_HIST_IS_OF_WHOLE : 0;
    save_both(saver, CHUNK_HIST, &head, sizeof head, (const char *)hist.bytes + sizeof head,
              hist.size - sizeof head);
}

static void save_end(struct trace_saver *saver)
{
    const struct trace *trace = saver->trace;
    struct file_end end = trace->end;
    /* The drops that no sync record reports go with the last cut. */
    end.dropped =
        saver->has_more
            ? saver->dropped
            : excess_over(end.dropped, saver->identity.dropped_before - trace->identity.dropped_before);
    if (saver->has_more) {
        end.ending = ENDING_UNKNOWN;
        end.code = 0;
    } else {
        save_stacks(saver);
        save_catalog(saver, true);
    }
    if (saver->is_cut && trace->counts.count)
        saver->identity.counted_records = max_u64(trace->records, 1);
    save_both(saver, CHUNK_IDENTITY, &saver->identity, sizeof saver->identity, saver->extents.items,
              saver->extents.count * sizeof *saver->extents.items);
    save(saver, CHUNK_COUNTS, trace->counts.items, trace->counts.count * sizeof *trace->counts.items);
    save(saver, CHUNK_COUNTS, trace->withheld_counts.items,
         trace->withheld_counts.count * sizeof *trace->withheld_counts.items);
    /* A table has no times or threads to cut by. It says so itself, when it is printed from a cut. */
    for (size_t i = 0; i < trace->hists.count; i++)
        save_hist(saver, trace->hists.items[i]);
    /* Without it, the file's figures are marked as partial, just as those of its damaged source are. */
    if (trace->has_end && trace->source->first_damage == UINT64_MAX)
        save(saver, CHUNK_END, &end, sizeof end);
}

static void note_tid(void *context, const struct sync_payload *sync)
{
    struct trace_saver *saver = context;
    if (sync->tid && id_map_find(saver->selection.threads, sync->thread) &&
        !id_map_find(&saver->tids, sync->tid))
        id_map_add(&saver->tids, sync->tid, 0);
}

int trace_save(struct trace *trace, struct time_range range, const struct id_map *threads, int fd,
               progress_callback *progress)
{
    trace_recording_id(trace);
    struct trace_saver saver = {.trace = trace,
                                .selection = {range, threads, &saver.tids},
                                .is_cut = range.from || range.to != UINT64_MAX || threads ||
                                          trace->shown_from.count,
                                .progress = progress,
                                .identity = trace->identity};
    if (threads)
        census_visit_runs(trace, note_tid, &saver);
    for (size_t i = 0; i < trace->streams.count; i++)
        saver.pieces += trace->streams.items[i].pieces;
    chunk_writer_init(&saver.writer, fd);
    save_descriptions(&saver);
    save_catalog(&saver, false);
    for (uint32_t stream = 0; stream < max_u64(trace->streams.count, trace->extents.count); stream++)
        save_stream(&saver, stream);
    save_end(&saver);
    int failure = saver.writer.failure;
    chunk_writer_deinit(&saver.writer);
    id_map_deinit(&saver.tids);
    free(saver.extents.items);
    return failure;
}
