// Steps through the functions of shapes.S, and unwinds to main at every instruction. It prints where each
// step was: "generated FUNCTION", or "runtime OFFSET". The argument "wait" makes it wait for a file named go.
#include "program.h"

#include <csignal>
#include <cstdint>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#define TRAP_FLAG 0x100
// clang-format off
#define SHAPES(X) \
    X(leaf) X(nops) X(frame) X(pushes) X(branch) X(late) X(late_frame) X(late_flags) X(tail_traced) \
    X(tail_direct) X(tail_conditional) X(tail_register) X(tail_memory) X(moved_call) X(moved_indirect_call) \
    X(hop) X(donor) X(stub) X(usdt) X(sites) X(catches)
// clang-format on

extern "C" {
typedef void shape(long number, void *pointer);
#define DECLARE(name) shape shape_##name;
SHAPES(DECLARE)
shape call_shape, unseen;
extern void *unseen_pointer;
void step_through(long number, void *pointer, shape *function);
void start_stepping(), stop_stepping(), resume_stepping();
uintptr_t driver_stack_pointer, resume_address;
}

int main(int argc, char **argv);

static const struct {
    const char *name;
    shape *function;
} shapes[] = {
#define ROW(name) {#name, shape_##name},
    SHAPES(ROW)};

static size_t current;
static volatile bool is_throwing;
static bool keeps_sequences;
static int failures;
static bool is_seen_in_runtime[8 << 20];
static bool has_generated_step[sizeof shapes / sizeof *shapes];
static const link_map *runtime;
static int (*find_module)(void *, dl_find_object *);

__attribute__((noinline)) static void throws()
{
    is_throwing = true;
    stop_stepping();
    throw 1;
}

TRACED void shape_catches(long, void *)
{
    try {
        throws();
    } catch (int) {
    }
}

TRACED void shape_sites(long number, void *pointer)
{
    if (number)
        unseen(number, pointer);
}

#ifdef STEPS_INTO_LANDING
// The link has --wrap for it. Steps are slow, so those of a throw start only when its landing pad is known.
extern "C" void __real__Unwind_SetIP(_Unwind_Context *context, uintptr_t address);
extern "C" void __wrap__Unwind_SetIP(_Unwind_Context *context, uintptr_t address)
{
    __real__Unwind_SetIP(context, address);
    start_stepping();
}
#endif

struct walk {
    uintptr_t functions[8]; // the frames of shapes and of their caller, from the innermost
    int count;
    bool has_driver;
    bool has_main;
    const char *fault;
};

static bool is_shape(uintptr_t function)
{
    for (const auto &row : shapes)
        if (function == (uintptr_t)row.function)
            return true;
    return false;
}

static _Unwind_Reason_Code visit(_Unwind_Context *context, void *argument)
{
    walk *found = (walk *)argument;
    uintptr_t function = _Unwind_GetRegionStart(context);
    if (found->has_driver) {
        found->has_main = function == (uintptr_t)main;
        return _URC_NORMAL_STOP;
    }
    if ((is_shape(function) || function == (uintptr_t)call_shape) && found->count < 8)
        found->functions[found->count++] = function;
    if (function != (uintptr_t)step_through)
        return _URC_NO_REASON;
    found->has_driver = true;
    static const int preserved[] = {3, 6, 12, 13, 14, 15};
    for (int number : preserved)
        if (_Unwind_GetGR(context, number) != 0x1000U + number)
            found->fault = "a register is wrong";
    if (_Unwind_GetCFA(context) != driver_stack_pointer)
        found->fault = "the stack pointer is wrong";
    return _URC_NO_REASON;
}

// A hook at a function's very start or end stands for the function, whose own frame is then missing.
static const char *fault_of(const walk &found)
{
    if (!found.has_main)
        return "main is not reached";
    int left = found.count;
    if (!left || found.functions[--left] != (uintptr_t)call_shape)
        return "the caller is missing";
    shape *function = shapes[current].function;
    bool has_function = left && found.functions[left - 1] == (uintptr_t)function;
    left -= has_function;
    if (function == shape_tail_traced ? !has_function : function == shape_moved_call && has_function)
        left -= left && found.functions[left - 1] == (uintptr_t)shape_leaf;
    return left ? "a frame is wrong" : found.fault;
}

