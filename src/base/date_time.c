#include "base/date_time.h"

#include "base/parse.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
/* What logs put around a time, and may be pasted with it. */
#define PUNCTUATION BLANKS "[]()\"':"
#define SECONDS_PER_DAY 86400
#define LEAP_YEAR (2000 - 1900)
/* The years whose nanoseconds fit in 64 bits. */
#define FIRST_YEAR (1970 - 1900)
#define LAST_YEAR (2500 - 1900)

/* 01/02/2026 is not among them, because it means January in some countries and February in others. */
static const char *const date_formats[] = {
    "%Y-%m-%d",  "%Y/%m/%d", "%d.%m.%Y", "%d/%b/%Y", "%d-%b-%Y", "%d %b %Y",
    "%b %d, %Y", "%b %d %Y", "%Y%m%dT",  "%d %b",    "%b %d",    "",
};

/* Each scan_ function returns the rest of the text, or NULL. */
static const char *scan_fraction(const char *text, struct date_time *written)
{
    written->precision_ns = NS_PER_S;
    if ((*text != '.' && *text != ',') || !is_digit(text[1]))
        return text;
    for (text++; is_digit(*text); text++) {
        written->ns += (uint32_t)(written->precision_ns / 10 * digit_value(*text));
        written->precision_ns = max_u64(written->precision_ns / 10, 1);
    }
    return text;
}

static const char *scan_clock(const char *text, struct date_time *written)
{
    const char *rest = strptime(text, "%H:%M:%S", &written->fields);
    if (!rest && written->has_year && strspn(text, DIGITS) == strlen("140205"))
        rest = strptime(text, "%H%M%S", &written->fields);
    if (rest)
        return scan_fraction(rest, written);
    written->precision_ns = 60 * NS_PER_S;
    return strptime(text, "%H:%M", &written->fields);
}

static const char *scan_word(const char *text, struct date_time *written)
{
    char word[sizeof written->zone] = "";
    for (size_t length = 0; length + 1 < sizeof word && isalpha((unsigned char)*text); length++)
        word[length] = (char)toupper((unsigned char)*text++);
    int hour = written->fields.tm_hour;
    if (strcmp(word, "AM") == 0 || strcmp(word, "PM") == 0) {
        written->fields.tm_hour = hour % 12 + (*word == 'P' ? 12 : 0);
        return hour >= 1 && hour <= 12 ? text : NULL;
    }
    if (*written->zone)
        return NULL;
    written->has_offset |= strcmp(word, "Z") == 0 || strcmp(word, "UTC") == 0 || strcmp(word, "GMT") == 0;
    memcpy(written->zone, word, sizeof word);
    return text;
}

/* What follows the time comes in any order, as in "PM CET 2026", "+0100 CET" and "GMT+0100". */
static const char *scan_suffix(const char *text, struct date_time *written)
{
    if (isalpha((unsigned char)*text))
        return scan_word(text, written);
    if (*text == '+' || *text == '-') {
        written->has_offset = true;
        return strptime(text, "%z", &written->fields);
    }
    if (!written->has_date || written->has_year)
        return NULL;
    written->has_year = true;
    return strptime(text, "%Y", &written->fields);
}

