/*
 * TRACE_EVENT, in the kernel's syntax. Define TRACE_SYSTEM before it; no source file has to define
 * CREATE_TRACE_POINTS. An event is also a tracepoint, and is safe to fire in a signal handler.
 *
 *   TRACE_EVENT(name, TP_PROTO(...), TP_ARGS(...), TP_STRUCT__entry(...), TP_fast_assign(...),
 *               TP_printk(...));
 */
#ifndef FTRAIL_EVENT_H
#define FTRAIL_EVENT_H

#include <ftrail/fields.h>
#include <ftrail/tracepoint.h>

#include <string.h>

// clang-format off
#define TP_STRUCT__entry(...) __VA_ARGS__
#define TP_fast_assign(...) (__VA_ARGS__)
#define TP_printk(...) (__VA_ARGS__)

#define TRACE_EVENT(name, proto, args, fields, assign, print) \
    DECLARE_EVENT_CLASS(name, proto, args, fields, assign, print); \
    FTRAIL_EVENT(name, name, #proto, proto, args, (1))
#define TRACE_EVENT_CONDITION(name, proto, args, condition, fields, assign, print) \
    DECLARE_EVENT_CLASS(name, proto, args, fields, assign, print); \
    FTRAIL_EVENT(name, name, #proto, proto, args, condition)
#define DEFINE_EVENT(class_, name, proto, args) FTRAIL_EVENT(class_, name, #proto, proto, args, (1))
#define DEFINE_EVENT_CONDITION(class_, name, proto, args, condition) \
    FTRAIL_EVENT(class_, name, #proto, proto, args, condition)

/* TP_printk is stored as text, so readers need the value of each enumerator that it names. */
#define TRACE_DEFINE_ENUM(...) \
    FTRAIL_DECLARE_SITE(FTRAIL_JOIN(ftrail_declare_enum_, __COUNTER__), FTRAIL_SYSTEM "." #__VA_ARGS__ ".%P[value]", \
                        FTRAIL_GATE("", ""), FTRAIL_SITE_ENUM, FTRAIL_SYSTEM "\0\0", "", #__VA_ARGS__, \
                        FTRAIL_CONVERT(int64_t, __VA_ARGS__)) \
    FTRAIL_NEEDS_SEMICOLON

#define FTRAIL_SYSTEM FTRAIL_TEXT(TRACE_SYSTEM)
#define FTRAIL_HAS_SYSTEM FTRAIL_SECOND(FTRAIL_JOIN(FTRAIL_UNDEFINED_, TRACE_SYSTEM), 1)
#define FTRAIL_UNDEFINED_TRACE_SYSTEM ~, 0

/* The arguments after the format, as text that ends with a comma. */
#define FTRAIL_PRINT_ARGUMENTS(...) FTRAIL_PRINT_ARGUMENTS_(__VA_ARGS__, )
#define FTRAIL_PRINT_ARGUMENTS_(format, ...) #__VA_ARGS__

#define FTRAIL_TAIL_ROOM(fixed) \
    (sizeof(fixed) + FTRAIL_DYNAMIC_MAX_BYTES < FTRAIL_RECORD_MAX_BYTES ? FTRAIL_DYNAMIC_MAX_BYTES \
                                                                        : FTRAIL_RECORD_MAX_BYTES - sizeof(fixed))

/* The record is built on the stack, so that a filter can reject it before anything is written. */
#define DECLARE_EVENT_CLASS(name, proto, args, fields, assign, print) \
    struct ftrail_record_##name { \
        uint32_t ftrail_common[FTRAIL_COMMON_BYTES / sizeof(uint32_t)]; \
        FTRAIL_WALK(MEMBER, fields) \
    }; \
    enum { ftrail_tails_##name = 0 FTRAIL_WALK(TAILS, fields) }; \
    FTRAIL_ASSERT(sizeof(struct ftrail_record_##name) + ftrail_tails_##name * sizeof(uint64_t) * 2 <= \
                  FTRAIL_RECORD_MAX_BYTES, "the fields of " #name " are too large for a record"); \
    static const struct ftrail_field ftrail_layouts_##name[] FTRAIL_UNUSED = { \
        FTRAIL_WALK(LAYOUT, fields) {0, 0, 0, FTRAIL_KIND_NONE, 0}}; \
    static const char ftrail_text_##name[] FTRAIL_UNUSED = \
        FTRAIL_WALK(NAMES, fields) FTRAIL_PRINT_ARGUMENTS print "\0" FTRAIL_FIRST print; \
    static inline FTRAIL_UNUSED FTRAIL_UNTRACED void ftrail_write_##name \
        FTRAIL_PREPEND(const struct ftrail_site *ftrail_here, args, proto) \
    { \
        ftrail_writer *const ftrail_write = FTRAIL_LOAD(ftrail_here->write); \
        if (!ftrail_write) \
            return; \
        struct __attribute__((aligned(8))) { \
            struct ftrail_record_##name fixed; \
            char tail[(ftrail_tails_##name > 0 ? FTRAIL_TAIL_ROOM(struct ftrail_record_##name) : 0) + 8]; \
        } ftrail_buffer; \
        struct ftrail_record_##name *const __entry FTRAIL_UNUSED = &ftrail_buffer.fixed; \
        struct ftrail_tail ftrail_rest = {FTRAIL_REINTERPRET(char *, &ftrail_buffer), sizeof *__entry, \
                                          sizeof *__entry + sizeof ftrail_buffer.tail - 8, ftrail_tails_##name}; \
        __builtin_memset(ftrail_rest.record, 0, sizeof *__entry); \
        FTRAIL_WALK(PREPARE, fields) \
        FTRAIL_WALK(STRINGS, fields) \
        if (ftrail_rest.size <= ftrail_rest.limit) { \
            FTRAIL_OPEN assign; \
        } \
        ftrail_write(ftrail_here, &ftrail_buffer, ftrail_rest.size); \
        FTRAIL_CHECK_FORMAT(print) \
        FTRAIL_JOIN(FTRAIL_USE_, FTRAIL_ARITY args) args; \
    } \
    FTRAIL_NEEDS_SEMICOLON

/* An argument that no field uses is no cause for a warning. */
#define FTRAIL_USE_NONE() (void)0
#define FTRAIL_USE_SOME(...) FTRAIL_FOLD(FTRAIL_USE_STEP, (void)0, ~, __VA_ARGS__)
#define FTRAIL_USE_STEP(variable, rest) ((void)(variable), rest)

#define FTRAIL_EVENT(class_, name, proto_text, proto, args, condition) \
    FTRAIL_ASSERT(FTRAIL_HAS_SYSTEM, "define TRACE_SYSTEM before the event " #name); \
    FTRAIL_DECLARE_SITE(ftrail_declare_##name, FTRAIL_SYSTEM "." #name, FTRAIL_GATE(FTRAIL_SYSTEM, #name), \
                        FTRAIL_SITE_EVENT, FTRAIL_SYSTEM "\0" #name "\0" proto_text, ftrail_layouts_##class_, \
                        ftrail_text_##class_, 0) \
    FTRAIL_TRACEPOINT(name, FTRAIL_SYSTEM, proto_text, proto, args, condition, \
                      (FTRAIL_SITE_EVENT, ftrail_layouts_##class_, ftrail_text_##class_), \
                      (FTRAIL_EVENT_USDT(#name, FTRAIL_PREPEND(~, args, args)) \
                       ftrail_write_##class_ FTRAIL_PREPEND(ftrail_here, args, args);))

#define FTRAIL_EVENT_USDT(name, args) \
    const uint64_t ftrail_words[] = {FTRAIL_OPEN_ALL(FTRAIL_EVENT_WORDS args)}; \
    FTRAIL_USDT(FTRAIL_GATE(FTRAIL_SYSTEM, name), FTRAIL_SYSTEM, name, ftrail_words, FTRAIL_KINDS args);
#define FTRAIL_OPEN_ALL(group) FTRAIL_OPEN group
#define FTRAIL_EVENT_WORDS(...) FTRAIL_FOLD(FTRAIL_EVENT_WORDS_STEP, (0), __VA_ARGS__)
#define FTRAIL_EVENT_WORDS_STEP(variable, rest) (FTRAIL_WORD_OF_VARIABLE(variable), FTRAIL_OPEN rest)
// clang-format on

#endif
