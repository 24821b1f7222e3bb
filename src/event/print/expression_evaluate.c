/* Evaluates a print format's expressions by C's rules. What C leaves undefined gives NO_VALUE. */
#include "event/print/expression.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NO_VALUE ((struct value){0})
#define INT_TYPE ((struct scalar_type){FTRAIL_KIND_SIGNED, sizeof(int)})
#define SIZE_TYPE ((struct scalar_type){FTRAIL_KIND_UNSIGNED, sizeof(size_t)})

static bool is_number(struct value value)
{
    return !value.is_array && value.type.kind != FTRAIL_KIND_NONE;
}

static bool is_integer(struct value value)
{
    return is_number(value) && value.type.kind != FTRAIL_KIND_REAL;
}

static bool is_true(struct value value)
{
    return value.is_array || (value.type.kind == FTRAIL_KIND_REAL ? value.real != 0 : value.bits != 0);
}

static struct value integer(struct scalar_type type, uint64_t bits)
{
    return (struct value){type, .bits = integer_at(&bits, type.size, type.kind == FTRAIL_KIND_SIGNED)};
}

struct value value_as(struct value value, struct scalar_type type)
{
    if (!is_number(value))
        return NO_VALUE;
    if (type.kind == FTRAIL_KIND_REAL) {
        double real = value.real;
        if (value.type.kind != FTRAIL_KIND_REAL)
            real = value.type.kind == FTRAIL_KIND_SIGNED ? (double)(int64_t)value.bits : (double)value.bits;
        return (struct value){type, .real = type.size == sizeof(float) ? (float)real : real};
    }
    if (value.type.kind != FTRAIL_KIND_REAL)
        return integer(type, value.bits);
    if (!(value.real >= -0x1p63 && value.real < 0x1p64))
        return NO_VALUE;
    return integer(type, value.real < 0 ? (uint64_t)(int64_t)value.real : (uint64_t)value.real);
}

struct value value_item(struct value array, uint64_t index)
{
    struct scalar_type type = array.type;
    if (!array.is_array || !type.size || index >= array.bytes.length / type.size)
        return NO_VALUE;
    const char *item = array.bytes.start + index * type.size;
    if (type.kind != FTRAIL_KIND_REAL)
        return (struct value){type, .bits = integer_at(item, type.size, type.kind == FTRAIL_KIND_SIGNED)};
    union {
        float single;
        double real;
        long double wide;
    } copy = {.wide = 0};
    memcpy(&copy, item, min_u64(type.size, sizeof copy));
    if (type.size == sizeof(float))
        return (struct value){type, .real = copy.single};
    return (struct value){{FTRAIL_KIND_REAL, sizeof(double)},
                          .real = type.size == sizeof(double) ? copy.real : (double)copy.wide};
}

struct value value_of_field(struct event_record record, const struct catalog_field *field)
{
    /* A struct, or an integer of 128 bits, is just its bytes. */
    bool is_known = field_holds_integers(field) ||
                    (field->kind == FTRAIL_KIND_REAL && field->item_size <= sizeof(long double));
    struct value array = {
        .type = is_known ? (struct scalar_type){field->kind, (uint8_t)field->item_size}
                         : (struct scalar_type){FTRAIL_KIND_UNSIGNED, 1},
        .is_array = true,
        .bytes = record_field(record, field->offset, field->size, field->shape == FTRAIL_SHAPE_DYNAMIC),
    };
    return is_known && field->shape == FTRAIL_SHAPE_SINGLE ? value_item(array, 0) : array;
}

static struct scalar_type promoted(struct scalar_type type)
{
    return type.size < sizeof(int) ? INT_TYPE : type;
}

static struct scalar_type common_type(struct scalar_type a, struct scalar_type b)
{
    a = promoted(a);
    b = promoted(b);
    if ((a.kind == FTRAIL_KIND_REAL) != (b.kind == FTRAIL_KIND_REAL))
        return a.kind == FTRAIL_KIND_REAL ? a : b;
    if (a.size != b.size)
        return a.size > b.size ? a : b;
    return a.kind == FTRAIL_KIND_SIGNED ? b : a;
}

