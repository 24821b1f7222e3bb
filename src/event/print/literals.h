/* C's constants and the names of its types, for print formats. */
#pragma once

#include "event/print/expression.h"
#include "event/tokens.h"

/* Writes what a quoted token stands for, which is never longer than the token. Returns the new end. */
char *literal_unquote(struct span quoted, char *out);

/* A number, a character, true, false or a null pointer. */
bool literal_value(struct token token, struct value *value);

/* Adds a word such as "unsigned" or "uint8_t" to a type that starts out zeroed. False if it is none. */
bool literal_add_type_word(struct span word, const struct event_format *format, struct scalar_type *type);
