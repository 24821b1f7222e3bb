#include "event/probe/format.h"

#include "event/probe/parser.h"

#include <inttypes.h>
#include <stdio.h>

/* For each fetch: its name in the text and among the stale ones, its braces, and its conversions. */
#define PRINT_TEXT_BYTES ((FETCH_LIMIT + 1) * (4 * FETCH_NAME_BYTES + 16))

struct print_text {
    size_t length;
    char bytes[PRINT_TEXT_BYTES];
};

static void add_text(struct print_text *text, struct span added)
{
    for (size_t at = 0; at < added.length && text->length < sizeof text->bytes; at++)
        text->bytes[text->length++] = added.start[at];
}

static const char *type_name(const struct fetch *fetch, char room[8])
{
    switch (fetch->style) {
    case FETCH_REAL:
        return fetch->size == sizeof(float) ? "float" : "double";
    case FETCH_STRING:
    case FETCH_CHARACTER:
        return "char";
    case FETCH_BOOLEAN:
        return "bool";
    case FETCH_UNKNOWN:
        return UNKNOWN_FIELD_TYPE;
    default:
        snprintf(room, 8, "%c%d", fetch->style == FETCH_SIGNED ? 's' : 'u', fetch->size * 8);
        return room;
    }
}

static void add_field(struct format_builder *builder, const struct fetch *fetch, struct span name)
{
    uint16_t item_size = fetch->style == FETCH_STRING ? 1 : fetch->size;
    struct ftrail_field layout = {item_size, (uint16_t)fetch_field_bytes(fetch), item_size,
                                  FTRAIL_KIND_UNSIGNED,
                                  fetch->item_count ? FTRAIL_SHAPE_ARRAY : FTRAIL_SHAPE_SINGLE};
    if (fetch->style == FETCH_SIGNED || fetch->style == FETCH_STRING)
        layout.kind = FTRAIL_KIND_SIGNED;
    else if (fetch->style == FETCH_REAL)
        layout.kind = FTRAIL_KIND_REAL;
    else if (fetch->style == FETCH_HEXADECIMAL && fetch_has_count(fetch))
        layout.kind = FTRAIL_KIND_POINTER;
    if (fetch_is_dynamic(fetch)) {
        layout.alignment = sizeof(uint32_t);
        layout.shape = FTRAIL_SHAPE_DYNAMIC;
    }
    char room[8];
    builder_add_field(builder, layout, span_of(type_name(fetch, room)), name);
}

