#include "runtime/trail/prefault.h"

#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/core/thread_pool.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stubs.h"
#include "runtime/unwind/loaded_rules.h"

#include <sys/mman.h>

/* Hooks take the first few of their stacks, and need more only while other threads are preempted on those. */
#define BUSIEST_HOOK_STACKS 8

static bool wanted(void)
{
    return (runtime.instances[TOP_INSTANCE].settings->options & OPTION_PREFAULT) && !LOAD(runtime.confined);
}

void prefault(const void *start, size_t size)
{
    if (wanted() && mlock(start, size) < 0)
        runtime_count(LOSS_NOT_LOCKED, size);
}

void prefault_unwind_tables(const struct dl_phdr_info *loaded, const struct elf_file *file)
{
    static const char *const names[] = {".eh_frame_hdr", ".eh_frame"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const Elf64_Shdr *section = elf_section_named(file, names[i]);
        if (section && section->sh_addr)
            prefault((const void *)(loaded->dlpi_addr + section->sh_addr), section->sh_size);
    }
}

static void touch_and_lock(void *start, size_t size)
{
    /* mlock alone leaves shared pages to fault once more, at their first write. */
    pages_populate(start, size);
    prefault(start, size);
}

void prefault_shared(void *start, size_t size)
{
    if (wanted())
        touch_and_lock(start, size);
}

void prefault_runtime(void)
{
    if (!wanted())
        return;
    for (size_t at = 0; at < (size_t)STUB_COUNT * STUB_CODE_BYTES; at += SMALLEST_PAGE_BYTES)
        (void)*(const volatile uint8_t *)&stub_code[at];
    /* This brings in the dynamic loader's code, which a hook runs at the first call from each call site. */
    loaded_rules_find(&(struct loaded_module){0}, (uintptr_t)stub_code, &(struct frame_rules){.base = NULL});
    /* This brings in the vDSO's pages, which a hook reads now and then to notice a suspend. */
    if (!LOAD(runtime.clock_lost))
        steady_compare(&runtime.clock);
    pages_populate(&stub_table, sizeof stub_table);
    prefault(__ehdr_start, (uintptr_t)_end - (uintptr_t)__ehdr_start);
    touch_and_lock(hooks_state.stacks, BUSIEST_HOOK_STACKS * HOOK_STACK_BYTES);
    thread_pool_visit_memory(touch_and_lock);
    touch_and_lock(runtime.trail.header, TRAIL_SETTINGS_OFFSET);
    for (const struct joined_instance *instance = runtime.instances;
         instance < runtime.instances + INSTANCE_LIMIT; instance++) {
        if (!instance->buffers || !instance->settings->buffer.serial)
            continue;
        touch_and_lock(instance->settings, offsetof(struct settings, globs));
        for (uint32_t i = 0; i < instance->buffers->set.count; i++) {
            const struct buffer_mapping *buffer_mapping = instance->buffers->buffer_mapping[i];
            if (!instance->settings->spare_buffers &&
                buffer_mapping->buffer.place.serial != instance_choice(instance->head).serial)
                continue;
            touch_and_lock((void *)buffer_mapping, sizeof *buffer_mapping + buffer_mapping->buffer.streams *
                                                                                sizeof(struct ring_mapping));
            touch_and_lock(buffer_mapping->buffer.bytes,
                           buffer_bytes(&buffer_mapping->buffer.place.shape, buffer_mapping->buffer.streams));
        }
    }
}
