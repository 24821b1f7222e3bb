/*
 * What a field, a variable or an expression gives. A value says what kind it is, because a trigger may read a
 * variable that was set in another program, from an event whose format it has never seen.
 *
 * In a table and in a file, a value is a *cell*: its head, and then its bytes, padded with zeros to whole
 * words.
 */
#pragma once

#include "base/span.h"

/* These numbers are saved in .trail files: only add to the lists. */
enum hist_kind {
    HIST_NOTHING,
    HIST_INTEGER,
    HIST_REAL, /* the bits of a float or a double, as its length says */
    HIST_TEXT,
    HIST_STACK, /* return addresses, the innermost first */
    HIST_KIND_COUNT,
};

enum hist_flag {
    HIST_IS_SIGNED = 1,
    HIST_HAS_NAME = 2,     /* only in files: a cell of text follows, with the number's name */
    HIST_LACKS_NUMBER = 4, /* not in files: the text stands for a number that a probe could not fetch */
};

union hist_head {
    uint64_t word;
    struct {
        uint8_t kind;
        uint8_t flags;
        uint16_t length; /* in bytes */
        uint32_t image;  /* of the process whose code the addresses are in; else 0 */
    };
};

struct hist_value {
    union hist_head head;
    union {
        uint64_t number;
        const void *bytes; /* for text and stacks */
    };
};

/* These two are the kernel's limits. */
#define HIST_TEXT_BYTES 256
#define HIST_STACK_FRAMES 31

/* The most words that a cell takes, if it is sure to be a number and if it may be anything. */
#define NARROW_CELL_WORDS 2
#define WIDE_CELL_WORDS (1 + HIST_TEXT_BYTES / sizeof(uint64_t))

ALWAYS_INLINE struct hist_value hist_integer(uint64_t number, bool is_signed)
{
    return (struct hist_value){{.kind = HIST_INTEGER, .flags = is_signed, .length = sizeof number}, {number}};
}

/* The text ends at any NUL, and is cut to HIST_TEXT_BYTES. */
static inline struct hist_value hist_text_value(struct span text)
{
    text.length = min_u64(text.length, HIST_TEXT_BYTES);
    return (struct hist_value){{.kind = HIST_TEXT, .length = (uint16_t)span_find(text, '\0')},
                               .bytes = text.start};
}

ALWAYS_INLINE bool hist_has_bytes(union hist_head head)
{
    return head.kind >= HIST_TEXT;
}

ALWAYS_INLINE size_t hist_cell_words(union hist_head head)
{
    return hist_has_bytes(head) ? 1 + (head.length + sizeof(uint64_t) - 1) / sizeof(uint64_t)
                                : NARROW_CELL_WORDS;
}

/* Cuts the value so that its cell takes `room` words at most, which must be NARROW_CELL_WORDS or more. */
ALWAYS_INLINE struct hist_value hist_value_within(struct hist_value value, size_t room)
{
    value.head.length = (uint16_t)min_u64(value.head.length, (room - 1) * sizeof(uint64_t));
    return value;
}

/* Word `index` of the value's cell. */
ALWAYS_INLINE uint64_t hist_cell_word(struct hist_value value, size_t index)
{
    if (!index || !hist_has_bytes(value.head))
        return index ? value.number : value.head.word;
    size_t start = (index - 1) * sizeof(uint64_t);
    uint64_t word = 0;
    if (value.head.length - start >= sizeof word)
        __builtin_memcpy(&word, (const uint8_t *)value.bytes + start, sizeof word);
    else
        for (size_t at = value.head.length; at-- > start;)
            word = word << 8 | ((const uint8_t *)value.bytes)[at];
    return word;
}

/* Private words that hold cells, one after another. They need not be trusted. */
struct hist_cells {
    const uint64_t *at;
    const uint64_t *end;
    bool failed;
};

/* The result may point into the cells. If no whole cell is next, it is HIST_NOTHING, and `failed` is set. */
static inline struct hist_value hist_cells_take(struct hist_cells *cells)
{
    struct hist_value value = {{cells->at < cells->end ? *cells->at : 0}, {0}};
    size_t words = hist_cell_words(value.head);
    if (words > (size_t)(cells->end - cells->at) || words > WIDE_CELL_WORDS ||
        value.head.kind >= HIST_KIND_COUNT) {
        *cells = (struct hist_cells){cells->end, cells->end, true};
        return (struct hist_value){0};
    }
    if (hist_has_bytes(value.head))
        value.bytes = cells->at + 1;
    else
        value.number = cells->at[1]; // NOLINT(clang-analyzer-core.uninitialized.Assign): `words` is 2
    cells->at += words;
    return value;
}
