/*
 * The catalog names what records refer to. It only grows, and saved trails keep its entries as they are.
 *
 * A writer reserves room, stores the entry's size, fills it, and stores its type last. So a writer that is
 * killed midway leaves an entry of type CATALOG_UNFINISHED, which readers step over.
 */
#pragma once

#include "base/cursor.h"

#define CATALOG_MAX_BYTES (256 * MB)
#define CATALOG_ALIGN 8

enum catalog_type {
    CATALOG_UNFINISHED,
    CATALOG_MODULE, /* struct catalog_module, its functions by address, then strings */
    CATALOG_IMAGE,  /* struct catalog_image, then its mappings */
    CATALOG_NOTE,   /* a sentence for the user, NUL-terminated */
    CATALOG_EVENT,  /* struct catalog_event, its fields, then strings */
    CATALOG_DROPS,  /* only in old files: struct catalog_steps, then the ids of functions that went off */
    CATALOG_PASSED_OVER, /* struct catalog_passed_over, then the module's name and its path */
    CATALOG_CRASH,       /* struct catalog_crash, then its text */
    CATALOG_RESULTS,     /* struct catalog_results, then a byte with an enum result_type for each function */
    CATALOG_STEPS,       /* struct catalog_steps, then its steps */
    CATALOG_PLACES, /* only in files: struct catalog_places, its places, then strings that end in two NULs */
    CATALOG_SIGNATURES, /* see signature.h */
};

struct catalog_entry {
    uint32_t size; /* with this header; a multiple of CATALOG_ALIGN */
    uint32_t type;
};

#define BUILD_ID_MAX_BYTES 32

struct catalog_module {
    uint64_t key;            /* equal for the same file, in any process */
    uint32_t first_function; /* functions have consecutive ids; this one also identifies the module */
    uint32_t function_count;
    uint32_t path; /* an offset into the strings */
    uint16_t flags;
    uint16_t build_id_bytes;
    uint8_t build_id[BUILD_ID_MAX_BYTES];
};

#define MODULE_IS_PROGRAM 1
/* One function of an interpreted language, with the path of its source file. It has no code and no address.
 */
#define MODULE_IS_SCRIPT 2

struct catalog_function {
    uint64_t address; /* as linked */
    uint32_t size;
    uint32_t name : 31; /* an offset into the strings; 0 if it has no symbol */
    uint32_t traceable : 1;
};

/* In the symbol of a call into a library, this stands between the function and the library's path. */
#define LIBRARY_MARK '\x1f'

/*
 * After the NUL of a function's symbol, this starts its other symbols: each with its NUL, up to an empty one.
 * After a program's path, it starts such a list with the name under which the program was run.
 */
#define ALIAS_MARK '\x1e'

/* Functions that a process has moved to other levels. */
struct catalog_steps {
    uint64_t time;
    uint32_t pid;
    uint32_t count;
};

struct catalog_step {
    uint32_t function : 24;
    uint32_t level : 4; /* enum call_level */
    uint32_t cause : 4; /* enum step_cause */
};

enum passed_over_kind {
    PASSED_OVER_LIBRARY,
    PASSED_OVER_LAUNCHER,
    PASSED_OVER_CHILD, /* a program without a symbol table, which the user did not name */
};

/* A module without patch sites, whose code was not relocated because no filter named it. */
struct catalog_passed_over {
    uint64_t inode;
    uint32_t kind;
    uint32_t unused;
};

enum crash_cause {
    CRASH_UNKNOWN, /* the text says why; with other causes it is the place in the code, or empty */
    CRASH_FAULT,   /* the kernel refused an access to memory */
    CRASH_SENT,    /* the thread sent the signal to its own process */
};

enum crash_flag {
    CRASH_IS_INFERRED = 1,
    CRASH_IS_NEAR_STACK = 2, /* the address is next to the stack pointer */
    CRASH_WAS_HANDLED = 4,   /* the thread ran on after the fault */
};

/* One thing that is known of how a process died. */
struct catalog_crash {
    uint32_t pid;
    uint32_t tid; /* 0 if it is not known */
    uint16_t cause;
    uint16_t flags;
    uint32_t signal; /* 0 if it is not known */
    uint64_t code; /* the instruction that faulted, or the return address of the call that sent the signal */
    uint64_t address; /* the one that a fault tried to reach */
};

