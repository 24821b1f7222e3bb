/* Appends a traced thread's records, in every case that the fast path does not handle. */
#pragma once

#include "runtime/core/thread.h"

/* A pending record has one of these types, or a wide_type. WIDE_EXIT becomes a short exit where it can. */
#define PENDING_ENTRY UINT8_MAX
#define PENDING_NAMED_EXIT (UINT8_MAX - 1) /* a WIDE_EXIT that stays wide */
#define PENDING_EVENT (UINT8_MAX - 2)

/* A record that still lacks its time. */
struct pending_record {
    uint8_t type;
    uint32_t function; /* or the event's id */
    uint32_t depth;    /* the thread's open calls before this record */
    uint64_t value; /* the return address, the time of the entry that this closes, or the size of `fields` */
    bool inherited;
    bool is_untimed; /* it is the entry or the end of an untimed call */
    const uint32_t *fields;
    /* Any records of values that go before it. They still lack their time, and have room for it after them.
     */
    uint32_t *values;
    uint32_t value_words;
};

/* The instance's clock, never earlier than the thread's last record there. `thread` may be NULL. */
uint64_t writer_now(const struct thread *thread, unsigned instance);
uint16_t writer_cpu(const struct thread *thread);
/* 0 once the program has forbidden reading the clock. */
uint64_t writer_monotonic_ns(void);

/* Whether tracing_on and tracing_cpumask let the thread record. */
static inline bool writer_is_open(const struct thread *thread, unsigned instance)
{
    const struct instance_head *head = runtime.instances[instance].head;
    return LOAD(head->on) && !(LOAD(head->excludes_cpus) && instance_excludes(head, writer_cpu(thread)));
}

/* Writes the record, or counts it as dropped. Returns its time. */
uint64_t writer_put(struct thread *thread, unsigned instance, const struct pending_record *pending);

/* Unlocks the pool rings of any appends that a signal handler has jumped out of, to `stack_pointer`. */
void writer_release_abandoned(struct thread *thread, uintptr_t stack_pointer);

/* Tells readers that they can forget the thread. It may still write afterwards. */
void writer_end_thread(struct thread *thread);
