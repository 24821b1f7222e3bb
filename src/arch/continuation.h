/*
 * A continuation finishes a system call that a stop has cut short. The command writes this frame below the
 * thread's red zone and points the thread into the port's code, which makes the rest of the call, and returns
 * to the instruction after the original one with the whole result. It needs no tracer, and nothing of the
 * runtime. See arch/arch.h.
 */
#pragma once

#include "arch/arch.h"

/* The runtime's copy of the code is found by its section. */
#define CONTINUATION_SECTION "ftrail_continuation"

#define CONTINUATION_SAVED_ARGUMENTS 0
#define CONTINUATION_RETURN_ADDRESS 48
#define CONTINUATION_SAVED_FLAGS 56
#define CONTINUATION_NUMBER 64
#define CONTINUATION_ARGUMENTS 72
#define CONTINUATION_DONE 120
#define CONTINUATION_WANTED 128
#define CONTINUATION_BUFFER_ARGUMENT 136
#define CONTINUATION_LENGTH_ARGUMENT 144
#define CONTINUATION_UNIT 152
#define CONTINUATION_NEXT_VECTOR 160
#define CONTINUATION_VECTORS_LEFT 168
#define CONTINUATION_TOP_UP_TO 176
#define CONTINUATION_POLL 184
#define CONTINUATION_TIMEOUT_ADDRESS 192
#define CONTINUATION_TIMEOUT 200
#define CONTINUATION_RENEWAL 216
#define CONTINUATION_TIMEOUT_RESULT 232
#define CONTINUATION_RETRIES 240
#define CONTINUATION_TRIES_AT_TIMEOUT 241
#define CONTINUATION_FLAGS_ARGUMENT 242
#define CONTINUATION_BYTES 296

#ifndef __ASSEMBLER__

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct continuation {
    uint64_t saved_arguments[6];
    uint64_t return_address;
    uint64_t saved_flags; /* the CPU's condition flags */

    /* The call to make. Its results add up in `done`, and it is made again until that reaches `wanted`. */
    int64_t number;
    uint64_t arguments[6];
    uint64_t done;
    uint64_t wanted;
    uint64_t buffer_argument; /* the index of the argument that advances by `unit` for each item */
    uint64_t length_argument;
    uint64_t unit;
    uint64_t next_vector; /* the program's struct iovec that follows the buffer at hand */
    uint64_t vectors_left;
    uint64_t top_up_to; /* for a terminal: afterwards, read whatever else has come, up to this total */

    /*
     * If `poll` has events, the code waits for them before each call. Unlike the call itself, ppoll() takes a
     * timeout, and ends at every handled signal, as a call does once it has moved some bytes.
     */
    struct pollfd poll;
    uint64_t timeout_address; /* that of `timeout`, or 0 for none */
    struct timespec timeout;
    struct timespec renewal; /* unless it is zero, the timeout starts again from this after any progress */
    int64_t timeout_result;
    bool retries; /* the flags have MSG_DONTWAIT, which the program did not ask for */
    bool tries_at_timeout;
    uint8_t flags_argument;
    uint64_t scratch[3]; /* for a structure that an argument points to */

    /* The code does not read these members. A later stop uses them to get the original call back. */
    int64_t saved_number;
    uint64_t first_done;
    uint64_t began_ns;
};

#define CONTINUATION_HAS(member, offset) (offsetof(struct continuation, member) == CONTINUATION_##offset)
_Static_assert(CONTINUATION_HAS(return_address, RETURN_ADDRESS) && CONTINUATION_HAS(number, NUMBER) &&
                   CONTINUATION_HAS(done, DONE) && CONTINUATION_HAS(unit, UNIT) &&
                   CONTINUATION_HAS(top_up_to, TOP_UP_TO) && CONTINUATION_HAS(poll, POLL) &&
                   CONTINUATION_HAS(timeout, TIMEOUT) && CONTINUATION_HAS(renewal, RENEWAL) &&
                   CONTINUATION_HAS(timeout_result, TIMEOUT_RESULT) &&
                   CONTINUATION_HAS(tries_at_timeout, TRIES_AT_TIMEOUT) &&
                   CONTINUATION_HAS(flags_argument, FLAGS_ARGUMENT) &&
                   sizeof(struct continuation) == CONTINUATION_BYTES,
               "frame layout");

#pragma GCC visibility push(hidden)
/* The port's code, which must run at any address. A thread enters it as if it had been interrupted in one of
 * its two system calls: the wait, or the call itself. */
extern const uint8_t continuation_code[];
extern const uint8_t continuation_after_wait[];
extern const uint8_t continuation_after_call[];
extern const uint8_t continuation_end[];
#pragma GCC visibility pop

#endif
