/* Writes the fetches for a value that debug information describes. A struct has one for each member. */
#pragma once

#include "probe/operand.h"

struct spelt_fetch {
    char *suffix; /* for the value's name, such as ".x" */
    char *text;   /* VALUE:TYPE, or UNKNOWN_VALUE */
    const char *refusal;
    bool may_be_stale;
};

/* Set the first two members, and zero the rest. */
struct value_spelling {
    struct callee *callee;
    bool is_return;
    ARRAY(struct spelt_fetch) fetches;
};

void spelling_deinit(struct value_spelling *spelling);
void spelling_truncate(struct value_spelling *spelling, size_t count);

/*
 * `asked` is the type that the user wrote, or empty. Returns NULL, or why the value cannot be fetched so. Of
 * a struct, single members may still be refused.
 */
const char *spell_value(struct value_spelling *spelling, struct operand value, struct span asked);
/* Adds one fetch, with `text` as it is. That reads `value`, or memory that it points to. */
void spell_as_written(struct value_spelling *spelling, const struct operand *value, const char *text);

/* The fetches as words, each after a blank. With an empty name, a single fetch has none. The caller frees
 * them. */
char *spelling_words(const struct value_spelling *spelling, struct span name, bool with_stale_marks);
/* Whether the fetches can follow the words of `list` under that name. */
bool spelling_fits(const struct value_spelling *spelling, const char *name, const char *list);

/*
 * For a list of all parameters, of which `list` has the words so far. Chooses the name of parameter `index`,
 * and spells it. Returns NULL, or why it cannot be fetched. The caller frees `name`.
 */
const char *spell_parameter(struct value_spelling *spelling, const struct parameters *parameters,
                            size_t index, const char *list, char **name);
