/*
 * A function's *signature* says how to fetch its arguments and its result, and what their names and types
 * are. Each of the two is a list of fetches (event/probe/fetch.h), as text. The runtime cannot read debug
 * information, so a collector puts the signatures in the catalog, where the readers find them too.
 */
#pragma once

#include "base/cursor.h"
#include "base/span.h"

/* The signatures of one module's functions that some settings ask for. */
struct catalog_signatures {
    uint32_t first_function;
    uint32_t count;
    uint64_t selection; /* see settings_value_selection() */
};

enum signature_flag {
    SIGNATURE_HAS_MORE = 1,     /* there are further arguments, as in printf() */
    SIGNATURE_HAS_NO_TYPES = 2, /* it lists the registers that the function's code reads */
};

/* These follow in order of index, and then come the strings. */
struct catalog_signature {
    uint32_t index; /* among the module's functions */
    uint32_t flags;
    uint32_t arguments; /* an offset into the strings */
    uint32_t result;
};

_Static_assert(sizeof(struct catalog_signatures) == 16 && sizeof(struct catalog_signature) == 16,
               "catalog layout");

/* A checked view of one such entry. */
struct signature_table {
    struct catalog_signatures head;
    const struct catalog_signature *items;
    struct cursor strings;
};

struct signature {
    struct span arguments;
    struct span result; /* empty if it has none */
    uint32_t flags;
};

/* False if the entry is malformed. */
bool signature_table_open(struct signature_table *table, struct cursor payload);
/* False if the table does not have that function. */
bool signature_table_find(const struct signature_table *table, uint32_t function,
                          struct signature *signature);

/* How a process gets the collector to describe a module that it has just put in the catalog. */
struct signature_requests {
    uint32_t asked; /* a futex, on which the collector sleeps */
    uint32_t
        answered; /* a futex: the last value of `asked` before the collector's last look at the catalog */
    uint32_t heartbeat; /* it rises for as long as the collector is at work */
    uint32_t given_up;  /* one more than `answered` when a process last stopped waiting, or else 0 */
};

/* Returns whether the collector has answered. It waits only for as long as that shows signs of life. */
bool signatures_request(struct signature_requests *requests);
