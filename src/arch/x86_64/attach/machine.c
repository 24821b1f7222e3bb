/* What ptrace shows of a thread on x86-64, and the signal frames of its Linux. */
#include "arch/continuation.h"
#include "arch/ptrace.h"
#include "attach/target.h"

#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <sys/uio.h>

/* The kernel's own codes for a call that is to be made again. A tracer sees them; the program never does. */
#define RESTART_IF_NO_HANDLER 514
#define RESTART_FIRST 512
#define RESTART_LAST 516

#define SYSTEM_CALL_BYTES 2
#define DIRECTION_FLAG 0x400
#define USER_CODE_SEGMENT 0x33
#define FRAME_HAS_XSTATE 1
#define VECTORS_MAX_DISTANCE 4096  /* from the start of a signal frame to its vector state */
#define NO_SUCH_STACK_FLAGS 0x4000 /* rt_sigreturn then leaves the alternate stack as it is */

/* In the state that XSAVE stores. */
#define SOFTWARE_BYTES_OFFSET 464
#define FEATURES_OFFSET 512
#define LEGACY_AND_HEADER_BYTES 576
#define TILE_DATA (UINT64_C(1) << 18)

int machine_get_registers(pid_t tid, machine_registers *registers)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, registers) < 0 ? -errno : 0;
}

int machine_set_registers(pid_t tid, const machine_registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, registers) < 0 ? -errno : 0;
}

uintptr_t machine_program_counter(const machine_registers *registers)
{
    return registers->rip;
}

uintptr_t machine_stack_pointer(const machine_registers *registers)
{
    return registers->rsp;
}

uintptr_t machine_thread_pointer(const machine_registers *registers)
{
    return registers->fs_base;
}

long machine_system_call(const machine_registers *registers)
{
    return (long)registers->orig_rax;
}

long machine_result(const machine_registers *registers)
{
    return (long)registers->rax;
}

bool machine_was_asleep(const machine_registers *registers)
{
    return machine_system_call(registers) >= 0 && -machine_result(registers) >= RESTART_FIRST &&
           -machine_result(registers) <= RESTART_LAST;
}

static bool is_in_one_of(const machine_registers *registers, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (machine_system_call(registers) == calls[i])
            return true;
    return false;
}

bool machine_has_done_io(const machine_registers *registers)
{
    static const int calls[] = {
        SYS_read,       SYS_write,      SYS_readv,      SYS_writev, SYS_pread64,         SYS_pwrite64,
        SYS_openat,     SYS_close,      SYS_newfstatat, SYS_statx,  SYS_getdents64,      SYS_ioctl,
        SYS_fsync,      SYS_fdatasync,  SYS_sendfile,   SYS_splice, SYS_copy_file_range, SYS_recvfrom,
        SYS_recvmsg,    SYS_sendto,     SYS_sendmsg,    SYS_poll,   SYS_ppoll,           SYS_pselect6,
        SYS_epoll_wait, SYS_epoll_pwait};
    return is_in_one_of(registers, calls, COUNT_OF(calls));
}

bool machine_is_after_call(const struct target *target, const machine_registers *registers)
{
    uint8_t bytes[SYSTEM_CALL_BYTES];
    /* The instruction leaves the address after it in %rcx. */
    return machine_system_call(registers) >= 0 && registers->rcx == registers->rip &&
           target_read(target, registers->rip - sizeof bytes, sizeof bytes, bytes) == 0 && bytes[0] == 0x0f &&
           bytes[1] == 0x05;
}

struct call machine_interrupted_call(const machine_registers *registers)
{
    struct call call = {
        machine_system_call(registers),
        {registers->rdi, registers->rsi, registers->rdx, registers->r10, registers->r8, registers->r9},
        machine_result(registers)};
    /* The kernel would restart this call with its whole timeout, so it is treated as one that has failed. */
    if (call.number == SYS_io_pgetevents && machine_was_asleep(registers))
        call.result = -EINTR;
    return call;
}

void machine_restart_call(machine_registers *registers)
{
    registers->rax = (unsigned long)-RESTART_IF_NO_HANDLER;
}

bool machine_is_entering_call(const machine_registers *registers)
{
    return machine_system_call(registers) >= 0 && machine_result(registers) == -ENOSYS;
}

