/* The columns of random records, against an encoder that takes one record at a time. */
#include "format/columns.h"
#include "ring/encode.h"
#include "unit.h"

struct model {
    uint32_t words[WORDS_IN(SUB_BUFFER_MAX_BYTES)];
    uint8_t ops[COLUMNS_MAX_BYTES];
    uint8_t steps[COLUMNS_MAX_BYTES];
    uint8_t payloads[SUB_BUFFER_MAX_BYTES];
    uint32_t *word;
    uint8_t *op;
    uint8_t *step;
    uint8_t *payload;
    uint32_t time;
    uint32_t calls;
};

/* What one piece's records are like. */
struct mixture {
    uint32_t entries; /* in 100 */
    uint32_t others;  /* in 10,000 */
    uint32_t id_bits;
    uint32_t id_mask; /* with the low bits clear, every id looks like an entry's head */
    uint32_t step_bits;
};

static void add_record(struct model *model, const struct mixture *mixture)
{
    uint32_t step = random_below(1U << random_below(mixture->step_bits + 1));
    model->time += step;
    model->step = varint_put(model->step, step);
    if (random_below(10000) < mixture->others) {
        uint32_t *head = model->word;
        model->word = encode_wide(head, model->time, WIDE_RESULT, random_below(8), random_below(8));
        model->payload = mempcpy(model->payload, head + 1, sizeof(struct wide_record));
        *model->op++ = OP_WIDE;
    } else if (random_below(100) < mixture->entries) {
        uint32_t id = random_below(1U << mixture->id_bits) & mixture->id_mask;
        uint32_t is_untimed = random_below(2);
        model->word = encode_entry(model->word, model->time, id | (is_untimed ? RECORD_UNTIMED : 0));
        model->op = varint_put(model->op, OP_FIRST_ENTRY + 2 * id + is_untimed);
        model->calls++;
    } else {
        model->word = encode_exit(model->word, model->time);
        *model->op++ = OP_EXIT;
    }
}

static void check_column(struct cursor column, const uint8_t *start, const uint8_t *end)
{
    assert_int_equal(cursor_left(&column), end - start);
    assert_true(memcmp(column.at, start, (size_t)(end - start)) == 0);
}

TEST(columns_are_those_of_the_plain_encoder)
{
    static struct model model;
    static struct column_encoder encoder;
    for (int round = 0; round < 3000; round++) {
        struct mixture mixture = {
            random_below(5) * 25, random_below(3) ? random_below(30) : random_below(3000),
            random_below(FUNCTION_ID_BITS + 1), random_below(2) ? ~0U : ~RECORD_KIND_MASK,
            random_below(RECORD_TIME_BITS + 1)};
        model.word = model.words;
        model.op = model.ops;
        model.step = model.steps;
        model.payload = model.payloads;
        model.time = model.calls = 0;
        size_t words = random_below(round % 10 ? 400 : COUNT_OF(model.words) - 4);
        while (model.word < model.words + words)
            add_record(&model, &mixture);
        /* An entry that lacks its function is left out. */
        if (round % 2)
            *model.word++ = RECORD_ENTRY;

        /* A copy of the exact size lets a sanitizer see any read past the end. */
        size_t size = (size_t)(model.word - model.words) * sizeof *model.words;
        uint8_t *records = memcpy(malloc(size + !size), model.words, size);
        struct record_counts counts;
        struct column_decoder decoder;
        assert_int_equal(
            columns_open(&decoder, encoder.out, columns_encode(&encoder, records, size, &counts)), 0);
        free(records);
        assert_int_equal(counts.calls, model.calls);
        check_column(decoder.ops, model.ops, model.op);
        check_column(decoder.steps, model.steps, model.step);
        check_column(decoder.payloads, model.payloads, model.payload);
    }
}

/* Records of values among others, of a few types, with words that change much, little or not at all. */
static size_t make_values(uint32_t *words, size_t room)
{
    uint32_t *at = words;
    while (at + 2 + 2L * PACKED_MOST_WORDS < words + room) {
        uint32_t count = random_below(random_below(4) ? 6 : 2 * PACKED_MOST_WORDS);
        uint32_t type =
            (random_below(8) ? SIZED_VALUES : FIRST_EVENT_ID) + random_below(random_below(2) ? 3 : 1000);
        at = encode_sized(at, (uint64_t)(at - words), (uint16_t)type, count * sizeof *at);
        for (; count; count--)
            *at++ =
                0x12345678U * count + random_below(1U << 8 * random_below(4)) * (1 + 999 * random_below(2));
        at = random_below(2) ? encode_exit(at, (uint64_t)(at - words)) : at;
    }
    return (size_t)(at - words) * sizeof *at;
}

TEST(packed_values_expand_to_the_plain_columns)
{
    static struct column_encoder plain;
    static struct column_encoder packing = {.packs_values = true};
    static uint32_t words[SUB_BUFFER_MAX_BYTES / sizeof(uint32_t)];
    static uint8_t expanded[COLUMNS_MAX_BYTES];
    for (int round = 0; round < 300; round++) {
        size_t size = make_values(words, round % 30 ? 400 : COUNT_OF(words));
        struct record_counts counts;
        size_t plain_bytes = columns_encode(&plain, (uint8_t *)words, size, &counts);
        size_t packed_bytes = columns_encode(&packing, (uint8_t *)words, size, &counts);
        assert_true(columns_are_packed(packing.out, packed_bytes) &&
                    !columns_are_packed(plain.out, plain_bytes));
        uint8_t *packed = memcpy(malloc(packed_bytes), packing.out, packed_bytes);
        assert_int_equal(columns_expand(packed, packed_bytes, expanded), plain_bytes);
        assert_true(memcmp(expanded, plain.out, plain_bytes) == 0);
        /* Damage may give other values, but no access outside the buffers. */
        for (int damage = 0; damage < 20; damage++) {
            packed[packed_bytes - 1 - random_below((uint32_t)packed_bytes)] = (uint8_t)random_below(256);
            assert_true(columns_expand(packed, packed_bytes, expanded) <= sizeof expanded);
        }
        free(packed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(columns_are_those_of_the_plain_encoder),
                                       cmocka_unit_test(packed_values_expand_to_the_plain_columns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
