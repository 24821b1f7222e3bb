/* Turns function ids and addresses into names, from catalog entries. Trusts none of their bytes. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "select/names.h"
#include "trail/catalog.h"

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
    char *name;
};

struct symbol_image {
    const struct catalog_mapping *mappings;
    size_t count;
};

/* A zeroed struct is empty. */
struct symbols {
    ARRAY(void *) blocks;
    ARRAY(struct symbol_module) modules; /* in order of id, once finished */
    ARRAY(struct symbol_image) images;
    struct id_map image_places;
    ARRAY(char *) notes;
    uint32_t id_limit;
    struct label *labels; /* by id, made on first use; the first is for unknown functions */
};

/* Takes over `entries`, which came from malloc. False if some were malformed. */
bool symbols_add(struct symbols *symbols, void *entries, size_t size);
/* Call once, after the last symbols_add(). */
void symbols_finish(struct symbols *symbols);
void symbols_deinit(struct symbols *symbols);

const struct symbol_module *symbols_module_of(const struct symbols *symbols, uint32_t function);
/* False if the id is unknown. `name` is valid as long as `symbols`. */
bool symbols_name(const struct symbols *symbols, uint32_t function, struct function_name *name);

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
};

/* A return address may lie just past its function, so it is looked up one byte earlier. */
struct location symbols_locate_caller(const struct symbols *symbols, uint32_t image, uint64_t return_address);
struct location symbols_locate_function(const struct symbols *symbols, uint32_t image, uint32_t function);
