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
    OBSTACLE_MAY_FAULT, /* it keeps its site all the same, for a user who names it */
    OBSTACLE_COUNT,
};

enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,
    EXIT_JUMP_ON, /* into code that goes on with the same frame, such as the function's .cold part */
    EXIT_LANDING, /* where an exception lands in the function, and so has ended the calls that it made */
};

/*
 * A window that is too small for a jump gets a short jump to a *hop* nearby, which has the real one. The hop
 * lies in padding, or in a *donor*: a run of instructions that is relocated only to make room, after its own
 * jump.
 */
struct hop {
    int8_t offset;       /* from the window's start; 0 if it has no hop */
    uint8_t donor_bytes; /* 0 if the hop is in padding */
};

/* A place at which calls end. Its *window* is the run of instructions that make room for a jump there. */
struct function_exit {
    uint64_t target; /* the start of the function or part that it leads to, if that is known; else 0 */
    uint32_t offset; /* of the window, from the function's address */
    uint8_t bytes;   /* 0 if there is no room for a window */
    uint8_t at;      /* how far into the window the hook belongs, which may be at its very end */
    uint8_t kind;
    struct hop hop;
    bool is_in_entry : 1; /* its window is the function's own site */
    bool is_plain : 1;    /* apart from a return, the window's bytes can run anywhere as they are */
    bool is_one_instruction : 1;
    bool is_lone_return : 1; /* a return of one byte, and then only padding */
};

/* The window that makes room for the hook of a USDT site. It holds the site's NOP, or lies right beside it.
 */
struct usdt_window {
    uint64_t site; /* as linked, like `start` */
    uint64_t start;
    uint8_t bytes; /* 0 if there is no room */
    struct hop hop;
    bool may_fault;
    bool is_one_instruction;
    bool is_shared; /* it is that of an entry, an exit or a landing too */
    bool is_opaque; /* it has no room because its function may have jumps that the analysis does not see */
};

/*
 * An instruction that can fault is not relocated, since the fault would have the wrong address. If a function
 * starts with one, its jump goes after that, and the entry is *late*.
 */
struct late_entry {
    uint32_t changes;     /* by the instructions that come before the jump, as in struct side_effects */
    uint16_t frame_bytes; /* how far they have lowered the stack pointer */
    uint8_t bytes;        /* their size; 0 if the entry is not late */
    bool uses_stack : 1;  /* they may have stored values below the entry's stack pointer */
    bool sets_flags : 1;
    bool may_only_trap : 1; /* as in struct side_effects, for all of them that can fault */
};

struct function {
    uint64_t address;    /* as linked */
    const char *name;    /* in the file's mapping; NULL in a stripped file */
    const char *aliases; /* the other symbols at its address, as in a function_name */
    const char *library; /* for a library call: the path of the module that it leads to, if that is known */
    uint32_t size;
    uint32_t first_exit; /* in the list's `exits` */
    uint32_t exit_count;
    uint32_t landing_count; /* its EXIT_LANDINGs follow its other exits, and are not counted among those */
    struct late_entry late; /* its bytes are the first of `site_bytes` */
    struct hop hop;
    uint8_t bytes_without_hop; /* with a hop: how many bytes from its very start a jump would displace */
    uint8_t site_bytes;        /* how many bytes the patch replaces; 0 if the function cannot be traced */
    uint8_t site_offset;       /* see arch_site_offset() */
    uint8_t rank;              /* among aliases, the highest gives the name */
    uint8_t obstacle;
    bool is_relocated; /* those bytes must run elsewhere; otherwise they can simply be skipped */
    bool was_analysed; /* its site comes from the branch analysis, not from the compiler's NOPs */
    bool is_library_call;
    bool is_plain;           /* as in struct function_exit, for the relocated bytes */
    bool is_one_instruction; /* likewise, for those after `late` */
    bool has_exits_in_place; /* each way out has a window, or leads to a function of which that is true */
    bool reads_return_address;
};

/* Whether tracers take the function without being given its name. */
static inline bool function_is_traceable(const struct function *function)
{
    return function->site_bytes && !function->obstacle;
}

/* For a function whose entry has a hop that it cannot use. Only its very start is left to it. */
static inline void function_forgo_hop(struct function *function)
{
    function->site_bytes = function->bytes_without_hop;
    function->obstacle = OBSTACLE_MAY_FAULT;
    function->late = (struct late_entry){0};
    function->hop = (struct hop){0};
    function->first_exit += function->exit_count;
    function->exit_count = function->bytes_without_hop = 0;
    function->is_plain = function->has_exits_in_place = false;
}

/* The functions are in order of address, and are always the same for the same file and the same `extras`. */
struct function_list {
    struct function *items;
    size_t count;
    size_t sites;
    size_t capacity;
    struct function_exit *exits; /* each function's are together */
    size_t exit_count;
    size_t exit_capacity;
    struct usdt_window *usdt_windows; /* in order of their sites */
    size_t usdt_count;
    struct elf_file debug_file;
    int debug_data_failure; /* why .gnu_debugdata could not be read, as from xz_unpack(); or 0 */
    char *aliases;
    size_t alias_bytes;
};

/* A look at a function's code misses the CPU's caches. So a pass in order of address fetches this far ahead.
 */
#define FUNCTIONS_FETCHED_AHEAD 8

/* Names are scattered too. */
static inline void function_list_fetch_name_ahead(const struct function_list *list, size_t index)
{
    if (index + FUNCTIONS_FETCHED_AHEAD < list->count)
        __builtin_prefetch(list->items[index + FUNCTIONS_FETCHED_AHEAD].name);
}

enum function_extra {
    /* Run the branch analysis, to find sites in functions that the compiler gave none. */
    FUNCTIONS_BY_RELOCATION = 1,
    FUNCTIONS_OF_LIBRARIES = 2, /* add the functions that the file calls through its PLT */
    FUNCTIONS_ALL_NAMED = 4,    /* look for a stripped file's symbols, even if it has no sites */
    FUNCTIONS_WITH_EXITS = 8,   /* run the branch analysis only to find exits, which relocation does anyway */
    FUNCTIONS_WITH_USDT = 16, /* run it to find windows for USDT sites, which may make other windows longer */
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
/*
 * Makes a list that had no extras but FUNCTIONS_ALL_NAMED into the one that function_list_init() would give
 * for `extras`, which must include those. Fails as that does, and then leaves the list's functions as they
 * were.
 */
int function_list_extend(struct function_list *list, const struct elf_file *file, const char *path,
                         unsigned extras);
void function_list_deinit(struct function_list *list);

#define STATIC_REFUSAL                                                                                       \
    "it is statically linked; link it dynamically, or with libftrail.a and " PATCH_SITE_FLAG

/* The index of the last function that starts at or before `address`, or 0. The list must not be empty. */
size_t function_list_index_at(const struct function_list *list, uint64_t address);

/* The window of the USDT site at this address; NULL if that lies in no function, or within an instruction. */
const struct usdt_window *function_list_usdt_window(const struct function_list *list, uint64_t site);

/* Why a site with this window, which may be NULL, cannot be hooked, as a clause for a message; or NULL. */
const char *usdt_window_obstacle(const struct usdt_window *window);
/* The same for all sites, after function_list_extend() has failed. */
const char *usdt_analysis_failure(int failure);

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
