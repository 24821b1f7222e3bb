/* "report --fold": holds each stack's calls back, and prints repeats as one line with a count. */
#pragma once

#include "views/text/layout.h"

/* `omissions` are the reasons for which any function may have calls that the events lack. */
struct fold *fold_create(struct text_view *view, const struct text_layout *layout,
                         struct text_folding folding, unsigned omissions);
/* Prints what is still held. */
void fold_destroy(struct fold *fold);

/* For a sink that is a struct text_view. */
void fold_take(struct sink *sink, const struct event *event);