/* What a function leaves in the register that funcgraph-retval records. */
enum result_type {
    RESULT_UNKNOWN,
    RESULT_VOID,
    RESULT_ELSEWHERE, /* the result is in another place, or may be */
    /* Integers of 1, 2, 4 and 8 bytes follow each other. */
    RESULT_UNSIGNED,
    RESULT_SIGNED = RESULT_UNSIGNED + 4,
    RESULT_TYPE_COUNT = RESULT_SIGNED + 4,
};

struct catalog_results {
    uint32_t first_function;
    uint32_t count;
};

/* What debug files have said about some addresses of one build, in whichever modules have that build id. */
struct catalog_places {
    uint32_t count;
    uint32_t build_id_bytes;
    uint8_t build_id[BUILD_ID_MAX_BYTES];
};

enum place_fact {
    PLACE_SYMBOL = 1,
    PLACE_LINE = 2,
};

/* Texts are offsets into the strings, or 0 for none. */
struct catalog_place {
    uint64_t address; /* as linked */
    uint32_t facts;   /* those that were looked up, even if the debug file had no answer */
    uint32_t symbol;
    uint32_t aliases; /* each with its NUL, up to an empty one */
    uint32_t offset;  /* of the address, from the symbol's start */
    uint32_t size;    /* of the symbol */
    uint32_t path;
    uint32_t directory_bytes; /* how much of the path is the compiler's working directory */
    uint32_t line;
};

/* One process's modules at one time. */
struct catalog_image {
    uint32_t id;
    uint32_t mapping_count;
};

struct catalog_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias;   /* added to linked addresses */
    uint32_t module; /* its first_function */
    uint32_t unused;
};

/* An event's format. Texts are offsets into its strings. */
struct catalog_event {
    uint64_t key;        /* equal for the same name, layout and print format, in any process */
    uint64_t layout_key; /* of the fields alone */
    uint16_t id;         /* the type of its records */
    uint16_t flags;
    uint16_t field_count;
    uint16_t fixed_bytes; /* of a record, with the common bytes and without the tail */
    uint16_t system;
    uint16_t name;
    uint16_t print; /* as the kernel's "print fmt" */
    uint16_t unused;
};

/* A trace_printk(): it is always on, and its name is that of the calling function. */
#define EVENT_IS_PRINTK 1
/* One of ftrail's own. */
#define EVENT_IS_BUILTIN 2
/* A tracer writes it. It cannot be switched, and prints without its name. */
#define EVENT_IS_TRACERS 4
/* dynamic_events defines it. */
#define EVENT_IS_PROBE 8
/* A USDT probe of a program. */
#define EVENT_IS_USDT 64
/* A user has defined its fields, and triggers generate it. */
#define EVENT_IS_SYNTHETIC 0x100
/* Its records are whole spans, or say that some were not timed (event/span/format.h). */
#define EVENT_IS_SPAN 0x200
#define EVENT_IS_MISSED_SPAN 0x400

struct catalog_field {
    uint16_t offset;
    uint16_t size;
    uint16_t item_size;
    uint8_t kind;  /* enum ftrail_kind */
    uint8_t shape; /* enum ftrail_shape */
    uint16_t type;
    uint16_t name;
};

_Static_assert(sizeof(struct catalog_module) == 56 && sizeof(struct catalog_function) == 16 &&
                   sizeof(struct catalog_mapping) == 32 && sizeof(struct catalog_event) == 32 &&
                   sizeof(struct catalog_field) == 12 && sizeof(struct catalog_passed_over) == 16 &&
                   sizeof(struct catalog_crash) == 32 && sizeof(struct catalog_step) == 4 &&
                   sizeof(struct catalog_places) == 40 && sizeof(struct catalog_place) == 40,
               "catalog layout");

/* Steps over one entry, giving its type and payload. False, without moving, if no whole entry is next. */
static inline bool catalog_next(struct cursor *entries, uint32_t *type, struct cursor *payload)
{
    if (cursor_left(entries) < sizeof(struct catalog_entry))
        return false;
    const struct catalog_entry *entry = (const struct catalog_entry *)entries->at;
    /* Pairs with the store in trail_catalog_publish(), so the payload is complete. */
    *type = LOAD_ACQUIRE(entry->type);
    uint32_t size = LOAD(entry->size);
    if (size < sizeof *entry || size % CATALOG_ALIGN || size > cursor_left(entries))
        return false;
    *payload = cursor_over(entry + 1, size - sizeof *entry);
    entries->at += size;
    return true;
}