void machine_put_off_call(machine_registers *registers)
{
    registers->rip -= SYSTEM_CALL_BYTES;
    registers->rax = registers->orig_rax;
    registers->orig_rax = (unsigned long)-1;
}

static void set_call(machine_registers *registers, long number, const uint64_t arguments[6],
                     uintptr_t address)
{
    registers->orig_rax = (unsigned long)number;
    registers->rdi = arguments[0];
    registers->rsi = arguments[1];
    registers->rdx = arguments[2];
    registers->r10 = arguments[3];
    registers->r8 = arguments[4];
    registers->r9 = arguments[5];
    registers->rip = registers->rcx = address;
}

uintptr_t machine_continuation_address(const machine_registers *registers)
{
    return registers->rsp - RED_ZONE_BYTES - CONTINUATION_BYTES;
}

void machine_enter_continuation(machine_registers *registers, struct continuation *frame, uintptr_t address)
{
    struct call original = machine_interrupted_call(registers);
    memcpy(frame->saved_arguments, original.arguments, sizeof original.arguments);
    frame->saved_number = original.number;
    frame->return_address = registers->rip;
    frame->saved_flags = registers->eflags;
    registers->rsp = machine_continuation_address(registers);
    if (frame->poll.events)
        set_call(registers, SYS_ppoll,
                 (uint64_t[6]){registers->rsp + CONTINUATION_POLL, 1, frame->timeout_address}, address);
    else
        set_call(registers, frame->number, frame->arguments, address);
    machine_restart_call(registers);
}

void machine_leave_continuation(machine_registers *registers, const struct continuation *frame, long result)
{
    set_call(registers, frame->saved_number, frame->saved_arguments, frame->return_address);
    registers->rsp += RED_ZONE_BYTES + CONTINUATION_BYTES;
    registers->eflags = registers->r11 = frame->saved_flags;
    registers->rax = (unsigned long)result;
}

/* Some of the CPUs that hypervisors emulate have no XSAVE. */
static bool has_xsave(const struct machine_state *state)
{
    return state->vector_bytes > FEATURES_OFFSET;
}

int machine_save(pid_t tid, const machine_registers *registers, struct machine_state *state)
{
    struct iovec vectors = {state->vectors, sizeof state->vectors};
    bool is_saved = (ptrace(PTRACE_GETREGSET, tid, (long)NT_X86_XSTATE, &vectors) == 0 ||
                     ptrace(PTRACE_GETREGSET, tid, (long)NT_PRFPREG, &vectors) == 0) &&
                    ptrace(PTRACE_GETSIGMASK, tid, sizeof state->signal_mask, &state->signal_mask) == 0;
    state->registers = *registers;
    state->vector_bytes = vectors.iov_len;
    return is_saved ? 0 : -errno;
}

/* The general registers come last, so that the thread still returns through its signal frame if a step fails.
 */
int machine_restore(pid_t tid, const struct machine_state *state)
{
    if (ptrace(PTRACE_SETREGSET, tid, (long)(has_xsave(state) ? NT_X86_XSTATE : NT_PRFPREG),
               &(struct iovec){(void *)state->vectors, state->vector_bytes}) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof state->signal_mask, &state->signal_mask) < 0)
        return -errno;
    return machine_set_registers(tid, &state->registers);
}

/*
 * Turns the vector state that ptrace gives into that of a signal frame, which needs a description and an end
 * mark. Returns its size. Some kernels look for the mark only after every enabled feature, and ptrace lists
 * those features where the description goes. AMX's tiles are left out unless the thread uses them, because
 * the kernel would refuse them.
 */
static size_t describe_vectors(uint8_t *vectors)
{
    struct _fpx_sw_bytes software = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = LEGACY_AND_HEADER_BYTES};
    memcpy(&software.xstate_bv, vectors + FEATURES_OFFSET, sizeof software.xstate_bv);
    software.xstate_bv |= 3;
    uint64_t enabled;
    memcpy(&enabled, vectors + SOFTWARE_BYTES_OFFSET, sizeof enabled);
    uint64_t sized = (enabled & ~TILE_DATA) | software.xstate_bv;
    for (unsigned feature = 2; feature < 64; feature++) {
        unsigned size = 0;
        unsigned offset = 0;
        unsigned unused;
        if (sized >> feature & 1)
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused);
        software.xstate_size = (uint32_t)max_u64(software.xstate_size, offset + size);
    }
    software.extended_size = software.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    memcpy(vectors + SOFTWARE_BYTES_OFFSET, &software, sizeof software);
    memcpy(vectors + software.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return software.extended_size;
}

