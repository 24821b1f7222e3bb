#include "runtime/hooks/stubs.h"

#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/hooks/return_address.h"

void stubs_reserve(void)
{
    /* The stubs of an earlier trail may still be returned to. */
    if (!runtime.join_count)
        pages_replace(&stub_table, sizeof stub_table);
}

/* The entry hook computes the same. */
static uint32_t *bucket_for(uint64_t key, uintptr_t return_address)
{
    uint32_t hash = (uint32_t)(key + return_address) * STUB_HASH_MIX;
    return &stub_table.buckets[hash >> (32 - STUB_BUCKET_BITS)];
}

uintptr_t stub_for(const struct site *site, uintptr_t return_address)
{
    /* Under another key, the assembly never finds a signal handler's stub, and leaves its entry to C. */
    uint64_t key = site->key ^ (return_address == runtime.restorer);
    uint32_t *bucket = bucket_for(key, return_address);
    for (uint32_t link = LOAD_ACQUIRE(*bucket); link;) {
        const struct stub *stub = &stub_table.stubs[link / STUB_CODE_BYTES];
        if (stub->return_address == return_address && stub->key == key)
            return (uintptr_t)stub_code + link;
        link = stub->next;
    }

    if (stubs_have_run_out() || !return_address_is_replaceable(return_address))
        return 0;
    /*
     * Handed out in order, so that busy stubs share pages. Two threads may make equal stubs, which is
     * harmless.
     */
    uint32_t index = FETCH_ADD(stub_table.used, 1) + 1;
    if (index >= STUB_COUNT)
        return 0;
    struct stub *stub = &stub_table.stubs[index];
    *stub = (struct stub){
        .body = site->body, .return_address = return_address, .function = site->function, .key = key};
    /*
     * The compare-exchange publishes the stub, and pairs with the loads of the bucket above and in the hooks.
     */
    do
        stub->next = LOAD(*bucket);
    while (!COMPARE_EXCHANGE(*bucket, stub->next, index * STUB_CODE_BYTES));
    return (uintptr_t)&stub_code[(size_t)index * STUB_CODE_BYTES];
}
