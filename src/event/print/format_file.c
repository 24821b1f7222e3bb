#include "event/print/format_file.h"

#include "base/memory.h"
#include "base/text.h"

char *field_declaration(const struct event_format *format, const struct catalog_field *field)
{
    AUTO_FREE char *type = text_escape(format->strings + field->type);
    AUTO_FREE char *name = text_escape(format->strings + field->name);
    if (field->shape == FTRAIL_SHAPE_ARRAY)
        return string_format("%s %s[%d]", type, name, field->size / field->item_size);
    return string_format(field->shape == FTRAIL_SHAPE_DYNAMIC ? "__data_loc %s[] %s" : "%s %s", type, name);
}

void event_format_print_start(const char *name, unsigned id, FILE *out)
{
    fprintf(out,
            "name: %s\nID: %u\nformat:\n"
            "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
            "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
            "\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
            "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
            name, id);
}

void event_format_print_fields(const struct event_format *format, unsigned shift, FILE *out)
{
    AUTO_FREE char *name = text_escape(format->name);
    event_format_print_start(name, format->head->id, out);
    for (const struct catalog_field *field = format->fields;
         field < format->fields + format->head->field_count; field++) {
        AUTO_FREE char *declaration = field_declaration(format, field);
        fprintf(out, "\tfield:%s;\toffset:%u;\tsize:%u;\tsigned:%d;\n", declaration, field->offset + shift,
                field->size, field->kind == FTRAIL_KIND_SIGNED && !field_is_text(field));
    }
}

void event_format_print(const struct event_format *format, FILE *out)
{
    event_format_print_fields(format, 0, out);
    AUTO_FREE char *print = text_escape(format->print);
    fprintf(out, "\nprint fmt: %s\n", print);
}
