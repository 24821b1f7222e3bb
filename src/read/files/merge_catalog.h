/* Makes one catalog from those of several recordings. A module or an event that they share gets one id. */
#pragma once

#include "read/files/combined.h"
#include "read/files/translation.h"

/* A zeroed struct is empty. */
struct merged_catalog {
    struct entry_pool entries;
    struct entry_pool shapes; /* of modules and events: their entries without their ids */
    ARRAY(uint32_t) ids;      /* by shape */
    uint32_t functions;
    uint32_t events;
};

void merged_catalog_deinit(struct merged_catalog *catalog);
/* Fills in the translation's modules and events, and needs the rest of it. -ERANGE if the ids run out. */
int merged_catalog_add(struct merged_catalog *catalog, const struct trace *part,
                       struct translation *translation);

/* The highest id that the catalog gives to an image. */
uint32_t catalog_last_image(const struct trace *part);
/* Whether some function's calls were ever only counted. */
bool catalog_has_counted_steps(const struct trace *part);
