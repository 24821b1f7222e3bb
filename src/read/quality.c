#include "read/quality.h"

#include "base/text.h"

#include <stdio.h>

/* The reasons in the order of their bits, each with the quality that it gives to each enum figure. */
static const struct {
    const char *name;
    uint8_t qualities[FIGURE_COUNT];
} reason_table[] = {
    {"lost records", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_ESTIMATED}},
    {"threshold", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_CENSORED, QUALITY_CENSORED}},
    {"budget", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"inferred end", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_CENSORED}},
    {"partly recorded", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_CENSORED}},
    {"unseen switch", {QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"clock jump", {QUALITY_EXACT, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"too deep", {QUALITY_EXACT, QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_CENSORED}},
    {"no clock", {QUALITY_EXACT, QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_CENSORED}},
    {"untimed calls", {QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"overhead taken out", {QUALITY_EXACT, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_EXACT}},
    {"recorder behind", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"too many paths", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_CENSORED}},
    {"unmatched events", {QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_AT_LEAST, QUALITY_CENSORED}},
    {"sample of the calls", {QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_ESTIMATED}},
    {"untimed faults", {QUALITY_EXACT, QUALITY_ESTIMATED, QUALITY_ESTIMATED, QUALITY_EXACT}},
};

struct mark mark_of(enum figure figure, unsigned reasons)
{
    struct mark mark = {QUALITY_EXACT, (uint16_t)reasons};
    for (size_t i = 0; i < COUNT_OF(reason_table); i++)
        if (reasons >> i & 1)
            mark = mark_worse(mark, (struct mark){.quality = reason_table[i].qualities[figure]});
    return mark;
}

struct mark mark_estimated(unsigned reasons)
{
    return (struct mark){reasons ? QUALITY_ESTIMATED : QUALITY_EXACT, (uint16_t)reasons};
}

const char *quality_name(enum quality quality)
{
    static const char *const names[] = {"exact", "at least", "estimated", "censored"};
    return names[quality];
}

const char *quality_sign(enum quality quality)
{
    static const char *const signs[] = {"", ">=", "~", "*"};
    return signs[quality];
}

struct mark_text reasons_text(unsigned reasons)
{
    struct mark_text text = {""};
    for (size_t i = 0; i < COUNT_OF(reason_table); i++)
        if (reasons >> i & 1)
            text_append(text.text, sizeof text.text, " + ", reason_table[i].name);
    return text;
}

struct mark_text mark_text(struct mark mark)
{
    struct mark_text text = {""};
    if (mark.quality)
        snprintf(text.text, sizeof text.text, "%s: %.110s", quality_name(mark.quality),
                 reasons_text(mark.reasons).text);
    return text;
}
