/*
 * Any value as a kind and a 64-bit word: an integer extended, a real as the bits of a double, and anything
 * larger as its address. Programs do not use this directly.
 */
#ifndef FTRAIL_VALUES_H
#define FTRAIL_VALUES_H

#include <ftrail/abi.h>
#include <ftrail/macros.h>

#include <limits.h>

FTRAIL_INLINE uint64_t ftrail_word_of_real(double real)
{
    uint64_t word;
    __builtin_memcpy(&word, &real, sizeof word);
    return word;
}

#ifdef __cplusplus

#if __cplusplus < 201703L
#error "<ftrail.h> needs C++17: compile with -std=c++17 or later"
#endif

extern "C++" {

#include <type_traits>

template <class T> constexpr ftrail_kind ftrail_kind_of_type()
{
    if constexpr (std::is_enum_v<T>)
        return ftrail_kind_of_type<std::underlying_type_t<T>>();
    else if constexpr (std::is_integral_v<T>)
        return std::is_signed_v<T> ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED;
    else if constexpr (std::is_floating_point_v<T>)
        return FTRAIL_KIND_REAL;
    else
        return std::is_pointer_v<T> || std::is_null_pointer_v<T> ? FTRAIL_KIND_POINTER : FTRAIL_KIND_OTHER;
}

template <class T> constexpr ftrail_kind ftrail_kind_of = ftrail_kind_of_type<std::decay_t<T>>();

template <class T> FTRAIL_INLINE uint64_t ftrail_word_of(T scalar)
{
    if constexpr (ftrail_kind_of<T> == FTRAIL_KIND_REAL)
        return ftrail_word_of_real(static_cast<double>(scalar));
    else if constexpr (ftrail_kind_of<T> == FTRAIL_KIND_POINTER)
        return reinterpret_cast<uintptr_t>(scalar);
    else
        return static_cast<uint64_t>(scalar);
}

template <class T> FTRAIL_INLINE uint64_t ftrail_word_of_variable(T &variable)
{
    if constexpr (ftrail_kind_of<T> == FTRAIL_KIND_OTHER)
        return ftrail_word_of(__builtin_addressof(variable));
    else
        return ftrail_word_of(variable);
}
}

#define FTRAIL_KIND(value) ftrail_kind_of<decltype(value)>
#define FTRAIL_KIND_OF_TYPE(type) ftrail_kind_of<type>
#define FTRAIL_WORD(scalar) ftrail_word_of(scalar)
#define FTRAIL_WORD_OF_VARIABLE(variable) ftrail_word_of_variable(variable)

#else

// clang-format off
/* The compilers' classes of types: 1 to 4 are integers, 5 is a pointer, and 8 is a real. */
#define FTRAIL_CLASS(value) __builtin_classify_type(value)
#define FTRAIL_IS_SCALAR(value) (FTRAIL_CLASS(value) >= 1 && FTRAIL_CLASS(value) <= 8)
#define FTRAIL_IS_SIGNED(value) \
    _Generic((value), char: CHAR_MIN < 0, signed char: 1, short: 1, int: 1, long: 1, long long: 1, default: 0)

#define FTRAIL_KIND(value) \
    (!FTRAIL_IS_SCALAR(value) ? FTRAIL_KIND_OTHER : FTRAIL_CLASS(value) == 8 ? FTRAIL_KIND_REAL : \
     FTRAIL_CLASS(value) == 5 ? FTRAIL_KIND_POINTER : FTRAIL_KIND_UNSIGNED + FTRAIL_IS_SIGNED(value))
#define FTRAIL_KIND_OF_TYPE(type) FTRAIL_KIND(*(__typeof__(type) *)0)

#define FTRAIL_WORD(scalar) \
    __builtin_choose_expr(FTRAIL_CLASS(scalar) == 8, \
                          ftrail_word_of_real((double)__builtin_choose_expr(FTRAIL_CLASS(scalar) == 8, scalar, 0)), \
                          (uint64_t)(scalar))
#define FTRAIL_WORD_OF_VARIABLE(variable) \
    FTRAIL_WORD(__builtin_choose_expr(FTRAIL_IS_SCALAR(variable), variable, &(variable)))
// clang-format on

#endif

/* The kinds of the arguments after the first, packed. */
#define FTRAIL_KINDS(...) FTRAIL_FOLD(FTRAIL_KINDS_STEP, UINT64_C(0), __VA_ARGS__)
#define FTRAIL_KINDS_STEP(value, rest) ((rest) << FTRAIL_KIND_BITS | FTRAIL_KIND(value))

#endif