static void add_fields(struct format_builder *builder, const struct fetch *fetches, size_t count)
{
    static const struct ftrail_field bits = {4, 4, 4, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    builder->head.flags = EVENT_IS_PROBE;
    builder_add_field(builder, bits, span_of("u32"), span_of(PROBE_FAULTS_FIELD));
    char room[FETCH_NAME_BYTES];
    for (size_t i = 0; i < count; i++)
        add_field(builder, &fetches[i], fetch_name(fetches, i, room));
}

/*
 * Returns two strings for a fetch: its conversions in the print format, and a template of their arguments. In
 * the template, N stands for the field's name, C and S for an array's count and item size, Y for the
 * enumerators, and F for the test of whether the fetch faulted. After a fault the field is 0, which a
 * precision of 0 prints as nothing.
 */
static const char *const *print_parts(const struct fetch *fetch)
{
    static const char *const by_style[][2] = {
        [FETCH_UNSIGNED] = {"%s%.*llu", "F ? \"(fault)\" : \"\", F ? 0 : 1, (unsigned long long)REC->N"},
        [FETCH_SIGNED] = {"%s%.*lld", "F ? \"(fault)\" : \"\", F ? 0 : 1, (long long)REC->N"},
        [FETCH_HEXADECIMAL] = {"%s%.*llx", "F ? \"(fault)\" : \"0x\", F ? 0 : 1, (unsigned long long)REC->N"},
        [FETCH_CHARACTER] = {"%s%c%s", "F ? \"(fault\" : \"'\", F ? 41 : REC->N, F ? \"\" : \"'\""},
        [FETCH_CODE_ADDRESS] = {"%s%pS", "F ? \"(fault)\" : \"\", (void *)REC->N"},
        [FETCH_STRING] = {"%s%s%s", "F ? \"\" : \"\\\"\", __get_str(N), F ? \"\" : \"\\\"\""},
        [FETCH_BOOLEAN] = {"%s", "F ? \"(fault)\" : __print_symbolic(REC->N, {0, \"false\"}, {1, \"true\"})"},
        [FETCH_UNKNOWN] = {"%s", "\"?\""},
    };
    static const char *const enumeration[] = {"%s", "F ? \"(fault)\" : __print_symbolic(REC->NY)"};
    static const char *const array[] = {"%s", "F ? \"(fault)\" : __print_array(REC->N, C, S)"};
    static const char *const slice[] = {
        "%s", "F ? \"(fault)\" : __print_array(__get_dynamic_array(N), __get_dynamic_array_len(N) / S, S)"};
    static const char *const text[] = {"%s", "F ? \"(fault)\" : REC->N"};
    /* These print enough digits to tell any two values apart. */
    static const char *const reals[][2] = {{"%.9g", "F ? \"(fault)\" : REC->N"},
                                           {"%.17g", "F ? \"(fault)\" : REC->N"}};
    if (fetch->enumerators.length)
        return enumeration;
    if (fetch->item_count)
        return fetch->style == FETCH_CHARACTER ? text : array;
    if (fetch_has_count(fetch) && fetch->style != FETCH_STRING)
        return slice;
    return fetch->style == FETCH_REAL ? reals[fetch->size == sizeof(double)] : by_style[fetch->style];
}

/* Each number is written in decimal, as the field would hold it. event/field_symbols.c reads them. */
static void add_enumerators(struct format_builder *builder, const struct fetch *fetch)
{
    bool is_signed = fetch->style == FETCH_SIGNED;
    for (struct probe_parser parser = {.rest = fetch->enumerators}; parser.rest.length; take(&parser, ",")) {
        struct span name = take_name(&parser);
        uint64_t number;
        take(&parser, "=");
        take_number(&parser, &number);
        char text[32];
        snprintf(text, sizeof text, is_signed ? ", {%" PRId64 ", \"" : ", {%" PRIu64 ", \"",
                 extend_bits(number, 0, fetch->size * 8U, is_signed));
        builder_append(builder, span_of(text));
        builder_append(builder, name);
        builder_append(builder, span_of("\"}"));
    }
}

static void add_print_arguments(struct format_builder *builder, const struct fetch *fetches, size_t index)
{
    const struct fetch *fetch = &fetches[index];
    char room[FETCH_NAME_BYTES];
    builder_append(builder, span_of(", "));
    for (const char *at = print_parts(fetch)[1]; *at; at++) {
        char text[64] = {*at};
        if (*at == 'F')
            snprintf(text, sizeof text, "REC->" PROBE_FAULTS_FIELD " & %u", 1U << index);
        else if ((*at == 'C' && at[-1] == ' ') || *at == 'S')
            snprintf(text, sizeof text, "%u", *at == 'C' ? fetch->item_count : fetch->size);
        if (*at == 'Y')
            add_enumerators(builder, fetch);
        else
            builder_append(builder, *at == 'N' ? fetch_name(fetches, index, room) : span_of(text));
    }
}

/* How much of their start two names share, up to and with a dot. */
static size_t shared_structs(struct span first, struct span second)
{
    size_t shared = 0;
    for (size_t at = 0; at < min_u64(first.length, second.length) && first.start[at] == second.start[at];
         at++)
        shared = first.start[at] == '.' ? at + 1 : shared;
    return shared;
}

/* Neighbours whose names start alike, such as p.x and p.y, are printed as one struct: p={x=1, y=2}. */
static void add_conversions(struct print_text *text, const struct fetch *fetches, size_t count, size_t index,
                            const char *separator, bool with_name)
{
    char room[FETCH_NAME_BYTES];
    struct span name = fetches[index].name.length ? fetches[index].name : fetch_name(fetches, index, room);
    size_t opened = index ? shared_structs(name, fetches[index - 1].name) : 0;
    add_text(text, span_of(opened ? ", " : separator));
    for (size_t at = opened; at < name.length; at++) {
        struct span part = {name.start + at, span_find(span_after(name, at), '.')};
        if (at || with_name) {
            add_text(text, part);
            add_text(text, span_of("="));
        }
        at += part.length;
        add_text(text, span_of(at < name.length ? "{" : print_parts(&fetches[index])[0]));
    }
    for (size_t at = index + 1 < count ? shared_structs(name, fetches[index + 1].name) : 0; at < name.length;
         at++)
        add_text(text, span_of(name.start[at] == '.' ? "}" : ""));
}

static void add_stale_names(struct print_text *text, const struct fetch *fetches, size_t count)
{
    bool has_stale = false;
    char room[FETCH_NAME_BYTES];
    for (size_t i = 0; i < count; i++) {
        if (!fetches[i].may_be_stale)
            continue;
        add_text(text, span_of(has_stale ? ", " : STALE_FIELDS_MARK));
        add_text(text, fetch_name(fetches, i, room));
        has_stale = true;
    }
    add_text(text, span_of(has_stale ? "]" : ""));
}

int probe_format(const struct probe_definition *definition, struct format_buffer *buffer,
                 struct event_format *format)
{
    static const struct ftrail_field address = {8, 8, 8, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    const struct fetch *fetches = definition->fetches;
    size_t count = definition->fetch_count;
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(definition->system), span_of(definition->name));
    builder_add_field(&builder, address, span_of("unsigned long"),
                      span_of(definition->is_return ? "__probe_func" : "__probe_ip"));
    if (definition->is_return)
        builder_add_field(&builder, address, span_of("unsigned long"), span_of("__probe_ret_ip"));
    add_fields(&builder, fetches, count);

    struct print_text text;
    text.length = 0;
    add_text(&text, span_of(definition->is_return ? "(%pS <- %ps)" : "(%pS)"));
    for (size_t i = 0; i < count; i++)
        add_conversions(&text, fetches, count, i, " ", true);
    add_stale_names(&text, fetches, count);
    builder_begin_print(&builder, (struct span){text.bytes, text.length});
    builder_append(&builder,
                   span_of(definition->is_return ? ", (void *)REC->__probe_ret_ip, (void *)REC->__probe_func"
                                                 : ", (void *)REC->__probe_ip"));
    for (size_t i = 0; i < count; i++)
        add_print_arguments(&builder, fetches, i);
    return builder_end(&builder, format);
}

static int end_with_list(struct format_builder *builder, const struct fetch *fetches, size_t count,
                         const char *separator, bool with_names, struct event_format *format)
{
    struct print_text text;
    text.length = 0;
    for (size_t i = 0; i < count; i++)
        add_conversions(&text, fetches, count, i, i ? separator : "", with_names || i);
    builder_begin_print(builder, (struct span){text.bytes, text.length});
    for (size_t i = 0; i < count; i++)
        add_print_arguments(builder, fetches, i);
    return builder_end(builder, format);
}

int fetches_format(const struct fetch *fetches, size_t count, bool with_names, struct format_buffer *buffer,
                   struct event_format *format)
{
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of("ftrace"), span_of("values"));
    add_fields(&builder, fetches, count);
    return end_with_list(&builder, fetches, count, ", ", with_names, format);
}

int fetches_format_event(const struct event_format *name, const struct fetch *fetches, size_t count,
                         struct format_buffer *buffer, struct event_format *format)
{
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(name->system), span_of(name->name));
    if (count)
        add_fields(&builder, fetches, count);
    builder.head.flags = name->head->flags;
    return end_with_list(&builder, fetches, count, " ", true, format);
}

const struct catalog_field *field_faults_mask(const struct event_format *format,
                                              const struct catalog_field *field)
{
    for (const struct catalog_field *mask = field; mask > format->fields && field - mask < FETCH_LIMIT;) {
        struct span name = span_of(format->strings + (--mask)->name);
        name = span_after(name, excess_over(name.length, sizeof PROBE_FAULTS_FIELD - 1));
        if (span_is(name, PROBE_FAULTS_FIELD) && mask->size == sizeof(uint32_t))
            return mask;
    }
    return NULL;
}
