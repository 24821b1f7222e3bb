/* Chooses the instructions that must make room for a jump, and rewrites them to run at another address. */
#include "arch/x86_64/elf/relocated_code.h"
#include "arch/x86_64/elf/zydis.h"
#include "elf/functions.h"

#include <errno.h>
#include <string.h>

#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_JUMP 0xeb
#define OPCODE_SHORT_BRANCH 0x70
#define OPCODE_BRANCH 0x80
#define MODRM_OPERATION_MASK 0x38
#define MODRM_JUMP 0x20

/* The instructions that start within the window. */
struct opening {
    uint64_t address;
    size_t count;
    uint8_t offsets[RELOCATION_WINDOW_BYTES + 1]; /* with that of the end */
    struct instruction items[RELOCATION_WINDOW_BYTES];
};

static void read_opening(const struct decoder *decoder, struct cursor code, uint64_t address,
                         struct opening *opening)
{
    opening->address = address;
    opening->count = 0;
    size_t offset = opening->offsets[0] = 0;
    for (struct instruction *item = opening->items;
         offset < RELOCATION_WINDOW_BYTES && decode(decoder, code, address + offset, item); item++) {
        cursor_take(&code, item->length);
        opening->offsets[++opening->count] = (uint8_t)(offset += item->length);
    }
}

/* The index of the instruction that starts at `address`; `count` if it is none of the first `count`. */
static size_t index_at(const struct opening *opening, size_t count, uint64_t address)
{
    size_t index = 0;
    while (index < count && opening->address + opening->offsets[index] != address)
        index++;
    return index;
}

static bool jumps_within(const struct opening *opening, size_t index, size_t count)
{
    const struct instruction *item = &opening->items[index];
    return item->flow != FLOW_CALL && item->target - opening->address < opening->offsets[count];
}

/* Whether none of the first `count` instructions leads to this one, so that only other code could. */
static bool is_dead(const struct opening *opening, size_t index, size_t count)
{
    for (size_t other = 0; other < count; other++)
        if (opening->items[other].flow != FLOW_CALL &&
            opening->items[other].target == opening->address + opening->offsets[index])
            return false;
    return index && (flow_stops(opening->items[index - 1].flow) || is_dead(opening, index - 1, count));
}

static enum obstacle check(const struct opening *opening, size_t index, size_t count, size_t own_bytes)
{
    const struct instruction *item = &opening->items[index];
    if (item->flow != FLOW_PADDING &&
        (opening->offsets[index] >= own_bytes || is_dead(opening, index, count)))
        return OBSTACLE_TOO_SHORT;
    if (flow_is_call(item->flow) && index + 1 < count)
        return OBSTACLE_EARLY_RETURN_ADDRESS;
    if (item->flow == FLOW_FIXED ||
        (item->flow == FLOW_INDIRECT_CALL && item->stack_register == DWARF_STACK_POINTER))
        return OBSTACLE_FIXED_INSTRUCTION;
    if (jumps_within(opening, index, count) && index_at(opening, count, item->target) == count)
        return OBSTACLE_ENTERED_EARLY;
    return OBSTACLE_NONE;
}

size_t relocation_measure(const struct decoder *decoder, struct function *function, struct cursor code)
{
    struct opening opening;
    read_opening(decoder, code, function->address + function->site_offset, &opening);
    size_t own_bytes = function->size - function->site_offset;
    size_t count = 0;
    while (count < opening.count && opening.offsets[count] < JUMP_BYTES)
        count++;
    function->obstacle = opening.offsets[count] < JUMP_BYTES ? OBSTACLE_TOO_SHORT : OBSTACLE_NONE;
    for (size_t index = count; index < opening.count && opening.offsets[index] < own_bytes; index++) {
        if (index >= count && jumps_within(&opening, index, count)) {
            count = index + 1;
            index = 0;
        }
    }
    for (size_t index = 0; index < count && !function->obstacle; index++)
        function->obstacle = check(&opening, index, count, own_bytes);
    if (function->obstacle == OBSTACLE_EARLY_RETURN_ADDRESS && opening.offsets[count - 1] >= JUMP_BYTES)
        function->obstacle = OBSTACLE_ENTERED_EARLY;
    uint8_t copy[RELOCATED_CODE_MAX_BYTES];
    uint8_t origins[RELOCATED_CODE_MAX_BYTES];
    struct relocation trial = {code.at, opening.offsets[count], opening.address, opening.address,
                               opening.address};
    if (!function->obstacle && relocation_copy(decoder, &trial, copy, origins) < 0)
        function->obstacle = OBSTACLE_ENTERED_EARLY;
    return function->obstacle ? 0 : trial.size;
}

struct copier {
    const struct relocation *relocation;
    const struct opening *opening;
    uint8_t *copy;
    uint8_t *origins;
    size_t size;
    uint8_t origin;
    uint8_t offsets[RELOCATION_WINDOW_BYTES]; /* of each instruction's copy, as the last pass found them */
    bool failed;
};

