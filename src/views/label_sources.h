/* Where the functions behind one label are defined, for views in which they share a row or a frame. */
#pragma once

#include "read/label_index.h"
#include "read/late_names.h"

typedef ARRAY(struct source) source_list;

/* The distinct sources that are known, in order of path and line. The caller frees the items. */
source_list sources_of_label(struct symbols *symbols, struct label_index *index, const char *label);

/* For people: "a.c:1", "a.c:1, b.c:2" or "a.c:1 and 5 more", or "". The caller frees it. */
char *sources_text(const source_list *sources);
/* The whole path, safe to print. The caller frees it. */
char *source_path_text(struct source source);
