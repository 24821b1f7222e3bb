#include "event/probe/format.h"

#include <stdio.h>

static void add_field(struct format_builder *builder, const struct fetch *fetch, struct span name)
{
    uint16_t size = fetch->size;
    struct ftrail_field layout = {size, size * (fetch->item_count ? fetch->item_count : 1), size,
                                  fetch->style == FETCH_SIGNED ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED,
                                  fetch->item_count ? FTRAIL_SHAPE_ARRAY : FTRAIL_SHAPE_SINGLE};
    char type[8];
    snprintf(type, sizeof type, "%c%d", fetch->style == FETCH_SIGNED ? 's' : 'u', size * 8);
    if (fetch->style == FETCH_REAL) {
        layout.kind = FTRAIL_KIND_REAL;
        snprintf(type, sizeof type, size == sizeof(float) ? "float" : "double");
    }
    if (fetch->style == FETCH_STRING)
        layout = (struct ftrail_field){4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC};
    builder_add_field(
        builder, layout,
        span_of(fetch->style == FETCH_STRING || fetch->style == FETCH_CHARACTER ? "char" : type), name);
}

/*
 * Returns two strings for an argument: its conversions in the print format, and a template of their
 * arguments. In the template, N stands for the field's name, C and S for an array's count and item size, and
 * F for the test of whether the fetch faulted. After a fault the field is 0, which a precision of 0 prints as
 * nothing.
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
    };
    static const char *const array[] = {"%s", "F ? \"(fault)\" : __print_array(REC->N, C, S)"};
    static const char *const text[] = {"%s", "F ? \"(fault)\" : REC->N"};
    /* These print enough digits to tell any two values apart. */
    static const char *const reals[][2] = {{"%.9g", "F ? \"(fault)\" : REC->N"},
                                           {"%.17g", "F ? \"(fault)\" : REC->N"}};
    if (fetch->style == FETCH_REAL)
        return reals[fetch->size == sizeof(double)];
    if (!fetch->item_count)
        return by_style[fetch->style];
    return fetch->style == FETCH_CHARACTER ? text : array;
}

static void add_print_arguments(struct format_builder *builder, const struct fetch *fetch, size_t index,
                                struct span name)
{
    builder_append(builder, span_of(", "));
    for (const char *at = print_parts(fetch)[1]; *at; at++) {
        char text[2 * PROBE_NAME_BYTES] = {*at};
        if (*at == 'F')
            snprintf(text, sizeof text, "REC->__probe_faults & %u", 1U << index);
        else if (*at == 'N')
            snprintf(text, sizeof text, "%.*s", (int)name.length, name.start);
        else if ((*at == 'C' && at[-1] == ' ') || *at == 'S')
            snprintf(text, sizeof text, "%u", *at == 'C' ? fetch->item_count : fetch->size);
        builder_append(builder, span_of(text));
    }
}

int probe_format(const struct probe_definition *definition, struct format_buffer *buffer,
                 struct event_format *format)
{
    static const struct ftrail_field address = {8, 8, 8, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    static const struct ftrail_field bits = {4, 4, 4, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(definition->system), span_of(definition->name));
    builder.head.flags = EVENT_IS_PROBE;
    builder_add_field(&builder, address, span_of("unsigned long"),
                      span_of(definition->is_return ? "__probe_func" : "__probe_ip"));
    if (definition->is_return)
        builder_add_field(&builder, address, span_of("unsigned long"), span_of("__probe_ret_ip"));
    builder_add_field(&builder, bits, span_of("u32"), span_of("__probe_faults"));

    char room[PROBE_NAME_BYTES];
    char text[(PROBE_MAX_ARGUMENTS + 1) * (2 * PROBE_NAME_BYTES + 16)];
    int length = snprintf(text, sizeof text, definition->is_return ? "(%%pS <- %%ps)" : "(%%pS)");
    for (size_t i = 0; i < definition->fetch_count; i++) {
        struct span name = fetch_name(definition, i, room);
        add_field(&builder, &definition->fetches[i], name);
        length += snprintf(text + length, sizeof text - (size_t)length, " %.*s=%s", (int)name.length,
                           name.start, print_parts(&definition->fetches[i])[0]);
    }
    bool has_stale = false;
    for (size_t i = 0; i < definition->fetch_count; i++) {
        struct span name = fetch_name(definition, i, room);
        if (definition->fetches[i].may_be_stale)
            length += snprintf(text + length, sizeof text - (size_t)length, "%s%.*s",
                               has_stale ? ", " : STALE_FIELDS_MARK, (int)name.length, name.start);
        has_stale |= definition->fetches[i].may_be_stale;
    }
    snprintf(text + length, sizeof text - (size_t)length, "%s", has_stale ? "]" : "");
    builder_begin_print(&builder, span_of(text));
    builder_append(&builder,
                   span_of(definition->is_return ? ", (void *)REC->__probe_ret_ip, (void *)REC->__probe_func"
                                                 : ", (void *)REC->__probe_ip"));
    for (size_t i = 0; i < definition->fetch_count; i++)
        add_print_arguments(&builder, &definition->fetches[i], i, fetch_name(definition, i, room));
    return builder_end(&builder, format);
}
