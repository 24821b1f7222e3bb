/*
 * Preloaded, it mocks a suspend for all processes that share the file $SUSPEND_FILE. It patches the vDSO, so
 * that libc and ftrail's runtime both see the mock. With $TSC_WAS_RESET, a process starts with its TSC at
 * zero.
 */
#include "program.h"

#include "suspend_mock.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#define NS_PER_S 1000000000
#define PAGE 4096UL

static volatile struct {
    int64_t changes; /* odd during a suspend */
    int64_t slept_ns;
    int64_t wall_step_ns;
} * machine;

static uint64_t reset_at;

/* Not through libc, where the runtime would hear of it. */
static long call(long number, long first, long second)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
    return number;
}

static void nap(int64_t ns)
{
    call(SYS_nanosleep, (long)&(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, 0);
}

static int64_t true_ns(clockid_t clock)
{
    struct timespec time = {0};
    call(SYS_clock_gettime, clock, (long)&time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static int mocked_clock(clockid_t clock, struct timespec *time)
{
    for (;; nap(NS_PER_S / 1000)) {
        int64_t changes = machine->changes;
        int64_t ns = true_ns(clock);
        if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_MONOTONIC_COARSE)
            ns -= machine->slept_ns;
        if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI)
            ns += machine->wall_step_ns;
        time->tv_sec = ns / NS_PER_S;
        time->tv_nsec = ns % NS_PER_S;
        if (changes % 2 == 0 && changes == machine->changes)
            return 0;
    }
}

void mock_suspend(int64_t ns)
{
    machine->changes++;
    int64_t start = true_ns(CLOCK_MONOTONIC);
    nap(ns);
    /* The coarse clocks are late, and must not go back. */
    machine->slept_ns += true_ns(CLOCK_MONOTONIC_COARSE) - start;
    machine->changes++;
}

void mock_step_wall_clock(int64_t ns)
{
    machine->wall_step_ns += ns;
}

static uint64_t true_tsc(void)
{
    call(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
    uint64_t ticks = __rdtsc();
    SKIP_UNLESS(call(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    return ticks;
}

static void emulate_rdtsc(int number, siginfo_t *info, void *context)
{
    (void)number;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(info->si_code == SI_KERNEL);
    /* Inside a restartable sequence, the kernel has already moved on to its abort handler. */
    if (memcmp((const void *)registers[REG_RIP], "\x0f\x31", 2) != 0)
        return;
    uint64_t ticks = true_tsc() - reset_at;
    registers[REG_RAX] = (uint32_t)ticks;
    registers[REG_RDX] = (greg_t)(ticks >> 32);
    registers[REG_RIP] += 2;
}

void mock_reset_tsc(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate_rdtsc, .sa_flags = SA_SIGINFO}, NULL);
    reset_at = true_tsc();
}

__attribute__((constructor)) static void patch_vdso(void)
{
    const char *path = getenv("SUSPEND_FILE");
    CHECK(path);
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(fd, sizeof *machine) == 0);
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(machine != MAP_FAILED);
    close(fd);

    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *entry = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    /* The entry may be a jump of five bytes, which other code follows. So the mock is reached through a page
     * nearby. */
    char *near = MAP_FAILED;
    for (uintptr_t at = (uintptr_t)entry & -PAGE; entry && near == MAP_FAILED; at -= 64 * PAGE)
        near = mmap((void *)at, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    SKIP_UNLESS(entry);
    struct __attribute__((packed)) {
        unsigned char jump[6];
        int (*target)(clockid_t, struct timespec *);
    } far_jump = {{0xff, 0x25}, mocked_clock};
    memcpy(near, &far_jump, sizeof far_jump);
    struct __attribute__((packed)) {
        unsigned char jump;
        int32_t distance;
    } near_jump = {0xe9, (int32_t)(near - (char *)entry - 5)};
    fd = open("/proc/self/mem", O_WRONLY);
    SKIP_UNLESS(pwrite(fd, &near_jump, sizeof near_jump, (off_t)entry) == sizeof near_jump);
    close(fd);
    if (getenv("TSC_WAS_RESET"))
        mock_reset_tsc();
}
