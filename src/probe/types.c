#include "probe/types.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

static const char *namespace_of(Dwarf_Die type)
{
    Dwarf_Attribute attribute;
    Dwarf_Die declared;
    if (dwarf_formref_die(dwarf_attr(&type, DW_AT_specification, &attribute), &declared))
        type = declared;
    AUTO_FREE Dwarf_Die *scopes = NULL;
    const char *name = dwarf_getscopes_die(&type, &scopes) > 1 ? dwarf_diename(&scopes[1]) : NULL;
    return name ? name : "";
}

/* Clang often leaves out the members of std::string, so the layout goes by the library's namespace. */
static bool choose_for_std_string(Dwarf_Die *type, struct probe_type *chosen)
{
    const char *name = is_aggregate(type) ? dwarf_diename(type) : NULL;
    if (!name || !span_starts_with(span_of(name), "basic_string<char, ") ||
        !(strstr(name, " std::allocator<char>") || strstr(name, " std::__1::allocator<char>")))
        return false;
    const char *library = namespace_of(*type);
    bool is_libcxx = strcmp(library, "__1") == 0;
    if (!is_libcxx && strcmp(library, "__cxx11") != 0 && strcmp(library, "std") != 0)
        return false;
    /* Both of libstdc++'s layouts begin with a pointer to the characters. */
    chosen->pointers += !is_libcxx;
    snprintf(chosen->text, sizeof chosen->text, is_libcxx ? LIBCXX_STRING_TYPE : "string");
    return true;
}

bool is_std_string(Dwarf_Die *type)
{
    return choose_for_std_string(type, &(struct probe_type){0});
}

static bool holds_bytes(Dwarf_Die type)
{
    return (dwarf_tag(&type) != DW_TAG_array_type || type_of(&type, &type)) && is_word(&type) &&
           size_of(&type) == 1;
}

static const char *choose_for_text(struct typed_value value, struct probe_type *chosen)
{
    Dwarf_Die type = value.type;
    snprintf(chosen->text, sizeof chosen->text, "string");
    if (is_word(&type) && size_of(&type) == sizeof(void *) && !value.bit_count) {
        chosen->pointers = 1;
        if (!is_pointer(&type) || !type_of(&type, &type))
            return NULL;
    } else if (!value.is_in_memory) {
        return is_aggregate(&type) ? STRUCT_IN_REGISTERS : "This is not text";
    }
    return holds_bytes(type) || choose_for_std_string(&type, chosen)
               ? NULL
               : "Only characters and std::string are text; name a member, or use +0(...):string";
}

static const char *why_not_fetched(struct typed_value value)
{
    if (is_aggregate(&value.type))
        return value.is_in_memory ? "A struct cannot be fetched whole; name a member" : STRUCT_IN_REGISTERS;
    if (dwarf_tag(&value.type) == DW_TAG_array_type)
        return "A vector cannot be fetched, nor an array of anything but integers and pointers";
    uint64_t encoding = encoding_of(value.type);
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float || encoding == DW_ATE_decimal_float)
        return "Of the floating-point types, only float and double can be fetched";
    return size_of(&value.type) > sizeof(uint64_t) ? "A value of more than 64 bits cannot be fetched"
                                                   : "A value of this type cannot be fetched";
}

static void spell_number(struct typed_value value, char text[PROBE_TYPE_BYTES])
{
    uint64_t bits = size_of(&value.type) * 8;
    char letter = is_signed(&value.type) ? 's' : 'u';
    if (is_pointer(&value.type) || is_real(&value.type))
        letter = is_real(&value.type) ? 'f' : 'x';
    if (value.bit_count)
        snprintf(text, PROBE_TYPE_BYTES, "%sb%u@%u/%u", letter == 's' ? "s" : "", (unsigned)value.bit_count,
                 (unsigned)value.bit_offset, (unsigned)bits);
    else
        snprintf(text, PROBE_TYPE_BYTES, "%c%" PRIu64, letter, bits);
}

static const char *choose_own(struct typed_value value, struct probe_type *chosen)
{
    Dwarf_Die item;
    if (is_word(&value.type) || is_real(&value.type)) {
        spell_number(value, chosen->text);
        return NULL;
    }
    if (value.is_in_memory && choose_for_std_string(&value.type, chosen))
        return NULL;
    if (!value.is_in_memory || dwarf_tag(&value.type) != DW_TAG_array_type || !type_of(&value.type, &item) ||
        !is_word(&item))
        return why_not_fetched(value);
    if (dwarf_diename(&item) && strcmp(dwarf_diename(&item), "char") == 0)
        return choose_for_text(value, chosen);
    uint64_t count = min_u64(size_of(&value.type) / max_u64(size_of(&item), 1), FETCH_MAX_ITEMS);
    spell_number((struct typed_value){.type = item}, chosen->text);
    sprintf(chosen->text + strlen(chosen->text), "[%u]", (unsigned)count);
    return count ? NULL : "This array has no known length; give it a type, such as u8[4]";
}

const char *probe_choose_type(struct typed_value value, struct span asked, struct probe_type *chosen)
{
    *chosen = (struct probe_type){0};
    if (!asked.length)
        return choose_own(value, chosen);
    if (span_is(asked, "string") || span_is(asked, "ustring"))
        return choose_for_text(value, chosen);
    snprintf(chosen->text, sizeof chosen->text, "%.*s", (int)asked.length, asked.start);
    char letter = *chosen->text;
    char *end;
    uint64_t bits = strtoul(chosen->text + 1, &end, 10);
    bool is_plain = bits >= 8 && bits <= 64 && !(bits & (bits - 1)) && !*end && strchr("usxf", letter);
    uint64_t own_bits = value.bit_count ? value.bit_count : size_of(&value.type) * 8;
    if (is_real(&value.type)) {
        if (!is_plain || (letter != 'f' && letter != 'x'))
            return "This is a floating-point value; leave out the type, or use x64 for its bits";
        snprintf(chosen->text, sizeof chosen->text, "%c%" PRIu64, letter, own_bits);
    } else if (is_word(&value.type)) {
        if (letter == 'f' && is_plain)
            return "This is not a floating-point value";
        /* The bits above a narrow value are stale in a register, and its neighbour's in memory. */
        if (is_plain && (bits > own_bits || value.bit_count))
            spell_number(value, chosen->text);
        if (is_plain && letter == 'x' && !value.bit_count)
            *chosen->text = 'x';
    } else {
        /* The user may take the start of a struct or an array for a number. */
        bool has_start = value.is_in_memory
                             ? is_aggregate(&value.type) || dwarf_tag(&value.type) == DW_TAG_array_type
                             : is_aggregate(&value.type) && letter != 'f' && bits <= own_bits;
        return has_start ? NULL : why_not_fetched(value);
    }
    return NULL;
}
