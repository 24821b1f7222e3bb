#include "read/short_labels.h"

#include "elf/names/short_names.h"
#include "read/matching.h"

#include <string.h>

/* A name that is still longer than this loses template arguments. */
#define NAME_WIDTH 80

/* Each form tells more names apart than the one before. */
enum form {
    FORM_SHORT,
    FORM_TAGGED, /* with a tag added, if the name has lost template arguments */
    FORM_LABEL,
};

/* A label is a name, then for a call site "+0x12/0x40", and then any " [module]". */
static size_t name_length_of(const char *label)
{
    char module[MODULE_NAME_BYTES];
    size_t length = label_split(label, module).length;
    const char *plus = memrchr(label, '+', length);
    return plus && strncmp(plus, "+0x", 3) == 0 && memchr(plus, '/', (size_t)(label + length - plus))
               ? (size_t)(plus - label)
               : length;
}

static char *shorten(const char *label, enum form form)
{
    size_t name_length = name_length_of(label);
    if (form == FORM_LABEL || name_length >= NAME_MAX_BYTES)
        return string_copy(label);
    struct function_name name;
    function_name_parse(&name, (struct span){label, name_length}, "");
    char simple[NAME_MAX_BYTES];
    char text[NAME_MAX_BYTES];
    size_t simple_length = name_simplify(function_name_stem(&name), simple);
    size_t length = name_collapse((struct span){simple, simple_length}, NAME_WIDTH, text);
    char tag[NAME_TAG_BYTES + 1] = "";
    if (name.is_abridged || (form == FORM_TAGGED && length < simple_length))
        function_name_tag(&name, tag);
    length += suffix_without(function_name_suffix(&name), SUFFIX_RENAMES, text + length);
    return string_format("%.*s%s%s", (int)length, text, tag, label + name_length);
}

char *label_shorten(const char *label)
{
    return shorten(label, FORM_SHORT);
}

void labels_shorten(const struct name_table *labels, char **texts)
{
    size_t count = labels->names.count;
    for (size_t i = 0; i < count; i++)
        texts[i] = shorten(labels->names.items[i], FORM_SHORT);
    AUTO_FREE uint32_t *numbers = allocate_zeroed(count, sizeof *numbers);
    for (enum form form = FORM_TAGGED; form <= FORM_LABEL; form++) {
        struct name_table distinct = {0};
        AUTO_FREE uint32_t *uses = allocate_zeroed(count, sizeof *uses);
        for (size_t i = 0; i < count; i++)
            uses[numbers[i] = name_table_number(&distinct, span_of(texts[i]))]++;
        for (size_t i = 0; i < count; i++) {
            if (uses[numbers[i]] > 1) {
                free(texts[i]);
                texts[i] = shorten(labels->names.items[i], form);
            }
        }
        name_table_deinit(&distinct);
    }
}
