#include "probe/code/prologue.h"

#include <string.h>

#define WORD_BYTES 8
#define WORD_BITS 64
#define VECTOR_BITS 128

struct content content_plus(struct content base, int64_t offset)
{
    base.number = (int64_t)((uint64_t)base.number + (uint64_t)offset);
    return base.kind >= CONTENT_ADDRESS && base.bits >= WORD_BITS ? base : (struct content){0};
}

struct content content_after(struct content content, uint64_t bytes)
{
    if (!bytes)
        return content;
    if (content.kind >= CONTENT_ADDRESS || content.bits / 8 <= bytes)
        return (struct content){0};
    content.bits -= (unsigned)bytes * 8;
    if (content.kind == CONTENT_STACK_WORD)
        content.number += (int64_t)bytes;
    else
        content.skipped += (unsigned)bytes;
    return content;
}

struct content prologue_load(const struct prologue *prologue, struct content address, bool earliest)
{
    struct content content = {0};
    if (address.kind == CONTENT_ADDRESS && address.number >= CALL_PUSHED_BYTES)
        content = (struct content){CONTENT_STACK_WORD, address.number, .bits = UINT32_MAX};
    for (const struct store *store = prologue->stores; store < prologue->stores + prologue->store_count;
         store++) {
        uint64_t into = (uint64_t)address.number - (uint64_t)store->address.number;
        if (store->address.kind != address.kind || (earliest && store->is_push))
            continue;
        if (into < store->bytes) {
            content = content_after(store->content, into);
            if (earliest)
                break;
        } else if (-into < content.bits / 8) {
            content.bits = (unsigned)-into * 8;
        }
    }
    return content;
}

static struct content address_of(const struct prologue *prologue, struct machine_operand operand)
{
    return operand.number < FOLLOWED_REGISTERS
               ? content_plus(prologue->registers[operand.number], operand.offset)
               : (struct content){0};
}

static struct content read_operand(const struct prologue *prologue, struct machine_operand operand)
{
    struct content content = {0};
    if (operand.is_memory)
        content = prologue_load(prologue, address_of(prologue, operand), false);
    else if (operand.number < FOLLOWED_REGISTERS)
        content = prologue->registers[operand.number];
    content.bits = (unsigned)min_u64(content.bits, operand.bytes * UINT64_C(8));
    return content;
}

static struct content result_of(struct prologue *prologue, const struct step *step)
{
    struct content old = read_operand(prologue, step->to);
    switch (step->effect) {
    case EFFECT_COPY:
    case EFFECT_PUSH:
        return read_operand(prologue, step->from);
    case EFFECT_ADDRESS:
        return address_of(prologue, step->from);
    case EFFECT_ADD:
        return content_plus(old, step->constant);
    case EFFECT_SHIFT:
        return step->constant % 8 ? (struct content){0} : content_after(old, (uint64_t)step->constant / 8);
    case EFFECT_MASK:
        if (step->to.number == DWARF_STACK_POINTER && !step->to.is_memory && !prologue->is_realigned) {
            prologue->is_realigned = true;
            return (struct content){CONTENT_ALIGNED_ADDRESS, 0, .bits = WORD_BITS};
        }
        /* LLVM clears all but the lowest bit of a bool before it stores one. */
        old.bits = (unsigned)min_u64(old.bits, step->constant == 1);
        return old;
    default:
        return (struct content){0};
    }
}

static struct content upper_word_of(const struct prologue *prologue, const struct step *step)
{
    struct machine_operand from = step->from;
    if (step->effect != EFFECT_COPY || from.bytes != 2 * WORD_BYTES || step->to.bytes != 2 * WORD_BYTES)
        return (struct content){0};
    if (!from.is_memory)
        return from.number < FOLLOWED_REGISTERS ? prologue->upper_words[from.number] : (struct content){0};
    from.offset += WORD_BYTES;
    from.bytes = WORD_BYTES;
    return read_operand(prologue, from);
}

static void take_step(struct prologue *prologue, const struct step *step)
{
    struct content *registers = prologue->registers;
    struct content stack = registers[DWARF_STACK_POINTER];
    struct content result = result_of(prologue, step);
    struct machine_operand to = step->to;
    if (step->effect == EFFECT_PUSH)
        to = (struct machine_operand){true, DWARF_STACK_POINTER, WORD_BYTES, -WORD_BYTES};
    result.bits = (unsigned)min_u64(result.bits, to.bytes * UINT64_C(8));
    struct content address = address_of(prologue, to);
    struct content upper = upper_word_of(prologue, step);
    bool is_two_words = upper.kind && result.bits <= WORD_BITS;
    if (to.is_memory && address.kind)
        prologue->stores[prologue->store_count++] = (struct store){
            address, is_two_words ? WORD_BYTES : to.bytes, step->effect == EFFECT_PUSH, result};
    if (to.is_memory && address.kind && is_two_words)
        prologue->stores[prologue->store_count++] =
            (struct store){content_plus(address, WORD_BYTES), WORD_BYTES, false, upper};

    uint64_t lost = flow_is_call(step->flow) ? ~PRESERVED_REGISTERS : step->writes;
    for (unsigned number = 0; number < FOLLOWED_REGISTERS; number++)
        if (lost & REGISTER_BIT(number))
            registers[number] = prologue->upper_words[number] = (struct content){0};
    if (step->effect == EFFECT_PUSH || step->effect == EFFECT_POP)
        registers[DWARF_STACK_POINTER] =
            content_plus(stack, step->effect == EFFECT_POP ? WORD_BYTES : -WORD_BYTES);
    if (!to.is_memory && to.number < FOLLOWED_REGISTERS) {
        registers[to.number] = result;
        prologue->upper_words[to.number] = upper;
    }
}

void prologue_follow(struct prologue *prologue, const struct machine_code *code, uint64_t entry,
                     uint64_t stop)
{
    if (prologue->entry == entry && prologue->stop == stop)
        return;
    prologue->entry = prologue->end = entry;
    prologue->stop = stop;
    prologue->is_realigned = false;
    prologue->store_count = 0;
    memset(prologue->upper_words, 0, sizeof prologue->upper_words);
    for (unsigned number = 0; number < FOLLOWED_REGISTERS; number++)
        prologue->registers[number] = (struct content){
            CONTENT_REGISTER, number, .bits = number < FIRST_FOLLOWED_VECTOR ? WORD_BITS : VECTOR_BITS};
    prologue->registers[DWARF_STACK_POINTER] = (struct content){CONTENT_ADDRESS, 0, .bits = WORD_BITS};
    struct step step;
    for (size_t count = 0; count < PROLOGUE_MAX_STEPS && prologue->end < stop &&
                           machine_code_step(code, prologue->end, &step) &&
                           (step.flow <= FLOW_PADDING || flow_is_call(step.flow));
         count++) {
        take_step(prologue, &step);
        prologue->end = step.next;
    }
}