/* libc's return from a signal handler: mov $15, %rax; syscall. */
static uintptr_t find_restorer(const struct target_module *libc)
{
    static const uint8_t code[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    const Elf64_Shdr *text = elf_section_named(&libc->file, ".text");
    struct cursor bytes = elf_section_bytes(&libc->file, text);
    const uint8_t *found = bytes.at ? memmem(bytes.at, cursor_left(&bytes), code, sizeof code) : NULL;
    return found ? libc->bias + text->sh_addr + (uintptr_t)(found - bytes.at) : 0;
}

uintptr_t machine_write_frame(const struct target *target, const struct machine_state *state,
                              uintptr_t stack_top)
{
    uint8_t vectors[VECTOR_STATE_MAX_BYTES + FP_XSTATE_MAGIC2_SIZE];
    memcpy(vectors, state->vectors, sizeof state->vectors);
    size_t vector_bytes = has_xsave(state) ? describe_vectors(vectors) : state->vector_bytes;
    machine_registers at = state->registers;
    /* A frame cannot say that a call was interrupted, so it goes back to the call's start. */
    if (machine_was_asleep(&at)) {
        at.rip -= SYSTEM_CALL_BYTES;
        at.rax = at.orig_rax;
    }
    uintptr_t vector_address = (stack_top - RED_ZONE_BYTES - vector_bytes) & ~UINT64_C(63);
    struct {
        uintptr_t return_address;
        ucontext_t context;
    } frame = {find_restorer(target->libc),
               {.uc_flags = FRAME_HAS_XSTATE, .uc_stack.ss_flags = NO_SUCH_STACK_FLAGS}};
    const unsigned long long words[] = {at.r8,
                                        at.r9,
                                        at.r10,
                                        at.r11,
                                        at.r12,
                                        at.r13,
                                        at.r14,
                                        at.r15,
                                        at.rdi,
                                        at.rsi,
                                        at.rbp,
                                        at.rbx,
                                        at.rdx,
                                        at.rax,
                                        at.rcx,
                                        at.rsp,
                                        at.rip,
                                        at.eflags,
                                        at.cs | at.ss << 48};
    memcpy(frame.context.uc_mcontext.gregs, words, sizeof words);
    frame.context.uc_mcontext.fpregs = (fpregset_t)vector_address;
    memcpy(&frame.context.uc_sigmask, &state->signal_mask, sizeof state->signal_mask);
    /* The kernel's context ends with the first word of libc's mask. */
    size_t frame_bytes = offsetof(__typeof__(frame), context.uc_sigmask) + sizeof state->signal_mask;
    uintptr_t address = ((vector_address - frame_bytes) & ~UINT64_C(15)) - sizeof(uintptr_t);
    return frame.return_address && target_write(target, vector_address, vectors, vector_bytes) == 0 &&
                   target_write(target, address, &frame, frame_bytes) == 0
               ? address
               : 0;
}

machine_registers machine_call(const struct machine_state *state, uintptr_t frame, uintptr_t function,
                               const uintptr_t arguments[6])
{
    machine_registers registers = state->registers;
    registers.rip = function;
    registers.rsp = frame;
    registers.orig_rax = (unsigned long)-1;
    registers.rax = 0;
    registers.eflags &= ~(unsigned long)DIRECTION_FLAG;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.rcx = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return registers;
}

bool machine_read_frame(const uint64_t words[SIGNAL_FRAME_WORDS], uintptr_t address,
                        uintptr_t *program_counter, uintptr_t *stack_pointer)
{
    const uint64_t *registers = words + 1 + offsetof(ucontext_t, uc_mcontext) / sizeof *words;
    uintptr_t vectors = registers[NGREG];
    *program_counter = registers[REG_RIP];
    *stack_pointer = registers[REG_RSP];
    return (uint16_t)registers[REG_CSGSFS] == USER_CODE_SEGMENT && vectors % 64 == 0 &&
           vectors - address < VECTORS_MAX_DISTANCE;
}
