#include "runtime/patch/module_memory.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "base/system_call.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/mman.h>

/* Lower addresses stay unmapped, so that a null pointer with an offset still faults. */
#define LOWEST_AREA (1 * MB)
#define SEARCH_STEP (4 * MB)

void module_extent(const struct dl_phdr_info *loaded, uintptr_t *start, uintptr_t *end)
{
    *start = UINTPTR_MAX;
    *end = 0;
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD) {
            *start = min_u64(*start, loaded->dlpi_addr + segment->p_vaddr);
            *end = max_u64(*end, loaded->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
}

static void *map_within(uintptr_t hint, size_t size, uintptr_t lowest, uintptr_t highest)
{
    void *area =
        mmap((void *)page_start(hint), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    if ((uintptr_t)area >= lowest && (uintptr_t)area + size <= highest) {
        pages_replace(area, size);
        return area;
    }
    munmap(area, size);
    return NULL;
}

/* Looks below the module first, and then downwards from far above it, because the heap grows up from a
 * program's end. */
void *map_near(const struct dl_phdr_info *loaded, size_t size)
{
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    uintptr_t lowest = max_u64(excess_over(end, JUMP_REACH), LOWEST_AREA);
    uintptr_t highest = start + JUMP_REACH;
    void *area = NULL;
    for (uintptr_t top = start; !area && top >= lowest + size; top = excess_over(top, SEARCH_STEP))
        area = map_within(top - size, size, lowest, highest);
    for (uintptr_t top = highest; !area && top >= end + size; top = excess_over(top, SEARCH_STEP))
        area = map_within(top - size, size, lowest, highest);
    return area;
}

static int protection_of(const Elf64_Phdr *segment)
{
    return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

int change_code(const struct dl_phdr_info *loaded, code_change *change, const void *context)
{
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = loaded->dlpi_addr + segment->p_vaddr;
        void *pages = (void *)page_start(start);
        size_t size = start % page_bytes() + segment->p_memsz;
        /* The code stays executable throughout, because a security policy may refuse to make it executable
         * again. */
        if (mprotect(pages, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
            return -errno;
        change(context, start, segment->p_memsz);
        arch_flush_code((void *)start, segment->p_memsz);
        mprotect(pages, size, protection_of(segment));
    }
    return 0;
}

int change_code_byte(uint8_t *address, uint8_t byte)
{
    void *page = (void *)page_start((uintptr_t)address);
    if (mprotect(page, page_bytes(), PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        return -errno;
    STORE(*address, byte);
    arch_flush_code(address, 1);
    mprotect(page, page_bytes(), PROT_READ | PROT_EXEC);
    synchronize_code();
    return 0;
}

void page_run_add(struct page_run *run, uintptr_t address)
{
    uintptr_t page = page_start(address);
    if (page < run->start || page > run->end) {
        page_run_end(run);
        run->start = page;
    }
    run->end = page + page_bytes();
}

void page_run_end(const struct page_run *run)
{
    pages_expect_writes((void *)run->start, run->end - run->start);
}

void synchronize_code(void)
{
    SYSTEM_CALL(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    SYSTEM_CALL(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}
