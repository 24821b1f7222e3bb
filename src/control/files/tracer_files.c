/* The control files that tracers declare in their descriptors. */
#include "control/files/handlers.h"
#include "control/files/table.h"

#include <string.h>

union file_value {
    uint32_t narrow;
    uint64_t wide;
    uint64_t cpus[BUFFER_MAX_CPUS / 64];
};

static const struct tracer_file *file_of(const struct file_request *request)
{
    return ((const struct declared_file *)request->place.file)->declared;
}

static char *member_of(const struct file_request *request)
{
    return (char *)request->control->settings + file_of(request)->offset;
}

int read_tracer_file(const struct file_request *request)
{
    const struct tracer_file *file = file_of(request);
    union file_value value = {0};
    memcpy(&value, member_of(request), file->size);
    if (file->kind == TRACER_FILE_CPUMASK)
        return print_cpumask(request, value.cpus);
    if (file->kind == TRACER_FILE_CHOICE)
        return print_choice(request, file->name_of, (uint32_t)file->most + 1, value.narrow);
    return print_number(request, file->size == sizeof value.narrow ? value.narrow : value.wide);
}

static int take_value(const struct file_request *request, union file_value *value)
{
    const struct tracer_file *file = file_of(request);
    if (file->kind == TRACER_FILE_CPUMASK)
        return take_cpumask(request, BUFFER_MAX_CPUS, value->cpus);
    if (file->kind == TRACER_FILE_CHOICE)
        return take_choice(request, basename(file->path), file->name_of, (uint32_t)file->most + 1,
                           &value->narrow);
    uint64_t number = 0;
    int result = take_number(request, file->most, file->expected, &number);
    if (file->size == sizeof value->narrow)
        value->narrow = (uint32_t)number;
    else
        value->wide = number;
    return result;
}

int write_tracer_file(const struct file_request *request)
{
    const struct tracer_file *file = file_of(request);
    union file_value value = {0};
    int result = take_value(request, &value);
    if (result < 0)
        return result;
    union file_value before;
    memcpy(&before, member_of(request), file->size);
    memcpy(member_of(request), &value, file->size);
    if (file->check && !(file->depends_on_others && request->control->from_flags))
        result = file->check(request->control->settings, request->error);
    if (result < 0)
        memcpy(member_of(request), &before, file->size);
    return result;
}
