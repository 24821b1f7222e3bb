/* The files that hold the sizes of the rings. shm/live_buffers.c rounds them when they are stored. */
#include "control/files/handlers.h"

#include <string.h>

int read_buffer_size(const struct file_request *request)
{
    const struct settings *settings = request->control->settings;
    if (request->place.cpu != ALL_CPUS)
        return print_number(request, settings_ring_kb(settings, request->place.cpu));
    for (uint32_t cpu = 0; cpu < settings->buffer.shape.cpus; cpu++) {
        if (settings_ring_kb(settings, cpu) != settings->buffer_kb) {
            fputs("X\n", request->out);
            return 0;
        }
    }
    return print_number(request, settings->buffer_kb);
}

int read_total_size(const struct file_request *request)
{
    uint64_t kb = 0;
    for (uint32_t cpu = 0; cpu < request->control->settings->buffer.shape.cpus; cpu++)
        kb += settings_ring_kb(request->control->settings, cpu);
    return print_number(request, kb);
}

int write_buffer_size(const struct file_request *request)
{
    static const char expected[] = "a number of kilobytes above 0";
    struct settings *settings = request->control->settings;
    uint64_t kb;
    if (take_number(request, UINT64_MAX, expected, &kb) < 0 || !kb)
        return refuse_text(request, expected);
    if (request->place.cpu != ALL_CPUS) {
        settings->cpu_buffer_kb[request->place.cpu] = (uint32_t)min_u64(kb, UINT32_MAX);
        return 0;
    }
    settings->buffer_kb = kb;
    memset(settings->cpu_buffer_kb, 0, sizeof settings->cpu_buffer_kb);
    return 0;
}

int read_sub_buffer_size(const struct file_request *request)
{
    return print_number(request, settings_page_bytes(request->control->settings) / KB);
}

/* As in the kernel, the size is rounded up to a power of two, and a change of it clears the trace. */
int write_sub_buffer_size(const struct file_request *request)
{
    static const char expected[] = "a number of kilobytes from 1 to 64";
    struct control *control = request->control;
    uint64_t kb;
    if (take_number(request, SUB_BUFFER_MAX_BYTES / KB, expected, &kb) < 0 || !kb)
        return refuse_text(request, expected);
    uint32_t old = control->settings->page_order;
    for (control->settings->page_order = 0; settings_page_bytes(control->settings) < kb * KB;)
        control->settings->page_order++;
    if (control->settings->page_order != old) {
        control->effects.clears = true;
        control->effects.cleared_cpu = ALL_CPUS;
    }
    return 0;
}
