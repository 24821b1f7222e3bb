#include "collect/hwlat/machine.h"

#include "arch/cpu.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define INTERRUPT_DETECTOR_TRIALS 16

/* A page fault enters and leaves the kernel as an interrupt does. */
bool machine_has_interrupt_detector(void)
{
    volatile char *pages = pages_create(INTERRUPT_DETECTOR_TRIALS * page_bytes());
    int kept = 0;
    int disturbed = 0;
    for (int trial = 0; pages && trial < INTERRUPT_DETECTOR_TRIALS; trial++) {
        interrupt_detector_arm();
        kept += !interrupt_detector_is_disturbed();
        pages[trial * page_bytes()] = 1;
        disturbed += interrupt_detector_is_disturbed();
    }
    pages_destroy((void *)pages, INTERRUPT_DETECTOR_TRIALS * page_bytes());
    return kept > INTERRUPT_DETECTOR_TRIALS / 2 && disturbed == INTERRUPT_DETECTOR_TRIALS;
}

/* Whether /proc/stat has a line for that CPU. */
static bool find_times(int cpu, struct proc_cpu_times *times)
{
    AUTO_PROC_CLOSE struct proc_file stat = PROC_FILE(proc_open("stat"), 4 * KB);
    while (proc_next_cpu_times(&stat, times))
        if (times->cpu == cpu)
            return true;
    return false;
}

bool machine_charges_interrupts(void)
{
    struct proc_cpu_times times;
    return find_times(PROC_ALL_CPUS, &times) && !times.irq;
}

int64_t machine_steal_us(unsigned cpu)
{
    struct proc_cpu_times times;
    return find_times((int)cpu, &times) ? (int64_t)times.steal * (1000000 / sysconf(_SC_CLK_TCK)) : -ENOENT;
}

int machine_open_smis(unsigned cpu)
{
    if (!SMI_COUNT_REGISTER)
        return -ENOTSUP;
    AUTO_FREE char *path = string_format("/dev/cpu/%u/msr", cpu);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    uint64_t count;
    int result = read_all_at(fd, SMI_COUNT_REGISTER, sizeof count, &count);
    if (result == 0)
        return fd;
    close(fd);
    return result;
}

uint64_t machine_smis(int fd)
{
    uint64_t count = 0;
    return fd >= 0 && read_all_at(fd, SMI_COUNT_REGISTER, sizeof count, &count) == 0 ? (uint32_t)count : 0;
}
