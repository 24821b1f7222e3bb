/*
 * A thread's call stack, kept in the trail so that it can be read after the thread is dead. It serves only to
 * write the right records: no jump, return or address in the traced program ever comes from here.
 */
#pragma once

#define SHADOW_STACK_FRAMES 509

#ifndef __ASSEMBLER__

#include "ring/record.h"

#define SHADOW_STACK_COUNT 1024
#define SHADOW_STACK_BYTES (12 * KB)

/* Added to the pid of an owner that lives in another pid namespace, where that pid means nothing to us. */
#define OWNER_IS_FOREIGN (1U << 31)

/* The owner of a shadow stack that has no memory yet. */
#define OWNER_NOT_READY OWNER_IS_FOREIGN

enum frame_flag {
    FRAME_UNANNOUNCED = 1, /* tracing_thresh was set, so no entry was recorded */
    FRAME_HIDDEN = 2,      /* set_graph_notrace: neither it nor its callees are recorded */
    FRAME_REPLACED = 4,    /* a tail call took over the frame of its caller */
    FRAME_INHERITED = 8,   /* the parent of this fork entered it */
    FRAME_SILENT = 16,     /* it is there only to be timed */
    FRAME_TIMED = 32,      /* triggers wait for its end; the flags' high byte has a bit for each */
    FRAME_HANDLER = 64,    /* the kernel called it, for a signal */
    FRAME_PROBED = 128,    /* a probe, or the command usage, waits for its return */
};

#define FRAME_TRIGGERS_SHIFT 8

enum frame_inference {
    FRAME_END_IS_INFERRED = 1, /* its return address was left alone, so no hook sees it return */
    FRAME_PARENTS_END_IS_INFERRED = 2,
    FRAME_WAS_SUSPENDED = 4,  /* kept only for tracing_thresh and the function profile */
    FRAME_IS_UNTIMED = 8,     /* `entered` is only the time of its entry record; see RECORD_UNTIMED */
    FRAME_IS_SECONDARY = 128, /* only a secondary instance wants it (runtime/hooks/secondary.h) */
};

/* How the call's result is to be recorded. These share the byte of enum frame_inference. */
#define FRAME_RESULT_SHIFT 4
#define FRAME_RESULT_MASK (7 << FRAME_RESULT_SHIFT)

enum frame_result {
    FRAME_RESULT_IN_WORD = RESULT_TAG_WORD << FRAME_RESULT_SHIFT,
    FRAME_RESULT_IN_VECTOR = RESULT_TAG_VECTOR << FRAME_RESULT_SHIFT,
    FRAME_RESULT_IS_NARROW = RESULT_TAG_NARROW << FRAME_RESULT_SHIFT,
    /* With neither register, that bit says that it takes more than one register, or memory. */
    FRAME_RESULT_IS_FETCHED = FRAME_RESULT_IS_NARROW,
};

struct frame {
    uint64_t stack_pointer; /* where its return address lies */
    uint64_t entered;
    /* The hooks read the next four as one word, which equals `function` for an ordinary frame. */
    uint32_t function;
    uint16_t flags;
    uint8_t tail_calls; /* how many frames below this one share its return address */
    uint8_t inference;  /* enum frame_inference, and enum frame_result */
};

struct shadow_stack_head {
    uint32_t thread;
    uint32_t depth; /* may pass SHADOW_STACK_FRAMES: deeper calls are counted but not stored */
    uint32_t pid;
    uint32_t tid;
    char name[THREAD_NAME_BYTES];
    uint32_t exiting; /* its process called exit() or _exit() */
    uint32_t unused[3];
    struct frame sentinel; /* all zeros: what the hooks find below the first frame */
};

struct shadow_stack {
    struct shadow_stack_head head;
    struct frame frames[SHADOW_STACK_FRAMES];
};

_Static_assert(sizeof(struct shadow_stack) == SHADOW_STACK_BYTES, "shadow stack layout");
_Static_assert(SHADOW_STACK_FRAMES < SPAN_INHERITED, "a span holds the depth of any stored frame");

#endif
