/*
 * With AVX2, in two passes over a batch of records. The first picks out the records' heads, and leaves an op
 * and a time for each. The second turns those into varints. Neither branches on a single record, since
 * whether a program's next record is an entry or an exit is hard to predict.
 */
#include "format/short_records.h"

#include "format/columns.h"

#include <immintrin.h>
#include <pthread.h>

#define VECTORISED static __attribute__((target("avx2,popcnt")))
#define LANES 8
#define BLOCK_WORDS 32
#define BATCH_RECORDS 1024
#define EVEN_BITS UINT64_C(0x5555555555555555)

_Static_assert(RECORD_ENTRY == 0 && RECORD_EXIT == 1 && OP_EXIT == 0 && RECORD_UNTIMED == 1U << 31,
               "the masks and shifts below rely on these");

/* For each byte, the positions of its set bits. As a shuffle, it packs together the lanes that they select.
 */
static uint8_t set_bits[256][LANES];

static void list_set_bits(void)
{
    for (unsigned byte = 0; byte < COUNT_OF(set_bits); byte++)
        for (unsigned bit = 0, count = 0; bit < LANES; bit++)
            if (byte >> bit & 1)
                set_bits[byte][count++] = (uint8_t)bit;
}

struct batch {
    size_t count;
    uint32_t ops[BATCH_RECORDS + BLOCK_WORDS];
    uint32_t times[1 + BATCH_RECORDS + BLOCK_WORDS]; /* the first is that of the record before the batch */
};

VECTORISED inline __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

VECTORISED inline __m256i masked(__m256i words, uint32_t mask)
{
    return _mm256_and_si256(words, _mm256_set1_epi32((int)mask));
}

/* Gathers one bit of each word of a block. */
VECTORISED inline uint64_t bits_at(const uint8_t *block, int position)
{
    uint64_t bits = 0;
#pragma GCC unroll 4
    for (size_t word = 0; word < BLOCK_WORDS; word += LANES) {
        __m256i signs = _mm256_slli_epi32(load(block + word * sizeof(uint32_t)), 31 - position);
        bits |= (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(signs)) << word;
    }
    return bits;
}

/*
 * A function's id can look like an entry's head. But a series of words that all look so starts with a true
 * head, and then heads and ids alternate. Adding a series' first bit to it clears all of it, which tells the
 * series that start at even positions from the others.
 */
static inline uint64_t true_entries(uint64_t seeming)
{
    uint64_t starts = seeming & ~(seeming << 1);
    uint64_t from_even = seeming & ~(seeming + (starts & EVEN_BITS));
    return (from_even & EVEN_BITS) | (seeming & ~from_even & ~EVEN_BITS);
}

/* Adds the records whose heads are the selected ones of 8 words. It reads one more word. */
VECTORISED inline size_t add_records(struct batch *batch, size_t count, const uint8_t *words, uint8_t heads)
{
    __m256i head = load(words);
    __m256i function = load(words + sizeof(uint32_t));
    __m256i rotated = _mm256_or_si256(_mm256_slli_epi32(function, 1), _mm256_srli_epi32(function, 31));
    __m256i entry_op =
        _mm256_add_epi32(masked(rotated, 2 * FUNCTION_ID_MASK + 1), _mm256_set1_epi32(OP_FIRST_ENTRY));
    __m256i is_entry = _mm256_cmpeq_epi32(masked(head, RECORD_KIND_MASK), _mm256_setzero_si256());
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadu_si64(set_bits[heads]));
    _mm256_storeu_si256((void *)(batch->ops + count),
                        _mm256_permutevar8x32_epi32(_mm256_and_si256(entry_op, is_entry), order));
    _mm256_storeu_si256((void *)(batch->times + 1 + count),
                        _mm256_permutevar8x32_epi32(_mm256_srli_epi32(head, RECORD_KIND_BITS), order));
    return count + (size_t)__builtin_popcount(heads);
}

/* Fills the batch, up to the first record that is not short. Returns the size of those that it took. */
VECTORISED size_t fill_batch(struct batch *batch, const uint8_t *records, size_t size, uint32_t *calls)
{
    size_t at = 0;
    size_t count = 0;
    uint32_t entry_count = 0;
    uint64_t starts_with_id = 0;
    while (count < BATCH_RECORDS && at + (BLOCK_WORDS + 1) * sizeof(uint32_t) <= size) {
        const uint8_t *block = records + at;
        uint64_t high = bits_at(block, 1);
        uint64_t entries = true_entries((uint32_t) ~(high | bits_at(block, 0) | starts_with_id));
        uint64_t heads = (uint32_t) ~(entries << 1 | starts_with_id);
        size_t words = BLOCK_WORDS;
        if (UNLIKELY(heads & high)) {
            words = (size_t)__builtin_ctzll(heads & high);
            heads &= (UINT64_C(1) << words) - 1;
            entries &= heads;
        }
#pragma GCC unroll 4
        for (size_t word = 0; word < BLOCK_WORDS; word += LANES)
            count = add_records(batch, count, block + word * sizeof(uint32_t), (uint8_t)(heads >> word));
        entry_count += (uint32_t)__builtin_popcountll(entries);
        starts_with_id = entries >> (BLOCK_WORDS - 1);
        at += words * sizeof(uint32_t);
        if (words < BLOCK_WORDS)
            break;
    }
    batch->count = count;
    *calls += entry_count;
    return at + starts_with_id * sizeof(uint32_t);
}

