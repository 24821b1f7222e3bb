/* Tests all of its anonymous memory as Redis does after a crash: overwrites it, reads it back and restores
 * it. */
#include "program.h"

#include <stdint.h>
#include <string.h>
#include <sys/rseq.h>
#include <unistd.h>

#define MOST_REGIONS 256
#define STEP_WORDS 65536

LEAF(afterwards)

TRACED void fill(volatile uint64_t *words, size_t count, uint64_t pattern)
{
    for (size_t i = 0; i < count; i++)
        words[i] = pattern;
}

TRACED size_t count_errors(const volatile uint64_t *words, size_t count, uint64_t pattern)
{
    size_t errors = 0;
    for (size_t i = 0; i < count; i++)
        errors += words[i] != pattern;
    return errors;
}

TRACED void copy(volatile uint64_t *to, const volatile uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

TRACED size_t test(uint64_t *words, size_t count)
{
    const uint64_t patterns[] = {0, UINT64_MAX, UINT64_MAX / 3, (uintptr_t)words};
    uint64_t saved[STEP_WORDS];
    size_t errors = 0;
    copy(saved, words, count);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        fill(words, count, patterns[i]);
        errors += count_errors(words, count, patterns[i]);
    }
    copy(words, saved, count);
    return errors;
}

int main(void)
{
    /* The kernel would kill the thread, traced or not, if it were preempted with its rseq area overwritten.
     */
    uintptr_t spared = (uintptr_t)__builtin_thread_pointer() + __rseq_offset;
    uintptr_t regions[MOST_REGIONS][2];
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[1024]; count + 2 <= MOST_REGIONS && fgets(line, sizeof line, maps);) {
        if (!strstr(line, " rw") || !strstr(line, " 00:00 ") || strstr(line, "[stack]"))
            continue;
        char *dash;
        uintptr_t start = strtoul(line, &dash, 16);
        uintptr_t end = strtoul(dash + 1, NULL, 16);
        if (spared - start < end - start) {
            regions[count][0] = start;
            regions[count++][1] = spared;
            start = spared + sizeof(struct rseq);
        }
        regions[count][0] = start;
        regions[count++][1] = end;
    }
    fclose(maps);

    size_t errors = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t *end = (uint64_t *)regions[i][1];
        for (uint64_t *at = (uint64_t *)regions[i][0]; at < end; at += STEP_WORDS)
            errors += test(at, end - at < STEP_WORDS ? (size_t)(end - at) : STEP_WORDS);
    }
    printf("%zu errors\n", errors);
    afterwards();
    EXPECT_ONCE_AT(afterwards, 1);
    return 0;
}