// LLVM's unwinder takes an interrupted instruction for a return address, and applies the rules of the byte
// before it. That is right, in any code, only after an instruction that has neither jumped nor moved the
// stack pointer.
static bool suits_llvm(const greg_t *registers)
{
    static greg_t last[NGREG];
    bool follows_on = (uintptr_t)(registers[REG_RIP] - last[REG_RIP]) <= 7 &&
                      registers[REG_RSP] == last[REG_RSP] && (*(uint8_t *)last[REG_RIP] & 0xf0) != 0x70 &&
                      *(uint8_t *)last[REG_RIP] != 0xeb && *(uint8_t *)last[REG_RIP] != 0x0f;
    memcpy(last, registers, sizeof last);
    return follows_on;
}

// Steers the steps in the runtime, so that they follow its assembly.
static void steer(greg_t *registers)
{
    // A step would abort a restartable sequence, so the store that announces one is skipped.
    static const uint8_t announcement[] = {0x64, 0x48, 0x89, 0x56, 0x08};
    if (!keeps_sequences && !memcmp((void *)registers[REG_RIP], announcement, sizeof announcement))
        registers[REG_RIP] += sizeof announcement;
    // C has the compiler's rules, and runs at full speed from its first instruction on.
    static const uint8_t aligned_call[] = {0x48, 0x83, 0xe4, 0xf0, 0xe8};
    static int steps_to_c;
    if (steps_to_c && --steps_to_c == 0) {
        resume_address = *(uintptr_t *)registers[REG_RSP];
        *(uintptr_t *)registers[REG_RSP] = (uintptr_t)resume_stepping;
        registers[REG_EFL] &= ~TRAP_FLAG;
    } else if (!memcmp((void *)registers[REG_RIP], aligned_call, sizeof aligned_call)) {
        steps_to_c = 2;
    }
}

static void on_step(int, siginfo_t *, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t address = registers[REG_RIP];
    struct dl_find_object module;
    bool is_generated = find_module((void *)address, &module) != 0;
    bool is_in_runtime = !is_generated && module.dlfo_link_map == runtime;
    bool is_in_driver = address - (uintptr_t)step_through < (uintptr_t)call_shape - (uintptr_t)step_through;
    // An attach gives call_shape a trampoline too.
    is_in_driver |= is_generated && (uintptr_t)registers[REG_RSP] == driver_stack_pointer - sizeof address;
    // The unwinder's own last instructions cannot be unwound.
    is_throwing = is_throwing && !is_generated;
    if ((!getenv("LLVM_UNWINDER") || suits_llvm(registers)) && !is_throwing && !is_in_driver) {
        uintptr_t offset = address - (is_generated ? 0 : module.dlfo_link_map->l_addr);
        is_seen_in_runtime[offset % sizeof is_seen_in_runtime] |= is_in_runtime;
        has_generated_step[current] |= is_generated;
        walk found = {};
        _Unwind_Backtrace(visit, &found);
        if (fault_of(found) && failures++ < 20)
            dprintf(2, "in %s at %s+%#lx, %s\n", shapes[current].name,
                    is_generated ? "" : module.dlfo_link_map->l_name, offset, fault_of(found));
    }
    if (is_in_runtime)
        steer(registers);
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "wait")) {
        dprintf(1, "ready\n");
        while (access("go", F_OK) != 0)
            usleep(10000);
    }
    // The program's own import of it would find generated code too.
    find_module = (decltype(find_module))dlsym(RTLD_DEFAULT, "_dl_find_object");
    for (runtime = _r_debug.r_map; runtime && !strstr(runtime->l_name, "libftrail");)
        runtime = runtime->l_next;
    struct sigaction action = {};
    action.sa_sigaction = on_step;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    for (current = 0; current < sizeof shapes / sizeof *shapes; current++) {
        for (int round = 0; round < 3; round++) {
            keeps_sequences = round == 2;
            // This starts a run, so that the next call can take a fast path.
            shape_leaf(0, nullptr);
            step_through(round > 0, &unseen_pointer, shapes[current].function);
            is_throwing = false;
        }
        if (has_generated_step[current])
            printf("generated %s\n", shapes[current].name);
    }
    for (size_t offset = 0; offset < sizeof is_seen_in_runtime; offset++)
        if (is_seen_in_runtime[offset])
            printf("runtime %#zx\n", offset);
    return failures != 0;
}
