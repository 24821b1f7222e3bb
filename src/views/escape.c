#include "views/escape.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_negative_number(const char *text)
{
    char *end;
    return *text == '-' && text[1] >= '0' && text[1] <= '9' && (strtod(text, &end), !*end);
}

char *put_csv_text(char *at, const char *text)
{
    bool quoted = strpbrk(text, ",\"") != NULL;
    if (quoted)
        *at++ = '"';
    if (*text && strchr("=+-@", *text) && !is_negative_number(text))
        *at++ = '\'';
    for (; *text; text++) {
        if (*text == '"')
            *at++ = '"';
        *at++ = *text;
    }
    if (quoted)
        *at++ = '"';
    return at;
}

char *put_json_text(char *at, struct span text)
{
    *at++ = '"';
    for (size_t i = 0, size; i < text.length; i += size ? size : 1) {
        uint8_t byte = (uint8_t)text.start[i];
        size = text_printable_bytes(span_after(text, i));
        if (byte == '"' || byte == '\\')
            *at++ = '\\';
        if (size)
            at = mempcpy(at, text.start + i, size);
        else
            at += sprintf(at, byte < 0x80 ? "\\u%04x" : "\\\\x%02x", byte);
    }
    *at++ = '"';
    return at;
}

char *put_xml_text(char *at, struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        struct span rest = span_after(text, i);
        /* U+FFFE and U+FFFF are UTF-8, but not XML. */
        if (span_starts_with(rest, "\xef\xbf\xbe") || span_starts_with(rest, "\xef\xbf\xbf")) {
            at = stpcpy(at, "&#xfffd;");
            i += 2;
        } else if (strchr("<>&\"'", *rest.start)) {
            at += sprintf(at, "&#%d;", *rest.start);
        } else {
            *at++ = *rest.start;
        }
    }
    return at;
}
