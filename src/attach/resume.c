/*
 * A thread is resumed as if it had been interrupted in a call that the kernel restarts unless a signal
 * handler runs. So a real signal that arrives during the stop ends the call just as it would have without the
 * stop: with EINTR, or with the count of what has been done so far.
 *
 * A thread that is already in a continuation is first taken out of it, so frames never pile up on its stack.
 */
#include "attach/resume.h"

#include "arch/ptrace.h"
#include "attach/descriptor.h"
#include "clock/clock.h"
#include "shm/attach_request.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define OFFSET_OF(label) ((uintptr_t)(label) - (uintptr_t)continuation_code)

static bool has_code_at(const struct target *target, uintptr_t address)
{
    uint8_t bytes[SMALLEST_PAGE_BYTES];
    return target_read(target, address, OFFSET_OF(continuation_end), bytes) == 0 &&
           memcmp(bytes, continuation_code, OFFSET_OF(continuation_end)) == 0;
}

bool resume_is_in_continuation(const struct target *target, uintptr_t program_counter)
{
    return has_code_at(target, program_counter - OFFSET_OF(continuation_after_call));
}

uintptr_t resume_find_code(const struct target *target)
{
    uintptr_t address = target_runtime_section(target, CONTINUATION_SECTION);
    return address && has_code_at(target, address) ? address : 0;
}

/*
 * Returns whether the thread is in a continuation. If that was interrupted, this turns `registers` into those
 * of the original call, with everything that has been done so far as its result.
 */
static bool leave_continuation(const struct target *target, machine_registers *registers, uint64_t *began_ns)
{
    uintptr_t address = machine_program_counter(registers);
    long result = machine_was_asleep(registers) ? -EINTR : machine_result(registers);
    bool waits = machine_system_call(registers) == SYS_ppoll;
    struct continuation frame;
    if (!has_code_at(target,
                     address - OFFSET_OF(waits ? continuation_after_wait : continuation_after_call)) ||
        target_read(target, machine_stack_pointer(registers), sizeof frame, &frame) < 0)
        return false;
    /*
     * The continuation's own call has ended by itself, and the code is about to use the result, so leave it
     * be.
     */
    if (result != -EINTR && (waits || result < 0))
        return true;
    uint64_t done = frame.done + (result > 0 ? (uint64_t)result : 0);
    machine_leave_continuation(registers, &frame, done ? (long)done : result);
    if (!timespec_ns(frame.renewal) || done == frame.first_done)
        *began_ns = frame.began_ns;
    else if (waits)
        *began_ns =
            clock_ns(CLOCK_MONOTONIC) - excess_over(timespec_ns(frame.renewal), timespec_ns(frame.timeout));
    return true;
}

bool resume_call(struct tracee *tracee, uintptr_t code, struct call_plan *plan)
{
    const struct target *target = tracee->target;
    machine_registers registers = tracee->registers;
    if (tracee->state == TRACEE_GONE || tracee->state == TRACEE_RUNNING ||
        !machine_is_after_call(target, &registers))
        return false;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t began_ns = tracee->wait_began_ns ? tracee->wait_began_ns : now;
    /* If the thread is in a continuation, that copy of the code stays mapped, and can be used again. */
    uintptr_t address = machine_program_counter(&registers);
    bool waits = machine_system_call(&registers) == SYS_ppoll;
    bool was_in_code = leave_continuation(target, &registers, &began_ns);
    if (was_in_code && machine_program_counter(&registers) == address)
        return false;
    if (was_in_code && !code)
        code = address - OFFSET_OF(waits ? continuation_after_wait : continuation_after_call);

    *plan = (struct call_plan){.target = target,
                               .tid = tracee->tid,
                               .call = machine_interrupted_call(&registers),
                               .waited_ns = excess_over(now, began_ns),
                               .frame_address = machine_continuation_address(&registers),
                               .frame.began_ns = began_ns};
    if (plan->call.result < 0 && plan->call.result != -EINTR)
        return false;
    plan_call(plan);
    plan->has_left_error &= !(was_in_code && waits);
    if (plan->call.result == -EINTR && plan->can_restart)
        machine_restart_call(&registers);
    tracee->has_timeout =
        plan->continues && code && resume_enter(plan, code, &registers) == 0 && plan->timeout_ns;
    if (memcmp(&registers, &tracee->registers, sizeof registers) != 0 &&
        tracee_set_registers(tracee, &registers) == 0)
        tracee->registers = registers;
    return plan->continues && !code;
}

void resume_in_code(struct tracee *tracee, uintptr_t code, struct call_plan *plan)
{
    tracee->has_timeout = resume_enter(plan, code, &tracee->registers) == 0 &&
                          tracee_set_registers(tracee, &tracee->registers) == 0 && plan->timeout_ns;
}

int resume_enter(struct call_plan *plan, uintptr_t code, machine_registers *registers)
{
    struct continuation *frame = &plan->frame;
    machine_registers entering = *registers;
    frame->first_done = frame->done;
    machine_enter_continuation(
        &entering, frame,
        code + OFFSET_OF(frame->poll.events ? continuation_after_wait : continuation_after_call));
    /* Unlike a write to /proc/PID/mem, process_vm_writev() fails at a stack's guard page. */
    if (process_vm_writev(plan->tid, &(struct iovec){frame, sizeof *frame}, 1,
                          &(struct iovec){(void *)plan->frame_address, sizeof *frame}, 1, 0) != sizeof *frame)
        return -EFAULT;
    if (plan->has_left_error)
        descriptor_clear_error(plan->target, plan->tid, (int)plan->call.arguments[0]);
    *registers = entering;
    return 0;
}
