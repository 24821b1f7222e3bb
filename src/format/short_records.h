/* Splits entries and short exits into columns with vector instructions. A port supplies this. */
#pragma once

#include "base/base.h"

/* How far columns_encode() has come. */
struct column_ends {
    uint8_t *op;
    uint8_t *step;
    uint32_t last_time;
    uint32_t calls;
};

/* How many bytes it may overwrite after the new end of each column. */
#define SHORT_RECORDS_OVERRUN 8

/*
 * Encodes some of the entries and short exits at the start of `records`, just as columns_encode() would, and
 * returns their size. That is 0 on a CPU without the instructions.
 */
size_t short_records_encode(struct column_ends *ends, const uint8_t *records, size_t size);
