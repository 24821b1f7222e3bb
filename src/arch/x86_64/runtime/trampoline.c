/*
 * The usual entry and the usual return are one instruction each, besides the relocated ones:
 *
 *    call *slot(%rip)        <relocated instructions>
 *    <relocated ...>         jmp *slot(%rip)
 *    jmp back
 *
 * The call is also the gate: two other bytes make it a `test`, which changes only the flags.
 *
 * A hook's unwind rules pass over the trampoline, to the word above their own return address. At the usual
 * entry, that is the function's return address. Anywhere else the call is *guarded*. It steps over the red
 * zone, and pushes an address in the trampoline for the unwinder to go on from.
 *
 * The hook of a USDT site has ordinary unwind rules. Its gate is a jump over the call, which keeps the flags.
 */
#include "arch/trampoline.h"

#include "arch/x86_64/elf/opening.h"
#include "arch/x86_64/elf/zydis.h"
#include "arch/x86_64/runtime/offsets.h"
#include "arch/x86_64/runtime/trampoline_origin.h"
#include "arch/x86_64/runtime/trampoline_tables.h"

#include <string.h>

#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_BRANCH 0x70
#define OPCODE_BRANCH 0x80
#define OPCODE_BREAKPOINT 0xcc
#define MODRM_OPERATION_MASK 0x38
#define MODRM_JUMP 0x20
#define GATE_ON 0x15ff       /* call *slot(%rip) */
#define GATE_OFF 0xa940      /* test $slot, %eax */
#define USDT_GATE_ON 0x9066  /* nop */
#define USDT_GATE_OFF 0x13eb /* jmp over the three instructions that follow */

#define TRAMPOLINE_ALIGNMENT 16
#define SAVED_FLAGS_BYTES 16

/* The most code and rows for a hook, for a guarded one, and for the copy of a call. */
#define HOOK_BYTES 6
#define GUARDED_BYTES 48
#define GUARDED_ROWS 16
#define CALL_COPY_BYTES 32
#define CALL_COPY_ROWS 4

struct copier {
    struct trampoline_space *space;
    const struct trampoline_plan *plan;
    const struct decoder *decoder;
    const struct opening *opening; /* NULL if the window is copied as it is */
    struct hook_place *place;      /* the next one */
    size_t end;                    /* the offset in the space's code */
    bool writes_rows;
    bool failed;
    bool ends_in_operand;        /* the last byte so far is not the start of an instruction */
    struct unwind_origin origin; /* of the instruction at hand */
    uint32_t pushed;             /* by the trampoline itself, there */
    uint16_t
        copies[RELOCATED_MAX_BYTES]; /* each instruction's offset in the trampoline, from the last pass */
};

static uint8_t *end_of(const struct copier *copier)
{
    return copier->space->code + copier->end;
}

/*
 * The row from `skew` bytes after the end on, for a program counter that is `ahead` of the end. It leads one
 * byte into the original instruction, since a return address is looked up one byte earlier.
 *
 * LLVM's libunwind looks up an interrupted instruction one byte earlier too, so a row starts there if it can.
 */
static void add_row(struct copier *copier, size_t skew, size_t ahead)
{
    int64_t distance = copier->origin.address
                           ? (int64_t)(copier->origin.address + 1 - (uintptr_t)(end_of(copier) + ahead))
                           : 0;
    size_t offset = skew ? copier->end + skew : copier->end - copier->ends_in_operand;
    if (copier->writes_rows)
        tables_add_row(copier->space, offset,
                       (struct unwind_row){distance, copier->origin.sunk + (int32_t)copier->pushed});
}

static void stand_at(struct copier *copier, size_t at)
{
    copier->origin = origin_at(copier->plan, copier->decoder, copier->opening, at);
}

static void put(struct copier *copier, const void *bytes, size_t size)
{
    add_row(copier, 0, 0);
    memcpy(end_of(copier), bytes, size);
    copier->end += size;
    copier->ends_in_operand = size > 1;
}

#define PUT(copier, ...) put(copier, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define OPERAND 0, 0, 0, 0

/* Points an operand at `target`. The operand lies `back` bytes before the end of the copy so far. */
static void aim(struct copier *copier, size_t back, uintptr_t target)
{
    int64_t distance = (int64_t)(target - (uintptr_t)end_of(copier));
    copier->failed |= distance != (int32_t)distance;
    __builtin_memcpy(end_of(copier) - back, &distance, sizeof(int32_t));
}

