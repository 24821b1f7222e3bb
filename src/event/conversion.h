/* The conversions of a printf format. */
#pragma once

#include "base/span.h"

#define NUMBER_ABSENT (-1)
#define NUMBER_IS_ARGUMENT (-2) /* a star */
/* Larger widths and precisions are taken for this. */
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
    struct span before; /* the plain text since the last one */
    struct span whole;
    struct span flags;
    int width;
    int precision;
    uint8_t size; /* of an integer, in bytes */
    uint8_t type;
    char letter;
};

/* Takes the next conversion. At the format's end it returns false, and gives the text that was left. */
bool conversion_next(const char **format, struct conversion *conversion);
