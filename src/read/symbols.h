/* Turns ids and addresses into names and formats, from catalog entries. Trusts none of their bytes. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "elf/names/names.h"
#include "event/builtin_events.h"
#include "event/print/printing.h"
#include "read/places.h"
#include "read/signatures.h"
#include "read/steps.h"
#include "shm/mapping.h"

/*
 * When two traces are compared, this is shown in place of the module of an unnamed function whose address
 * means another function in the later trace.
 */
#define EARLIER_BUILD "old build"

/* A function as the views show it. */
struct label {
    char *text; /* safe to print: "name", or "name [libfoo]" in a library */
    uint32_t length;
    uint32_t name_length;
};

struct symbol_module {
    struct catalog_module head;
    const struct catalog_function *functions;
    const char *strings;
    size_t string_bytes;
    char *name;      /* as the user ran it */
    char *file_name; /* the name of its file, if that differs; else NULL */
    /* These are set by late_names_apply(). */
    bool is_searched; /* the finder is asked for its names */
    uint32_t build;   /* its number among the places' builds; 0 if it has no build id */
    uint32_t
        *late_names; /* for each function, 0, or 1 more than the index of the place that names it; or NULL */
};

struct symbol_image {
    const struct catalog_mapping *mappings;
    size_t count;
};

struct passed_over {
    struct catalog_passed_over head;
    const char *name;
    const char *path;
};

struct crash {
    struct catalog_crash head;
    const char *text;
};

/* A zeroed struct is empty. */
struct symbols {
    ARRAY(void *) blocks;
    size_t catalog_bytes;
    ARRAY(struct symbol_module) modules; /* in order of id, once finished */
    ARRAY(struct symbol_image) images;
    struct id_map image_places;
    ARRAY(char *) notes;
    struct steps steps;
    ARRAY(struct passed_over) passed_over;
    ARRAY(struct crash) crashes;
    ARRAY(const struct catalog_results *) results;
    /* The first function whose result results_read() left out, and the first whose type it did not know. */
    uint32_t omitted_result;
    uint32_t untyped_result;
    struct signatures signatures;
    ARRAY(struct event_type) events;
    struct id_map event_places;
    struct places places;
    struct place_finder *finder; /* see late_names.h; it may be NULL, and is destroyed with the symbols */
    bool shows_lines;            /* the caller sets it to have views show files and lines */
    bool has_spans;              /* recorded ones; see span_names.h */
    uint32_t id_limit;
    const struct symbols *later_build; /* see symbols_pair_builds() */
    bool pairs_builds;
    bool has_unpaired;    /* some label has been marked EARLIER_BUILD */
    struct label *labels; /* by id, made on first use; the first is for unknown functions */
};

/* Takes over `entries`, which came from malloc. -EBADMSG if some were malformed; the rest are still added. */
int symbols_add(struct symbols *symbols, void *entries, size_t size);
/* Call after symbols_add(), before anything is looked up. */
void symbols_finish(struct symbols *symbols);
/* Fills an empty struct from a live trail. Returns the catalog's size, or 0 if an entry was unfinished. */
size_t symbols_load(struct symbols *symbols, struct trail *trail);
/* Adds a format that is not from a catalog. Its id is ignored, and one of the same key is not added again. */
void symbols_add_format(struct symbols *symbols, const struct event_format *format);
void symbols_deinit(struct symbols *symbols);

static inline struct event_type *symbols_event(const struct symbols *symbols, uint32_t id)
{
    const struct id_map_cell *place = id_map_find(&symbols->event_places, id);
    return place ? &symbols->events.items[place->value] : NULL;
}

/* 0 if the trail does not have it. */
uint16_t symbols_builtin_id(const struct symbols *symbols, enum builtin_event event);

static inline bool symbols_have_signatures(const struct symbols *symbols)
{
    return symbols->signatures.tables.count;
}

/* Points to an enum result_type, unless the catalog is damaged. NULL if the module has no result types. */
const uint8_t *symbols_result_type(const struct symbols *symbols, uint32_t function);

/* For the module's function number `at`: the place that has named it since it was recorded, or NULL. */
static inline const struct code_place *module_late_name(const struct symbols *symbols,
                                                        const struct symbol_module *module, size_t at)
{
    return module->late_names && module->late_names[at]
               ? &symbols->places.all.items[module->late_names[at] - 1]
               : NULL;
}

static inline bool module_function_has_name(const struct symbol_module *module, size_t at)
{
    return module->functions[at].name || (module->late_names && module->late_names[at]);
}

const struct symbol_module *symbols_module_of(const struct symbols *symbols, uint32_t function);
/* False if the id is unknown. `name` is valid as long as `symbols`. */
bool symbols_name(const struct symbols *symbols, uint32_t function, struct function_name *name);
/* Whether the function is traceable and has aliases. This is cheaper than symbols_name(). */
bool symbols_traces_aliases(const struct symbols *symbols, uint32_t function);

/*
 * Makes the labels of two traces equal just where they mean the same function, whatever the builds: a suffix
 * that a compiler numbers anew each time is left out, and an unnamed function of `earlier` is marked unless
 * `later` has the very same module. `later` must outlive `earlier`.
 */
void symbols_pair_builds(struct symbols *earlier, struct symbols *later);

const struct label *symbols_make_label(struct symbols *symbols, uint32_t function);

static inline const struct label *symbols_label(struct symbols *symbols, uint32_t function)
{
    return LIKELY(function < symbols->id_limit && symbols->labels[function].text)
               ? &symbols->labels[function]
               : symbols_make_label(symbols, function);
}

/* As much as is known about an address. */
struct location {
    uint64_t address;
    const char *module; /* NULL if it is in none */
    uint32_t function;  /* 0 if it is in none */
    uint32_t size;
    uint64_t offset; /* into the function; without one, the address as linked */
    /* These are for debug files. Without `in`, the location is the start of its function, if it has one. */
    const struct symbol_module *in;
    uint64_t linked; /* the byte to look up, which for a return address is the one before it */
    bool is_return;
    bool is_start; /* of a function */
    bool has_name; /* its function has one */
};

/* A return address may lie just past its function, so it is looked up one byte earlier. */
struct location symbols_locate_caller(const struct symbols *symbols, uint32_t image, uint64_t return_address);
struct location symbols_locate_function(const struct symbols *symbols, uint32_t image, uint32_t function);
/* For an address that is not a return address, and so may be the first byte of a function. */
struct location symbols_locate_code(const struct symbols *symbols, uint32_t image, uint64_t address);
