/* Builds a .trail file record by record, with times in nanoseconds, and reads it back as text. */
#pragma once

#include "base/memory.h"
#include "format/chunk_writer.h"
#include "views/text/text.h"

#define BUILDER_CPUS 2

struct builder {
    struct chunk_writer writer;
    ARRAY(char *) names;
    uint32_t cpu; /* the stream that records go to */
    uint64_t written[BUILDER_CPUS];
    uint32_t records;
    uint32_t mark;
    size_t size;
    uint8_t bytes[SUB_BUFFER_MAX_BYTES];
};

struct builder *builder_create(enum call_recording calls);
void builder_destroy(struct builder *builder);

/* Starts a run in a new chunk, after `lost` records. The thread's id is also its tid and pid. */
void add_run(struct builder *builder, uint64_t lost, struct sync_payload sync);
void add_entry(struct builder *builder, uint64_t time, const char *function);
/* Makes the next record that of an untimed call. */
void mark_next_untimed(struct builder *builder);
void add_exit(struct builder *builder, uint64_t time);
/* A record of values, of one word, for the record that comes next. */
void add_values(struct builder *builder, uint64_t time, uint16_t type, uint32_t word);
void add_wide(struct builder *builder, uint64_t time, enum wide_type type, const char *function,
              uint64_t value);
/* Where `function` lies in the program's memory. */
uint64_t builder_address(struct builder *builder, const char *function);

/* Ends the file. Call it once, before any of the next. */
void builder_finish(struct builder *builder);
/* Each returns text that the caller frees. `options` are as for -O. */
char *builder_report(struct builder *builder, const char *options);
char *builder_folded_report(struct builder *builder, const char *options, struct text_folding folding);
char *builder_profile(struct builder *builder);