/* `bytes` holds varints at fixed distances, and `firsts` has a bit for the first byte of each. */
VECTORISED inline uint8_t *put_packed(uint8_t *out, __m256i bytes, uint32_t firsts)
{
    uint32_t kept = (uint32_t)_mm256_movemask_epi8(bytes) << 1 | firsts;
    __m128i low = _mm256_castsi256_si128(bytes);
    __m128i high = _mm256_extracti128_si256(bytes, 1);
    __m128i quarters[] = {low, _mm_srli_si128(low, LANES), high, _mm_srli_si128(high, LANES)};
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(quarters); i++, kept >>= LANES) {
        _mm_storeu_si64(out, _mm_shuffle_epi8(quarters[i], _mm_loadu_si64(set_bits[(uint8_t)kept])));
        out += __builtin_popcount((uint8_t)kept);
    }
    return out;
}

/* For 8 values of up to 28 bits. */
VECTORISED inline uint8_t *put_long_varints(uint8_t *out, __m256i values)
{
    __m256i bytes = masked(values, 0x7f);
#pragma GCC unroll 3
    for (int byte = 1; byte < 4; byte++) {
        __m256i is_needed = _mm256_cmpgt_epi32(values, _mm256_set1_epi32((1 << 7 * byte) - 1));
        bytes = _mm256_or_si256(bytes, masked(is_needed, 0x80U << 8 * (byte - 1)));
        bytes = _mm256_or_si256(bytes, masked(_mm256_slli_epi32(values, byte), 0x7fU << 8 * byte));
    }
    return put_packed(out, bytes, 0x11111111);
}

/* For 16 values of up to 14 bits. */
VECTORISED inline uint8_t *put_short_varints(uint8_t *out, __m256i first, __m256i second)
{
    __m256i values = _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), _MM_SHUFFLE(3, 1, 2, 0));
    __m256i goes_on = masked(_mm256_cmpgt_epi16(values, _mm256_set1_epi16(0x7f)), 0x00800080);
    __m256i bytes =
        _mm256_or_si256(masked(values, 0x007f007f), masked(_mm256_slli_epi16(values, 1), 0x7f007f00));
    return put_packed(out, _mm256_or_si256(bytes, goes_on), 0x55555555);
}

VECTORISED uint8_t *put_varints(uint8_t *out, const uint32_t *values, size_t count)
{
    const uint32_t *end = values + count;
    for (; end - values >= 2L * LANES; values += 2L * LANES) {
        __m256i first = load(values);
        __m256i second = load(values + LANES);
        __m256i both = _mm256_or_si256(first, second);
        if (_mm256_testz_si256(both, _mm256_set1_epi32(-(1 << 14))))
            out = put_short_varints(out, first, second);
        else if (_mm256_testz_si256(both, _mm256_set1_epi32(-(1 << 28))))
            out = put_long_varints(put_long_varints(out, first), second);
        else
            for (int i = 0; i < 2 * LANES; i++)
                out = varint_put(out, values[i]);
    }
    while (values < end)
        out = varint_put(out, *values++);
    return out;
}

VECTORISED size_t encode(struct column_ends *ends, const uint8_t *records, size_t size)
{
    struct batch batch;
    size_t at = 0;
    do {
        batch.times[0] = ends->last_time;
        at += fill_batch(&batch, records + at, size - at, &ends->calls);
        ends->last_time = batch.times[batch.count];
        /* Each time makes way for the step to the next. */
        for (size_t i = 0; i < batch.count; i += LANES)
            _mm256_storeu_si256(
                (void *)(batch.times + i),
                masked(_mm256_sub_epi32(load(batch.times + i + 1), load(batch.times + i)), RECORD_TIME_MASK));
        ends->op = put_varints(ends->op, batch.ops, batch.count);
        ends->step = put_varints(ends->step, batch.times, batch.count);
    } while (batch.count >= BATCH_RECORDS);
    return at;
}

size_t short_records_encode(struct column_ends *ends, const uint8_t *records, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!__builtin_cpu_supports("avx2"))
        return 0;
    pthread_once(&once, list_set_bits);
    return encode(ends, records, size);
}
