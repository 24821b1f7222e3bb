/* Preprocessor tools for the other headers. Programs do not use this directly. */
#ifndef FTRAIL_MACROS_H
#define FTRAIL_MACROS_H

// clang-format off
#define FTRAIL_UNTRACED __attribute__((no_instrument_function, patchable_function_entry(0, 0)))
#define FTRAIL_INLINE static inline __attribute__((always_inline, unused)) FTRAIL_UNTRACED
#define FTRAIL_UNUSED __attribute__((unused))
#define FTRAIL_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

#ifdef __cplusplus
#define FTRAIL_ASSERT static_assert
#define FTRAIL_NULL nullptr
#define FTRAIL_CONVERT(type, value) static_cast<type>(value)
#define FTRAIL_REINTERPRET(type, value) reinterpret_cast<type>(value)
#else
#define FTRAIL_ASSERT _Static_assert
#define FTRAIL_NULL NULL
#define FTRAIL_CONVERT(type, value) ((type)(value))
#define FTRAIL_REINTERPRET(type, value) ((type)(value))
#endif

/* Ends a declaring macro, so that the user's semicolon has something to end. */
#define FTRAIL_NEEDS_SEMICOLON FTRAIL_ASSERT(1, "")

#define FTRAIL_OPEN(...) __VA_ARGS__
#define FTRAIL_FIRST_(first, ...) first
#define FTRAIL_FIRST(...) FTRAIL_FIRST_(__VA_ARGS__, ~)
#define FTRAIL_SECOND_(first, second, ...) second
#define FTRAIL_SECOND(...) FTRAIL_SECOND_(__VA_ARGS__, ~)
#define FTRAIL_JOIN_(a, b) a##b
#define FTRAIL_JOIN(a, b) FTRAIL_JOIN_(a, b)
#define FTRAIL_TEXT_(...) #__VA_ARGS__
#define FTRAIL_TEXT(...) FTRAIL_TEXT_(__VA_ARGS__)

/* FTRAIL_PREPEND(x, (names), (list)) is (x, list), or (x) if there are no names. */
#define FTRAIL_PREPEND(first, names, list) FTRAIL_JOIN(FTRAIL_PREPEND_, FTRAIL_ARITY names)(first, list)
#define FTRAIL_PREPEND_NONE(first, list) (first)
#define FTRAIL_PREPEND_SOME(first, list) (first, FTRAIL_OPEN list)
#define FTRAIL_ARITY(...) FTRAIL_ARITY_(__VA_ARGS__, ~)
#define FTRAIL_ARITY_(name, ...) FTRAIL_SECOND(FTRAIL_NO_NAME_##name, SOME)
#define FTRAIL_NO_NAME_ ~, NONE

/* How many arguments follow the first, up to 32. */
#define FTRAIL_COUNT(...) FTRAIL_PICK(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, \
    16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define FTRAIL_COUNT_TO_12(...) FTRAIL_PICK(__VA_ARGS__, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, \
    12, 12, 12, 12, 12, 12, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define FTRAIL_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A, B, C, D, E, F, G, \
    picked, ...) picked

/* FTRAIL_FOLD(step, last, skipped, a, b) is step(a, step(b, last)). It takes the first 12. */
#define FTRAIL_FOLD(step, last, ...) \
    FTRAIL_JOIN(FTRAIL_FOLD_, FTRAIL_COUNT_TO_12(__VA_ARGS__))(step, last, __VA_ARGS__, ~)
#define FTRAIL_FOLD_0(step, last, ...) last
#define FTRAIL_FOLD_1(step, last, done, next, ...) step(next, last)
#define FTRAIL_FOLD_2(step, last, done, next, ...) step(next, FTRAIL_FOLD_1(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_3(step, last, done, next, ...) step(next, FTRAIL_FOLD_2(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_4(step, last, done, next, ...) step(next, FTRAIL_FOLD_3(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_5(step, last, done, next, ...) step(next, FTRAIL_FOLD_4(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_6(step, last, done, next, ...) step(next, FTRAIL_FOLD_5(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_7(step, last, done, next, ...) step(next, FTRAIL_FOLD_6(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_8(step, last, done, next, ...) step(next, FTRAIL_FOLD_7(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_9(step, last, done, next, ...) step(next, FTRAIL_FOLD_8(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_10(step, last, done, next, ...) step(next, FTRAIL_FOLD_9(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_11(step, last, done, next, ...) step(next, FTRAIL_FOLD_10(step, last, ~, __VA_ARGS__))
#define FTRAIL_FOLD_12(step, last, done, next, ...) step(next, FTRAIL_FOLD_11(step, last, ~, __VA_ARGS__))

/* A statement that makes a wrong printf argument an error, whatever the warning flags. It runs nothing. */
#define FTRAIL_CHECK_FORMAT(arguments) \
    _Pragma("GCC diagnostic push") \
    _Pragma("GCC diagnostic error \"-Wformat\"") \
    _Pragma("GCC diagnostic error \"-Wformat-extra-args\"") \
    _Pragma("GCC diagnostic ignored \"-Wformat-zero-length\"") \
    if (0) \
        ftrail_check_format arguments; \
    _Pragma("GCC diagnostic pop")
// clang-format on

static inline __attribute__((format(printf, 1, 2), unused)) FTRAIL_UNTRACED void
ftrail_check_format(const char *format FTRAIL_UNUSED, ...)
{
}

#endif