static struct value apply_unary(uint16_t op, struct value value)
{
    if (op == '*')
        return value_item(value, 0);
    if (!is_number(value) || (op == '~' && !is_integer(value)))
        return NO_VALUE;
    if (op == '!')
        return integer(INT_TYPE, !is_true(value));
    if (value.type.kind == FTRAIL_KIND_REAL)
        return (struct value){value.type, .real = op == '-' ? -value.real : value.real};
    if (op == '~')
        return integer(promoted(value.type), ~value.bits);
    return integer(promoted(value.type), op == '-' ? -value.bits : value.bits);
}

static struct value compare(uint16_t op, struct value a, struct value b)
{
    bool is_real = a.type.kind == FTRAIL_KIND_REAL;
    uint64_t bias = a.type.kind == FTRAIL_KIND_SIGNED ? UINT64_C(1) << 63 : 0;
    bool less = is_real ? a.real < b.real : a.bits + bias < b.bits + bias;
    bool more = is_real ? a.real > b.real : a.bits + bias > b.bits + bias;
    bool equal = is_real ? a.real == b.real : a.bits == b.bits;
    char first = (char)op;
    return integer(INT_TYPE, first == '!' ? !equal
                                          : (first == '<' && less) || (first == '>' && more) ||
                                                (op >> 8 == '=' && equal));
}

static struct value apply_to_reals(uint16_t op, struct scalar_type type, double a, double b)
{
    double real;
    switch (op) {
    case '+':
        real = a + b;
        break;
    case '-':
        real = a - b;
        break;
    case '*':
        real = a * b;
        break;
    case '/':
        real = a / b;
        break;
    default:
        return NO_VALUE;
    }
    return value_as((struct value){type, .real = real}, type);
}

static struct value apply_to_integers(uint16_t op, struct scalar_type type, uint64_t a, uint64_t b)
{
    bool is_signed = type.kind == FTRAIL_KIND_SIGNED;
    switch (op) {
    case '/':
    case '%':
        if (!b || (is_signed && (int64_t)a == INT64_MIN && (int64_t)b == -1))
            return NO_VALUE;
        uint64_t quotient = is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
        return integer(type, op == '/' ? quotient : a - quotient * b);
    case OPERATOR('<', '<'):
        return b < type.size * UINT64_C(8) ? integer(type, a << b) : NO_VALUE;
    case OPERATOR('>', '>'):
        return b < type.size * UINT64_C(8) ? integer(type, is_signed ? (uint64_t)((int64_t)a >> b) : a >> b)
                                           : NO_VALUE;
    case '+':
        return integer(type, a + b);
    case '-':
        return integer(type, a - b);
    case '*':
        return integer(type, a * b);
    case '&':
        return integer(type, a & b);
    case '|':
        return integer(type, a | b);
    default:
        return integer(type, a ^ b);
    }
}

static struct value apply_binary(uint16_t op, struct value a, struct value b)
{
    if (op == OPERATOR('&', '&') || op == OPERATOR('|', '|')) {
        struct value decides = !a.type.kind || is_true(a) == (op == OPERATOR('|', '|')) ? a : b;
        return decides.type.kind ? integer(INT_TYPE, is_true(decides)) : NO_VALUE;
    }
    if (op == '+' && a.is_array && is_integer(b) && b.bits <= a.bytes.length / a.type.size) {
        a.bytes = span_after(a.bytes, b.bits * a.type.size);
        return a;
    }
    if (!is_number(a) || !is_number(b))
        return NO_VALUE;
    if (op == OPERATOR('<', '<') || op == OPERATOR('>', '>'))
        return is_integer(a) && is_integer(b) ? apply_to_integers(op, promoted(a.type), a.bits, b.bits)
                                              : NO_VALUE;
    struct scalar_type type = common_type(a.type, b.type);
    a = value_as(a, type);
    b = value_as(b, type);
    if (strchr("<>=!", (char)op))
        return compare(op, a, b);
    return type.kind == FTRAIL_KIND_REAL ? apply_to_reals(op, type, a.real, b.real)
                                         : apply_to_integers(op, type, a.bits, b.bits);
}

