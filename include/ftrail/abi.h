/*
 * What the macros compile into a program, and the runtime reads. Programs do not use this directly. Built
 * programs depend on every layout and number here, so only add to them.
 */
#ifndef FTRAIL_ABI_H
#define FTRAIL_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FTRAIL_SITE_VERSION 1

/* A record starts with this many bytes that the runtime fills, where the kernel has its common fields. */
#define FTRAIL_COMMON_BYTES 8
/* So that a record fits the smallest sub-buffer. */
#define FTRAIL_RECORD_MAX_BYTES 3968
/* What the strings and dynamic arrays of one record may take together. */
#define FTRAIL_DYNAMIC_MAX_BYTES 2048
/* What each of them leaves for each one after it. */
#define FTRAIL_DYNAMIC_RESERVE_BYTES 128
#define FTRAIL_MARKER_MAX_ARGUMENTS 12

enum ftrail_kind {
    FTRAIL_KIND_NONE,
    FTRAIL_KIND_UNSIGNED,
    FTRAIL_KIND_SIGNED,
    FTRAIL_KIND_REAL,
    FTRAIL_KIND_POINTER,
    FTRAIL_KIND_OTHER,
};

/* In a list of arguments, each kind takes this many bits, the first argument's lowest. */
#define FTRAIL_KIND_BITS 4

enum ftrail_shape {
    FTRAIL_SHAPE_SINGLE,
    FTRAIL_SHAPE_ARRAY,
    FTRAIL_SHAPE_DYNAMIC, /* 32 bits: the data's size << 16 | its offset in the record */
};

/* Each lies at the next multiple of its alignment. A list of them ends with FTRAIL_KIND_NONE. */
struct ftrail_field {
    uint16_t alignment;
    uint16_t size;
    uint16_t item_size;
    uint8_t kind; /* of an item */
    uint8_t shape;
};

/* Not zero while anyone listens. All sites of one name in one module share it. */
struct ftrail_gate {
    uint16_t semaphore; /* counted up by debuggers and other USDT tools */
    uint16_t unused;
    uint32_t open_sites;
};

/* A list of these ends with a NULL function, and never changes. */
struct ftrail_probe {
    void (*function)(void);
    void *data;
    int priority;
};

enum ftrail_site_type {
    FTRAIL_SITE_TRACEPOINT,
    FTRAIL_SITE_EVENT,  /* text: each field's type and name, the print arguments, the print format */
    FTRAIL_SITE_MARKER, /* text: the format; value: the arguments' kinds */
    FTRAIL_SITE_PRINTK, /* the same; detail: the calling function's name */
    FTRAIL_SITE_ENUM,   /* text: its name; value */
};

struct ftrail_site;

/*
 * An event passes its record, of which the runtime may round the size up to 8 and change the common bytes.
 * A marker passes a word for each argument, and no size.
 */
typedef void ftrail_writer(const struct ftrail_site *site, void *data, size_t size);

/*
 * The section ftrail_sites is an array of these. Each offset counts from its own address, so the section
 * needs no relocations, and reads the same in a file.
 */
struct ftrail_site {
    /* The runtime's. */
    ftrail_writer *write;
    const struct ftrail_probe *probes;
    void *event;

    int32_t gate;
    int32_t names;  /* the system, the name and the prototype, each ending in NUL */
    int32_t detail; /* an event's fields */
    int32_t text;
    int64_t value;
    uint16_t version;
    uint16_t type;
    uint32_t holds_gate; /* the runtime's */
};

/* One for each program or library. All of it is the runtime's. */
struct ftrail_module {
    struct ftrail_module *next;
    struct ftrail_site *first;
    struct ftrail_site *end;
    void *unused[5];
};

/* The strings and dynamic arrays of a record that is being built. */
struct ftrail_tail {
    char *record;
    size_t size; /* so far; above FTRAIL_RECORD_MAX_BYTES once an array has not fitted */
    size_t limit;
    size_t fields_left;
};

#ifndef FTRAIL_DISABLE

/* Both do nothing when repeated. */
void ftrail_module_add(struct ftrail_module *module, struct ftrail_site *first, struct ftrail_site *end);
void ftrail_module_remove(struct ftrail_module *module);

/* `names` is as in a site. */
int ftrail_probe_add(const char *names, void (*function)(void), void *data, int priority);
int ftrail_probe_remove(const char *names, void (*function)(void), void *data);
/* These bracket every use of a site's probes. */
unsigned ftrail_probes_enter(void);
void ftrail_probes_leave(const unsigned *ticket);
void ftrail_probes_synchronize(void);

/* Each adds to the tail, and returns the dynamic field's value. At most `limit` bytes of `text` are read. */
uint32_t ftrail_tail_add_string(struct ftrail_tail *tail, const char *text, size_t limit);
uint32_t ftrail_tail_replace_string(struct ftrail_tail *tail, uint32_t old, const char *text, size_t limit);
uint32_t ftrail_tail_add_array(struct ftrail_tail *tail, size_t count, size_t item_size);

#endif

#ifdef __cplusplus
}
#endif

#endif
