/* The files that hold one choice, one number or one mask. */
#include "base/parse.h"
#include "base/text.h"
#include "control/files/handlers.h"
#include "control/files/table.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

int take_choice(const struct file_request *request, const char *noun, choice_namer *name_of, uint32_t count,
                uint32_t *choice)
{
    char names[256] = "";
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(request->word, name_of(i)) == 0) {
            *choice = i;
            return 0;
        }
        text_append(names, sizeof names, ", ", name_of(i));
    }
    return FAIL(request->error, EINVAL, "unknown %s '%.100s'; choose one of %s", noun, request->word, names);
}

static const char *listed_tracer_name(uint32_t index)
{
    return tracers[index]->name;
}

/* Whether this machine allows the tracer. Any settings that conflict with it are the user's to change. */
static bool is_available(const struct tracer *tracer, const struct settings *current)
{
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    control_defaults(settings);
    settings->tracer = tracer->traits;
    settings->options |= current->options & OPTION_KERNEL_ALL_TASKS;
    return control_check(settings, &(struct error){0}) == 0;
}

/* The newest comes first, as in the kernel. */
int read_available_tracers(const struct file_request *request)
{
    for (uint32_t index = TRACER_COUNT; index-- > 0;)
        if (is_available(tracers[index], request->control->settings))
            fprintf(request->out, "%s%c", tracers[index]->name, index ? ' ' : '\n');
    return 0;
}

int read_tracer(const struct file_request *request)
{
    fprintf(request->out, "%s\n", tracer_of(request->control->settings)->name);
    return 0;
}

int write_tracer(const struct file_request *request)
{
    uint32_t index;
    int result = take_choice(request, "tracer", listed_tracer_name, TRACER_COUNT, &index);
    return result < 0 ? result : control_set_tracer(request->control, tracers[index], request->error);
}

int print_choice(const struct file_request *request, choice_namer *name_of, uint32_t count, uint32_t chosen)
{
    for (uint32_t i = 0; i < count; i++)
        fprintf(request->out, i == chosen ? "[%s]%c" : "%s%c", name_of(i), i + 1 < count ? ' ' : '\n');
    return 0;
}

int read_clock(const struct file_request *request)
{
    return print_choice(request, trace_clock_name, TRACE_CLOCK_COUNT, request->control->settings->clock);
}

int write_clock(const struct file_request *request)
{
    return take_choice(request, "clock", trace_clock_name, TRACE_CLOCK_COUNT,
                       &request->control->settings->clock);
}

int refuse_text(const struct file_request *request, const char *expected)
{
    struct span text = request->text;
    text.length -= text.length && text.start[text.length - 1] == '\n';
    const char *name = strrchr(request->place.file->path, '/');
    return FAIL(request->error, EINVAL, "%s takes %s, not '%.*s'",
                name && name[1] != '<' ? name + 1 : request->place.file->path, expected,
                (int)min_u64(text.length, 100), text.start);
}

int take_number(const struct file_request *request, uint64_t most, const char *expected, uint64_t *number)
{
    const char *after = request->text.start + strspn(request->text.start, "0123456789");
    bool is_bare = !*after || strcmp(after, "\n") == 0 || strcmp(after, "\r\n") == 0;
    return (is_bare || request->control->from_flags) && parse_u64(request->word, number) && *number <= most
               ? 0
               : refuse_text(request, expected);
}

int print_number(const struct file_request *request, uint64_t number)
{
    fprintf(request->out, "%" PRIu64 "\n", number);
    return 0;
}

int read_on(const struct file_request *request)
{
    await_triggers(request);
    return print_number(request, LOAD(request->control->instance->head->on) != 0);
}

int write_on(const struct file_request *request)
{
    uint64_t on;
    int result = take_number(request, UINT64_MAX, "0 or 1", &on);
    if (result == 0) {
        request->control->effects.switches = true;
        request->control->effects.on = on != 0;
    }
    return result;
}

int read_number_setting(const struct file_request *request)
{
    const struct setting_file *file = (const struct setting_file *)request->place.file;
    const void *member = (const char *)request->control->settings + file->offset;
    return print_number(request, file->size == sizeof(uint32_t) ? *(const uint32_t *)member
                                                                : *(const uint64_t *)member);
}

int write_number_setting(const struct file_request *request)
{
    const struct setting_file *file = (const struct setting_file *)request->place.file;
    void *member = (char *)request->control->settings + file->offset;
    uint64_t number;
    int result = take_number(request, file->most, file->expected, &number);
    if (result < 0)
        return result;
    if (file->size == sizeof(uint32_t))
        *(uint32_t *)member = (uint32_t)number;
    else
        *(uint64_t *)member = number;
    return 0;
}

