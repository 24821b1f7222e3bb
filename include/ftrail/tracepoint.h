/*
 * DECLARE_TRACE(name, TP_PROTO(...), TP_ARGS(...)); in a header gives:
 *
 *   void trace_name(...)             calls each probe, in the caller's context; safe in a signal handler
 *   bool trace_name_enabled(void)    whether anyone listens
 *   int register_trace_name(probe, void *data)                 probe(data, ...) will be called
 *   int register_trace_prio_name(probe, void *data, int prio)  higher ones come first; 10 is the default
 *   int unregister_trace_name(probe, void *data)
 *
 * The last three return 0, -EEXIST, -ENOENT or -ENOMEM (-ENOSYS with FTRAIL_DISABLE). Any thread or probe may
 * call them at any time, but no signal handler. They reach the tracepoint in every module of the process.
 */
#ifndef FTRAIL_TRACEPOINT_H
#define FTRAIL_TRACEPOINT_H

#include <ftrail/site.h>

#include <stdbool.h>

/* Or -Wpedantic would object to each use of the transparent union below. */
#ifndef __clang__
#pragma GCC system_header
#endif

#define TRACEPOINT_DEFAULT_PRIO 10

/* Waits until no thread is in a probe that was unregistered before this call. Not for use in a probe. */
FTRAIL_INLINE void tracepoint_synchronize_unregister(void)
{
    ftrail_probes_synchronize();
}

// clang-format off
/* Each clause becomes one group in parentheses, which keeps its commas together. */
#define TP_PROTO(...) (__VA_ARGS__)
#define TP_ARGS(...) (__VA_ARGS__)
#define TP_CONDITION(...) (__VA_ARGS__)
#ifndef PARAMS
#define PARAMS(...) __VA_ARGS__
#endif

#define DECLARE_TRACE(name, proto, args) FTRAIL_BARE_TRACEPOINT(name, #proto, proto, args, (1))
#define DECLARE_TRACE_CONDITION(name, proto, args, condition) \
    FTRAIL_BARE_TRACEPOINT(name, #proto, proto, args, condition)

/* The kernel needs these in one source file. Here the declaration is enough. */
#define DEFINE_TRACE(...) FTRAIL_NEEDS_SEMICOLON
#define EXPORT_TRACEPOINT_SYMBOL(name) FTRAIL_NEEDS_SEMICOLON
#define EXPORT_TRACEPOINT_SYMBOL_GPL(name) FTRAIL_NEEDS_SEMICOLON

#ifdef __cplusplus
#define FTRAIL_PROBE_PARAMETER(name) typedef ftrail_probe_##name *ftrail_checked_##name;
#define FTRAIL_PROBE_FUNCTION(probe) reinterpret_cast<void (*)(void)>(probe)
#else
/* C only warns of a wrong function pointer, unless it is meant for a transparent union. */
#define FTRAIL_PROBE_PARAMETER(name) \
    typedef union __attribute__((transparent_union)) { \
        ftrail_probe_##name *function; \
    } ftrail_checked_##name;
#define FTRAIL_PROBE_FUNCTION(probe) ((void (*)(void))(probe).function)
#endif

#define FTRAIL_BARE_TRACEPOINT(name, proto_text, proto, args, condition) \
    FTRAIL_DECLARE_SITE(ftrail_declare_##name, "." #name, FTRAIL_GATE("", #name), FTRAIL_SITE_TRACEPOINT, \
                        "\0" #name "\0" proto_text, "", "", 0) \
    FTRAIL_TRACEPOINT(name, "", proto_text, proto, args, condition, (FTRAIL_SITE_TRACEPOINT, "", ""), ())

/* `kind` is (type, detail, text) for the site. `recording` is a group of statements that may use ftrail_here. */
#define FTRAIL_TRACEPOINT(name, system, proto_text, proto, args, condition, kind, recording) \
    typedef void ftrail_probe_##name FTRAIL_PREPEND(void *, args, proto); \
    FTRAIL_PROBE_PARAMETER(name) \
    FTRAIL_OUT_OF_LINE void ftrail_call_probes_##name \
        FTRAIL_PREPEND(const struct ftrail_site *ftrail_here, args, proto) \
    { \
        const unsigned ftrail_ticket __attribute__((cleanup(ftrail_probes_leave), unused)) = ftrail_probes_enter(); \
        const struct ftrail_probe *ftrail_next = FTRAIL_LOAD(ftrail_here->probes); \
        for (; ftrail_next && ftrail_next->function; ftrail_next++) \
            FTRAIL_REINTERPRET(ftrail_probe_##name *, ftrail_next->function) \
                FTRAIL_PREPEND(ftrail_next->data, args, args); \
    } \
    FTRAIL_OUT_OF_LINE void ftrail_fire_##name proto \
    { \
        const struct ftrail_site *ftrail_here; \
        FTRAIL_TRACEPOINT_SITE(FTRAIL_GATE(system, #name), system "\0" #name "\0" proto_text, FTRAIL_OPEN kind); \
        if (!condition) \
            return; \
        FTRAIL_OPEN recording \
        if (FTRAIL_LOAD(ftrail_here->probes)) \
            ftrail_call_probes_##name FTRAIL_PREPEND(ftrail_here, args, args); \
    } \
    FTRAIL_INLINE bool trace_##name##_enabled(void) \
    { \
        return FTRAIL_IS_OPEN(FTRAIL_GATE(system, #name)); \
    } \
    FTRAIL_INLINE void trace_##name proto \
    { \
        if (FTRAIL_IS_OPEN(FTRAIL_GATE(system, #name))) { \
            ftrail_fire_##name args; \
            __asm__ volatile(""); /* a tail call would take the caller off the event's stack trace */ \
        } \
    } \
    FTRAIL_INLINE int register_trace_prio_##name(ftrail_checked_##name ftrail_function, void *ftrail_data, \
                                                 int ftrail_priority) \
    { \
        return ftrail_probe_add(system "\0" #name "\0" proto_text, FTRAIL_PROBE_FUNCTION(ftrail_function), \
                                ftrail_data, ftrail_priority); \
    } \
    FTRAIL_INLINE int register_trace_##name(ftrail_checked_##name ftrail_function, void *ftrail_data) \
    { \
        return register_trace_prio_##name(ftrail_function, ftrail_data, TRACEPOINT_DEFAULT_PRIO); \
    } \
    FTRAIL_INLINE int unregister_trace_##name(ftrail_checked_##name ftrail_function, void *ftrail_data) \
    { \
        return ftrail_probe_remove(system "\0" #name "\0" proto_text, FTRAIL_PROBE_FUNCTION(ftrail_function), \
                                   ftrail_data); \
    } \
    FTRAIL_NEEDS_SEMICOLON

#define FTRAIL_TRACEPOINT_SITE(...) FTRAIL_TRACEPOINT_SITE_(__VA_ARGS__)
#define FTRAIL_TRACEPOINT_SITE_(gate, names, type, detail, text) \
    FTRAIL_SITE(ftrail_here, gate, type, names, detail, text, 0)

#ifdef FTRAIL_DISABLE
#define FTRAIL_OUT_OF_LINE FTRAIL_INLINE
#else
#define FTRAIL_OUT_OF_LINE static __attribute__((noinline, unused)) FTRAIL_UNTRACED
#endif
// clang-format on

#endif
