#include "probe/types.h"

#include "probe/code/class_copying.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The names of a larger enum would crowd other probes out of the settings. */
#define ENUMERATORS_MAX_BYTES (12 * KB)

uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

bool is_reference(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_reference_type || dwarf_tag(type) == DW_TAG_rvalue_reference_type;
}

bool is_pointer(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_pointer_type || is_reference(type);
}

static uint64_t encoding_of(Dwarf_Die type)
{
    Dwarf_Die inner;
    if (dwarf_tag(&type) != DW_TAG_enumeration_type)
        return number_of(&type, DW_AT_encoding, 0);
    return number_of(type_of(&type, &inner) ? &inner : &type, DW_AT_encoding, DW_ATE_unsigned);
}

bool is_signed(Dwarf_Die *type)
{
    return encoding_of(*type) == DW_ATE_signed || encoding_of(*type) == DW_ATE_signed_char;
}

bool is_real(Dwarf_Die *type)
{
    return encoding_of(*type) == DW_ATE_float &&
           (size_of(type) == sizeof(float) || size_of(type) == sizeof(double));
}

bool is_word(Dwarf_Die *type)
{
    uint64_t encoding = encoding_of(*type);
    uint64_t size = size_of(type);
    return (is_pointer(type) || is_signed(type) || encoding == DW_ATE_unsigned ||
            encoding == DW_ATE_unsigned_char || encoding == DW_ATE_boolean || encoding == DW_ATE_UTF) &&
           size - 1 < sizeof(uint64_t) && !(size & (size - 1));
}

bool is_constant_or_volatile(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    int tag = dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type)
                  ? dwarf_tag(&type)
                  : 0;
    return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type;
}

bool is_scalar(Dwarf_Die *type)
{
    return is_word(type) || is_real(type);
}

bool is_plain_char(Dwarf_Die *type)
{
    return dwarf_diename(type) && strcmp(dwarf_diename(type), "char") == 0 && size_of(type) == 1;
}

static bool has_no_data(Dwarf_Die type, unsigned depth)
{
    Dwarf_Die child;
    Dwarf_Die inner;
    if (!is_aggregate(&type) || dwarf_hasattr(&type, DW_AT_declaration) || depth == MOST_NESTING)
        return false;
    FOR_EACH_CHILD (child, &type)
        if (dwarf_tag(&child) == DW_TAG_variant_part ||
            (is_class_part(&child, &inner) && !has_no_data(inner, depth + 1)))
            return false;
    return true;
}

bool is_empty(Dwarf_Die *type)
{
    return (dwarf_tag(type) == DW_TAG_base_type && !size_of(type)) || has_no_data(*type, 0);
}

bool is_in_rust(Dwarf_Die *entry)
{
    Dwarf_Die unit;
    return dwarf_diecu(entry, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust;
}

bool is_one_bit(Dwarf_Die *type)
{
    if (dwarf_tag(type) != DW_TAG_enumeration_type)
        return encoding_of(*type) == DW_ATE_boolean;
    Dwarf_Die child;
    FOR_EACH_CHILD (child, type)
        if (number_of(&child, DW_AT_const_value, 0) > 1)
            return false;
    return size_of(type) == 1 && !is_signed(type) && is_in_rust(type);
}

const char *member_name(const char *name)
{
    return span_starts_with(span_of(name), "__") && is_digit(name[2]) ? name + 2 : name;
}

const char *why_not_fetched(Dwarf_Die *type)
{
    if (is_aggregate(type))
        return "A struct in registers has no such type; leave out the type, or name a member";
    if (dwarf_tag(type) == DW_TAG_array_type)
        return "A vector cannot be fetched, nor an array of anything but numbers and pointers";
    uint64_t encoding = encoding_of(*type);
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float || encoding == DW_ATE_decimal_float)
        return "Of the floating-point types, only float and double can be fetched";
    return size_of(type) > sizeof(uint64_t) ? "A value of more than 64 bits cannot be fetched"
                                            : "A value of this type cannot be fetched";
}

