#include "views/export/perfetto/annotations.h"

#include "base/text.h"
#include "views/export/perfetto/protobuf.h"
#include "views/export/perfetto/schema.h"

char *perfetto_put_escaped(char *at, unsigned field, struct span text)
{
    char *start = proto_begin(at, field);
    return proto_end(
        start,
        text_put_escaped(start, (struct span){text.start, min_u64(text.length, ANNOTATIONS_MAX_BYTES / 2)}));
}

void perfetto_annotate(void *context, const struct field_value *field)
{
    static const unsigned numbers[] = {[FIELD_SIGNED] = ANNOTATION_SIGNED,
                                       [FIELD_UNSIGNED] = ANNOTATION_UNSIGNED,
                                       [FIELD_POINTER] = ANNOTATION_POINTER};
    struct annotations *annotations = context;
    if (annotations->at > annotations->limit)
        return;
    char *annotation = proto_begin(annotations->at, SLICE_ANNOTATION);
    char *at = perfetto_put_escaped(annotation, ANNOTATION_NAME,
                                    (struct span){field->name, strnlen(field->name, 200)});
    if (field->kind == FIELD_TEXT)
        at = perfetto_put_escaped(at, ANNOTATION_TEXT, field->text);
    else if (field->kind == FIELD_REAL)
        at = proto_real(at, ANNOTATION_REAL, field->real);
    else if (field->is_hexadecimal)
        at = proto_number(at, ANNOTATION_POINTER, field->bits);
    else
        at = proto_number(at, field->is_boolean ? ANNOTATION_BOOLEAN : numbers[field->kind], field->bits);
    annotations->at = proto_end(annotation, at);
}

char *perfetto_put_mark(char *at, struct mark mark)
{
    struct annotations fields = {at, at + ANNOTATIONS_MAX_BYTES};
    perfetto_annotate(
        &fields, &(struct field_value){"quality", FIELD_TEXT, .text = span_of(quality_name(mark.quality))});
    perfetto_annotate(&fields, &(struct field_value){"reason", FIELD_TEXT,
                                                     .text = span_of(reasons_text(mark.reasons).text)});
    return fields.at;
}
