/* Makes untrusted text safe to print, and suggests names for a misspelt one. */
#pragma once

#include "base/span.h"

/* A copy in which control characters and bytes that are not UTF-8 read "\xNN". The caller frees it. */
char *text_escape(const char *text);

/* The same, into `out`, which has room for four times the text's length. Returns the end, and adds no NUL. */
char *text_put_escaped(char *out, struct span text);

/* The size of the text's first character; 0 if that would be escaped. */
size_t text_printable_bytes(struct span text);

/* A duration in the largest unit that leaves no fraction, such as "5ms". The caller frees it. */
char *text_of_duration(uint64_t ns);

struct size_text {
    char text[24];
};

/* "1.5 MB" */
struct size_text size_text(uint64_t bytes);

#define BLANKS " \t\n\v\f\r"

#define SUGGESTION_LIMIT 3

/* Collects the candidates nearest to `wanted`. Set that, and zero the other members. */
struct suggestions {
    const char *wanted;
    char names[SUGGESTION_LIMIT][128];
    size_t distances[SUGGESTION_LIMIT];
    size_t count;
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* " (did you mean a, b?)", or "". The caller frees it. */
char *suggestions_phrase(const struct suggestions *suggestions);

/* Appends `word` to the string in `out`, after `separator` if it is not the first. Cuts what does not fit. */
void text_append(char *out, size_t size, const char *separator, const char *word);
