#include "read/field_value.h"

#include "base/memory.h"
#include "base/text.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static char *real_text(double real)
{
    char *text = string_format("%.*g", DBL_DIG, real);
    if (strtod(text, NULL) == real)
        return text;
    free(text);
    return string_format("%.*g", DBL_DECIMAL_DIG, real);
}

char *field_value_text(const struct field_value *field)
{
    if (field->kind == FIELD_TEXT) {
        char *text = allocate_zeroed(field->text.length + 1, strlen("\\xNN"));
        text_put_escaped(text, field->text);
        return text;
    }
    if (field->kind == FIELD_REAL)
        return real_text(field->real);
    if (field->kind == FIELD_POINTER)
        return string_format("0x%" PRIx64, field->bits);
    if (field->is_boolean)
        return string_copy(field->bits ? "true" : "false");
    return string_format(field->kind == FIELD_SIGNED ? "%" PRId64 : "%" PRIu64, field->bits);
}