static void put_jump(struct copier *copier, uintptr_t target)
{
    PUT(copier, OPCODE_JUMP, OPERAND);
    aim(copier, sizeof(int32_t), target);
}

static void put_gate(struct copier *copier)
{
    copier->place->gate = end_of(copier);
    PUT(copier, GATE_OFF & 0xff, GATE_OFF >> 8, OPERAND);
    aim(copier, sizeof(int32_t), (uintptr_t)copier->place->slot);
}

static void put_guarded_gate(struct copier *copier, bool saves_flags)
{
    PUT(copier, 0x48, 0x8d, 0x64, 0x24, (uint8_t)-RED_ZONE_BYTES); /* lea -128(%rsp), %rsp */
    copier->pushed = RED_ZONE_BYTES;
    if (saves_flags) {
        PUT(copier, 0x50); /* push %rax */
        copier->pushed += sizeof(uintptr_t);
        PUT(copier, 0x9f);             /* lahf */
        PUT(copier, 0x0f, 0x90, 0xc0); /* seto %al */
        PUT(copier, 0x50);             /* push %rax */
        copier->pushed += sizeof(uintptr_t);
    }
    /* The gate is switched by one aligned store. */
    if (copier->end % 2 == 0)
        PUT(copier, 0x90);
    /* CPUs keep a call of the next instruction out of their return predictor. */
    add_row(copier, 0, 0);
    add_row(copier, 1, JUMP_BYTES - 1);
    __builtin_memcpy(end_of(copier), (uint8_t[]){0xe8, OPERAND}, JUMP_BYTES);
    copier->end += JUMP_BYTES;
    copier->ends_in_operand = true;
    copier->pushed += sizeof(uintptr_t);
    /* nongnu libunwind keeps one set of rules for an address, so this one must not be an instruction's. */
    PUT(copier, 0x48, 0xff, 0x0c, 0x24); /* decq (%rsp) */
    put_gate(copier);
    if (saves_flags) {
        PUT(copier, 0x8b, 0x44, 0x24, 8);        /* mov 8(%rsp), %eax */
        PUT(copier, 0x04, 0x7f);                 /* add $0x7f, %al, which overflows if that is 1 */
        PUT(copier, 0x9e);                       /* sahf */
        PUT(copier, 0x48, 0x8b, 0x44, 0x24, 16); /* mov 16(%rsp), %rax */
    }
    PUT(copier, 0x48, 0x8d, 0xa4, 0x24, (uint8_t)copier->pushed, 0, 0, 0); /* lea pushed(%rsp), %rsp */
    copier->pushed = 0;
}

static void put_usdt_gate(struct copier *copier)
{
    if (copier->end % 2)
        PUT(copier, 0x90);
    copier->place->gate = end_of(copier);
    PUT(copier, USDT_GATE_OFF & 0xff, USDT_GATE_OFF >> 8);
    PUT(copier, 0x48, 0x8d, 0x64, 0x24, (uint8_t)-RED_ZONE_BYTES); /* lea -128(%rsp), %rsp */
    copier->pushed = RED_ZONE_BYTES;
    /* The second row is for the call's return address. */
    add_row(copier, 0, 0);
    add_row(copier, 1, HOOK_BYTES);
    __builtin_memcpy(end_of(copier), (uint8_t[]){GATE_ON & 0xff, GATE_ON >> 8, OPERAND}, HOOK_BYTES);
    copier->end += HOOK_BYTES;
    aim(copier, sizeof(int32_t), (uintptr_t)copier->place->slot);
    PUT(copier, 0x48, 0x8d, 0xa4, 0x24, RED_ZONE_BYTES, 0, 0, 0); /* lea 128(%rsp), %rsp */
    copier->pushed = 0;
}

static bool is_guarded(const struct trampoline_plan *plan, const struct hook_place *place)
{
    return place->kind == PLACE_ENTRY ? plan->guard.uses_stack || plan->guard.sets_flags
                                      : place->kind != PLACE_RETURN;
}

static bool has_place(const struct copier *copier, size_t at)
{
    return copier->place < copier->plan->places + copier->plan->place_count && copier->place->at == at;
}

