#include "runtime/patch/unwinding.h"

#include "runtime/core/loader.h"
#include "runtime/patch/code_ranges.h"
#include "runtime/patch/state.h"

enum {
    CODE_SEGMENT,
    TABLES_SEGMENT,
    INDEX_SEGMENT,
    SEGMENT_COUNT
};

/* Lies just before the tables. libgcc keeps pointers to the segments, until a module is loaded or unloaded.
 */
struct tables_head {
    Elf64_Phdr segments[SEGMENT_COUNT];
    uintptr_t registration[11]; /* libgcc's, which needs seven words at most */
    uint8_t debug_image[DEBUG_IMAGE_BYTES];
};

_Static_assert(sizeof(struct tables_head) == UNWINDING_HEAD_BYTES, "the image ends where the tables start");

__attribute__((weak)) void __register_frame_info(const void *tables, void *registration);
__attribute__((weak)) void *__deregister_frame_info(const void *tables);

/*
 * A static program has no imports. If it has no index either, libgcc knows its tables from a list, to which
 * more can be added. In any other program, using that list would make each unwinding take a lock.
 */
static bool uses_registration(void)
{
    struct dl_find_object program;
    return loader.is_static && __register_frame_info && __deregister_frame_info &&
           (_dl_find_object((void *)unwinding_add, &program) != 0 || !program.dlfo_eh_frame);
}

int unwinding_add(const struct trampoline_space *space, const void *index)
{
    size_t code_bytes = space->code_used;
    if (!code_bytes)
        return 0;
    struct tables_head *head = (struct tables_head *)space->tables - 1;
    size_t tables_at = (size_t)(space->tables - space->code);
    size_t table_bytes = (size_t)((const uint8_t *)index - space->tables);
    head->segments[CODE_SEGMENT] = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, .p_memsz = code_bytes};
    head->segments[TABLES_SEGMENT] =
        (Elf64_Phdr){PT_LOAD, PF_R, .p_vaddr = tables_at, .p_memsz = space->tables_used};
    head->segments[INDEX_SEGMENT] = (Elf64_Phdr){PT_GNU_EH_FRAME, PF_R, .p_vaddr = tables_at + table_bytes,
                                                 .p_memsz = space->tables_used - table_bytes};
    int result = code_ranges_add(&patch_state.unwind_ranges, (uintptr_t)space->code, code_bytes, head);
    if (result < 0)
        return result;
    debug_image_add(head->debug_image, space->code, code_bytes, table_bytes);
    if (uses_registration())
        __register_frame_info(space->tables, head->registration);
    return 0;
}

void unwinding_remove(const uint8_t *code)
{
    const struct code_range *range = code_ranges_find(&patch_state.unwind_ranges, (uintptr_t)code);
    if (!range)
        return;
    struct tables_head *head = (struct tables_head *)range->data;
    if (uses_registration())
        __deregister_frame_info(head + 1);
    debug_image_remove(head->debug_image);
    code_ranges_remove(&patch_state.unwind_ranges, (uintptr_t)code);
}

bool unwinding_is_needed(void)
{
    return patch_state.unwind_ranges.first != NULL;
}

bool unwinding_covers(uintptr_t address)
{
    return code_ranges_find(&patch_state.unwind_ranges, address) != NULL;
}

int unwinding_find_object(void *address, struct dl_find_object *found)
{
    if (_dl_find_object(address, found) == 0)
        return 0;
    const struct code_range *range = code_ranges_find(&patch_state.unwind_ranges, (uintptr_t)address);
    if (!range)
        return -1;
    const struct tables_head *head = range->data;
    found->dlfo_flags = 0;
    found->dlfo_map_start = (void *)range->start;
    found->dlfo_map_end = (void *)(range->start + range->size);
    found->dlfo_link_map = NULL;
    found->dlfo_eh_frame = (void *)(range->start + head->segments[INDEX_SEGMENT].p_vaddr);
    return 0;
}

bool unwinding_describe(uintptr_t address, struct dl_phdr_info *module)
{
    const struct code_range *range = code_ranges_find(&patch_state.unwind_ranges, address);
    if (!range)
        return false;
    *module = (struct dl_phdr_info){.dlpi_addr = range->start,
                                    .dlpi_name = "[ftrail trampolines]",
                                    .dlpi_phdr = ((const struct tables_head *)range->data)->segments,
                                    .dlpi_phnum = SEGMENT_COUNT,
                                    .dlpi_adds = module->dlpi_adds,
                                    .dlpi_subs = module->dlpi_subs};
    return true;
}