static char *type_of_bits(struct typed_value value)
{
    uint64_t bits = size_of(&value.type) * 8;
    char letter = is_signed(&value.type) ? 's' : 'u';
    if (is_pointer(&value.type) || is_real(&value.type))
        letter = is_real(&value.type) ? 'f' : 'x';
    if (value.bit_count)
        return string_format("%sb%u@%u/%u", letter == 's' ? "s" : "", (unsigned)value.bit_count,
                             (unsigned)value.bit_offset, (unsigned)bits);
    return string_format("%c%" PRIu64, letter, bits);
}

char *type_of_items(Dwarf_Die *item)
{
    return type_of_bits((struct typed_value){.type = *item});
}

static bool is_identifier(const char *name)
{
    size_t length = 0;
    while (name && is_word_character(name[length]))
        length++;
    return length && !name[length];
}

/* Returns `number` with the list of enumerators, unless that would be too long. */
static char *with_enumerators(Dwarf_Die *type, const char *number)
{
    AUTO_FREE char *list = allocate_zeroed(ENUMERATORS_MAX_BYTES, 1);
    size_t length = 0;
    Dwarf_Die child;
    FOR_EACH_CHILD (child, type) {
        if (dwarf_tag(&child) != DW_TAG_enumerator || !is_identifier(dwarf_diename(&child)))
            continue;
        length += (size_t)snprintf(list + length, ENUMERATORS_MAX_BYTES - length, ",%s=%" PRId64,
                                   dwarf_diename(&child), (int64_t)number_of(&child, DW_AT_const_value, 0));
        if (length >= ENUMERATORS_MAX_BYTES)
            return string_copy(number);
    }
    return length ? string_format("%s{%s}", number, list + 1) : string_copy(number);
}

char *type_of_number(struct typed_value value)
{
    if (encoding_of(value.type) == DW_ATE_boolean && dwarf_tag(&value.type) == DW_TAG_base_type &&
        size_of(&value.type) == 1)
        return value.bit_offset ? string_format("bool@%" PRIu64, value.bit_offset) : string_copy("bool");
    value.bit_count = is_one_bit(&value.type) ? 1 : value.bit_count;
    AUTO_FREE char *number = type_of_bits(value);
    return dwarf_tag(&value.type) == DW_TAG_enumeration_type ? with_enumerators(&value.type, number)
                                                             : string_copy(number);
}

const char *type_as_asked(struct typed_value value, struct span asked, char **chosen)
{
    AUTO_FREE char *text = string_format("%.*s", (int)asked.length, asked.start);
    char letter = *text;
    char *end;
    uint64_t bits = strtoul(text + 1, &end, 10);
    bool is_plain = bits >= 8 && bits <= 64 && !(bits & (bits - 1)) && !*end && strchr("usxf", letter);
    uint64_t own_bits = value.bit_count ? value.bit_count : size_of(&value.type) * 8;
    if (is_real(&value.type)) {
        if (!is_plain || (letter != 'f' && letter != 'x'))
            return "This is a floating-point value; leave out the type, or use x64 for its bits";
        *chosen = string_format("%c%" PRIu64, letter, own_bits);
    } else if (is_word(&value.type)) {
        if (letter == 'f' && is_plain)
            return "This is not a floating-point value";
        if (span_starts_with(asked, "bool") && own_bits > 1 && encoding_of(value.type) != DW_ATE_boolean)
            return "This is not a bool";
        /* The bits above a narrow value are stale in a register, and its neighbour's in memory. */
        *chosen = is_plain && (bits > own_bits || value.bit_count) ? type_of_bits(value) : string_copy(text);
        if (is_plain && letter == 'x' && !value.bit_count)
            **chosen = 'x';
    } else {
        /* The user may take the start of a struct or an array for a number. */
        bool has_start = value.is_in_memory
                             ? is_aggregate(&value.type) || dwarf_tag(&value.type) == DW_TAG_array_type
                             : is_aggregate(&value.type) && is_plain && letter != 'f' && bits <= own_bits;
        if (!has_start)
            return why_not_fetched(&value.type);
        *chosen = string_copy(text);
    }
    return NULL;
}
