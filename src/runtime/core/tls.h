/*
 * The runtime's thread-local storage. A library that is loaded into a running program takes its TLS out of a
 * small reserve, which the program's own libraries need too. So this holds only what must exist without a
 * trail.
 */
#pragma once

/* The initial value, which is lost only while the program overwrites its own memory (see base/pages.h). */
#define TLS_CANARY 0x746c7321

#ifndef __ASSEMBLER__

#include "ring/record.h"

#define TLS_MAX_BYTES 128
#define VFORK_NESTING 4

/* It equals no generation, no generation's complement, and no pattern that programs test memory with. */
#define NO_GENERATION 0x7ffffff1

struct tls {
    /*
     * The complement of `process.generation`, while the assembly hooks may take their usual lane (see also
     * OTHER_LANES). Both words are in anonymous memory, so they must not match when the program has written
     * the same bytes over both.
     */
    uint32_t fast_generation;
    uint32_t canary;
    struct thread *thread; /* NULL until the thread needs its state, and again after its end */

    uintptr_t allocator_frame; /* the stack pointer of its outermost call to an allocator; 0 outside one */
    uintptr_t signal_stack;
    size_t signal_stack_bytes;
    char name[THREAD_NAME_BYTES];

    /*
     * A child of vfork() or of clone() with CLONE_VM runs on its parent's TLS. Such a child is a *borrower*,
     * and gets a `struct thread` of its own. This counts the borrowers that may be running.
     */
    uint32_t borrowers;
    uint32_t vforks;
    uintptr_t vfork_returns[VFORK_NESTING];

    /* While signal thunks are installed: a count of the handlers that it has begun, and the latest's signal.
     */
    uint8_t signals_taken;
    uint8_t last_signal;

    bool is_forking;
    bool has_ended; /* its destructors have run, but libc may still call traced code */
};

_Static_assert(sizeof(struct tls) <= TLS_MAX_BYTES, "the program keeps its static TLS");

extern __thread struct tls tls __attribute__((tls_model("initial-exec")));

#endif
