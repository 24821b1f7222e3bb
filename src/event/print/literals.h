/* C's constants and the names of its types, for print formats. */
#pragma once

#include "event/print/expression.h"
#include "event/tokens.h"

/*
 * Writes a string or character literal to `out` without its quotes and escapes, which never makes it longer.
 * Returns the end of what it wrote.
 */
char *literal_unquote(struct span quoted, char *out);

/* Returns whether the token is a number, a character, true, false or a null pointer, and gives its value. */
bool literal_value(struct token token, struct value *value);

/*
 * Adds a word such as "unsigned" or "uint8_t" to a type that starts out zeroed. Returns false if the word is
 * not part of a type.
 */
bool literal_add_type_word(struct span word, const struct event_format *format, struct scalar_type *type);
