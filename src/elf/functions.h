/* The functions of an ELF file, and where each can be patched. It never calls malloc. */
#pragma once

#include "arch/arch.h"
#include "elf/elf_file.h"
#include "elf/names/names.h"

/* Why a function's first instructions cannot be relocated. obstacle_text() explains each. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_PART, /* it is not a function, but a part of one */
    OBSTACLE_NOT_CALLED,
    OBSTACLE_NO_SIZE,
    OBSTACLE_UNDECODABLE,
    OBSTACLE_TOO_SHORT,
    OBSTACLE_ENTERED_EARLY,
    OBSTACLE_EARLY_RETURN_ADDRESS,
    OBSTACLE_FIXED_INSTRUCTION,
    OBSTACLE_READS_RETURN_ADDRESS,
    OBSTACLE_PASSES_FLAGS,
    OBSTACLE_COUNT,
};

struct function {
    uint64_t address;    /* as linked */
    const char *name;    /* in the file's mapping; NULL in a stripped file */
    const char *aliases; /* the other symbols at its address, as in a function_name */
    const char *library; /* for a library call: the path of the module that it leads to, if that is known */
    uint32_t size;
    uint8_t site_bytes;  /* how many bytes the patch replaces; 0 if the function cannot be traced */
    uint8_t site_offset; /* see arch_site_offset() */
    uint8_t rank;        /* among aliases, the highest gives the name */
    uint8_t obstacle;
    bool is_relocated; /* those bytes must run elsewhere; otherwise they can simply be skipped */
    bool was_analysed; /* its site comes from the branch analysis, not from the compiler's NOPs */
    bool is_library_call;
};

/* The functions are in order of address, and are always the same for the same file and the same `extras`. */
struct function_list {
    struct function *items;
    size_t count;
    size_t sites;
    size_t capacity;
    struct elf_file debug_file;
    int debug_data_failure; /* why .gnu_debugdata could not be read, as from xz_unpack(); or 0 */
    char *aliases;
    size_t alias_bytes;
};

enum function_extra {
    /* Run the branch analysis, to find sites in functions that the compiler gave none. */
    FUNCTIONS_BY_RELOCATION = 1,
    FUNCTIONS_OF_LIBRARIES = 2, /* add the functions that the file calls through its PLT */
    FUNCTIONS_ALL_NAMED = 4,    /* look for a stripped file's symbols, even if it has no sites */
};

/* A quick test that spares most system libraries a scan. */
bool functions_may_have_sites(const struct elf_file *file);
/* Whether the compiler gave the file's functions patch sites. */
bool functions_are_prepared(const struct function_list *list, const struct elf_file *file);
/* Whether the file was built with -pg or -mfentry. */
bool functions_are_profiled(const struct elf_file *file);
/* Whether the file was linked with -pg too, and so writes gmon.out. */
bool functions_are_counted_for_gprof(const struct elf_file *file);
/* Returns why none of the file's code may be relocated, as a clause for a message, or NULL if it may be. */
const char *functions_refusal(const struct elf_file *file);
/* The same for a negative errno, if that is one with which the decoder's library fails to load. */
const char *functions_decoder_failure(int failure);

/* The list is valid while `file` is open. Returns 0, -ENOMEM, or an error of decoder_create(). */
int function_list_init(struct function_list *list, const struct elf_file *file, const char *path,
                       unsigned extras);
void function_list_deinit(struct function_list *list);

#define STATIC_REFUSAL                                                                                       \
    "it is statically linked; link it dynamically, or with libftrail.a and " PATCH_SITE_FLAG

/* Fills `name`, including the function's aliases. It leaves out which library a library call leads to. */
void function_name_of(struct function_name *name, const struct function *function, const char *module);

#define SYMBOL_ROOM_BYTES 4096

/*
 * Returns the function's symbol as the catalog stores it, or NULL if it has none. The symbol of a library
 * call includes its library, and is built in `room`.
 */
const char *function_symbol(const struct function *function, char room[SYMBOL_ROOM_BYTES]);
/* Returns a clause for a message, in which "it" is the function. */
const char *obstacle_text(enum obstacle obstacle);
