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

uintptr_t stub_for(uintptr_t return_address)
{
    /* The assembly hooks compute the same. */
    uint32_t *bucket =
        &stub_table.buckets[(uint32_t)return_address * STUB_HASH_MIX >> (32 - STUB_BUCKET_BITS)];
    for (uint32_t link = LOAD_ACQUIRE(*bucket); link;) {
        const struct stub *stub = &stub_table.stubs[link / STUB_CODE_BYTES];
        if (stub->return_address == return_address)
            return (uintptr_t)stub_code + link + STUB_RETURN_OFFSET;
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
    stub->return_address = return_address;
    /*
     * The compare-exchange publishes the stub, and pairs with the loads of the bucket above and in the hooks.
     */
    do
        stub->next = LOAD(*bucket);
    while (!COMPARE_EXCHANGE(*bucket, stub->next, index * STUB_CODE_BYTES));
    return (uintptr_t)&stub_code[(size_t)index * STUB_CODE_BYTES + STUB_RETURN_OFFSET];
}
