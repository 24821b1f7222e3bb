#include "base/parse.h"

#include <ctype.h>
#include <string.h>

/* Each returns the end of the number, or NULL. */
static const char *scan_integer(const char *text, uint64_t *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    for (*value = 0; isdigit((unsigned char)*text); text++)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *text - '0', value))
            return NULL;
    return text;
}

static const char *scan_decimal(const char *text, uint64_t scale, uint64_t *value)
{
    *value = 0;
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        text = scan_integer(text, value);
    if (!text || __builtin_mul_overflow(*value, scale, value))
        return NULL;
    if (*text != '.')
        return text;
    for (text++; isdigit((unsigned char)*text); text++) {
        scale /= 10;
        if (__builtin_add_overflow(*value, scale * (uint64_t)(*text - '0'), value))
            return NULL;
    }
    return text;
}

bool parse_u64(const char *text, uint64_t *value)
{
    const char *end = scan_integer(text, value);
    return end && !*end;
}

bool parse_scaled(const char *text, uint64_t scale, uint64_t *value)
{
    const char *end = scan_decimal(text, scale, value);
    return end && !*end;
}

bool parse_duration(const char *text, uint64_t *ns)
{
    static const struct {
        const char *name;
        uint64_t scale;
    } units[] = {{"ns", 1}, {"us", NS_PER_US}, {"µs", NS_PER_US}, {"ms", NS_PER_MS}, {"s", NS_PER_S}};

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        const char *end = scan_decimal(text, units[i].scale, ns);
        if (end && strcmp(end + strspn(end, " "), units[i].name) == 0)
            return true;
    }
    return false;
}

bool parse_cpu_list(const char *text, cpu_set_t *cpus)
{
    while (*text) {
        uint64_t first = 0;
        text = scan_integer(text, &first);
        uint64_t last = first;
        if (text && *text == '-')
            text = scan_integer(text + 1, &last);
        if (!text || last < first || (*text && *text++ != ','))
            return false;
        for (uint64_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
    }
    return true;
}
