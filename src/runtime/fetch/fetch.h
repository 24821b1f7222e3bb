/* Runs fetches (event/probe/fetch.h). All of this is safe in a hook's slow path, and in a signal handler. */
#pragma once

#include "arch/call.h"
#include "event/probe/fetch.h"
#include "runtime/core/thread.h"

#include <ftrail/abi.h>

/* The most that a list's values can take. */
#define FETCHED_MAX_BYTES (FETCH_FIXED_MAX_BYTES + FTRAIL_DYNAMIC_MAX_BYTES)
/* What may be overwritten after them. */
#define FETCH_SPARE_BYTES 16

/* A call's arguments, as they were at its entry. */
struct call_arguments {
    uintptr_t words[ARGUMENT_REGISTER_COUNT];
    uint64_t reals[VECTOR_ARGUMENT_COUNT];
    uintptr_t stack[FETCH_KEPT_STACK_WORDS];
    size_t stack_count;
};

/* What fetches start from. */
struct fetch_inputs {
    const struct thread *thread;          /* the caller's */
    uintptr_t registers[DWARF_REGISTERS]; /* the program's, with its stack pointer */
    uint64_t vectors[VECTOR_REGISTERS]; /* the low word of each; beyond the arguments', only at a USDT site */
    uintptr_t function;                 /* an address in the hooked code; 0 if it is not known */
    bool is_return;
    const struct call_arguments *arguments; /* for a return; NULL if they were not kept */
};

/* `address` is that of the function. */
void fetch_inputs_at_entry(struct fetch_inputs *inputs, const struct thread *thread,
                           const struct hooked_call *call, uintptr_t address);
/* `registers` are the general ones. */
void fetch_inputs_at_site(struct fetch_inputs *inputs, const struct thread *thread,
                          const uintptr_t *registers, uintptr_t address);
void fetch_inputs_at_return(struct fetch_inputs *inputs, const struct thread *thread,
                            const struct hooked_call *call, const struct call_arguments *arguments);

/*
 * Writes the list's values into `record`, from `start` on, which is a multiple of 8. They take `most_bytes`
 * at most, which must leave 16 bytes for each string after the fixed fields. Strings are cut to fit. Returns
 * the record's size.
 */
size_t fetch_values(const struct fetch_inputs *inputs, const struct fetch *fetches, size_t count,
                    char *record, size_t start, size_t most_bytes);

/* One read of the program's memory, which cannot crash. False if the memory is not readable. */
bool fetch_memory(const struct thread *thread, uintptr_t stack_pointer, uintptr_t address, size_t size,
                  void *out);
