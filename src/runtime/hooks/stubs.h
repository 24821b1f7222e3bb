/*
 * Return stubs. A stub calls one function's body on behalf of one call site, reports the exit, and returns to
 * that site. It never changes once made, so control flow depends on no state that can go stale: longjmp,
 * exceptions, coroutines and copied stacks all just work. The port supplies their code (arch/hooks.h).
 */
#pragma once

#include "arch/arch.h"

#define STUB_COUNT (1 << 18)
#define STUB_DATA_BYTES 32
#define STUB_BUCKET_BITS 16
#define STUB_HASH_MIX 0x2c1b3c6d

#ifndef __ASSEMBLER__

#include "runtime/hooks/site.h"

struct stub {
    uintptr_t body;
    uintptr_t return_address;
    uint32_t function;
    uint32_t next; /* in its bucket */
    uint64_t key;  /* the site's */
};

/* Stubs are linked by the offset of their code. The first is never used, so 0 ends a chain. */
struct stub_table {
    _Alignas(PORT_PAGE_MAX_BYTES) struct stub stubs[STUB_COUNT];
    uint32_t buckets[1 << STUB_BUCKET_BITS];
    uint32_t used;
};

extern struct stub_table stub_table;
extern const uint8_t stub_code[];

/* The stub that `address` lies in, or NULL. */
static inline const struct stub *stub_at(uintptr_t address)
{
    uintptr_t index = (address - (uintptr_t)stub_code) / STUB_CODE_BYTES;
    return index < STUB_COUNT ? &stub_table.stubs[index] : NULL;
}

static inline uint64_t stub_key(uintptr_t body, uint32_t function)
{
    return body ^ (function * UINT64_C(0x9e3779b97f4a7c15));
}

static inline bool stubs_have_run_out(void)
{
    return LOAD(stub_table.used) >= STUB_COUNT - 1;
}

/* For the join. */
void stubs_reserve(void);

/*
 * Finds or makes a stub, without a lock. Returns the address of its code; or 0 if none is left, or if the
 * return address must stay as it is.
 */
uintptr_t stub_for(const struct site *site, uintptr_t return_address);

#endif
