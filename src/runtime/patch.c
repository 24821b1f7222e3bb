/*
 * A site becomes a jump to its function's trampoline, which loads the address of a `struct site` and jumps to
 * the hook named there. Both live in an area within a jump's reach of the module.
 *
 * Only a load can do that safely. So in a trail that can change, every site gets its jump then, switched off.
 */
#include "runtime/patch.h"

#include "base/pages.h"
#include "runtime/prefault.h"
#include "runtime/publish.h"
#include "runtime/runtime.h"
#include "runtime/stubs.h"
#include "runtime/x86_64/arch.h"
#include "select/glob.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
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
    void *area = mmap((void *)(hint & ~(PAGE_BYTES - 1)), size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    if ((uintptr_t)area >= lowest && (uintptr_t)area + size <= highest)
        return area;
    munmap(area, size);
    return NULL;
}

/* Looks below the module first, then from far above it: the heap grows up from a program's end. */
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

static uint8_t *site_in_memory(const struct patch_target *target, const struct function *function)
{
    return (uint8_t *)(target->loaded->dlpi_addr + function->address + function->site_offset);
}

static bool hooks_any(void)
{
    return settings_hook_functions(function_settings()) ||
           runtime.instances[TOP_INSTANCE].settings->traces_stack_use;
}

struct choice {
    unsigned bits;
    uint64_t triggers;
};

static struct choice choice_for(const char *symbol, const char *module, uint64_t address)
{
    const struct settings *settings = function_settings();
    const struct settings *top = runtime.instances[TOP_INSTANCE].settings;
    struct function_name name;
    if (!hooks_any())
        return (struct choice){0};
    if (settings_use_names(settings) || settings_use_names(top))
        function_name_init(&name, symbol, module, address);
    unsigned bits = settings_choose(settings, top, &name);
    return (struct choice){bits, bits & CHOICE_TRIGGERS ? settings_triggers_on(settings, &name) : 0};
}

static void (*hook_for(struct choice choice))(void)
{
    const struct settings *settings = function_settings();
    struct function_mode mode = runtime.functions;
    if ((choice.bits & ~(CHOICE_ONLY_NESTED | CHOICE_TRIGGERS)) != CHOICE_TRACE ||
        (choice.triggers & ~TIMING_TRIGGERS) || mode.instance != TOP_INSTANCE || mode.profiles ||
        mode.tracer == TRACER_LOCKHOLD)
        return hook_general;
    if (mode.tracer == TRACER_FUNCTION_GRAPH)
        return runtime.thresh_ticks ? hook_threshold : hook_graph;
    /* After a timed function's tail call, only C finds the caller behind the stub. */
    return (settings->options & OPTION_FUNC_STACK_TRACE) || (settings->function_triggers & TIMING_TRIGGERS)
               ? hook_general
               : hook_function;
}

/* A thread may be in the site's hook. Each of them falls back on the general one, so any mixture is safe. */
static void set_choice(struct site *site, struct choice choice)
{
    uint32_t timing = choice.triggers & TIMING_TRIGGERS;
    STORE(site->frame_flags, timing ? FRAME_TIMED | timing << FRAME_TRIGGERS_SHIFT : 0);
    STORE(site->triggers, choice.triggers);
    STORE(site->choice, choice.bits);
    STORE(site->hook, hook_for(choice));
}

void patch_choose_again(struct patch_area *area)
{
    for (struct site *site = area->sites; site < area->sites + area->site_count; site++)
        set_choice(site, choice_for(site->symbol, area->module_name, site->address));
}

/* In a plan, this marks the functions that get a jump. The other bits are their enum function_choice. */
#define GETS_JUMP 0x80

struct plan {
    uint8_t *choices; /* for each function */
    size_t jumps;
    size_t name_bytes;
    char module[MODULE_NAME_BYTES];
};

static void make_plan(const struct patch_target *target, struct plan *plan)
{
    size_t changed = 0;
    for (size_t i = 0; i < target->functions->count; i++) {
        const struct function *function = &target->functions->items[i];
        unsigned choice =
            function->site_bytes ? choice_for(function->name, plan->module, function->address).bits : 0;
        if (!choice && !(function->site_bytes && runtime.changeable))
            continue;
        struct cursor linked = elf_bytes_at(target->file, function->address + function->site_offset, PF_X);
        if (cursor_left(&linked) < function->site_bytes ||
            memcmp(site_in_memory(target, function), linked.at, function->site_bytes) != 0) {
            changed++;
            continue;
        }
        plan->choices[i] = (uint8_t)(choice | GETS_JUMP);
        plan->jumps++;
        plan->name_bytes += runtime.changeable && function->name ? strlen(function->name) + 1 : 0;
    }
    if (changed)
        publish_note("%zu functions of %s were not traced: a debugger or another tool has changed their code",
                     changed, target->path);
}

static const char *keep_name(char **room, const char *name)
{
    size_t size = strlen(name) + 1;
    *room += size;
    return memcpy(*room - size, name, size);
}