/* Whether the month has such a day. */
static bool day_exists(struct tm fields)
{
    struct tm day = {.tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    timegm(&day);
    return day.tm_mday == fields.tm_mday;
}

static bool parse_as(const char *text, const char *date_format, struct date_time *written)
{
    *written = (struct date_time){.fields = {.tm_year = LEAP_YEAR, .tm_mday = 1},
                                  .has_year = strstr(date_format, "%Y"),
                                  .has_date = *date_format};
    text = strptime(text, date_format, &written->fields);
    if (text && (!written->has_date || text[strspn(text, PUNCTUATION)]))
        text = scan_clock(text + (written->has_date ? strspn(text, BLANKS "Tt_,:") : 0), written);
    while (text && *(text += strspn(text, PUNCTUATION)))
        text = scan_suffix(text, written);
    return text && written->fields.tm_year >= FIRST_YEAR && written->fields.tm_year <= LAST_YEAR &&
           day_exists(written->fields);
}

bool date_time_parse(const char *text, struct date_time *written)
{
    text += strspn(text, BLANKS "[(\"'");
    const char *after_weekday = strptime(text, "%a", &(struct tm){0});
    if (after_weekday)
        text = after_weekday + strspn(after_weekday, BLANKS ",");
    for (size_t i = 0; i < COUNT_OF(date_formats); i++)
        if (parse_as(text, date_formats[i], written))
            return true;
    return false;
}

bool date_time_parse_unix(const char *text, struct period *period)
{
    size_t digits = strspn(text, DIGITS);
    uint64_t unit = NS_PER_S;
    for (size_t of_seconds = digits; of_seconds > strlen("1800000000") && unit > 1; of_seconds -= 3)
        unit /= 1000;
    if ((unit < NS_PER_S && (digits % 3 != 1 || text[digits])) || !parse_scaled(text, unit, &period->first))
        return false;
    for (size_t decimals = text[digits] ? strlen(text + digits + 1) : 0; decimals && unit > 1; decimals--)
        unit /= 10;
    period->last = period->first + min_u64(unit - 1, UINT64_MAX - period->first);
    return true;
}

static uint64_t ns_of(time_t seconds)
{
    return seconds > 0 ? (uint64_t)seconds * NS_PER_S : 0;
}

static void add_meaning(struct period_list *list, const struct date_time *written, time_t seconds)
{
    uint64_t first = ns_of(seconds) + written->ns;
    ARRAY_PUSH(*list, (struct period){first, first + written->precision_ns - 1});
}

/* A day has 23 or 25 hours when the clocks change. */
static void add_whole_day(struct period_list *list, struct tm day)
{
    day.tm_isdst = -1;
    struct tm next = day;
    next.tm_mday++;
    ARRAY_PUSH(*list, (struct period){ns_of(mktime(&day)), excess_over(ns_of(mktime(&next)), 1)});
}

/*
 * mktime() picks one meaning of a time that comes twice, and moves one that does not exist. So this tries the
 * zone's offsets of the day before and the day after, and keeps those that lead back to the same fields.
 */
static void add_local_meanings(struct period_list *list, const struct date_time *written, time_t as_utc)
{
    long tried = 0;
    for (int side = -1; side <= 1; side += 2) {
        struct tm local;
        localtime_r(&(time_t){as_utc + (time_t)side * SECONDS_PER_DAY}, &local);
        long offset = local.tm_gmtoff;
        localtime_r(&(time_t){as_utc - offset}, &local);
        if (local.tm_gmtoff == offset && (side < 0 || offset != tried) &&
            (!*written->zone || strcasecmp(written->zone, local.tm_zone) == 0))
            add_meaning(list, written, as_utc - offset);
        tried = offset;
    }
}

static void add_meanings_on(struct period_list *list, const struct date_time *written, struct tm fields)
{
    if (!written->precision_ns)
        add_whole_day(list, fields);
    else if (written->has_offset)
        add_meaning(list, written, timegm(&fields) - written->fields.tm_gmtoff);
    else
        add_local_meanings(list, written, timegm(&fields));
}

/* The number of the day on which a moment falls, in the zone of `written`. */
static time_t day_of(const struct date_time *written, uint64_t unix_ns)
{
    time_t seconds = (time_t)(unix_ns / NS_PER_S);
    struct tm zone = written->fields;
    if (!written->has_offset)
        localtime_r(&seconds, &zone);
    return (seconds + zone.tm_gmtoff) / SECONDS_PER_DAY;
}

struct period_list date_time_meanings(const struct date_time *written, struct period near)
{
    struct period_list list = {0};
    tzset();
    if (written->has_year) {
        add_meanings_on(&list, written, written->fields);
        return list;
    }
    time_t margin = written->has_date ? 366 / 2 : 0;
    for (time_t day = day_of(written, near.first) - margin, last = day_of(written, near.last) + margin;
         day <= last; day++) {
        struct tm fields;
        gmtime_r(&(time_t){day * SECONDS_PER_DAY}, &fields);
        fields.tm_hour = written->fields.tm_hour;
        fields.tm_min = written->fields.tm_min;
        fields.tm_sec = written->fields.tm_sec;
        if (!written->has_date ||
            (fields.tm_mon == written->fields.tm_mon && fields.tm_mday == written->fields.tm_mday))
            add_meanings_on(&list, written, fields);
    }
    return list;
}

struct date_text date_text(uint64_t unix_ns)
{
    struct date_text date;
    struct tm local;
    localtime_r(&(time_t){(time_t)(unix_ns / NS_PER_S)}, &local);
    size_t length = strftime(date.text, sizeof date.text, "%Y-%m-%dT%H:%M:%S", &local);
    unsigned minutes = (unsigned)labs(local.tm_gmtoff) / 60;
    snprintf(date.text + length, sizeof date.text - length, ".%06u%c%02u:%02u",
             (unsigned)(unix_ns % NS_PER_S / NS_PER_US), local.tm_gmtoff < 0 ? '-' : '+', minutes / 60 % 100,
             minutes % 60);
    return date;
}
