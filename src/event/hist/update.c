#include "event/hist/update.h"

#include "event/hist/actions.h"
#include "event/hist/sealed.h"

/* What a probe's field gives if it could not be fetched. It fits a cell that has room only for a number. */
#define FAULT_TEXT "(fault)"

/* A variable of another trigger, as this hit has found it. */
struct found_variable {
    uint64_t *place;
    uint64_t seal;
    struct hist_value value;
};

struct hist_evaluation {
    const struct hist_program *program;
    const struct firing *firing;
    struct hist_value *values;
    struct found_variable *found;
    uint64_t *copies; /* the unused part of the program's `copy_words` */
};

static struct hist_value stack_value(const struct firing *firing, const void *addresses, size_t count)
{
    return (struct hist_value){
        {.kind = HIST_STACK, .length = (uint16_t)(count * sizeof(uint64_t)), .image = firing->cause.image},
        .bytes = addresses};
}

static struct hist_value read_field(const struct hist_evaluation *evaluation, const struct hist_step *step)
{
    struct event_record record = evaluation->firing->cause.record;
    if (range_fits(step->faults_offset, sizeof(uint32_t), record.size) && hist_has_fault(step, record.bytes))
        return (struct hist_value){{.kind = HIST_TEXT,
                                    .flags = step->operation == STEP_TEXT_FIELD ? 0 : HIST_LACKS_NUMBER,
                                    .length = sizeof FAULT_TEXT - 1},
                                   .bytes = FAULT_TEXT};
    struct span bytes = record_field(record, step->offset, step->size, step->is_dynamic);
    if (step->operation == STEP_TEXT_FIELD)
        return hist_text_value(bytes);
    if (step->operation == STEP_STACK_FIELD) {
        size_t count = 0;
        while (count < min_u64(bytes.length / sizeof(uint64_t), HIST_STACK_FRAMES) &&
               integer_at(bytes.start + count * sizeof(uint64_t), sizeof(uint64_t), false))
            count++;
        return stack_value(evaluation->firing, bytes.start, count);
    }
    struct hist_value value =
        hist_integer(bytes.length ? hist_read_integer(step, record.bytes) : 0, step->is_signed);
    if (step->operation == STEP_REAL_FIELD)
        value.head = (union hist_head){.kind = HIST_REAL, .length = step->size};
    return value;
}

static struct hist_value walk_stack(struct hist_evaluation *evaluation)
{
    const struct firing *firing = evaluation->firing;
    uint64_t *addresses = evaluation->copies;
    evaluation->copies += HIST_STACK_FRAMES;
    return stack_value(firing, addresses,
                       firing->ops->walk_stack ? firing->ops->walk_stack(firing, addresses, HIST_STACK_FRAMES)
                                               : 0);
}

/* As in the kernel, a division by zero gives -1. */
static uint64_t divide(uint64_t dividend, uint64_t divisor, bool is_signed)
{
    if (!divisor)
        return UINT64_MAX;
    if (!is_signed)
        return dividend / divisor;
    return divisor == UINT64_MAX ? -dividend : (uint64_t)((int64_t)dividend / (int64_t)divisor);
}

/* A fault, or anything else that is no integer, passes through unchanged. */
static struct hist_value calculate(const struct hist_evaluation *evaluation, const struct hist_step *step)
{
    struct hist_value left = evaluation->values[step->operands[0]];
    struct hist_value right = step->operation > STEP_NEGATE ? evaluation->values[step->operands[1]] : left;
    if (left.head.kind != HIST_INTEGER || right.head.kind != HIST_INTEGER)
        return left.head.kind != HIST_INTEGER ? left : right;
    bool is_signed = (left.head.flags | right.head.flags) & HIST_IS_SIGNED;
    switch (step->operation) {
    case STEP_CODE_ADDRESS:
        left.head.image = evaluation->firing->cause.image;
        return left;
    case STEP_LOG2:
        return hist_integer(hist_log2(left.number), false);
    case STEP_BUCKET:
        return hist_integer(hist_bucket(left.number, is_signed, step->number), is_signed);
    case STEP_NEGATE:
        return hist_integer(-left.number, true);
    case STEP_ADD:
        return hist_integer(left.number + right.number, is_signed);
    case STEP_SUBTRACT:
        return hist_integer(left.number - right.number, is_signed);
    case STEP_MULTIPLY:
        return hist_integer(left.number * right.number, is_signed);
    default:
        return hist_integer(divide(left.number, right.number, is_signed), is_signed);
    }
}

ALWAYS_INLINE struct hist_value evaluate_step(struct hist_evaluation *evaluation,
                                              const struct hist_step *step)
{
    const struct firing *firing = evaluation->firing;
    const struct settings *settings = firing->instance.settings;
    switch (step->operation) {
    case STEP_CONSTANT:
        return hist_integer(step->number, false);
    case STEP_INTEGER_FIELD:
    case STEP_REAL_FIELD:
    case STEP_TEXT_FIELD:
    case STEP_STACK_FIELD:
        return read_field(evaluation, step);
    case STEP_EVENT_ID:
        return hist_integer(firing->cause.common.event, false);
    case STEP_TID:
        return hist_integer(firing->cause.common.tid, false);
    case STEP_CPU:
        return hist_integer(firing->cause.common.cpu, false);
    case STEP_COMM:
        return hist_thread_name(firing);
    case STEP_TIME:
        return hist_integer(clock_ns_at(settings->buffer.created, settings->rate, firing->event_time), false);
    case STEP_STACK:
        return walk_stack(evaluation);
    case STEP_REFERENCE:
        return evaluation->found[step->number].value;
    default:
        return calculate(evaluation, step);
    }
}

