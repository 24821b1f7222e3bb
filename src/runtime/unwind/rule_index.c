#include "runtime/unwind/rule_index.h"

#include "elf/frame_rules.h"
#include "runtime/patch/code_ranges.h"
#include "runtime/patch/module_memory.h"
#include "runtime/unwind/state.h"

/* An entry's length, its link to a common entry, and two addresses. */
#define ENTRY_MIN_BYTES 16

/* The layout of an .eh_frame_hdr. Addresses are relative to the start of the index. */
struct rule_index {
    uint8_t encodings[4];
    int32_t unused_frames;
    uint32_t count;
    struct unwind_pair pairs[];
};

/* A Shell sort, because qsort() may allocate, and the entries are nearly in order already. */
static void sort_pairs(struct unwind_pair *pairs, size_t count)
{
    size_t gap = 1;
    while (gap < count / 3)
        gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (size_t i = gap; i < count; i++) {
            struct unwind_pair pair = pairs[i];
            size_t at = i;
            for (; at >= gap && pairs[at - gap].function > pair.function; at -= gap)
                pairs[at] = pairs[at - gap];
            pairs[at] = pair;
        }
    }
}

void rule_index_make(const struct dl_phdr_info *program, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_section_named(file, ".eh_frame");
    if (unwind_state.indexed.first || elf_segment(file, PT_GNU_EH_FRAME) || !section ||
        !elf_bytes_at(file, section->sh_addr, PF_R).at)
        return;
    struct cursor rest = cursor_over((const void *)(program->dlpi_addr + section->sh_addr), section->sh_size);
    const struct unwind_tables tables = {.bounds = rest};
    size_t room = section->sh_size / ENTRY_MIN_BYTES;
    struct rule_index *index = map_near(program, sizeof *index + room * sizeof *index->pairs);
    if (!index)
        return;
    *index = (struct rule_index){.encodings = {1, 0x1b, 0x03, 0x3b}};
    while (cursor_left(&rest) && !rest.failed && index->count < room) {
        const uint8_t *entry = rest.at;
        uintptr_t function = frame_rules_function_of(&tables, entry);
        if (function)
            index->pairs[index->count++] = (struct unwind_pair){
                (int32_t)(function - (uintptr_t)index), (int32_t)((uintptr_t)entry - (uintptr_t)index)};
        cursor_take(&rest, cursor_u32(&rest));
    }
    sort_pairs(index->pairs, index->count);
    uintptr_t start;
    uintptr_t end;
    module_extent(program, &start, &end);
    code_ranges_add(&unwind_state.indexed, start, end - start, index);
}

const uint8_t *rule_index_for(uintptr_t address)
{
    const struct code_range *range = code_ranges_find(&unwind_state.indexed, address);
    return range ? range->data : NULL;
}