static void fill_area(const struct patch_target *target, const struct plan *plan, struct patch_area *area)
{
    uint8_t *code = area->start;
    struct site *site = area->sites;
    char *names = (char *)(site + plan->jumps);
    area->module_name = keep_name(&names, plan->module);
    for (size_t i = 0; i < target->functions->count; i++) {
        if (!plan->choices[i])
            continue;
        const struct function *function = &target->functions->items[i];
        *site = (struct site){
            .body = (uintptr_t)site_in_memory(target, function) + function->site_bytes,
            .function = target->first_function + (uint32_t)i,
            .patch = site_in_memory(target, function),
            .symbol = runtime.changeable && function->name ? keep_name(&names, function->name) : NULL,
            .address = function->address,
        };
        site->key = stub_key(site->body, site->function);
        set_choice(site, plan->choices[i] & CHOICE_TRIGGERS
                             ? choice_for(function->name, plan->module, function->address)
                             : (struct choice){.bits = plan->choices[i] & ~GETS_JUMP});
        arch_write_trampoline(code, site++);
        code += TRAMPOLINE_BYTES;
    }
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
        void *pages = (void *)(start & ~(PAGE_BYTES - 1));
        size_t size = start % PAGE_BYTES + segment->p_memsz;
        /* The code stays executable throughout: a policy may refuse to give that back. */
        if (mprotect(pages, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
            return -errno;
        change(context, start, segment->p_memsz);
        mprotect(pages, size, protection_of(segment));
    }
    return 0;
}

static void write_jumps(const void *context, uintptr_t start, size_t size)
{
    const struct patch_area *area = context;
    for (size_t i = 0; i < area->site_count; i++) {
        const struct site *site = &area->sites[i];
        if ((uintptr_t)site->patch - start >= size)
            continue;
        arch_write_jump(site->patch, site->body - (uintptr_t)site->patch,
                        (uint8_t *)area->start + i * TRAMPOLINE_BYTES);
        arch_switch_jump(site->patch, site->choice);
    }
}

struct switching {
    const struct patch_area *area;
    bool on;
};

static void switch_jumps(const void *context, uintptr_t start, size_t size)
{
    const struct switching *switching = context;
    const struct patch_area *area = switching->area;
    for (const struct site *site = area->sites; site < area->sites + area->site_count; site++)
        if ((uintptr_t)site->patch - start < size)
            arch_switch_jump(site->patch, switching->on && site->choice);
}

/* GCC's five NOPs cost a call-heavy program about twice what one long NOP does. */
static void fuse_nops(const void *context, uintptr_t start, size_t size)
{
    const struct patch_target *target = context;
    for (size_t i = 0; i < target->functions->count; i++) {
        uint8_t *site = site_in_memory(target, &target->functions->items[i]);
        if (target->functions->items[i].site_bytes && range_fits((uintptr_t)site - start, JUMP_BYTES, size))
            arch_fuse_nops(site);
    }
}

static int install(const struct patch_target *target, const struct plan *plan, struct patch_area *area)
{
    size_t code_bytes = round_up(plan->jumps * TRAMPOLINE_BYTES, PAGE_BYTES);
    area->size =
        code_bytes +
        round_up(plan->jumps * sizeof(struct site) + sizeof plan->module + plan->name_bytes, PAGE_BYTES);
    area->start = map_near(target->loaded, area->size);
    if (!area->start)
        return -ENOMEM;
    area->sites = (struct site *)((uint8_t *)area->start + code_bytes);
    fill_area(target, plan, area);
    if (mprotect(area->start, code_bytes, PROT_READ | PROT_EXEC) < 0)
        return -errno;
    prefault(area->start, area->size);

    area->site_count = plan->jumps;
    int result = change_code(target->loaded, write_jumps, area);
    if (!arch_is_patched(area->sites->patch))
        area->site_count = 0;
    return result;
}

void patch_switch(const struct dl_phdr_info *loaded, const struct patch_area *area, bool on)
{
    bool differs = false;
    for (const struct site *site = area->sites; site < area->sites + area->site_count && !differs; site++)
        differs = arch_jump_is_on(site->patch) != (on && site->choice);
    if (!differs)
        return;
    int result = change_code(loaded, switch_jumps, &(struct switching){area, on});
    if (result < 0)
        publish_note("%s kept its earlier functions: its code cannot be made writable (%s)",
                     area->module_name, strerrordesc_np(-result));
    /* Either instruction is safe to run. This makes sure that no CPU goes on running the old one. */
    SYSTEM_CALL(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    SYSTEM_CALL(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

void patch_module(const struct patch_target *target, struct patch_area *area)
{
    if (!runtime.changeable && !hooks_any() && !target->may_be_running)
        change_code(target->loaded, fuse_nops, target);
    struct plan plan = {0};
    module_name(target->path, plan.module);
    plan.choices = pages_create(target->functions->count);
    if (plan.choices)
        make_plan(target, &plan);
    int result = plan.choices ? 0 : -ENOMEM;
    if (plan.jumps && target->may_be_running)
        publish_note(
            "%s was not traced: threads may have been running it when it was noticed; link it without "
            "-nostartfiles, and the program without -pg",
            target->path);
    else if (plan.choices && plan.jumps)
        result = install(target, &plan, area);
    if (result == -ENOMEM)
        publish_note("%s was not traced: there is no free memory near it", target->path);
    else if (result < 0)
        publish_note(
            "%s was not traced: its code cannot be made writable (%s); allow that in the security policy",
            target->path, strerrordesc_np(-result));
    pages_destroy(plan.choices, target->functions->count);
}

void patch_area_deinit(struct patch_area *area)
{
    pages_destroy(area->start, area->size);
    *area = (struct patch_area){0};
}
