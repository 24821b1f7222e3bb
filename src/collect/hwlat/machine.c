#include "collect/hwlat/machine.h"

#include "arch/x86_64/collect/interrupt_detector.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/pages.h"

#include <fcntl.h>
#include <string.h>

#define INTERRUPT_DETECTOR_TRIALS 16

enum stat_column {
    COLUMN_IRQ = 5,
    COLUMN_STEAL = 7,
};

/* A page fault enters and leaves the kernel as an interrupt does. */
bool machine_has_interrupt_detector(void)
{
    volatile char *pages = pages_create(INTERRUPT_DETECTOR_TRIALS * PAGE_BYTES);
    int kept = 0;
    int disturbed = 0;
    for (int trial = 0; pages && trial < INTERRUPT_DETECTOR_TRIALS; trial++) {
        interrupt_detector_arm();
        kept += !interrupt_detector_is_disturbed();
        pages[trial * PAGE_BYTES] = 1;
        disturbed += interrupt_detector_is_disturbed();
    }
    pages_destroy((void *)pages, INTERRUPT_DETECTOR_TRIALS * PAGE_BYTES);
    return kept > INTERRUPT_DETECTOR_TRIALS / 2 && disturbed == INTERRUPT_DETECTOR_TRIALS;
}

/* -1 if /proc/stat has no such line. */
static int64_t stat_ticks(const char *label, enum stat_column column)
{
    FILE *file = fopen("/proc/stat", "re");
    int64_t ticks = -1;
    for (char line[512];
         file && ticks < 0 && fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0;) {
        char *at = strncmp(line, label, strlen(label)) == 0 ? line + strlen(label) : NULL;
        for (unsigned each = 0; at && each <= column; each++)
            ticks = strtoll(at, &at, 10);
    }
    if (file)
        fclose(file);
    return ticks;
}

bool machine_charges_interrupts(void)
{
    return stat_ticks("cpu ", COLUMN_IRQ) == 0;
}

int64_t machine_steal_us(unsigned cpu)
{
    AUTO_FREE char *label = string_format("cpu%u ", cpu);
    int64_t ticks = stat_ticks(label, COLUMN_STEAL);
    return ticks < 0 ? -1 : ticks * (1000000 / sysconf(_SC_CLK_TCK));
}

int machine_open_smis(unsigned cpu)
{
    AUTO_FREE char *path = string_format("/dev/cpu/%u/msr", cpu);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t count;
    if (fd < 0 || read_all_at(fd, MSR_SMI_COUNT, sizeof count, &count) == 0)
        return fd;
    close(fd);
    return -1;
}

uint64_t machine_smis(int fd)
{
    uint64_t count = 0;
    return fd >= 0 && read_all_at(fd, MSR_SMI_COUNT, sizeof count, &count) == 0 ? (uint32_t)count : 0;
}
