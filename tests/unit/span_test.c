/* A span's table, against a model and under threads that race for too few entries. */
#include "unit.h"

#include "base/memory.h"
#include "shm/span_table.h"

#include <errno.h>
#include <pthread.h>

#define KEYS 200
#define LONGEST 700
#define THREADS 4
#define TURNS 100000

static struct span_table table_of(uint64_t entries)
{
    struct span_place place = {.entries = entries};
    return span_table_at(memset(aligned_alloc(4096, span_table_bytes(place)), 0, span_table_bytes(place)),
                         place);
}

/* All bytes of a start follow from its time, so one that mixes two starts shows. */
static struct span_claim add(const struct span_table *table, uint64_t key, uint64_t time)
{
    uint8_t fields[LONGEST];
    struct span_start start = {time, (uint32_t)key,
                               .size = (uint16_t)(time % 4 ? time % 60 : time % LONGEST)};
    for (size_t i = 0; i < start.size; i++)
        fields[i] = (uint8_t)(time + i);
    struct span_claim claim = span_table_add(table, hash_mix(key), &start, fields);
    span_table_open(table, claim, time);
    return claim;
}

/* Returns the start's time, or a negative errno; -EIO if it is not whole. */
static int64_t take(const struct span_table *table, uint64_t key)
{
    uint8_t fields[LONGEST];
    struct span_start start;
    int result = span_table_take(table, hash_mix(key), &start, fields, sizeof fields);
    if (result < 0)
        return result;
    bool is_whole =
        start.tid == key && start.size == (start.time % 4 ? start.time % 60 : start.time % LONGEST);
    for (size_t i = 0; i < start.size; i++)
        is_whole &= fields[i] == (uint8_t)(start.time + i);
    return is_whole ? (int64_t)start.time : -EIO;
}

TEST(an_end_finds_the_last_start_with_its_key)
{
    struct span_table table = table_of(2048);
    int64_t model[KEYS] = {0};
    for (int64_t time = 1; time < TURNS; time++) {
        uint32_t key = random_below(KEYS);
        if (random_below(2)) {
            struct span_claim claim = add(&table, key, (uint64_t)time);
            assert_int_equal(claim.has_replaced, model[key] != 0);
            assert_int_equal(claim.dropped, 0);
            model[key] = time;
        } else {
            assert_int_equal(take(&table, key), model[key] ? model[key] : -ENOENT);
            model[key] = 0;
        }
    }
    span_table_forget(&table, 0);
    for (size_t slot = 0; slot < 2048; slot++)
        assert_int_equal(table.tags[slot] & 7, 0);
    free(table.head);
}

TEST(half_of_the_entries_can_be_open_at_once)
{
    struct span_table table = table_of(SPAN_DEFAULT_ENTRIES);
    uint64_t dropped = 0;
    for (uint64_t key = 0; key < SPAN_DEFAULT_ENTRIES / 2; key++)
        dropped += add(&table, key, 4 * key + 1).dropped;
    assert_int_equal(dropped, 0);
    assert_int_equal(span_table_count_open(&table), SPAN_DEFAULT_ENTRIES / 2);
    free(table.head);
}

struct racer {
    pthread_t thread;
    const struct span_table *table;
    uint64_t number;
    uint64_t accounted; /* starts that it has seen leave the table, in any way */
    uint64_t torn;
};

static void *race(void *context)
{
    struct racer *racer = context;
    for (uint64_t turn = 1; turn <= TURNS; turn++) {
        uint64_t random = hash_mix(turn * THREADS + racer->number);
        struct span_claim claim = add(racer->table, random % KEYS, turn * 5 + racer->number);
        int64_t taken = take(racer->table, (random >> 32) % KEYS);
        racer->accounted += claim.dropped + claim.has_replaced + (taken != -ENOENT);
        racer->torn += taken == -EIO;
    }
    return NULL;
}

TEST(racing_threads_account_for_every_start_and_never_see_a_torn_one)
{
    struct span_table table = table_of(64);
    struct racer racers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){.table = &table, .number = i};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    uint64_t accounted = 0;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(racers[i].thread, NULL);
        assert_int_equal(racers[i].torn, 0);
        accounted += racers[i].accounted;
    }
    assert_int_equal(accounted + span_table_count_open(&table), THREADS * TURNS);
    free(table.head);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_end_finds_the_last_start_with_its_key),
        cmocka_unit_test(half_of_the_entries_can_be_open_at_once),
        cmocka_unit_test(racing_threads_account_for_every_start_and_never_see_a_torn_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