static PRINTF_LIKE(2, 3) void append(struct evaluation *evaluation, const char *format, ...)
{
    size_t room = sizeof evaluation->text - evaluation->used;
    va_list arguments;
    va_start(arguments, format);
    evaluation->used +=
        min_u64((size_t)vsnprintf(evaluation->text + evaluation->used, room, format, arguments), room - 1);
    va_end(arguments);
}

static void append_text(struct evaluation *evaluation, struct value text)
{
    if (text.is_array)
        append(evaluation, "%.*s", (int)text.bytes.length, text.bytes.start);
}

static void print_symbols(struct evaluation *evaluation, const struct node *node, struct value value,
                          struct value separator)
{
    bool are_flags = node->type == NODE_PRINT_FLAGS;
    size_t start = evaluation->used;
    /* A negative int has 32 bits to name, not 64. */
    struct scalar_type type = {FTRAIL_KIND_UNSIGNED, promoted(value.type).size};
    uint64_t left = value_as(value, type).bits;
    for (uint32_t at = node->operands[2]; at; at = evaluation->print->nodes.items[at].operands[2]) {
        const uint32_t *symbol = evaluation->print->nodes.items[at].operands;
        struct value number = value_as(evaluate(evaluation, symbol[0]), type);
        struct value name = evaluation->print->nodes.items[symbol[1]].value;
        if (!number.type.kind || !name.is_array ||
            (are_flags ? !number.bits || number.bits & ~left : number.bits != left))
            continue;
        if (evaluation->used > start)
            append_text(evaluation, separator);
        append_text(evaluation, name);
        left &= ~number.bits;
        if (!are_flags)
            return;
    }
    if (left && evaluation->used > start)
        append_text(evaluation, separator);
    if (left || !are_flags)
        append(evaluation, "0x%" PRIx64, left);
}

static void print_items(struct evaluation *evaluation, enum node_type type, struct value array,
                        uint64_t count, uint64_t size)
{
    bool is_array = type == NODE_PRINT_ARRAY;
    array.type = (struct scalar_type){
        FTRAIL_KIND_UNSIGNED, is_array && size <= 8 && size && !(size & (size - 1)) ? (uint8_t)size : 1};
    const char *separator = is_array ? "," : " ";
    if (type == NODE_PRINT_HEX_STR)
        separator = "";
    append(evaluation, "%s", is_array ? "{" : "");
    for (uint64_t i = 0; i < min_u64(count, array.bytes.length / array.type.size); i++)
        append(evaluation, is_array ? "%s0x%" PRIx64 : "%s%02" PRIx64, i ? separator : "",
               value_item(array, i).bits);
    append(evaluation, "%s", is_array ? "}" : "");
}

/*
 * The kernel's __print_array() knows only hexadecimal. A probe's slices and its arrays of reals use it too,
 * so that other readers can print them, but here they have their own type.
 */
static bool prints_by_type(const struct evaluation *evaluation, const struct node *node)
{
    const struct catalog_field *field = evaluation->print->nodes.items[node->operands[0]].field;
    return evaluation->print->is_of_probe && node->type == NODE_PRINT_ARRAY && field &&
           (field->kind == FTRAIL_KIND_REAL ||
            (field->shape == FTRAIL_SHAPE_DYNAMIC && field->kind != FTRAIL_KIND_POINTER));
}

static void print_typed_items(struct evaluation *evaluation, struct value array)
{
    append(evaluation, "{");
    for (uint64_t i = 0; i < array.bytes.length / array.type.size; i++) {
        struct value item = value_item(array, i);
        const char *separator = i ? "," : "";
        if (item.type.kind == FTRAIL_KIND_REAL)
            append(evaluation, "%s%.*g", separator, item.type.size == sizeof(float) ? 9 : 17, item.real);
        else
            append(evaluation, item.type.kind == FTRAIL_KIND_SIGNED ? "%s%" PRId64 : "%s%" PRIu64, separator,
                   item.bits);
    }
    append(evaluation, "}");
}

