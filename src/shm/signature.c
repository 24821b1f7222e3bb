#include "shm/signature.h"

#include "shm/registry.h"

#define LIVENESS_CHECK_NS (100 * NS_PER_MS)
#define SILENCE_CHECKS 20
/* The collector's heart beats even while it hangs in a read of a file. */
#define MOST_CHECKS 1200

bool signature_table_open(struct signature_table *table, struct cursor payload)
{
    cursor_read(&payload, sizeof table->head, &table->head);
    table->items = cursor_take(&payload, table->head.count * sizeof *table->items);
    table->strings = payload;
    return !payload.failed;
}

/* A string that has no end counts as empty. */
static struct span string_at(struct cursor strings, uint32_t offset)
{
    cursor_take(&strings, offset);
    for (size_t length = 0; length < cursor_left(&strings); length++)
        if (!strings.at[length])
            return (struct span){(const char *)strings.at, length};
    return span_of("");
}

bool signature_table_find(const struct signature_table *table, uint32_t function, struct signature *signature)
{
    uint32_t index = function - table->head.first_function;
    size_t first = 0;
    for (size_t end = table->head.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (table->items[middle].index < index)
            first = middle + 1;
        else
            end = middle;
    }
    if (function < table->head.first_function || first == table->head.count ||
        table->items[first].index != index)
        return false;
    struct catalog_signature item = table->items[first];
    *signature = (struct signature){string_at(table->strings, item.arguments),
                                    string_at(table->strings, item.result), item.flags};
    return true;
}

bool signatures_request(struct signature_requests *requests)
{
    /* The collector loads `asked` before it reads the catalog, so it sees all that the caller has added. */
    uint32_t question = __atomic_add_fetch(&requests->asked, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&requests->asked);
    uint32_t heartbeat = LOAD(requests->heartbeat);
    for (unsigned checks = 0, silent = 0;; checks++) {
        /* Pairs with the collector's store, which follows the publishing of its entries. */
        uint32_t answered = LOAD_ACQUIRE(requests->answered);
        if ((int32_t)(answered - question) >= 0)
            return true;
        /* One process waits for a collector that has died, and the others learn from that. */
        if (silent == SILENCE_CHECKS || checks == MOST_CHECKS || LOAD(requests->given_up) == answered + 1) {
            STORE(requests->given_up, answered + 1);
            return false;
        }
        futex_wait(&requests->answered, answered, LIVENESS_CHECK_NS);
        silent = LOAD(requests->heartbeat) == heartbeat ? silent + 1 : 0;
        heartbeat = LOAD(requests->heartbeat);
    }
}