static void evaluate_steps(struct hist_evaluation *evaluation, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        evaluation->values[i] = evaluate_step(evaluation, &evaluation->program->steps[i]);
}

/*
 * Looks up the hit's key in the table of each variable that the trigger reads. `keys` has its first cell, its
 * first two, and so on, since a table with fewer keys is searched for the first of them, as in the kernel.
 */
static enum sealed_state find_references(struct hist_evaluation *evaluation, const struct hist_key *keys)
{
    size_t key_count = evaluation->program->layout.table.key_count;
    for (size_t i = 0; i < evaluation->program->reference_count; i++) {
        const struct hist_reference *reference = &evaluation->program->references[i];
        struct found_variable *found = &evaluation->found[i];
        uint64_t *bank = hist_bank_of(&reference->table);
        uint32_t index =
            hist_find(&reference->table, bank, &keys[min_u64(reference->table.key_count, key_count) - 1]);
        if (index == NO_ENTRY)
            return SEALED_UNSET;
        found->place = hist_entry(&reference->table, bank, index) + reference->room.at;
        enum sealed_state state = variable_read(found->place, reference->room.words, evaluation->copies,
                                                &found->seal, &found->value);
        if (state != SEALED_WHOLE)
            return state;
        evaluation->copies += reference->room.words;
    }
    return SEALED_WHOLE;
}

/* Of two hits that have found the same variable, only one gets past this. */
static bool consume_references(const struct hist_evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->program->reference_count; i++)
        if (evaluation->program->references[i].consumes &&
            !variable_consume(evaluation->found[i].place, evaluation->found[i].seal))
            return false;
    return true;
}

static void count_hit(const struct hist_hit *hit, uint64_t *sums)
{
    const struct hist_program *program = hit->program;
    uint32_t signed_values = 0;
    for (size_t i = 0; i + 1 < program->layout.table.sum_count; i++) {
        struct hist_value value = hit->values[program->values[i]];
        signed_values |= (uint32_t)(value.head.flags & HIST_IS_SIGNED) << i;
        if (value.head.kind == HIST_INTEGER)
            FETCH_ADD(sums[1 + i], value.number);
    }
    struct hist_bank *head = (struct hist_bank *)hit->bank;
    if (signed_values && (signed_values & ~LOAD(head->signed_values)))
        __atomic_fetch_or(&head->signed_values, signed_values, __ATOMIC_RELAXED);
    FETCH_ADD(*sums, 1);
    for (size_t i = 0; i < program->variable_count; i++) {
        struct hist_value value = hist_hit_cell(hit, FIRST_VARIABLE_CELL + i);
        sealed_write(hit->entry + program->layout.variables[i].at, &value, 1);
    }
}

void hist_update(const struct hist_program *program, struct firing *firing)
{
    const struct hist_table *table = &program->layout.table;
    if (!hist_is_active(program, firing->instance.head))
        return;
    /* These take only the stack that this program needs, since a synthetic event's triggers nest within it.
     */
    struct hist_value values[program->step_count];
    struct found_variable found[program->reference_count + 1];
    uint64_t words[table->key_words + program->copy_words];
    struct hist_evaluation evaluation = {program, firing, values, found, words + table->key_words};
    struct hist_hit hit = {program, firing, values, hist_bank_of(table), NULL};
    uint64_t *row = hist_row(table, hit.bank, firing->cause.common.cpu);

    evaluate_steps(&evaluation, 0, program->key_steps);
    struct hist_key key = {.words = words};
    struct hist_key keys[HIST_MAX_KEYS];
    for (size_t i = 0; i < table->key_count; i++) {
        hist_key_add(&key, hist_hit_cell(&hit, FIRST_KEY_CELL + i));
        if (program->reference_count)
            keys[i] = key;
    }
    enum sealed_state state = find_references(&evaluation, keys);
    if (state == SEALED_UNSET)
        return;
    uint32_t name_at = program->layout.name_at;
    uint32_t index = state == SEALED_TORN
                         ? NO_ENTRY
                         : hist_find_or_add(table, hit.bank, &key, name_at,
                                            name_at ? hist_thread_name(firing) : (struct hist_value){0});
    if (index == NO_ENTRY) {
        FETCH_ADD(*row, 1);
        return;
    }
    if (!consume_references(&evaluation))
        return;
    evaluate_steps(&evaluation, program->key_steps, program->step_count);
    hit.entry = hist_entry(table, hit.bank, index);
    count_hit(&hit, hist_sums(table, row, index));
    hist_run_actions(&hit);
}