static struct value apply_helper(struct evaluation *evaluation, const struct node *node, struct value first)
{
    bool takes_symbols = node->type == NODE_PRINT_SYMBOLIC || node->type == NODE_PRINT_FLAGS;
    struct value second = evaluate(evaluation, node->operands[1]);
    struct value third = takes_symbols ? NO_VALUE : evaluate(evaluation, node->operands[2]);
    size_t start = evaluation->used;
    if (takes_symbols && is_integer(first))
        print_symbols(evaluation, node, first, evaluation->print->nodes.items[node->operands[1]].value);
    else if (first.is_array && prints_by_type(evaluation, node))
        print_typed_items(evaluation, first);
    else if (!takes_symbols && first.is_array && is_integer(second))
        print_items(evaluation, node->type, first, second.bits, third.bits);
    else
        return NO_VALUE;
    return (struct value){
        {FTRAIL_KIND_SIGNED, 1}, true, .bytes = {evaluation->text + start, evaluation->used - start}};
}

/* Evaluates "&" of a field or of an array's item. The result is an array of the bytes from there on. */
static struct value address_of(struct evaluation *evaluation, const struct node *operand)
{
    if (operand->type == NODE_INDEX)
        return apply_binary('+', evaluate(evaluation, operand->operands[0]),
                            evaluate(evaluation, operand->operands[1]));
    if (operand->type != NODE_FIELD)
        return NO_VALUE;
    struct catalog_field as_array = *operand->field;
    as_array.shape = as_array.shape == FTRAIL_SHAPE_SINGLE ? FTRAIL_SHAPE_ARRAY : as_array.shape;
    return value_of_field(evaluation->record, &as_array);
}

/* Evaluates the conditional operator. As in C, the result has the common type of both branches. */
static struct value choose(struct value condition, struct value if_true, struct value if_false)
{
    if (!condition.type.kind)
        return NO_VALUE;
    struct value chosen = is_true(condition) ? if_true : if_false;
    return is_number(if_true) && is_number(if_false)
               ? value_as(chosen, common_type(if_true.type, if_false.type))
               : chosen;
}

struct value evaluate(struct evaluation *evaluation, uint32_t index)
{
    const struct node *node = &evaluation->print->nodes.items[index];
    if (node->type == NODE_CONSTANT)
        return node->value;
    if (node->type == NODE_UNARY && node->op == '&')
        return address_of(evaluation, &evaluation->print->nodes.items[node->operands[0]]);
    struct value first = node->field ? value_of_field(evaluation->record, node->field)
                                     : evaluate(evaluation, node->operands[0]);
    switch (node->type) {
    case NODE_FIELD:
        return first;
    case NODE_FIELD_BYTES:
        return integer((struct scalar_type){FTRAIL_KIND_UNSIGNED, sizeof(int)}, first.bytes.length);
    case NODE_SIZEOF:
        return integer(SIZE_TYPE, first.is_array ? first.bytes.length : first.type.size);
    case NODE_UNARY:
        return apply_unary(node->op, first);
    case NODE_BINARY:
        return apply_binary(node->op, first, evaluate(evaluation, node->operands[1]));
    case NODE_CHOICE:
        return choose(
            first, node->operands[1] == node->operands[0] ? first : evaluate(evaluation, node->operands[1]),
            evaluate(evaluation, node->operands[2]));
    case NODE_CAST:
        return value_as(first, node->value.type);
    case NODE_POINTER_CAST:
        first.type = first.is_array ? node->value.type : first.type;
        return first.is_array ? first
                              : value_as(first, (struct scalar_type){FTRAIL_KIND_POINTER, sizeof(void *)});
    case NODE_INDEX:
        return value_item(first, evaluate(evaluation, node->operands[1]).bits);
    default:
        return apply_helper(evaluation, node, first);
    }
}
