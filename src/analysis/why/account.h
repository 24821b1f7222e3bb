/* An *account* says where a stretch of one thread's time went: how much of it on each path, and in what way.
 */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "read/replay.h"
#include "read/waits.h"

enum time_use {
    USE_RUNNING, /* or anything that the trace does not tell from it */
    USE_FAULTS,
    USE_PREEMPTED,
    USE_SLEEP,     /* or a blocking system call, which no traced thread is known to have ended */
    USE_OVERSLEPT, /* beyond the time that a sleep asked for */
    USE_LOCK,
    USE_WAIT, /* which another thread ended */
    USE_SUSPENDED,
    USE_QUEUE,
    USE_COUNT,
};

/* A time in which the thread was held up by another. */
struct blame {
    uint32_t task; /* the other's id; 0 if it is not known */
    struct time_range range;
};

/* Times are in nanoseconds. */
struct account_cell {
    uint32_t node;
    enum time_use use;
    double ns;
    double count;     /* of calls for USE_RUNNING, of faults, or else of waits */
    double longest;   /* the next two are of the longest wait */
    const char *call; /* as in struct wait; may be NULL */
    struct blame blame;
};

/* A zeroed struct is empty. */
struct account {
    ARRAY(struct account_cell) cells;
    struct id_map places;
    /* What the thread's usage shows, where no record says on which path it was. It is within USE_RUNNING. */
    double unplaced_ns;
    enum time_use unplaced_use;
    double unplaced_faults;
    unsigned reasons; /* why times may be on the wrong path */
    bool has_gap;     /* records are missing from it */
};

void account_deinit(struct account *account);

/* Returns the index of a cell, which it adds if need be. */
uint32_t account_add_cell(struct account *account, uint32_t node, enum time_use use);
/* The pointer is valid until a cell is added. */
struct account_cell *account_cell(struct account *account, uint32_t node, enum time_use use);
/* An empty cell stands for one that it does not have. */
const struct account_cell *account_find(const struct account *account, uint32_t node, enum time_use use);

double account_total(const struct account *account);
/* Adds the times and the counts of `from`, times `weight`. */
void account_add(struct account *into, const struct account *from, double weight);

/*
 * Faults have no durations. Where they follow each other closely, all of the time around them counts as
 * theirs. Otherwise only the least that they cost does.
 */
double time_of_faults(double faults, double around_ns);
