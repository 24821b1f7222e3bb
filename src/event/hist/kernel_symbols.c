#include "event/hist/kernel_symbols.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

void kernel_symbols_deinit(struct kernel_symbols *symbols)
{
    for (size_t i = 0; i < symbols->all.count; i++)
        free(symbols->all.items[i].name);
    free(symbols->all.items);
}

static int compare_symbols(const void *a, const void *b)
{
    uint64_t first = ((const struct kernel_symbol *)a)->address;
    uint64_t second = ((const struct kernel_symbol *)b)->address;
    return (first > second) - (first < second);
}

static void load(struct kernel_symbols *symbols)
{
    symbols->is_loaded = true;
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return;
    /* In "ftrail shell", the control file of that name is mounted there. */
    struct statfs system;
    bool is_kernels = fstatfs(fileno(file), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; is_kernels && getline(&line, &size, file) > 0;) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        const char *name = rest + strnlen(rest, strlen(" T "));
        if (address)
            ARRAY_PUSH(symbols->all, (struct kernel_symbol){
                                         address, string_format("%.*s", (int)strcspn(name, "\t\n"), name)});
    }
    fclose(file);
    if (symbols->all.count)
        qsort(symbols->all.items, symbols->all.count, sizeof *symbols->all.items, compare_symbols);
}

char *kernel_symbols_name(struct kernel_symbols *symbols, uint64_t address, bool with_offset)
{
    if ((int64_t)address >= 0)
        return NULL;
    if (!symbols->is_loaded)
        load(symbols);
    const struct kernel_symbol *all = symbols->all.items;
    size_t next = 0;
    for (size_t end = symbols->all.count; next < end;) {
        size_t middle = next + (end - next) / 2;
        if (all[middle].address <= address)
            next = middle + 1;
        else
            end = middle;
    }
    /* A symbol ends where the next one starts. */
    if (!next || next == symbols->all.count)
        return NULL;
    const struct kernel_symbol *symbol = &all[next - 1];
    return with_offset ? string_format("%s+0x%" PRIx64 "/0x%" PRIx64, symbol->name, address - symbol->address,
                                       all[next].address - symbol->address)
                       : string_copy(symbol->name);
}
