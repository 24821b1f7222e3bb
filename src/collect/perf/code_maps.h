/* Which file's code lies where in each sampled process, and how much time each file has had. */
#pragma once

#include "base/id_map.h"
#include "collect/perf/sample_rings.h"

struct code_file {
    char *path; /* or the kernel's word for memory without a file, such as "//anon" or "[vdso]" */
    uint64_t inode;
    uint64_t ticks;   /* timer samples, each weighted by the time that it stands for */
    uint64_t samples; /* the same samples, unweighted */
};

struct code_mapping {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint32_t file;
};

struct mapped_process {
    uint32_t pid;
    uint32_t threads;
    uint64_t started_ns;                 /* the time of its fork or its last exec */
    ARRAY(struct code_mapping) mappings; /* a later one hides an earlier one */
};

/* A zeroed struct is empty. */
struct code_maps {
    ARRAY(struct code_file) files;
    ARRAY(struct mapped_process) processes;
    struct id_map places; /* of the processes, by pid */
};

void code_maps_deinit(struct code_maps *maps);

/* Adds the process if it is new. The pointer is valid until the next call that changes `maps`. */
struct mapped_process *code_maps_process(struct code_maps *maps, uint32_t pid);
void code_maps_forget(struct code_maps *maps, uint32_t pid);
/* Updates the maps from a sample of a mapping, an exec or a thread's start, and ignores any other. */
void code_maps_take(struct code_maps *maps, const struct sample *sample);

/* Reads from /proc the mappings of a process that was running before sampling began. */
void code_maps_read_process(struct code_maps *maps, uint32_t pid, const pid_t *threads, size_t count);

/*
 * Returns the file whose code is at `address`, or NULL if there is none. `offset` gets the position in that
 * file.
 */
struct code_file *code_maps_find(const struct code_maps *maps, uint32_t pid, uint64_t address,
                                 uint64_t *offset);

/* Whether it is code that the program has generated, as a JIT compiler does. */
bool code_file_is_generated(const struct code_file *file);
/* Whether it is the runtime's memory for trampolines and relocated instructions. */
bool code_file_is_patch_area(const struct code_file *file);
