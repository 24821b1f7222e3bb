/*
 * Each argument comes as a word, and its field takes four or eight bytes of it. Every word is stored whole,
 * with the other bytes zeroed, in order of offset. So the next field overwrites what is not padding, and no
 * store needs a branch. The strings follow in a second pass.
 *
 * A marker is an ordinary call, so unlike a hook it may change the vector registers.
 */
#include "runtime/events/markers.h"

#include "event/conversion.h"
#include "runtime/events/tail.h"

#define RECORD_WORDS                                                                                         \
    ((FTRAIL_COMMON_BYTES + (FTRAIL_MARKER_MAX_ARGUMENTS + 1) * sizeof(uint64_t) +                           \
      FTRAIL_DYNAMIC_MAX_BYTES) /                                                                            \
     4)

void marker_plan(struct runtime_event *event, const char *printf_format)
{
    const struct catalog_field *fields = event->format.fields;
    struct marker_plan *plan = &event->marker;
    /* An event that a site may still be using is planned again at a later join, with the same results. */
    uint8_t strings = 0;
    plan->argument_count = (uint8_t)event->format.head->field_count;
    for (uint8_t i = 0; i < plan->argument_count; i++) {
        plan->offsets[i] = fields[i].offset;
        plan->masks[i] = fields[i].size == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
    }
    uint8_t argument = 0;
    for (struct conversion conversion; conversion_next(&printf_format, &conversion);) {
        if (conversion.type == CONVERTS_NOTHING)
            continue;
        argument += (conversion.width == NUMBER_IS_ARGUMENT) + (conversion.precision == NUMBER_IS_ARGUMENT);
        if (fields[argument].shape == FTRAIL_SHAPE_DYNAMIC) {
            plan->strings[strings++] = (struct marker_string){argument, (int16_t)conversion.precision};
            plan->has_precision |= conversion.precision != NUMBER_ABSENT;
        }
        argument++;
    }
    plan->string_count = strings;
}

ALWAYS_INLINE void put_words(const struct marker_plan *plan, const uint64_t *words, size_t count,
                             char *record)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t word = words[i] & plan->masks[i];
        __builtin_memcpy(record + plan->offsets[i], &word, sizeof word);
    }
}

ALWAYS_INLINE void put_location(const struct marker_plan *plan, size_t argument, uint32_t location,
                                char *record)
{
    __builtin_memcpy(record + plan->offsets[argument], &location, sizeof location);
}

/* Takes strings of any length and precision. Returns the record's size. */
static __attribute__((noinline)) size_t put_any_strings(const struct runtime_event *event,
                                                        const uint64_t *words, char *record)
{
    const struct marker_plan *plan = &event->marker;
    struct ftrail_tail tail = {record, event->fixed_bytes, event->fixed_bytes + FTRAIL_DYNAMIC_MAX_BYTES,
                               plan->string_count};
    for (const struct marker_string *string = plan->strings; string < plan->strings + plan->string_count;
         string++) {
        const uint64_t *word = &words[string->argument];
        /* A negative precision is none. */
        int precision = string->precision == NUMBER_IS_ARGUMENT ? (int)word[-1] : string->precision;
        put_location(plan, string->argument, tail_add_string(&tail, (const char *)*word, (size_t)precision),
                     record);
    }
    return tail.size;
}

/* Copies whole blocks, with zeros after the string's end. Returns false if the string is not short. */
ALWAYS_INLINE ARCH_USES_VECTORS bool copy_short_string(char *to, const char *text, size_t *length)
{
    if (UNLIKELY(!tail_may_read_ahead(text)))
        return false;
#pragma GCC unroll 8
    for (size_t at = 0; at + STRING_BLOCK_BYTES <= TAIL_SHORT_BYTES; at += STRING_BLOCK_BYTES) {
        size_t in_block = arch_copy_string_block(to + at, text + at);
        if (in_block < STRING_BLOCK_BYTES) {
            *length = at + in_block;
            return true;
        }
    }
    return false;
}

