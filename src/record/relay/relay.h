/*
 * Makes this process a stand-in for a program that is its child. Whoever started it knows only its pid, so
 * signals go down to the program, and the program's stops and its death by a signal come back up.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct relay;

/* Blocks every signal, for the rest of this process's life. Threads that start later inherit that. */
void relay_block_signals(void);

/* Call it just before the program is forked, with the signals blocked. `command` must outlive it. */
int relay_create(char *const *command, struct relay **relay, struct error *error);
/* Starts relaying, on a thread that also reaps the program. */
void relay_follow(struct relay *relay, pid_t program);

/* Becomes readable when the program has ended. */
int relay_end_fd(const struct relay *relay);

struct relay_outcome {
    int status;                   /* as wait() gives it */
    bool was_interrupted;         /* someone other than the program sent a signal that asks for an end */
    bool main_thread_took_signal; /* the one that ended it; false if that is not known */
};

/* Waits for the end of the program, if there is one, and frees the relay. */
struct relay_outcome relay_finish(struct relay *relay);

/*
 * The last step of a command. If `status` is of a death by a signal, this process dies of the same one,
 * without a core dump. Otherwise it returns the exit status.
 */
int relay_end_like(int status);
