/* A build id as text, which is how folders and servers of debug files know it. */
#pragma once

#include "shm/catalog.h"

struct build_id {
    char digits[2 * BUILD_ID_MAX_BYTES + 1]; /* empty if there is none */
};

/* A longer id is cut, as it is in a catalog. */
static inline struct build_id build_id_of(const uint8_t *bytes, size_t size)
{
    struct build_id id = {""};
    for (size_t i = 0; i < min_u64(size, BUILD_ID_MAX_BYTES); i++) {
        id.digits[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        id.digits[2 * i + 1] = "0123456789abcdef"[bytes[i] & 0xf];
    }
    return id;
}
