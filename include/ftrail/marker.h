/*
 * trace_mark(name, "fd %d path %s", fd, path) is the event marker:name. The word before each conversion names
 * its field. Its arguments are evaluated only while someone listens.
 *
 * trace_printk(format, ...) and trace_puts(text) need no name, and are on in every trail.
 *
 * A format is a string literal, with 12 arguments at most. They are stored, and formatted when the trace is
 * read. All three are safe in a signal handler.
 */
#ifndef FTRAIL_MARKER_H
#define FTRAIL_MARKER_H

#include <ftrail/site.h>

// clang-format off
#define trace_mark(name, ...) FTRAIL_MARKER(FTRAIL_SITE_MARKER, "marker", #name, "", __VA_ARGS__)
#define trace_printk(...) FTRAIL_MARKER(FTRAIL_SITE_PRINTK, "ftrace", "bprint", __builtin_FUNCTION(), __VA_ARGS__)
#define trace_puts(text) trace_printk("%s", text)

/* From the first argument to the write is one expression, which keeps C++ temporaries alive. */
#define FTRAIL_MARKER(type, system, name, function, ...) \
    do { \
        FTRAIL_ASSERT(FTRAIL_COUNT(__VA_ARGS__) <= FTRAIL_MARKER_MAX_ARGUMENTS, "a marker takes 12 arguments at most"); \
        FTRAIL_CHECK_FORMAT((__VA_ARGS__)) \
        if (FTRAIL_IS_OPEN(FTRAIL_GATE(system, name))) { \
            uint64_t ftrail_words[FTRAIL_COUNT(__VA_ARGS__) + 1]; \
            uint64_t *ftrail_word FTRAIL_UNUSED = ftrail_words; \
            FTRAIL_FOLD(FTRAIL_MARKER_STEP, (void)0, __VA_ARGS__), __extension__({ \
                const struct ftrail_site *ftrail_here; \
                FTRAIL_SITE(ftrail_here, FTRAIL_GATE(system, name), type, system "\0" name "\0", function, \
                            "" FTRAIL_FIRST(__VA_ARGS__), FTRAIL_KINDS(__VA_ARGS__)); \
                FTRAIL_USDT(FTRAIL_GATE(system, name), system, name, ftrail_words, FTRAIL_KINDS(__VA_ARGS__)); \
                ftrail_writer *const ftrail_write = FTRAIL_LOAD(ftrail_here->write); \
                if (ftrail_write) \
                    ftrail_write(ftrail_here, ftrail_words, 0); \
            }); \
        } \
    } while (0)
#define FTRAIL_MARKER_STEP(value, rest) (*ftrail_word++ = FTRAIL_WORD(value), rest)
// clang-format on

#endif
