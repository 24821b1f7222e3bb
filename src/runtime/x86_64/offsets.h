/* Where the assembly finds the members of C structs. code.c checks each of these. */
#pragma once

#define THREAD_FAST_STAMP 0
#define THREAD_FAST_DEPTH 4
#define THREAD_SLOT 8
#define THREAD_LANE 16
#define THREAD_EXPECTED 24
#define THREAD_RUN_START 32
#define THREAD_RUN_DEADLINE 40
#define THREAD_LAST_TIME 48

#define LANE_CURSOR 0
#define LANE_BANK 8
#define LANE_SUB_BYTES 20
#define LANE_CPU 32
#define LANE_ROOM_MASK 36

#define CURSOR_COMMIT 0
#define CURSOR_CLOSED 8

#define SLOT_DEPTH 4
#define SLOT_FIRST_FRAME 72

#define FRAME_STACK_POINTER 0
#define FRAME_ENTERED 8
#define FRAME_FUNCTION 16
#define FRAME_FLAGS 20
#define FRAME_TAIL_CALLS 22
#define FRAME_BYTES 24
#define FLAG_UNANNOUNCED 1
#define FLAG_TIMED 32

#define SITE_BODY 8
#define SITE_FUNCTION 16
#define SITE_FRAME_FLAGS 20
#define SITE_KEY 24
#define SITE_CHOICE 32
#define SITE_ONLY_NESTED 2

#define STUB_BODY 0
#define STUB_RETURN 8
#define STUB_FUNCTION 16
#define STUB_NEXT 20
#define STUB_KEY 24
#define STUB_SKEW 0
#define STUB_BUCKETS (STUB_COUNT * STUB_DATA_BYTES)

#define EVENT_SITE_EVENT 16
#define EVENT_ID 8

#define RUNTIME_QUICK_TICKS 0
#define RUNTIME_RSEQ_OFFSET 8

#define RSEQ_CPU_ID 4
#define RSEQ_SEQUENCE 8
#define RSEQ_SIGNATURE 0x53053053
