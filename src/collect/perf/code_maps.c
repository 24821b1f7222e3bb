#include "collect/perf/code_maps.h"
#include "base/proc/lists.h"
#include "base/proc/maps.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define ANONYMOUS "//anon"

void code_maps_deinit(struct code_maps *maps)
{
    for (size_t i = 0; i < maps->files.count; i++)
        free(maps->files.items[i].path);
    for (size_t i = 0; i < maps->processes.count; i++)
        free(maps->processes.items[i].mappings.items);
    free(maps->files.items);
    free(maps->processes.items);
    id_map_deinit(&maps->places);
}

static struct mapped_process *find_process(const struct code_maps *maps, uint32_t pid)
{
    const struct id_map_cell *place = id_map_find(&maps->places, pid);
    return place ? &maps->processes.items[place->value] : NULL;
}

struct mapped_process *code_maps_process(struct code_maps *maps, uint32_t pid)
{
    struct mapped_process *known = find_process(maps, pid);
    if (known)
        return known;
    id_map_add(&maps->places, pid, (uint32_t)maps->processes.count);
    ARRAY_PUSH(maps->processes, (struct mapped_process){.pid = pid, .threads = 1});
    return &maps->processes.items[maps->processes.count - 1];
}

void code_maps_forget(struct code_maps *maps, uint32_t pid)
{
    struct mapped_process *process = find_process(maps, pid);
    if (!process)
        return;
    free(process->mappings.items);
    *process = maps->processes.items[--maps->processes.count];
    id_map_find(&maps->places, process->pid)->value = (uint32_t)(process - maps->processes.items);
    id_map_remove(&maps->places, pid);
}

static uint32_t number_file(struct code_maps *maps, const char *path, uint64_t inode)
{
    for (uint32_t i = 0; i < maps->files.count; i++)
        if (maps->files.items[i].inode == inode && strcmp(maps->files.items[i].path, path) == 0)
            return i;
    ARRAY_PUSH(maps->files, (struct code_file){string_copy(path), inode, 0, 0});
    return (uint32_t)maps->files.count - 1;
}

static void add_mapping(struct code_maps *maps, const struct sample *sample)
{
    struct code_mapping added = {sample->address, sample->size, sample->offset,
                                 number_file(maps, sample->path, sample->inode)};
    struct mapped_process *process = code_maps_process(maps, sample->pid);
    /*
     * Drops the mappings that the new one covers, since a JIT compiler protects the same pages again and
     * again.
     */
    size_t kept = 0;
    for (size_t i = 0; i < process->mappings.count; i++) {
        struct code_mapping old = process->mappings.items[i];
        if (old.start < added.start || old.start + old.size > added.start + added.size)
            process->mappings.items[kept++] = old;
    }
    process->mappings.count = kept;
    ARRAY_PUSH(process->mappings, added);
}

static void add_child(struct code_maps *maps, const struct sample *sample)
{
    code_maps_forget(maps, sample->pid);
    struct mapped_process *child = code_maps_process(maps, sample->pid);
    const struct mapped_process *parent = find_process(maps, sample->parent);
    child->started_ns = sample->ns;
    for (size_t i = 0; parent && i < parent->mappings.count; i++)
        ARRAY_PUSH(child->mappings, parent->mappings.items[i]);
}

void code_maps_take(struct code_maps *maps, const struct sample *sample)
{
    if (sample->kind == SAMPLE_MAPPING) {
        add_mapping(maps, sample);
    } else if (sample->kind == SAMPLE_EXEC) {
        code_maps_forget(maps, sample->pid);
        code_maps_process(maps, sample->pid)->started_ns = sample->ns;
    } else if (sample->kind == SAMPLE_START && sample->pid == sample->tid) {
        add_child(maps, sample);
    } else if (sample->kind == SAMPLE_START) {
        code_maps_process(maps, sample->pid)->threads++;
    }
}

void code_maps_read_process(struct code_maps *maps, uint32_t pid, const pid_t *threads, size_t count)
{
    code_maps_process(maps, pid)->threads = (uint32_t)count;
    /* It reads a thread's maps, because those of the process are empty once its main thread has ended. */
    AUTO_PROC_CLOSE struct proc_file file = PROC_OPEN("%d/maps", count ? *threads : (pid_t)pid);
    char line[PROC_MAPS_PREFIX_BYTES + PATH_MAX];
    for (struct proc_mapping mapping; proc_next_mapping(&file, sizeof line, line, &mapping);)
        if (mapping.is_executable)
            add_mapping(maps, &(struct sample){.pid = pid,
                                               .address = mapping.start,
                                               .size = mapping.end - mapping.start,
                                               .offset = mapping.offset,
                                               .inode = mapping.inode,
                                               .path = (char *)(*mapping.name ? mapping.name : ANONYMOUS)});
}

struct code_file *code_maps_find(const struct code_maps *maps, uint32_t pid, uint64_t address,
                                 uint64_t *offset)
{
    const struct mapped_process *process = find_process(maps, pid);
    for (size_t i = process ? process->mappings.count : 0; i-- > 0;) {
        const struct code_mapping *mapping = &process->mappings.items[i];
        if (address - mapping->start < mapping->size) {
            *offset = address - mapping->start + mapping->offset;
            return &maps->files.items[mapping->file];
        }
    }
    return NULL;
}

bool code_file_is_generated(const struct code_file *file)
{
    struct span path = span_of(file->path);
    return span_is(path, ANONYMOUS) || span_starts_with(path, "[anon:") || span_starts_with(path, "/memfd:");
}

bool code_file_is_patch_area(const struct code_file *file)
{
    return strcmp(file->path, "/dev/zero") == 0;
}
