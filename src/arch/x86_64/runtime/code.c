/* The machine code that the runtime writes, and the checks that tie the assembly to the C structs. */
#include "arch/x86_64/runtime/arch.h"
#include "arch/x86_64/runtime/offsets.h"
#include "elf/functions.h"
#include "event/glob.h"
#include "runtime/core/thread.h"
#include "runtime/events/events.h"
#include "runtime/hooks/stubs.h"

#include <string.h>
#include <sys/prctl.h>

#define OPCODE_JUMP 0xe9
#define OPCODE_TEST 0xa9 /* as long as the jump, and changes only the flags */
#define OPCODE_NOP 0x90
#define OPCODE_BREAKPOINT 0xcc
#define CACHE_LINE_BYTES 64

#define CHECK(constant, type, member) _Static_assert((constant) == offsetof(struct type, member), #constant)

CHECK(TLS_FAST_GENERATION, tls, fast_generation);
CHECK(TLS_CANARY_WORD, tls, canary);
CHECK(TLS_THREAD, tls, thread);
CHECK(THREAD_FAST_DEPTH, thread, fast_depth);
CHECK(THREAD_SHADOW, thread, shadow);
CHECK(THREAD_FAST_REACH, thread, fast_reach);
CHECK(THREAD_FAST_START, thread, fast_start);
CHECK(THREAD_FAST_BYTES, thread, fast_bytes);
CHECK(THREAD_RING_MAPPING, thread, writers[TOP_INSTANCE].ring_mapping);
CHECK(THREAD_EXPECTED, thread, writers[TOP_INSTANCE].expected);
CHECK(THREAD_RUN_START, thread, writers[TOP_INSTANCE].run_start);
CHECK(THREAD_RUN_DEADLINE, thread, writers[TOP_INSTANCE].run_deadline);
CHECK(THREAD_LAST_TIME, thread, writers[TOP_INSTANCE].last_time);
CHECK(RING_MAPPING_CURSOR, ring_mapping, ring.cursor);
CHECK(RING_MAPPING_BUFFER, ring_mapping, ring.buffer);
CHECK(RING_MAPPING_ROOM_MASK, ring_mapping, room_mask);
CHECK(RING_MAPPING_SUB_BYTES, ring_mapping, ring.sub_bytes);
CHECK(EVENT_ID, event, id);
CHECK(EVENT_SITE_EVENT, ftrail_site, event);
CHECK(RING_MAPPING_CPU, ring_mapping, cpu);
CHECK(SHADOW_STACK_DEPTH, shadow_stack, head.depth);
CHECK(SHADOW_STACK_FIRST_FRAME, shadow_stack, frames);
CHECK(SHADOW_STACK_FIRST_FRAME - FRAME_BYTES, shadow_stack, head.ground);
CHECK(FRAME_STACK_POINTER, frame, stack_pointer);
CHECK(FRAME_ENTERED, frame, entered);
CHECK(FRAME_FUNCTION, frame, function);
CHECK(FRAME_FLAGS, frame, flags);
CHECK(FRAME_TAIL_CALLS, frame, tail_calls);
CHECK(FRAME_INFERENCE, frame, inference);
CHECK(0, site, hook);
CHECK(SITE_BODY, site, body);
CHECK(SITE_FUNCTION, site, function);
CHECK(SITE_CHOICE, site, choice);
CHECK(SITE_FRAME_FLAGS, site, frame_flags);
CHECK(SITE_CALLS, site, calls);
CHECK(SITE_COUNTED_HOOK, site, counted_hook);
CHECK(SITE_KEY, site, key);
CHECK(STUB_KEY, stub, key);
CHECK(STUB_BODY, stub, body);
CHECK(STUB_RETURN, stub, return_address);
CHECK(STUB_FUNCTION, stub, function);
CHECK(STUB_NEXT, stub, next);
CHECK((size_t)STUB_BUCKETS, stub_table, buckets);
CHECK(RUNTIME_QUICK_TICKS, runtime, quick_ticks);
CHECK(RUNTIME_RSEQ_OFFSET, runtime, rseq_offset);
CHECK(RUNTIME_RESTORER, runtime, restorer);
CHECK(RUNTIME_CLOCK_OFFSET, runtime, clock.offset);
CHECK(RUNTIME_CLOCK_CHECKED_AT, runtime, clock.checked_at);
CHECK(RSEQ_CPU_ID, rseq, cpu_id);
CHECK(RSEQ_SEQUENCE, rseq, rseq_cs);
CHECK(0, process, generation);
CHECK(CURSOR_COMMIT, stream_cursor, commit);
CHECK(CURSOR_CLOSED, stream_cursor, closed);
_Static_assert(FRAME_BYTES == sizeof(struct frame) && STUB_DATA_BYTES == sizeof(struct stub), "sizes");
_Static_assert(SITE_ONLY_NESTED == CHOICE_ONLY_NESTED && FLAG_UNANNOUNCED == FRAME_UNANNOUNCED &&
                   FLAG_TIMED == FRAME_TIMED && FLAG_HANDLER == FRAME_HANDLER && FLAG_PROBED == FRAME_PROBED,
               "flags");
_Static_assert(WIDE_CALLER == 0, "hook_function stores a function id alone");
_Static_assert(RSEQ_SIGNATURE == RSEQ_SIG, "signature");

/* Stores the operand that ends an instruction at `end` and leads to `target`. */
static void put_displacement(uint8_t *end, const void *target)
{
    int32_t displacement = (int32_t)((intptr_t)target - (intptr_t)end);
    __builtin_memcpy(end - sizeof displacement, &displacement, sizeof displacement);
}

