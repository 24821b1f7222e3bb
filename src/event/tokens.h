/* Splits the text of a C expression into tokens. */
#pragma once

#include "base/span.h"

enum token_type {
    TOKEN_END,
    TOKEN_WORD, /* with any "::" in it */
    TOKEN_NUMBER,
    TOKEN_STRING, /* with its quotes */
    TOKEN_CHARACTER,
    TOKEN_PUNCTUATOR,
};

struct token {
    enum token_type type;
    struct span text;
};

/* Skips any blanks, returns the next token, and advances `text` past it. */
struct token token_next(const char **text);
