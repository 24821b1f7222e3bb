/*
 * The names of functions, as users see and type them. A name is a stem, and perhaps a suffix that the
 * compiler or linker has added, such as ".part.0". Nothing here calls the program's malloc, but demangling
 * needs much stack (demangle.h).
 */
#pragma once

#include "base/span.h"

/* A longer name is shown abridged, and still matched whole. */
#define NAME_MAX_BYTES 4096
#define MODULE_NAME_BYTES 256

/*
 * A tag is "#" and six hexadecimal digits of a hash. It ends an abridged name, to tell it from similar ones.
 */
#define NAME_TAG_BYTES 7

struct function_name {
    const char *symbol;  /* as in the file; NULL if it has none */
    const char *aliases; /* its other symbols, each with its NUL, up to an empty one; or NULL */
    uint64_t address;
    const char *module;              /* as module_name() gives it */
    const char *module_alias;        /* a program that was run through a link has two names; else NULL */
    char text[NAME_MAX_BYTES];       /* demangled, without parameters or Rust hash, with any clone suffix */
    char library[MODULE_NAME_BYTES]; /* for a library call, the library that it leads to; otherwise empty */
    size_t stem_length;              /* of the text before a suffix such as ".part.0" */
    size_t suffix_length;
    size_t symbol_stem_length;
    bool is_abridged; /* then a tag follows the suffix */
};

/* A function with no symbol is named MODULE+0xADDRESS. The caller may then set the two kinds of alias. */
void function_name_init(struct function_name *name, const char *symbol, const char *module, uint64_t address);
/* Rebuilds a name from the `text` that function_name_init() gave, when the symbol is no longer known. */
void function_name_parse(struct function_name *name, struct span text, const char *module);

static inline struct span function_name_stem(const struct function_name *name)
{
    return (struct span){name->text, name->stem_length};
}

static inline struct span function_name_suffix(const struct function_name *name)
{
    return (struct span){name->text + name->stem_length, name->suffix_length};
}

/* Writes the tag that stands for the name's stem. */
void function_name_tag(const struct function_name *name, char tag[NAME_TAG_BYTES + 1]);
bool text_ends_in_tag(struct span text);

#define FOR_EACH_ALIAS(alias, aliases)                                                                       \
    for (const char *alias = aliases; (alias) && *(alias); (alias) += __builtin_strlen(alias) + 1)

/* Returns the size of a list of aliases, including its last NUL, or 0 for NULL. */
size_t aliases_size(const char *aliases);

/* The unabridged text of a name, however long, in pages of its own. */
struct whole_name {
    char *text; /* it ends in a NUL */
    size_t stem_length;
    size_t length;
    char *spare; /* a second buffer of `room` bytes, for the caller's use */
    size_t room;
    bool is_outline; /* its template arguments could not be printed */
};

/* Returns 0 or -ENOMEM. */
int whole_name_init(struct whole_name *name, const char *symbol);
void whole_name_deinit(struct whole_name *name);

/* "libfoo" for "/usr/lib/libfoo.so.1". */
void module_name(const char *path, char name[MODULE_NAME_BYTES]);
