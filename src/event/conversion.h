/* Splits a printf format into its conversions, such as "%-8.3f". */
#pragma once

#include "base/span.h"

#define NUMBER_ABSENT (-1)
#define NUMBER_IS_ARGUMENT (-2) /* written as "*" */
/* A larger width or precision is reduced to this. */
#define CONVERSION_NUMBER_MAX 4096

enum conversion_type {
    CONVERTS_NOTHING, /* "%%", or text that is no conversion */
    CONVERTS_SIGNED,
    CONVERTS_UNSIGNED,
    CONVERTS_CHARACTER,
    CONVERTS_REAL,
    CONVERTS_POINTER, /* also %n and %ls, whose targets are never touched */
    CONVERTS_STRING,
};

struct conversion {
    struct span before; /* the plain text since the previous conversion */
    struct span whole;
    struct span flags;
    int width;
    int precision;
    uint8_t size; /* of an integer, in bytes */
    uint8_t type;
    char letter;
};

/*
 * Parses the next conversion, and advances `format` past it. At the end of the format it returns false, with
 * the remaining text in `conversion->before`.
 */
bool conversion_next(const char **format, struct conversion *conversion);
