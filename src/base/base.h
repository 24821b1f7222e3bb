/* Types and one-line helpers that every file uses. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define KB ((size_t)1 << 10)
#define MB ((size_t)1 << 20)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* Accesses to memory that another thread or process changes. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define LOAD_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define STORE_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define FETCH_ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define COMPARE_EXCHANGE(place, old, value)                                                                  \
    __atomic_compare_exchange_n(&(place), &(__typeof__(place)){old}, value, false, __ATOMIC_ACQ_REL,         \
                                __ATOMIC_ACQUIRE)
/* Keeps stores in program order as a signal handler of the same thread sees them. */
#define SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t excess_over(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two)
{
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

/* Whether [offset, offset + size) lies within `total` bytes, without overflow. */
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}

/* An index into a table of 2^bits entries. */
static inline size_t hash_address(uintptr_t address, unsigned bits)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* FNV-1a. Pass HASH_SEED, or an earlier result to go on hashing. */
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* SplitMix64's finalizer: each bit of the result depends on all of `value`, and no two values share a result.
 */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}
