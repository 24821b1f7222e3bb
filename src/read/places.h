/*
 * A *place* is one address in one build of a module, with what a debug file says about it: its symbol, and
 * its file and line. Places come from a trail's catalog, where "ftrail symbolize" has saved them, and are
 * added as views ask for more. They have no function ids, so they hold for any module of that build in any
 * trace.
 */
#pragma once

#include "base/name_table.h"
#include "elf/debug/build_id.h"

/* Views show no more of a path than this. */
#define SOURCE_PATH_MAX_BYTES 2048

/* Its texts are not yet safe to print, and are NULL where the debug file has no answer. */
struct code_place {
    uint64_t address; /* as linked */
    uint32_t build;
    uint8_t facts; /* of enum place_fact: those that have been looked up */
    uint8_t saved; /* those of them that came from the catalog */
    const char *symbol;
    const char *aliases;
    uint32_t offset; /* of the address, from the symbol's start */
    uint32_t size;   /* of the symbol */
    const char *path;
    uint32_t directory_bytes; /* how much of the path is the compiler's working directory; it may be wrong */
    uint32_t line;
    char *name; /* the symbol as it is shown, once a view has needed that */
};

/* A zeroed struct is empty. */
struct places {
    struct name_table build_ids;
    ARRAY(struct catalog_places) builds; /* by number, less 1 */
    ARRAY(struct code_place) all;
    struct id_map by_hash; /* from an odd hash to an index; a collision takes the next odd hash */
};

void places_deinit(struct places *places);

/* Numbers the builds from 1. An empty id is 0. */
uint32_t places_build(struct places *places, const uint8_t *id, size_t size);
/* A place moves when another is added. The first returns NULL if there is none yet. */
struct code_place *places_find(const struct places *places, uint32_t build, uint64_t address);
struct code_place *places_add(struct places *places, uint32_t build, uint64_t address);
/* Copies the `facts` of `from` that `place` does not have yet. */
void place_learn(struct code_place *place, const struct code_place *from, unsigned facts);

/* Reads a CATALOG_PLACES entry, which must outlive `places`. Returns whether it was sound. */
bool places_load(struct places *places, struct cursor payload);
/* Returns catalog entries with every fact that is not saved yet, which the caller frees; NULL if there is
 * none. */
void *places_unsaved(const struct places *places, size_t *size);