/* Returns whether the hook goes on to the instruction. */
static bool put_hook(struct copier *copier)
{
    struct hook_place *place = copier->place;
    stand_at(copier, place->at);
    if (place->kind == PLACE_RETURN) {
        PUT(copier, 0xff, 0x25, OPERAND); /* jmp *slot(%rip) */
        aim(copier, sizeof(int32_t), (uintptr_t)place->slot);
    } else if (place->kind == PLACE_USDT) {
        put_usdt_gate(copier);
    } else if (is_guarded(copier->plan, place)) {
        put_guarded_gate(copier, place->kind == PLACE_ENTRY && copier->plan->guard.sets_flags);
    } else {
        copier->origin = FUNCTION_ITSELF;
        put_gate(copier);
    }
    place->after = end_of(copier);
    copier->place++;
    return place->kind != PLACE_RETURN;
}

/*
 * The callee must find the original return address, for unwinders and exception tables. A real call comes
 * first all the same, so that the CPU's predictor stays paired with the returns. It passes over that address.
 */
static void put_return_address(struct copier *copier)
{
    uintptr_t resume = copier->plan->address + copier->plan->size;
    PUT(copier, 0xe8, 1 + sizeof resume, 0, 0, 0, OPCODE_BREAKPOINT);
    const uint8_t *word = memcpy(end_of(copier), &resume, sizeof resume);
    copier->end += sizeof resume;
    copier->pushed += sizeof resume;
    PUT(copier, 0xff, 0x35, OPERAND); /* push word(%rip) */
    aim(copier, sizeof(int32_t), (uintptr_t)word);
    copier->pushed += sizeof resume;
    PUT(copier, 0x8f, 0x04, 0x24); /* pop (%rsp) */
    copier->pushed -= sizeof resume;
}

static void put_instruction(struct copier *copier, size_t index, uintptr_t target)
{
    const struct instruction *item = &copier->opening->items[index];
    if (flow_is_call(item->flow))
        put_return_address(copier);
    if (item->flow == FLOW_BRANCH) {
        PUT(copier, 0x0f, OPCODE_BRANCH + item->encoding[ENCODING_CONDITION], OPERAND);
        aim(copier, sizeof(int32_t), target);
    } else if (item->target) {
        put_jump(copier, target);
    } else {
        put(copier, copier->plan->original + copier->opening->offsets[index], item->length);
        if (item->is_relative)
            aim(copier, item->length - item->encoding[ENCODING_DISPLACEMENT_OFFSET], item->reference);
        uint8_t *modrm = end_of(copier) - item->length + item->encoding[ENCODING_MODRM_OFFSET];
        if (item->flow == FLOW_INDIRECT_CALL)
            *modrm = (*modrm & ~MODRM_OPERATION_MASK) | MODRM_JUMP;
    }
    copier->pushed = 0;
}

static void put_conditional_tail_call(struct copier *copier, const struct instruction *item)
{
    PUT(copier, OPCODE_SHORT_BRANCH + (item->encoding[ENCODING_CONDITION] ^ 1), 0);
    uint8_t *skipped = end_of(copier);
    put_hook(copier);
    put_jump(copier, item->target);
    skipped[-1] = (uint8_t)(end_of(copier) - skipped);
}

/* Each of these two returns whether the code goes on past the window's end. */
static bool copy_decoded(struct copier *copier)
{
    const struct opening *opening = copier->opening;
    const uint8_t *start = copier->space->code + copier->space->code_used;
    bool goes_on = true;
    for (size_t index = 0; index < opening->count; index++) {
        const struct instruction *item = &opening->items[index];
        if (opening_is_dead(opening, index, opening->count))
            continue;
        copier->copies[index] = (uint16_t)(end_of(copier) - start);
        stand_at(copier, opening->offsets[index]);
        goes_on = !flow_stops(item->flow) && !flow_is_call(item->flow);
        while (has_place(copier, opening->offsets[index]) && copier->place->kind == PLACE_USDT)
            put_hook(copier);
        bool is_hooked = has_place(copier, opening->offsets[index]);
        uintptr_t target = item->target;
        /* A jump to the function's own start is a tail call, which must pass its entry again. */
        if (!is_hooked && opening_jumps_within(opening, index, opening->count))
            target = (uintptr_t)start +
                     copier->copies[opening_index_at(opening, opening->count, target) % RELOCATED_MAX_BYTES];
        if (is_hooked && item->flow == FLOW_BRANCH)
            put_conditional_tail_call(copier, item);
        else if (!is_hooked || put_hook(copier))
            put_instruction(copier, index, target);
    }
    return goes_on;
}

static bool copy_plain(struct copier *copier)
{
    const struct trampoline_plan *plan = copier->plan;
    bool has_hook = copier->place < plan->places + plan->place_count;
    bool returns = has_hook && copier->place->kind == PLACE_RETURN;
    stand_at(copier, 0);
    put(copier, plan->original, returns ? copier->place->at : plan->size);
    copier->ends_in_operand = false;
    return !returns || put_hook(copier);
}

