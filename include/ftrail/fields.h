/*
 * The fields of TP_STRUCT__entry, and what TP_fast_assign and TP_printk may do with them.
 *
 * Each field becomes a tuple, so a list of them is (a)(b)(c). FTRAIL_WALK(PASS, list) applies the macro
 * FTRAIL_PASS_SHAPE to each. That is how an event expands in one pass, where the kernel reads its header
 * again.
 */
#ifndef FTRAIL_FIELDS_H
#define FTRAIL_FIELDS_H

#include <ftrail/site.h>

// clang-format off
#define __field(type, name) (SINGLE, type, name, ~)
#define __field_struct(type, name) (SINGLE, type, name, ~)
#define __array(type, name, count) (ARRAY, type, name, count)
#define __dynamic_array(type, name, count) (DYNAMIC, type, name, count)
#define __string(name, ...) (STRING, char, name, ((__VA_ARGS__), SIZE_MAX))
#define __string_len(name, source, length) (STRING, char, name, ((source), FTRAIL_CONVERT(size_t, length)))

/* These name themselves, so that they are valid code, and still read as the kernel's once they are text. */
#define __get_str(name) __get_str(ftrail_data_##name)
#define __get_dynamic_array(name) __get_dynamic_array(ftrail_data_##name)
#define __get_dynamic_array_len(name) __get_dynamic_array_len(ftrail_data_##name)
#define __print_symbolic(value, ...) __print_symbolic(value, __extension__(ftrail_symbols){__VA_ARGS__})
#define __print_flags(value, separator, ...) \
    __print_flags(value, separator, __extension__(ftrail_symbols){__VA_ARGS__})

/*
 * __string has copied its source already, while a C++ temporary was still alive. So this has work to do only if
 * it names another source.
 */
#define __assign_str(...) FTRAIL_JOIN(FTRAIL_ASSIGN_STRING_, FTRAIL_COUNT(__VA_ARGS__))(__VA_ARGS__)
#define FTRAIL_ASSIGN_STRING_0(name) (void)ftrail_data_##name
#define FTRAIL_ASSIGN_STRING_1(name, source) ftrail_assign_string(&ftrail_rest, &ftrail_data_##name, source)

/* Two macros take turns to eat a tuple. The name that is left over is joined into one that means nothing. */
#define FTRAIL_WALK(pass, fields) FTRAIL_WALK_END(FTRAIL_##pass##_A fields)
#define FTRAIL_WALK_END(...) FTRAIL_WALK_END_(__VA_ARGS__)
#define FTRAIL_WALK_END_(...) __VA_ARGS__##_END

#define FTRAIL_MEMBER_A(shape, ...) FTRAIL_MEMBER_##shape(__VA_ARGS__) FTRAIL_MEMBER_B
#define FTRAIL_MEMBER_B(shape, ...) FTRAIL_MEMBER_##shape(__VA_ARGS__) FTRAIL_MEMBER_A
#define FTRAIL_MEMBER_A_END
#define FTRAIL_MEMBER_B_END
#define FTRAIL_MEMBER_SINGLE(type, name, unused) __typeof__(type) name;
#define FTRAIL_MEMBER_ARRAY(type, name, count) __typeof__(type) name[count];
#define FTRAIL_MEMBER_DYNAMIC(type, name, count) uint32_t __data_loc_##name;
#define FTRAIL_MEMBER_STRING FTRAIL_MEMBER_DYNAMIC

/* Initialisers of struct ftrail_field. */
#define FTRAIL_LAYOUT_A(shape, ...) FTRAIL_LAYOUT_##shape(__VA_ARGS__) FTRAIL_LAYOUT_B
#define FTRAIL_LAYOUT_B(shape, ...) FTRAIL_LAYOUT_##shape(__VA_ARGS__) FTRAIL_LAYOUT_A
#define FTRAIL_LAYOUT_A_END
#define FTRAIL_LAYOUT_B_END
#define FTRAIL_LAYOUT(stored, count, type, shape) \
    {__alignof__(stored), sizeof(stored) * (count), sizeof(type), FTRAIL_KIND_OF_TYPE(type), shape},
#define FTRAIL_LAYOUT_SINGLE(type, name, unused) FTRAIL_LAYOUT(type, 1, type, FTRAIL_SHAPE_SINGLE)
#define FTRAIL_LAYOUT_ARRAY(type, name, count) FTRAIL_LAYOUT(type, count, type, FTRAIL_SHAPE_ARRAY)
#define FTRAIL_LAYOUT_DYNAMIC(type, name, count) FTRAIL_LAYOUT(uint32_t, 1, type, FTRAIL_SHAPE_DYNAMIC)
#define FTRAIL_LAYOUT_STRING FTRAIL_LAYOUT_DYNAMIC

#define FTRAIL_NAMES_A(shape, type, name, unused) #type "\0" #name "\0" FTRAIL_NAMES_B
#define FTRAIL_NAMES_B(shape, type, name, unused) #type "\0" #name "\0" FTRAIL_NAMES_A
#define FTRAIL_NAMES_A_END
#define FTRAIL_NAMES_B_END

