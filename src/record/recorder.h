/* Drains a live trail into a .trail file. */
#pragma once

#include "capture/capture.h"

struct recorder_totals {
    uint64_t calls;
    uint64_t events;
    uint64_t records;
    uint64_t overwritten; /* records gone before they were read */
    uint64_t dropped;     /* records that writers found no room for */
    uint64_t unsaved;     /* records read after the file had failed */
    uint64_t hists;
    uint64_t bytes;
    int failure; /* of the file: a negative errno, or 0 */
};

struct recorder;

/*
 * Writes the start of the file. The caller still owns `instance` and `fd`. A recorder that `streams` saves
 * records as they come, and tells writers how far it has read; any other saves what the rings hold at the
 * end.
 */
struct recorder *recorder_create(const struct live_instance *instance, int fd, bool streams,
                                 const char *command);
void recorder_destroy(struct recorder *recorder);

/* Saves new records, and does the other work that is due. Only the owner of the trail may call it. Returns
 * how many nanoseconds may pass before the next call.
 */
uint64_t recorder_poll(struct recorder *recorder);
/* Saves the full sub-buffers that are left, and ends the recorder's other threads. Poll no more after this.
 */
void recorder_stop_streaming(struct recorder *recorder);
/* The records at the end are to come from `history`, rather than from the rings. */
void recorder_take_history(struct recorder *recorder, const struct history *history);
void recorder_save_calibration(struct recorder *recorder, const struct file_calibration *calibration);
/* Saves the rest and ends the file. */
void recorder_finish(struct recorder *recorder, enum program_ending ending, uint32_t code);

struct recorder_totals recorder_totals(const struct recorder *recorder);

/* Whether any of the processes that have made a traced call is still alive. */
enum writers {
    WRITERS_GONE,
    WRITERS_FOREIGN, /* only some in other pid namespaces may be left, and their pids tell nothing */
    WRITERS_ALIVE,
};

enum writers recorder_find_writers(const struct recorder *recorder);

/* Saves what an instance holds now, and has not been cleared or consumed. It changes nothing there. */
struct recorder_totals recorder_copy(const struct live_instance *instance, int fd, const char *name);
/* Saves a snapshot of a recording. */
struct recorder_totals recorder_copy_history(const struct live_instance *instance,
                                             const struct history *history, uint64_t until, int fd,
                                             const char *command, const char *cause);
