/* An event with a field of every sort, built as the runtime builds one. */
#pragma once

#include "event/format_builder.h"

#include <stdio.h>
#include <string.h>

struct sample {
    uint64_t common;
    int32_t prev_pid;
    uint32_t count;
    int64_t wide;
    uint64_t huge;
    double real;
    float single;
    int16_t half;
    uint8_t byte;
    int8_t tiny;
    char prev_comm[8];
    uint32_t path;
    int32_t next_pid;
    char tail[32];
};

/* `print` is the whole print format. The result lasts until the next call. */
static inline struct event_format sample_format(const char *print)
{
    static const struct {
        const char *type;
        const char *name;
        struct ftrail_field field;
    } fields[] = {
        {"int", "prev_pid", {4, 4, 4, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE}},
        {"unsigned", "count", {4, 4, 4, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE}},
        {"long", "wide", {8, 8, 8, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE}},
        {"uint64_t", "huge", {8, 8, 8, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE}},
        {"double", "real", {8, 8, 8, FTRAIL_KIND_REAL, FTRAIL_SHAPE_SINGLE}},
        {"float", "single", {4, 4, 4, FTRAIL_KIND_REAL, FTRAIL_SHAPE_SINGLE}},
        {"short", "half", {2, 2, 2, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE}},
        {"uint8_t", "byte", {1, 1, 1, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE}},
        {"int8_t", "tiny", {1, 1, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE}},
        {"char", "prev_comm", {1, 8, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_ARRAY}},
        {"char", "path", {4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC}},
        {"int", "next_pid", {4, 4, 4, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE}},
    };
    static struct format_buffer buffer;
    static struct format_builder builder;
    builder_begin(&builder, &buffer, span_of("sched"), span_of("sample"));
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        builder_add_field(&builder, fields[i].field, span_of(fields[i].type), span_of(fields[i].name));
    builder.head.print = (uint16_t)builder.string_bytes;
    builder_append(&builder, span_of(print));
    struct event_format format = {0};
    builder_end(&builder, &format);
    return format;
}

static inline struct event_record sample_record(struct sample *sample, const char *path)
{
    snprintf(sample->tail, sizeof sample->tail, "%s", path);
    sample->path = (uint32_t)((strlen(sample->tail) + 1) << 16 | offsetof(struct sample, tail));
    return (struct event_record){(const uint8_t *)sample, sizeof *sample};
}
