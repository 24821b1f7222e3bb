/* What a hit does to a table. Nothing here allocates, locks or calls the kernel, so it is safe in a signal
 * handler. */
#pragma once

#include "event/dispatch.h"
#include "event/hist/program.h"

/* Counts the event of `firing`, sets the trigger's variables, and carries out its actions. */
void hist_update(const struct hist_program *program, struct firing *firing);

/* False if it is paused, or if a newer trigger has taken its slot. */
ALWAYS_INLINE bool hist_is_active(const struct hist_program *program, const struct instance_head *head)
{
    return LOAD(head->trigger_states[program->slot]) >> 32 == program->id &&
           instance_has_switched_on(head, slot_bit(program->slot));
}

/* As in the kernel, this is the exponent of the least power of two that is no smaller. */
ALWAYS_INLINE uint64_t hist_log2(uint64_t number)
{
    return number > 1 ? 64 - (uint64_t)__builtin_clzll(number - 1) : 0;
}

/* The least number of its bucket. */
ALWAYS_INLINE uint64_t hist_bucket(uint64_t number, bool is_signed, uint64_t size)
{
    return is_signed && (int64_t)number < 0 ? number - (size - 1 - ~number % size) : number - number % size;
}

ALWAYS_INLINE uint64_t hist_read_integer(const struct hist_step *step, const uint8_t *record)
{
    return integer_at(record + step->offset, step->size, step->is_signed);
}

/* Whether the step reads a field that its probe could not fetch. */
ALWAYS_INLINE bool hist_has_fault(const struct hist_step *step, const uint8_t *record)
{
    return step->faults_offset &&
           (integer_at(record + step->faults_offset, sizeof(uint32_t), false) & step->number);
}

/* The step that a key is rounded from by .log2 or .buckets, or else the key's own. */
ALWAYS_INLINE const struct hist_step *hist_unrounded(const struct hist_program *program,
                                                     const struct hist_step *key)
{
    return key->operation == STEP_LOG2 || key->operation == STEP_BUCKET ? &program->steps[key->operands[0]]
                                                                        : key;
}

ALWAYS_INLINE uint64_t hist_plain_key(const struct hist_program *program, size_t index, const uint8_t *record,
                                      uint32_t tid)
{
    /* Most tables have one key that is not rounded, and then it is the first step. */
    const struct hist_step *key =
        program->key_steps == 1 ? program->steps : &program->steps[program->cells[FIRST_KEY_CELL + index]];
    if (LIKELY(key->operation == STEP_INTEGER_FIELD))
        return hist_read_integer(key, record);
    const struct hist_step *source = hist_unrounded(program, key);
    uint64_t number = source->operation == STEP_TID ? tid : hist_read_integer(source, record);
    if (key->operation == STEP_BUCKET)
        return hist_bucket(number, source->is_signed, key->number);
    return key->operation == STEP_LOG2 ? hist_log2(number) : number;
}

ALWAYS_INLINE bool hist_update_by_integers(const struct hist_program *program, const uint8_t *record,
                                           uint32_t tid, uint32_t cpu, size_t key_count)
{
    const struct hist_table *table = &program->layout.table;
    const struct hist_step *steps = program->steps;
    uint64_t keys[HIST_MAX_KEYS];
    for (size_t i = 0; i < key_count; i++)
        keys[i] = hist_plain_key(program, i, record, tid);
    uint64_t *bank = hist_bank_of(table);
    uint64_t *row = hist_row(table, bank, cpu);
    for (size_t i = 0; program->may_fault && i < program->step_count; i++)
        if (UNLIKELY(hist_has_fault(&steps[i], record)))
            return false;
    uint32_t index = hist_find_integers(table, bank, keys, key_count);
    if (UNLIKELY(index == NO_ENTRY)) {
        /* The key that has filled the table may be this very one, so it is looked for again. */
        bool is_dropped =
            hist_is_full(table, bank) && hist_find_integers(table, bank, keys, key_count) == NO_ENTRY;
        if (is_dropped)
            FETCH_ADD(*row, 1);
        return is_dropped;
    }
    uint64_t *sums = hist_sums(table, row, index);
    for (size_t i = 1; i < table->sum_count; i++)
        FETCH_ADD(sums[i], hist_read_integer(&steps[program->values[i - 1]], record));
    FETCH_ADD(*sums, 1);
    return true;
}

/*
 * The whole of hist_update() for a program that `is_plain`. If the key has to be added, it does nothing, and
 * returns false. The record must have all of its fixed fields. Any `cpu` is correct, and the caller's own is
 * quickest.
 */
ALWAYS_INLINE bool hist_update_plainly(const struct hist_program *program, const uint8_t *record,
                                       uint32_t tid, uint32_t cpu)
{
    size_t key_count = program->layout.table.key_count;
    /* The commonest count gets a copy of the code that has no loops over the keys. */
    return LIKELY(key_count == 1) ? hist_update_by_integers(program, record, tid, cpu, 1)
                                  : hist_update_by_integers(program, record, tid, cpu, key_count);
}