/* A faster put_any_strings(), which returns 0 unless every string is short and has no precision. */
ALWAYS_INLINE ARCH_USES_VECTORS size_t put_short_strings(const struct runtime_event *event,
                                                         const uint64_t *words, char *record)
{
    const struct marker_plan *plan = &event->marker;
    size_t size = event->fixed_bytes;
    for (size_t i = 0; i < plan->string_count; i++) {
        const char *text = (const char *)words[plan->strings[i].argument];
        size_t length;
        if (UNLIKELY(plan->has_precision || !copy_short_string(record + size, text, &length)))
            return 0;
        put_location(plan, plan->strings[i].argument, (uint32_t)((length + 1) << 16 | size), record);
        /* The last block may end short of the record's padding, which must not show the stack's old bytes. */
        __builtin_memset(record + size + round_up(length + 1, STRING_BLOCK_BYTES), 0, sizeof(uint32_t));
        size += length + 1;
    }
    return size;
}

/* Adds the strings, and writes the record. A stack trace starts at the caller of the frame that holds the
 * record. */
static __attribute__((noinline)) ARCH_USES_VECTORS void finish(const struct ftrail_site *site,
                                                               const uint64_t *words, char *record)
{
    const struct runtime_event *event = site->event;
    size_t size = put_short_strings(event, words, record);
    if (UNLIKELY(!size))
        size = put_any_strings(event, words, record);
    LOAD_ACQUIRE(event->write)(site, record, size);
}

static void write_any(const struct ftrail_site *site, void *words, size_t unused)
{
    (void)unused;
    const struct marker_plan *plan = &((const struct runtime_event *)site->event)->marker;
    uint32_t record[RECORD_WORDS];
    put_words(plan, words, plan->argument_count, (char *)record);
    finish(site, words, (char *)record);
}

/* A string starts on a multiple of four here, so its last block also fills the record's padding. */
ALWAYS_INLINE ARCH_USES_VECTORS void write_shape(const struct ftrail_site *site, const uint64_t *words,
                                                 size_t count, bool has_string)
{
    const struct runtime_event *event = site->event;
    const struct marker_plan *plan = &event->marker;
    uint32_t record[RECORD_WORDS];
    put_words(plan, words, count, (char *)record);
    size_t size = event->fixed_bytes;
    if (has_string) {
        const char *text = (const char *)words[plan->strings->argument];
        size_t length;
        if (UNLIKELY(!copy_short_string((char *)record + size, text, &length))) {
            finish(site, words, (char *)record);
            return;
        }
        put_location(plan, plan->strings->argument, (uint32_t)((length + 1) << 16 | size), (char *)record);
        size += length + 1;
    }
    LOAD_ACQUIRE(event->write)(site, record, size);
}

/* Most markers have few arguments, and one string at most. Each such shape gets a writer with no loop. */
#define EACH_SHAPE(X) X(0, 0) X(1, 0) X(1, 1) X(2, 0) X(2, 1) X(3, 0) X(3, 1) X(4, 0) X(4, 1)

#define DEFINE_WRITER(count, strings)                                                                        \
    static ARCH_USES_VECTORS void write_##count##_##strings(const struct ftrail_site *site, void *words,     \
                                                            size_t unused)                                   \
    {                                                                                                        \
        (void)unused;                                                                                        \
        write_shape(site, words, count, strings);                                                            \
    }
EACH_SHAPE(DEFINE_WRITER)

ftrail_writer *marker_writer_for(const struct runtime_event *event)
{
#define LIST_WRITER(count, strings) [count][strings] = write_##count##_##strings,
    static ftrail_writer *const writers[][2] = {EACH_SHAPE(LIST_WRITER)};
    const struct marker_plan *plan = &event->marker;
    if (plan->has_precision || plan->argument_count >= COUNT_OF(writers) ||
        plan->string_count >= COUNT_OF(*writers))
        return write_any;
    return writers[plan->argument_count][plan->string_count];
}
