/*
 * Debug information has no word for this. A wrong guess would cut a string, so the rules leave out names that
 * often mean something else, as in create(name, size), repeat(text, count) and truncate(path, length).
 */
#include "probe/lengths.h"

#include "probe/types.h"

#include <string.h>
#include <strings.h>

/* `words` has a blank before and after each word. */
static bool is_among(const char *name, const char *words)
{
    AUTO_FREE char *word = string_format(" %s ", name);
    return strcasestr(words, word);
}

bool parameter_is_length_of(const struct parameter *length, const struct parameter *text)
{
    Dwarf_Die type = length->type;
    if (!length->name || !text->name || !type.addr || !is_word(&type) || is_pointer(&type) ||
        size_of(&type) < sizeof(int))
        return false;
    /* The standard library's names start with underscores. */
    const char *own = length->name + strspn(length->name, "_");
    const char *other = text->name + strspn(text->name, "_");
    if (strncasecmp(own, other, strlen(other)) == 0) {
        const char *rest = own + strlen(other);
        if (is_among(rest + (*rest == '_'), " len length size sz "))
            return true;
    }
    if (is_among(other, " buf buffer bytes data "))
        return is_among(own, " len length size sz count n nbyte nbytes ");
    if (size_of(&type) < sizeof(size_t) || strcasestr(other, "path") || strcasestr(other, "file"))
        return false;
    return is_among(own, " len length ") || (is_among(own, " size ") && is_among(other, " s str string "));
}