/* Terms that add up to the number of fields in the record's tail. */
#define FTRAIL_TAILS_A(shape, ...) FTRAIL_TAILS_##shape FTRAIL_TAILS_B
#define FTRAIL_TAILS_B(shape, ...) FTRAIL_TAILS_##shape FTRAIL_TAILS_A
#define FTRAIL_TAILS_A_END
#define FTRAIL_TAILS_B_END
#define FTRAIL_TAILS_SINGLE
#define FTRAIL_TAILS_ARRAY
#define FTRAIL_TAILS_DYNAMIC +1
#define FTRAIL_TAILS_STRING +1

/* Statements that declare what __get_str and its kin use, and place the arrays, which cannot be cut to fit. */
#define FTRAIL_PREPARE_A(shape, ...) FTRAIL_PREPARE_##shape(__VA_ARGS__) FTRAIL_PREPARE_B
#define FTRAIL_PREPARE_B(shape, ...) FTRAIL_PREPARE_##shape(__VA_ARGS__) FTRAIL_PREPARE_A
#define FTRAIL_PREPARE_A_END
#define FTRAIL_PREPARE_B_END
#define FTRAIL_PREPARE_SINGLE(type, name, unused) \
    FTRAIL_ASSERT(offsetof(__typeof__(*__entry), name) % __alignof__(__typeof__(__entry->name)) == 0, \
                  "an event cannot be packed");
#define FTRAIL_PREPARE_ARRAY FTRAIL_PREPARE_SINGLE
#define FTRAIL_PREPARE_STRING(type, name, unused) \
    FTRAIL_PREPARE_SINGLE(~, __data_loc_##name, ~) \
    struct ftrail_data ftrail_data_##name FTRAIL_UNUSED = {ftrail_rest.record, &__entry->__data_loc_##name, 0, SIZE_MAX};
#define FTRAIL_PREPARE_DYNAMIC(type, name, count) \
    FTRAIL_PREPARE_STRING(~, name, ~) \
    __entry->__data_loc_##name = ftrail_tail_add_array(&ftrail_rest, FTRAIL_CONVERT(size_t, count), sizeof(type));

#define FTRAIL_STRINGS_A(shape, ...) FTRAIL_STRINGS_##shape(__VA_ARGS__) FTRAIL_STRINGS_B
#define FTRAIL_STRINGS_B(shape, ...) FTRAIL_STRINGS_##shape(__VA_ARGS__) FTRAIL_STRINGS_A
#define FTRAIL_STRINGS_A_END
#define FTRAIL_STRINGS_B_END
#define FTRAIL_STRINGS_SINGLE(...)
#define FTRAIL_STRINGS_ARRAY(...)
#define FTRAIL_STRINGS_DYNAMIC(...)
#define FTRAIL_STRINGS_STRING(type, name, source) ftrail_add_string(&ftrail_rest, &ftrail_data_##name, FTRAIL_OPEN source);
// clang-format on

struct ftrail_data {
    char *record;
    uint32_t *location;
    /* What a string was copied from. It may be gone. */
    uintptr_t source;
    size_t limit;
};

FTRAIL_INLINE void ftrail_add_string(struct ftrail_tail *tail, struct ftrail_data *data, const char *text,
                                     size_t limit)
{
    data->source = FTRAIL_REINTERPRET(uintptr_t, text);
    data->limit = limit;
    *data->location = ftrail_tail_add_string(tail, text, limit);
}

FTRAIL_INLINE void ftrail_assign_string(struct ftrail_tail *tail, const struct ftrail_data *data,
                                        const char *text)
{
    if (FTRAIL_REINTERPRET(uintptr_t, text) != data->source)
        *data->location = ftrail_tail_replace_string(tail, *data->location, text, data->limit);
}

FTRAIL_INLINE char *(__get_str)(struct ftrail_data data)
{
    return data.record + (*data.location & UINT16_MAX);
}

FTRAIL_INLINE void *(__get_dynamic_array)(struct ftrail_data data)
{
    return (__get_str)(data);
}

/* In bytes. */
FTRAIL_INLINE unsigned(__get_dynamic_array_len)(struct ftrail_data data)
{
    return *data.location >> 16;
}

/* The rest are applied when a trace is read. Here they only give TP_printk its types. */

#ifdef __cplusplus
extern "C++" {

#include <initializer_list>

struct ftrail_integer {
    template <class T> ftrail_integer(T)
    {
        static_assert(std::is_integral_v<T> || std::is_enum_v<T>, "a symbol stands for an integer");
    }
};
}
#else
__extension__ typedef __int128 ftrail_integer;
#endif

struct ftrail_symbol {
    ftrail_integer value;
    const char *name;
};

#ifdef __cplusplus
typedef std::initializer_list<ftrail_symbol> ftrail_symbols;
#else
typedef const struct ftrail_symbol ftrail_symbols[];
#endif

const char *(__print_symbolic)(ftrail_integer value, ftrail_symbols symbols);
const char *(__print_flags)(ftrail_integer value, const char *separator, ftrail_symbols symbols);
const char *__print_hex(const void *bytes, size_t size);
const char *__print_hex_str(const void *bytes, size_t size);
const char *__print_array(const void *items, size_t count, size_t item_size);

#endif
