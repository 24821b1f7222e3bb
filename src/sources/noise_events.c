#include "sources/noise_events.h"

#include "select/format_builder.h"

static void add_field(struct format_builder *builder, const char *name, uint16_t size)
{
    builder_add_field(builder,
                      (struct ftrail_field){size, size, size, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE},
                      span_of(size == sizeof(uint64_t) ? "u64" : "u32"), span_of(name));
}

struct event_format noise_format(enum noise_event event, struct format_buffer *buffer)
{
    bool is_thread = event == NOISE_THREAD;
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(NOISE_SYSTEM), span_of(is_thread ? "thread_noise" : "irq_noise"));
    add_field(&builder, "start", sizeof(uint64_t));
    add_field(&builder, "duration", sizeof(uint64_t));
    add_field(&builder, "inner", sizeof(uint32_t));
    if (is_thread)
        add_field(&builder, "stopped", sizeof(uint32_t));
    builder_begin_print(&builder, span_of(is_thread ? "start %llu.%09llu duration %llu ns %s %s"
                                                    : "start %llu.%09llu duration %llu ns %s"));
    builder_append(&builder, span_of(", REC->start / 1000000000, REC->start % 1000000000, REC->duration, "
                                     "REC->inner ? \"inner\" : \"outer\""));
    if (is_thread)
        builder_append(&builder, span_of(", REC->stopped ? \"stopped\" : \"preempted\""));
    struct event_format format = {0};
    builder_end(&builder, &format);
    return format;
}