static void copy_once(struct copier *copier)
{
    const struct trampoline_plan *plan = copier->plan;
    copier->end = copier->space->code_used;
    copier->ends_in_operand = false;
    copier->place = plan->places;
    if (has_place(copier, 0) && (copier->place->kind == PLACE_ENTRY || copier->place->kind == PLACE_LANDING))
        put_hook(copier);
    if (plan->is_relocated && !(copier->opening ? copy_decoded(copier) : copy_plain(copier)))
        return;
    while (has_place(copier, plan->size))
        put_hook(copier);
    copier->origin = FUNCTION_ITSELF;
    if (plan->is_relocated)
        stand_at(copier, plan->size);
    put_jump(copier, plan->address + plan->size);
}

static bool needs_rewriting(const struct trampoline_plan *plan)
{
    return plan->is_relocated && !plan->is_plain;
}

bool trampoline_needs_decoder(const struct trampoline_plan *plan)
{
    bool returns = plan->place_count && plan->places[plan->place_count - 1].kind == PLACE_RETURN;
    return needs_rewriting(plan) || (plan->is_relocated && !returns && origin_needs_opening(plan));
}

void trampoline_add_room(struct trampoline_space *space, const struct trampoline_plan *plan)
{
    /* A branch grows from two bytes to six. */
    size_t bytes = (needs_rewriting(plan) ? 3 * plan->size + CALL_COPY_BYTES : plan->size) + JUMP_BYTES;
    size_t rows = (needs_rewriting(plan) ? plan->size + CALL_COPY_ROWS : 2) + 1;
    for (const struct hook_place *place = plan->places; place < plan->places + plan->place_count; place++) {
        bytes += is_guarded(plan, place) ? GUARDED_BYTES + JUMP_BYTES : HOOK_BYTES;
        rows += is_guarded(plan, place) ? GUARDED_ROWS : 1;
    }
    space->code_room += round_up(bytes, TRAMPOLINE_ALIGNMENT);
    space->tables_room +=
        (space->tables_room ? 0 : TABLES_FIXED_BYTES) + TABLES_TRAMPOLINE_BYTES + rows * TABLES_ROW_BYTES;
}

uint8_t *trampoline_write(struct trampoline_space *space, const struct decoder *decoder,
                          const struct trampoline_plan *plan)
{
    struct copier copier = {.space = space, .plan = plan, .decoder = decoder};
    struct opening opening;
    if (trampoline_needs_decoder(plan)) {
        opening_read(decoder, cursor_over(plan->original, plan->size), plan->address, plan->size, &opening);
        if (opening.offsets[opening.count] != plan->size)
            return NULL;
        copier.opening = &opening;
    }
    /* The first pass finds where forward branches lead. */
    if (needs_rewriting(plan))
        copy_once(&copier);
    if (copier.failed)
        return NULL;
    tables_begin_trampoline(space);
    copier.writes_rows = true;
    copy_once(&copier);
    uint8_t *start = space->code + space->code_used;
    space->code_used = round_up(copier.end, TRAMPOLINE_ALIGNMENT);
    memset(end_of(&copier), OPCODE_BREAKPOINT, space->code_used - copier.end);
    return copier.failed || copier.place != plan->places + plan->place_count ? NULL : start;
}

uint32_t trampoline_call_offset(struct entry_guard guard)
{
    uint32_t guarded = GUARD_BYTES + (guard.sets_flags ? SAVED_FLAGS_BYTES : 0) + guard.frame_bytes;
    return HOOK_SAVED_BYTES + CALL_PUSHED_BYTES + (guard.uses_stack || guard.sets_flags ? guarded : 0);
}

uint32_t trampoline_guard_changes(struct entry_guard guard)
{
    return guard.sets_flags ? 1U << RESULT_REGISTER : 0;
}

void trampoline_switch(uint8_t *gate, bool on)
{
    uint16_t *word = (uint16_t *)gate;
    if (*word == USDT_GATE_ON || *word == USDT_GATE_OFF)
        STORE(*word, on ? USDT_GATE_ON : USDT_GATE_OFF);
    else
        STORE(*word, on ? GATE_ON : GATE_OFF);
}

bool trampoline_is_on(const uint8_t *gate)
{
    return *(const uint16_t *)gate == GATE_ON || *(const uint16_t *)gate == USDT_GATE_ON;
}
