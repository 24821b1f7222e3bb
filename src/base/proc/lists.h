/* Opens the files of /proc, and reads its lists of processes, threads, descriptors and children. */
#pragma once

#include "base/io.h"
#include "base/proc/file.h"

/* Opens the file or directory whose path follows "/proc/". Returns a descriptor, or a negative errno. */
int proc_open(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * The same as a struct proc_file, for a variable with AUTO_PROC_CLOSE. The buffer is large, because the
 * kernel may skip a thread when another ends between two reads of the list.
 */
#define PROC_OPEN(...) PROC_FILE(proc_open(__VA_ARGS__), 32 * KB)

static inline void proc_close(const struct proc_file *file)
{
    close_pointed_to(&file->fd);
}

#define AUTO_PROC_CLOSE __attribute__((cleanup(proc_close)))

/* Whether a directory such as /proc, PID/task or PID/fd has another number. */
bool proc_next_id(struct proc_file *directory, int *id);

/* Whether PID/task/TID/children has another child. */
bool proc_next_child(struct proc_file *children, pid_t *child);

/* Whether this thread is the parent of any process: 1 or 0, or a negative errno. */
int proc_has_children(pid_t pid, pid_t tid);
