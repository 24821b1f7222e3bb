/* Takes any text as a filter, a format, a probe, a synthetic event and a date, and any bytes as the record.
 */
#include "../unit/sample_event.h"
#include "base/date_time.h"
#include "event/filter/filter.h"
#include "event/marker_format.h"
#include "event/print/printing.h"
#include "event/probe/format.h"
#include "event/synthetic/definition.h"
#include "event/synthetic/generate.h"
#include "read/record_fields.h"

static void print(struct event_format format, struct event_record record)
{
    static char text[EVENT_TEXT_MAX_BYTES];
    struct event_type type = {.format = format};
    event_text(&type, record, NULL, text);
    event_type_deinit(&type);
}

static void ignore(void *context, const struct field_value *field)
{
    (void)context, (void)field;
}

/* The runtime writes each value where its fetch says, and readers look where the format says. */
static void try_probe(const struct probe_definition *probe, struct event_format format,
                      struct event_record record)
{
    print(format, record);
    const struct catalog_field *faults = &format.fields[probe_faults_field(probe)];
    for (size_t i = 0; i < probe->fetch_count; i++) {
        const struct fetch *fetch = &probe->fetches[i];
        if (faults[1 + i].offset != faults->offset + fetch->offset ||
            faults[1 + i].size != fetch_field_bytes(fetch))
            abort();
        AUTO_FREE char *text = string_format("%s == A", format.strings + faults[1 + i].name);
        static struct filter filter;
        filter_compile(&filter, span_of(text), &format, &(struct filter_failure){0});
    }
    static struct format_buffer buffer;
    if (fetches_format(probe->fetches, probe->fetch_count, record.size % 2, &buffer, &format) == 0) {
        print(format, record);
        struct event_type type = {.format = format};
        record_visit_fields(&type, record, ignore, NULL);
        event_type_deinit(&type);
    }
}

static struct synthetic_value any_value(const void *context, size_t field)
{
    const struct event_record *record = context;
    return (struct synthetic_value){~field, {(const char *)record->bytes, record->size}};
}

static void generate(struct event_format format, struct event_record values)
{
    AUTO_FREE uint8_t *bytes = allocate_zeroed(synthetic_most_bytes(&format), 1);
    print(format, (struct event_record){
                      bytes, synthetic_fill(&format, &(struct synthetic_values){any_value, &values}, bytes)});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = string_format("%.*s", (int)min_u64(size, 8 * KB), size ? (const char *)data : "");
    struct event_record record = {data, size};
    struct event_format format = sample_format(text);
    print(format, record);

    static struct filter filter;
    struct filter_failure failure;
    if (filter_compile(&filter, span_of(text), &format, &failure) == 0)
        filter_accepts(&filter, record, &(struct filter_context){.comm = "name"});
    for (struct span rest = span_of(text), operand; filter_next_function(&rest, &operand);)
        filter_function_address(operand, &(uint64_t){0});

    struct date_time written;
    struct period near = {0};
    date_time_parse_unix(text, &near);
    if (date_time_parse(text, &written))
        free(date_time_meanings(&written, near).items);

    static struct format_buffer buffer;
    static struct format_builder builder;
    builder_begin(&builder, &buffer, span_of("marker"), span_of("name"));
    marker_describe(&builder, text,
                    UINT64_C(0x444444444444) >> size % FTRAIL_MARKER_MAX_ARGUMENTS * FTRAIL_KIND_BITS);
    if (builder_end(&builder, &format) == 0)
        print(format, record);

    static struct probe_definition probe;
    if (probe_parse(&probe, span_of(text), &(struct probe_failure){0}) == 0 &&
        probe_format(&probe, &buffer, &format) == 0)
        try_probe(&probe, format, record);

    static struct synthetic_definition synthetic;
    if (synthetic_parse(&synthetic, span_of(text), &(struct synthetic_failure){0}) == 0 &&
        synthetic_format(&synthetic, &buffer, &format) == 0)
        generate(format, record);
    return 0;
}
