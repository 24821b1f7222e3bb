/* Recognises the code at and before a USDT site. */
#include "arch/usdt.h"

#include "base/cursor.h"

#define OPCODE_NOP 0x90
#define CONDITION_OVERFLOW 0
#define CONDITION_NO_OVERFLOW 1
#define CONDITION_ZERO 4
#define CONDITION_NOT_ZERO 5

bool arch_is_usdt_nop(struct cursor code)
{
    return cursor_left(&code) && *code.at == OPCODE_NOP;
}

int64_t arch_program_tls_offset(const Elf64_Phdr *segment)
{
    uint64_t alignment = max_u64(segment->p_align, 1);
    return (int64_t) - (segment->p_memsz + -(segment->p_vaddr + segment->p_memsz) % alignment);
}

static bool take_byte(struct cursor *code, uint8_t byte)
{
    return cursor_left(code) && *code->at == byte && cursor_take(code, 1);
}

/* Takes "cmpw $0, MEMORY", where that is given by its distance or by a register alone. */
static bool take_comparison(struct cursor *code)
{
    enum {
        REX_B = 0x41,
        FROM_REGISTER = 0x38, /* the ModRM byte for %rax; the other registers follow */
        WITH_INDEX_BYTE = 0x3c,
        FROM_RIP = 0x3d,
        FROM_RBP = 0x7d,
    };
    if (!take_byte(code, 0x66))
        return false;
    take_byte(code, REX_B);
    uint8_t modrm;
    if (!take_byte(code, 0x83) || !cursor_read(code, 1, &modrm))
        return false;
    bool has_operand = (modrm & ~7) == FROM_REGISTER;
    if (modrm == WITH_INDEX_BYTE)
        has_operand = take_byte(code, 0x24);
    else if (modrm == FROM_RBP)
        has_operand = take_byte(code, 0);
    else if (modrm == FROM_RIP)
        has_operand = cursor_take(code, sizeof(int32_t));
    return has_operand && take_byte(code, 0);
}

/* A comparison with 0 never overflows. So a branch on overflow goes where one on the zero flag would for 0.
 */
struct usdt_guard arch_read_usdt_guard(struct cursor code, uint64_t address)
{
    const uint8_t *start = code.at;
    if (!take_comparison(&code))
        return (struct usdt_guard){0};
    bool is_long = take_byte(&code, 0x0f);
    const uint8_t *opcode = cursor_take(&code, 1);
    int32_t distance = is_long ? (int32_t)cursor_u32(&code) : 0;
    const int8_t *short_distance = is_long ? NULL : cursor_take(&code, 1);
    uint8_t branches = is_long ? 0x80 : 0x70;
    if (code.failed || (*opcode != branches + CONDITION_ZERO && *opcode != branches + CONDITION_NOT_ZERO))
        return (struct usdt_guard){0};
    uint8_t bytes = (uint8_t)(code.at - start);
    bool skips = *opcode == branches + CONDITION_ZERO;
    int64_t jumped = short_distance ? *short_distance : distance;
    return (struct usdt_guard){address + bytes + (skips ? 0 : (uint64_t)jumped), bytes,
                               (uint8_t)(opcode - start),
                               branches + (skips ? CONDITION_NO_OVERFLOW : CONDITION_OVERFLOW)};
}