static void put(struct copier *copier, const void *bytes, size_t size)
{
    if ((copier->failed |= !range_fits(copier->size, size, RELOCATED_CODE_MAX_BYTES)))
        return;
    memcpy(copier->copy + copier->size, bytes, size);
    memset(copier->origins + copier->size, copier->origin, size);
    copier->size += size;
}

/* Points an operand at `target`. The operand lies `back` bytes before the end of the copy so far. */
static void aim(struct copier *copier, size_t back, uint64_t target)
{
    int64_t distance = (int64_t)(target - (copier->relocation->to + copier->size));
    if (!(copier->failed |= distance != (int32_t)distance))
        memcpy(copier->copy + copier->size - back, &distance, sizeof(int32_t));
}

static void put_jump(struct copier *copier, uint64_t target)
{
    put(copier, (uint8_t[JUMP_BYTES]){OPCODE_JUMP}, JUMP_BYTES);
    aim(copier, sizeof(int32_t), target);
}

/*
 * The callee must find the original return address, for unwinders and exception tables. A real call comes
 * first all the same, so that the CPU's predictor stays paired with the returns.
 */
static void put_return_address(struct copier *copier)
{
    put(copier, (uint8_t[]){0xe8, 1, 0, 0, 0, 0xcc}, 6); /* call past an int3 */
    copier->origin += 1 << ORIGIN_WORDS_SHIFT;
    put(copier, (uint8_t[6]){0xff, 0x35}, 6); /* push resume(%rip) */
    aim(copier, sizeof(int32_t), copier->relocation->resume_word);
    copier->origin += 1 << ORIGIN_WORDS_SHIFT;
    put(copier, (uint8_t[]){0x8f, 0x04, 0x24}, 3); /* pop (%rsp) */
    copier->origin -= 1 << ORIGIN_WORDS_SHIFT;
}

static void put_instruction(struct copier *copier, size_t index)
{
    const struct opening *opening = copier->opening;
    const struct instruction *item = &opening->items[index];
    if (flow_is_call(item->flow))
        put_return_address(copier);
    if (jumps_within(opening, index, opening->count)) {
        size_t target =
            copier->offsets[index_at(opening, opening->count, item->target) % RELOCATION_WINDOW_BYTES];
        put(copier,
            (uint8_t[]){item->flow == FLOW_JUMP ? OPCODE_SHORT_JUMP
                                                : OPCODE_SHORT_BRANCH + item->encoding[ENCODING_CONDITION],
                        (uint8_t)(target - copier->size - 2)},
            2);
    } else if (item->flow == FLOW_BRANCH) {
        put(copier, (uint8_t[6]){0x0f, OPCODE_BRANCH + item->encoding[ENCODING_CONDITION]}, 6);
        aim(copier, sizeof(int32_t), item->target);
    } else if (item->target) {
        put_jump(copier, item->target);
    } else {
        put(copier, copier->relocation->code + opening->offsets[index], item->length);
        if (item->is_relative)
            aim(copier, item->length - item->encoding[ENCODING_DISPLACEMENT_OFFSET], item->reference);
        if (item->flow == FLOW_INDIRECT_CALL && !copier->failed) {
            uint8_t *modrm =
                copier->copy + copier->size - item->length + item->encoding[ENCODING_MODRM_OFFSET];
            *modrm = (*modrm & ~MODRM_OPERATION_MASK) | MODRM_JUMP;
        }
    }
}

static void copy_once(struct copier *copier)
{
    const struct opening *opening = copier->opening;
    bool goes_on = true;
    copier->size = 0;
    for (size_t index = 0; index < opening->count; index++) {
        if (is_dead(opening, index, opening->count))
            continue;
        copier->offsets[index] = (uint8_t)copier->size;
        copier->origin = (uint8_t)(copier->relocation->size - opening->offsets[index]);
        put_instruction(copier, index);
        goes_on = !flow_stops(opening->items[index].flow) && !flow_is_call(opening->items[index].flow);
    }
    copier->origin = 0;
    if (goes_on)
        put_jump(copier, copier->relocation->from + copier->relocation->size);
}

int relocation_copy(const struct decoder *decoder, const struct relocation *relocation, uint8_t *copy,
                    uint8_t *origins)
{
    struct opening opening;
    read_opening(decoder, cursor_over(relocation->code, relocation->size), relocation->from, &opening);
    struct copier copier = {.relocation = relocation, .opening = &opening};
    copier.copy = copy;
    copier.origins = origins;
    /* The first pass finds where forward branches lead. */
    copy_once(&copier);
    copy_once(&copier);
    return copier.failed || opening.offsets[opening.count] != relocation->size ? -ERANGE : 0;
}
