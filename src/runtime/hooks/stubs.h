/*
 * A stub stands in for a return address, where a call's exit cannot be seen in place. It reports the exit,
 * and goes on to the one address that it was made for. It never changes, so control flow depends on no state
 * that can go stale: longjmp, exceptions, coroutines and copied stacks all just work. The port supplies the
 * stubs' code (arch/hooks.h).
 */
#pragma once

#include "arch/arch.h"

#define STUB_COUNT (1 << 18)
#define STUB_BUCKET_BITS 16
#define STUB_HASH_MIX 0x2c1b3c6d

/* The values of a site's `needs_stub`, besides 0. With the second, the ends of its calls are inferred. */
#define STUB_IS_NEEDED 1
#define STUB_IS_FORBIDDEN 2

#ifndef __ASSEMBLER__

#include "base/base.h"

struct stub {
    uintptr_t return_address;
    uint32_t next; /* in its bucket */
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

/* The true return address, for one that may be a stub. */
static inline uintptr_t stub_look_behind(uintptr_t return_address)
{
    const struct stub *stub = stub_at(return_address);
    return stub ? stub->return_address : return_address;
}

static inline bool stubs_have_run_out(void)
{
    return LOAD(stub_table.used) >= STUB_COUNT - 1;
}

/* For the join. */
void stubs_reserve(void);

/*
 * Finds or makes a stub, without a lock. Returns the address to return to; or 0 if none is left, or if the
 * return address must stay as it is.
 */
uintptr_t stub_for(uintptr_t return_address);

#endif
