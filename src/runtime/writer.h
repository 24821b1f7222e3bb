/* Appends records, in every case that the assembly hooks leave alone. */
#pragma once

#include "runtime/thread.h"

/* A draft has one of these types, or a wide_type. WIDE_EXIT becomes a short exit where it can. */
#define DRAFT_ENTRY UINT8_MAX
#define DRAFT_NAMED_EXIT (UINT8_MAX - 1) /* a WIDE_EXIT that stays wide */

/* A record that still lacks its time. */
struct draft {
    uint8_t type;
    uint32_t function;
    uint32_t depth; /* the thread's open calls before this record */
    uint64_t value; /* the return address, or the time of the entry that this record closes */
    bool inherited;
};

/* The trail's clock, never earlier than the thread's last record. */
uint64_t writer_now(const struct thread *thread);

/* Writes the record, or counts it as dropped. Returns its time. */
uint64_t writer_put(struct thread *thread, const struct draft *draft);

/* Frees the pool rings of appends that a signal handler jumped out of, given where the thread now is. */
void writer_release_abandoned(struct thread *thread, uintptr_t stack_pointer);

/* Tells readers that they can forget the thread. It may still write afterwards. */
void writer_end_thread(struct thread *thread);