void arch_write_trampoline(uint8_t *code, const struct site *site)
{
    static const uint8_t template[TRAMPOLINE_CODE_BYTES] = {
        0x50,                         /* push %rax */
        0x48, 0x8d, 0x05, 0, 0, 0, 0, /* lea site(%rip), %rax */
        0xff, 0x20,                   /* jmp *(%rax) */
    };
    __builtin_memcpy(code, template, sizeof template);
    put_displacement(code + 8, site);
}

void arch_fuse_nops(uint8_t *site)
{
    static const uint8_t long_nop[JUMP_BYTES] = {0x0f, 0x1f, 0x44, 0x00, 0x00};
    for (size_t i = 0; i < JUMP_BYTES; i++)
        if (site[i] != OPCODE_NOP)
            return;
    __builtin_memcpy(site, long_nop, sizeof long_nop);
}

void arch_switch_jump(uint8_t *site, bool on)
{
    if (site[0] == (on ? OPCODE_TEST : OPCODE_JUMP))
        STORE(site[0], on ? OPCODE_JUMP : OPCODE_TEST);
}

bool arch_jump_is_on(const uint8_t *site)
{
    return site[0] == OPCODE_JUMP;
}

void arch_spell_jump(uint8_t bytes[JUMP_BYTES], const uint8_t *site, const uint8_t *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)site - JUMP_BYTES);
    bytes[0] = OPCODE_JUMP;
    __builtin_memcpy(bytes + 1, &distance, sizeof distance);
}

uintptr_t arch_jump_target(const uint8_t *site)
{
    int32_t distance;
    __builtin_memcpy(&distance, site + 1, sizeof distance);
    /* A debugger's breakpoint may stand on the jump. */
    bool is_jump = site[0] == OPCODE_JUMP || site[0] == OPCODE_TEST || site[0] == OPCODE_BREAKPOINT;
    return is_jump ? (uintptr_t)site + JUMP_BYTES + (uintptr_t)(intptr_t)distance : 0;
}

bool arch_can_restore(const uint8_t *site)
{
    return (uintptr_t)site % CACHE_LINE_BYTES + JUMP_BYTES <= CACHE_LINE_BYTES;
}

bool arch_restore(uint8_t *site, const uint8_t original[JUMP_BYTES])
{
    size_t skew = excess_over((uintptr_t)site % CACHE_LINE_BYTES + sizeof(uint64_t), CACHE_LINE_BYTES);
    uint64_t word;
    if (site[0] == OPCODE_BREAKPOINT)
        return false;
    __builtin_memcpy(&word, site - skew, sizeof word);
    __builtin_memcpy((uint8_t *)&word + skew, original, JUMP_BYTES);
    __asm__ volatile("xchg %0, (%1)" : "+r"(word) : "r"(site - skew) : "memory");
    return true;
}

uintptr_t arch_entry_register(const uintptr_t *return_slot, unsigned number)
{
    /* In words below the return slot, in DWARF's order. */
    static const uint8_t depths[DWARF_RETURN_ADDRESS] = {1, 3, 4, 11, 5,  6,  12, 0,
                                                         7, 8, 9, 10, 13, 14, 15, 16};
    return number == DWARF_STACK_POINTER ? (uintptr_t)return_slot : *(return_slot - depths[number]);
}

uintptr_t arch_entry_argument(const uintptr_t *return_slot, unsigned index)
{
    static const uint8_t numbers[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};
    return arch_entry_register(return_slot, numbers[index]);
}

uintptr_t arch_exit_register(const uintptr_t *return_slot, unsigned number)
{
    return number == DWARF_STACK_POINTER    ? (uintptr_t)(return_slot + 1)
           : number == DWARF_RETURN_ADDRESS ? *return_slot
                                            : *(return_slot - 1 - number);
}

uint8_t *arch_find_jump_through(uint8_t *code, size_t size, void **place)
{
    for (uint8_t *jump = code; jump + INDIRECT_JUMP_BYTES <= code + size; jump++) {
        int32_t distance;
        __builtin_memcpy(&distance, jump + 2, sizeof distance);
        /* Within one block that the CPU fetches, a store is seen whole or not at all. */
        if (jump[0] == 0xff && jump[1] == 0x25 && jump + INDIRECT_JUMP_BYTES + distance == (uint8_t *)place &&
            (uintptr_t)jump % 16 + INDIRECT_JUMP_BYTES <= 16)
            return jump;
    }
    return NULL;
}

void arch_redirect_jump(uint8_t *jump, void **place)
{
    int32_t distance = (int32_t)((uint8_t *)place - (jump + INDIRECT_JUMP_BYTES));
    __asm__ volatile("movl %1, 2(%0)" : : "r"(jump), "r"(distance) : "memory");
}

static bool loads_constant(const uint8_t *start, const uint8_t *end, uint8_t opcode, uint32_t constant)
{
    for (const uint8_t *at = start; at + 1 + sizeof constant <= end; at++)
        if (*at == opcode && memcmp(at + 1, &constant, sizeof constant) == 0)
            return true;
    return false;
}

bool arch_installs_filter(const uint8_t *code, size_t size)
{
    enum {
        OPCODE_LOAD_EAX = 0xb8,
        OPCODE_LOAD_EDI = 0xbf,
        /* A compiler may put the stores that build the filter between the loads and the call. */
        REACH_BYTES = 512,
    };
    for (size_t at = 1; at < size; at++) {
        if (code[at] != 0x05 || code[at - 1] != 0x0f)
            continue;
        const uint8_t *start = code + excess_over(at, REACH_BYTES);
        if (loads_constant(start, code + at, OPCODE_LOAD_EAX, SYS_seccomp) ||
            (loads_constant(start, code + at, OPCODE_LOAD_EAX, SYS_prctl) &&
             loads_constant(start, code + at, OPCODE_LOAD_EDI, PR_SET_SECCOMP)))
            return true;
    }
    return false;
}