int read_thresh(const struct file_request *request)
{
    return print_number(request, (request->control->settings->thresh_ns + NS_PER_US - 1) / NS_PER_US);
}

int write_thresh(const struct file_request *request)
{
    const uint64_t most_ns = UINT64_MAX >> 8;
    uint64_t ns;
    if (!request->control->from_flags) {
        if (take_number(request, most_ns / NS_PER_US, "a whole number of microseconds", &ns) < 0)
            return -EINVAL;
        ns *= NS_PER_US;
    } else if ((!parse_scaled(request->word, NS_PER_US, &ns) && !parse_duration(request->word, &ns)) ||
               ns > most_ns) {
        return refuse_text(request, "microseconds, or a time with its unit such as 5ms");
    }
    request->control->settings->thresh_ns = ns;
    return 0;
}

int read_budget(const struct file_request *request)
{
    fprintf(request->out, "%g\n", request->control->settings->budget * 100.0 / BUDGET_PARTS);
    return 0;
}

int write_budget(const struct file_request *request)
{
    const uint64_t fine = 1000000;
    size_t length = strlen(request->word);
    AUTO_FREE char *number =
        string_format("%.*s", (int)(length - (length && request->word[length - 1] == '%')), request->word);
    uint64_t scaled;
    if (!parse_scaled(number, fine, &scaled) || scaled > 1000 * fine || (scaled && scaled < fine / 10))
        return refuse_text(request, "a percentage from 0.1 to 1000, or 0 for no limit");
    request->control->settings->budget = (uint32_t)(scaled * BUDGET_PARTS / 100 / fine);
    return 0;
}

static uint32_t cpus_of(const struct control *control)
{
    return control->instance ? control->instance->buffer.place.shape.cpus : live_count_cpus();
}

int print_cpumask(const struct file_request *request, const uint64_t mask[BUFFER_MAX_CPUS / 64])
{
    for (uint32_t digit = (cpus_of(request->control) + 3) / 4; digit-- > 0;)
        fprintf(request->out, "%x%s", (unsigned)(mask[digit / 16] >> digit % 16 * 4 & 0xf),
                digit && digit % 8 == 0 ? "," : "");
    fputc('\n', request->out);
    return 0;
}

/* Each comma ends a group of 32 bits. */
int take_cpumask(const struct file_request *request, uint32_t limit, uint64_t mask[BUFFER_MAX_CPUS / 64])
{
    memset(mask, 0, BUFFER_MAX_CPUS / 8);
    if (!*request->word || request->word[strspn(request->word, "0123456789abcdefABCDEF,")])
        return refuse_text(request, "a mask of CPUs in hexadecimal");
    uint64_t cpu = 0;
    for (size_t at = strlen(request->word); at-- > 0;) {
        for (unsigned bit = 0; bit < 4 && request->word[at] != ','; bit++, cpu++) {
            bool is_set = digit_value(request->word[at]) >> bit & 1;
            if (is_set && cpu >= limit)
                return FAIL(request->error, EOVERFLOW,
                            "the mask '%.100s' names CPU %" PRIu64 ", but the last is %u", request->word, cpu,
                            cpus_of(request->control) - 1);
            if (is_set)
                mask[cpu / 64] |= UINT64_C(1) << cpu % 64;
        }
        cpu = request->word[at] == ',' ? round_up(cpu, 32) : cpu;
    }
    return 0;
}

static void complement(const struct control *control, uint64_t mask[BUFFER_MAX_CPUS / 64])
{
    for (uint32_t cpu = 0, cpus = cpus_of(control); cpu < cpus; cpu++)
        mask[cpu / 64] ^= UINT64_C(1) << cpu % 64;
}

int read_cpumask(const struct file_request *request)
{
    uint64_t mask[BUFFER_MAX_CPUS / 64];
    complement(request->control, memcpy(mask, request->control->instance->head->excluded_cpus, sizeof mask));
    return print_cpumask(request, mask);
}

int write_cpumask(const struct file_request *request)
{
    struct effects *effects = &request->control->effects;
    uint64_t mask[BUFFER_MAX_CPUS / 64];
    int result = take_cpumask(request, cpus_of(request->control), mask);
    if (result == 0) {
        complement(request->control, memcpy(effects->excluded_cpus, mask, sizeof mask));
        effects->masks_cpus = true;
    }
    return result;
}
