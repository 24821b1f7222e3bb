/*
 * The calls by which a program can change its own constants. They record no event. They are interposed
 * only where probes may use copies of those (fetch/constants.c).
 */
#include "runtime/fetch/constants.h"
#include "runtime/interpose/interpose.h"

#include <sys/syscall.h>

// clang-format off
#define MAPPING_FUNCTIONS(X) \
    X(mprotect, SYS_mprotect) X(pkey_mprotect, SYS_pkey_mprotect) \
    X(munmap, SYS_munmap) X(mremap, SYS_mremap) X(mmap, SYS_mmap) X(mmap64, SYS_mmap)
// clang-format on

enum {
#define X(name, number) AT_##name,
    MAPPING_FUNCTIONS(X)
#undef X
};

typedef long mapping_function(long, long, long, long, long, long);

#define X(name, number)                                                                                      \
    static long interpose_##name(long first, long second, long third, long fourth, long fifth, long sixth)   \
    {                                                                                                        \
        constants_notice_call((const long[]){number, first, second, third, fourth, fifth, sixth});           \
        mapping_function *next = LOAD(interpose_state.mappings[AT_##name].definition.address);               \
        return next(first, second, third, fourth, fifth, sixth);                                             \
    }
MAPPING_FUNCTIONS(X)
#undef X

#define X(name, number)                                                                                      \
    {#name, (void *)interpose_##name, INTERPOSE_MAPPINGS, &interpose_state.mappings[AT_##name]},
const struct interposed_function interposed_mappings[] = {MAPPING_FUNCTIONS(X){0}};
#undef X

_Static_assert(COUNT_OF(interposed_mappings) - 1 == COUNT_OF(interpose_state.mappings),
               "each row has a target");

bool interposed_mappings_have(const void *wrapper)
{
    for (const struct interposed_function *function = interposed_mappings; function->name; function++)
        if ((const void *)function->wrapper == wrapper)
            return true;
    return false;
}
