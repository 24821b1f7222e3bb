/* The words and figures that the text and the JSON of "ftrail why" share. The caller frees each `char *`. */
#pragma once

#include "views/why/why_view.h"

struct figure_text {
    char text[40];
};

/* "19,969" */
struct figure_text count_words(double count);
/* "8.1 ms", which --slower takes once the space is gone. */
struct figure_text time_words(double ns);

const char *cause_key(enum cause_kind kind);
/* "waited for a lock in" */
char *cause_words(const struct why *why, const struct cause *cause);

struct path_nodes {
    ARRAY(uint32_t) all; /* the outermost first */
};

struct path_nodes path_nodes_of(const struct paths *paths, uint32_t node);
/* False for a function of a stripped file, which goes by its address. */
bool label_has_name(const char *label);
/*
 * "main > serve > parse". A long one is cut in the middle, but keeps the node `kept`, which may be 0, and its
 * caller. A module is named only where the path enters it.
 */
char *path_words(const struct paths *paths, uint32_t node, uint32_t kept);

/* The command that shows the worst call; NULL if there is none. */
char *command_for_worst(const struct why_view *view);

struct why_notes {
    ARRAY(char *) all;
};

/* Sentences on what the answer lacks, and on what to do next. */
struct why_notes why_notes_of(const struct why *why);
void why_notes_deinit(struct why_notes *notes);

struct mark share_mark(const struct why *why, const struct cause *cause);
