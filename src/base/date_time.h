/* Reads dates and times as logs spell them, and prints them in the local time zone. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

#include <time.h>

/* In nanoseconds since 1970, both ends included. */
struct period {
    uint64_t first;
    uint64_t last;
};

/* A date and a time as they were written, which may leave out the year, the date, the time or the zone. */
struct date_time {
    struct tm fields;
    bool has_year;
    bool has_date;
    bool has_offset; /* it is in `fields.tm_gmtoff`; without it, the time is local */
    char zone[8];    /* an abbreviation such as CEST, or empty */
    uint32_t ns;
    uint64_t precision_ns; /* the unit of its last digit; 0 for a date alone */
};

/* Answers whether the whole text has one of the known forms. */
bool date_time_parse(const char *text, struct date_time *written);
/* The same for Unix time: seconds, or a whole number of 13, 16 or 19 digits for ms, us or ns. */
bool date_time_parse_unix(const char *text, struct period *period);

struct period_list {
    struct period *items;
    size_t count;
    size_t capacity;
};

/*
 * Lists every period that `written` can mean, in order. What it leaves out is taken from the days or the
 * years of `near`. A local time means two periods when the clocks go back, and none when they go forward.
 */
struct period_list date_time_meanings(const struct date_time *written, struct period near);

/* Such as "2026-12-31T14:02:05.123456+01:00", in which each part has a fixed place. */
struct date_text {
    char text[48];
};

#define DATE_TEXT_CLOCK_AT (sizeof "2026-12-31T" - 1)
#define DATE_TEXT_FRACTION_AT (sizeof "2026-12-31T14:02:05." - 1)
#define DATE_TEXT_OFFSET_AT (sizeof "2026-12-31T14:02:05.123456" - 1)
#define DATE_TEXT_LENGTH (sizeof "2026-12-31T14:02:05.123456+01:00" - 1)

struct date_text date_text(uint64_t unix_ns);
