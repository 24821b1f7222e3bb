#include "probe/sequences.h"

#include "probe/code/class_copying.h"
#include "probe/types.h"

#include <dwarf.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)

/* Goes on to the member of that name, or with NULL to the first, and adds its offset. */
static bool enter_member(Dwarf_Die *type, const char *name, uint64_t *offset)
{
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, type) {
        if (!is_class_part(&member, &inner) || !dwarf_diename(&member) ||
            (name && strcmp(dwarf_diename(&member), name) != 0))
            continue;
        *offset += number_of(&member, DW_AT_data_member_location, 0);
        *type = inner;
        return true;
    }
    return false;
}

static bool has_member(Dwarf_Die type, const char *name, uint64_t *offset)
{
    return enter_member(&type, name, offset);
}

static bool name_starts_with(Dwarf_Die *type, const char *start)
{
    return dwarf_diename(type) && span_starts_with(span_of(dwarf_diename(type)), start);
}

/* This searches the whole source file. */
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

/* Clang often leaves out the members of std::string. The layout then goes by the library's namespace. */
static bool as_std_string(Dwarf_Die *type, struct sequence *sequence)
{
    const char *name = dwarf_diename(type);
    if (!name_starts_with(type, "basic_string<char, ") ||
        !(strstr(name, " std::allocator<char>") || strstr(name, " std::__1::allocator<char>")))
        return false;
    const char *library =
        has_member(*type, "_M_string_length", &(uint64_t){0}) ? "__cxx11" : namespace_of(*type);
    *sequence = (struct sequence){SEQUENCE_COUNTED, 0, WORD_BYTES, .is_text = true, .is_owner = true};
    if (strcmp(library, "__1") == 0)
        sequence->layout = SEQUENCE_OF_LIBCXX;
    else if (strcmp(library, "std") == 0)
        sequence->layout = SEQUENCE_TERMINATED;
    return sequence->layout != SEQUENCE_COUNTED || strcmp(library, "__cxx11") == 0;
}

static bool as_string_view(Dwarf_Die *type, struct sequence *sequence)
{
    /* libstdc++'s names, then libc++'s old and new ones. */
    static const char *const members[][2] = {
        {"_M_str", "_M_len"}, {"__data", "__size"}, {"__data_", "__size_"}};
    for (size_t i = 0; i < COUNT_OF(members) && name_starts_with(type, "basic_string_view<char, "); i++) {
        *sequence = (struct sequence){.is_text = true};
        if (has_member(*type, members[i][0], &sequence->pointer_offset) &&
            has_member(*type, members[i][1], &sequence->count_offset))
            return true;
    }
    return false;
}

static bool is_rust_text(const char *name)
{
    static const char *const texts[] = {"str", "std::path::Path", "std::ffi::os_str::OsStr"};
    /* The name is that of a reference, a raw pointer or a Box. */
    struct span rest = span_of(name + strcspn(name, "&*<"));
    rest = span_after(rest, rest.length > 0);
    rest = span_after(rest, span_starts_with(rest, "mut ") || span_starts_with(rest, "const ")
                                ? span_find(rest, ' ') + 1
                                : 0);
    rest.length = min_u64(span_find(rest, ','), span_find(rest, '>'));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (span_is(rest, texts[i]))
            return true;
    return false;
}

/* A slice's type is named as in the source, which tells it from a struct that has the same members. */
static bool as_rust_slice(Dwarf_Die *type, struct sequence *sequence)
{
    *sequence = (struct sequence){0};
    Dwarf_Die pointer = *type;
    if (!(name_starts_with(type, "&") || name_starts_with(type, "*") ||
          name_starts_with(type, "alloc::boxed::Box<")) ||
        !enter_member(&pointer, "data_ptr", &sequence->pointer_offset) ||
        !has_member(*type, "length", &sequence->count_offset))
        return false;
    sequence->is_text = is_rust_text(dwarf_diename(type));
    return sequence->is_text || (type_of(&pointer, &sequence->item) && is_scalar(&sequence->item));
}

/* Each release wraps a Vec's pointer in other structs, but it has only the one. */
static bool find_pointer(Dwarf_Die type, unsigned depth, uint64_t *offset)
{
    Dwarf_Die member;
    Dwarf_Die inner;
    if (is_pointer(&type))
        return true;
    FOR_EACH_CHILD (member, &type) {
        if (depth < MOST_NESTING && is_class_part(&member, &inner) &&
            find_pointer(inner, depth + 1, offset)) {
            *offset += number_of(&member, DW_AT_data_member_location, 0);
            return true;
        }
    }
    return false;
}

static bool as_rust_vector(Dwarf_Die type, struct sequence *sequence)
{
    static const char *const texts[][2] = {{"String", "vec"}, {"PathBuf", "inner"}, {"OsString", "inner"}};
    *sequence = (struct sequence){.is_owner = true};
    for (size_t i = 0; i < COUNT_OF(texts) && dwarf_diename(&type); i++)
        sequence->is_text |= strcmp(dwarf_diename(&type), texts[i][0]) == 0 &&
                             has_member(type, texts[i][1], &(uint64_t){0}) &&
                             size_of(&type) == 3 * WORD_BYTES;
    for (unsigned depth = 0; sequence->is_text && !name_starts_with(&type, "Vec<u8, "); depth++)
        if (depth == MOST_NESTING || !enter_member(&type, NULL, &sequence->pointer_offset))
            return false;
    sequence->count_offset = sequence->pointer_offset;
    Dwarf_Die buffer = type;
    if (!name_starts_with(&type, "Vec<") || !has_member(type, "len", &sequence->count_offset) ||
        !enter_member(&buffer, "buf", &sequence->pointer_offset) || !name_starts_with(&buffer, "RawVec<") ||
        !find_pointer(buffer, 0, &sequence->pointer_offset))
        return false;
    Dwarf_Die child;
    FOR_EACH_CHILD (child, &type)
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
            return type_of(&child, &sequence->item) && is_scalar(&sequence->item);
    return false;
}

bool sequence_of(Dwarf_Die *type, struct sequence *sequence)
{
    if (!is_aggregate(type))
        return false;
    return is_in_rust(type) ? as_rust_slice(type, sequence) || as_rust_vector(*type, sequence)
                            : as_std_string(type, sequence) || as_string_view(type, sequence);
}

bool is_std_string(Dwarf_Die *type)
{
    return is_aggregate(type) && as_std_string(type, &(struct sequence){0});
}
