/* Checks the offsets and constants that the assembly uses against the C code's own. */
#include "arch/x86_64/runtime/offsets.h"

#include "arch/arch.h"
#include "arch/x86_64/runtime/state.h"
#include "event/function_choice.h"
#include "runtime/core/thread.h"
#include "runtime/events/events.h"
#include "runtime/hooks/site.h"
#include "runtime/hooks/stubs.h"
#include "runtime/values/record.h"

#include <asm/perf_regs.h>
#include <linux/audit.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#define CHECK(constant, type, member) _Static_assert((constant) == offsetof(struct type, member), #constant)

CHECK(TLS_FAST_GENERATION, tls, fast_generation);
CHECK(TLS_CANARY_WORD, tls, canary);
CHECK(TLS_THREAD, tls, thread);
CHECK(THREAD_FAST_DEPTH, thread, fast_depth);
CHECK(THREAD_UNTIMED_LEFT, thread, untimed_left);
CHECK(THREAD_CALL_COUNTS, thread, call_counts);
CHECK(THREAD_KEPT_VALUES, thread, kept_values);
CHECK(THREAD_FINGERPRINTS, thread, call_fingerprints);
CHECK(THREAD_SHADOW, thread, shadow);
CHECK(THREAD_FAST_REACH, thread, fast_reach);
CHECK(THREAD_FAST_START, thread, fast_start);
CHECK(THREAD_FAST_BYTES, thread, fast_bytes);
CHECK(THREAD_TOP_WRITER, thread, writers[TOP_INSTANCE]);
CHECK(THREAD_CALL_WRITER, thread, call_writer);
CHECK(THREAD_POOL_USER, thread, pool_user);
CHECK(THREAD_HOLDER_MARK, thread, holder_mark);
CHECK(WRITER_RING_MAPPING, writer_state, ring_mapping);
CHECK(WRITER_EXPECTED, writer_state, expected);
CHECK(WRITER_RUN_START, writer_state, run_start);
CHECK(WRITER_RUN_DEADLINE, writer_state, run_deadline);
CHECK(WRITER_LAST_TIME, writer_state, last_time);
CHECK(WRITER_CPU_CURSOR, writer_state, cpu_cursor);
CHECK(WRITER_CPU_TAG, writer_state, cpu_tag);
CHECK(WRITER_LANE, writer_state, lane);
CHECK(WRITER_POSIX_CLOCK, writer_state, posix_clock);
CHECK(RING_MAPPING_CURSOR, ring_mapping, ring.cursor);
CHECK(RING_MAPPING_BUFFER, ring_mapping, ring.buffer);
CHECK(RING_MAPPING_ROOM_MASK, ring_mapping, room_mask);
CHECK(RING_MAPPING_SUB_BYTES, ring_mapping, ring.sub_bytes);
CHECK(EVENT_ID, runtime_event, id);
CHECK(EVENT_SITE_EVENT, ftrail_site, event);
CHECK(RING_MAPPING_CPU, ring_mapping, cpu);
CHECK(SHADOW_STACK_DEPTH, shadow_stack, head.depth);
CHECK(SHADOW_STACK_FIRST_FRAME, shadow_stack, frames);
CHECK(SHADOW_STACK_FIRST_FRAME - FRAME_BYTES, shadow_stack, head.sentinel);
CHECK(FRAME_STACK_POINTER, frame, stack_pointer);
CHECK(FRAME_ENTERED, frame, entered);
CHECK(FRAME_FUNCTION, frame, function);
CHECK(FRAME_FLAGS, frame, flags);
CHECK(FRAME_TAIL_CALLS, frame, tail_calls);
CHECK(FRAME_INFERENCE, frame, inference);
CHECK(0, site, hook);
CHECK(SITE_CALL_OFFSET, site, call_offset);
CHECK(SITE_COUNTER, site, counter);
CHECK(SITE_NEEDS_STUB, site, needs_stub);
CHECK(SITE_DIVERTED_TO, site, diverted_to);
CHECK(SITE_FUNCTION, site, function);
CHECK(SITE_CHOICE, site, choice);
CHECK(SITE_FRAME_FLAGS, site, frame_flags);
CHECK(SITE_CALLS, site, calls);
CHECK(SITE_VALUES, site, values);
CHECK(PLAN_BYTES, value_plan, bytes);
CHECK(PLAN_FRAME_BITS, value_plan, frame_bits);
CHECK(PLAN_WORD_PLACES, value_plan, word_places);
CHECK(PLAN_WORD_PLACES + 6, value_plan, caller_place);
CHECK(PLAN_WORD_PLACES + 7, value_plan, has_rare_parts);
CHECK(PLAN_VECTOR_PLACES, value_plan, vector_places);
CHECK(PLAN_SIZED, value_plan, sized);
CHECK(PLAN_GAPS, value_plan, gaps);
CHECK(KEPT_WORDS, kept_values, words);
CHECK(STUB_RETURN, stub, return_address);
CHECK(STUB_NEXT, stub, next);
CHECK((size_t)STUB_BUCKETS, stub_table, buckets);
CHECK(RUNTIME_QUICK_TICKS, runtime, quick_ticks);
CHECK(RUNTIME_RSEQ_OFFSET, runtime, rseq_offset);
CHECK(RUNTIME_RESTORER, runtime, restorer);
CHECK(RUNTIME_CLOCK_OFFSET, runtime, clock.offset);
CHECK(RUNTIME_CLOCK_CHECKED_AT, runtime, clock.checked_at);
CHECK(RUNTIME_CLOCK_VDSO, runtime, clock.vdso);
CHECK(ARCH_HAS_RDPID, arch_state, has_rdpid);
CHECK(RSEQ_CPU_ID, rseq, cpu_id);
CHECK(RSEQ_SEQUENCE, rseq, rseq_cs);
CHECK(0, process, generation);
CHECK(CURSOR_COMMIT, stream_cursor, commit);
CHECK(CURSOR_CLOSED, stream_cursor, closed);
CHECK(CURSOR_HOLDER, stream_cursor, holder);
_Static_assert(WRITER_BYTES == sizeof(struct writer_state) && TOP_INSTANCE == 0, "writers");
_Static_assert(FRAME_BYTES == sizeof(struct frame) && STUB_CODE_BYTES == sizeof(struct stub), "sizes");
_Static_assert(SITE_ONLY_NESTED == CHOICE_ONLY_NESTED && FLAG_UNANNOUNCED == FRAME_UNANNOUNCED &&
                   FLAG_TIMED == FRAME_TIMED && FLAG_HANDLER == FRAME_HANDLER &&
                   FLAG_PROBED == FRAME_PROBED && INFERENCE_UNTIMED == FRAME_IS_UNTIMED,
               "flags");
_Static_assert(RESULT_SHIFT == FRAME_RESULT_SHIFT && RESULT_MASK == FRAME_RESULT_MASK &&
                   RESULT_IN_VECTOR == FRAME_RESULT_IN_VECTOR && RESULT_IS_NARROW == FRAME_RESULT_IS_NARROW &&
                   RESULT_IN_WORD == FRAME_RESULT_IN_WORD &&
                   1 << KEPT_VALUES_BITS == sizeof(struct kept_values),
               "values");
_Static_assert(WIDE_CALLER == 0, "hook_function stores a function id alone");
_Static_assert(RSEQ_SIGNATURE == RSEQ_SIG, "signature");

_Static_assert(SECCOMP_ARCH == AUDIT_ARCH_X86_64 && PERF_STACK_POINTER_BIT == PERF_REG_X86_SP &&
                   SYSTEM_CALL_EPOLL_WAIT == SYS_epoll_wait,
               "the kernel's numbers");
