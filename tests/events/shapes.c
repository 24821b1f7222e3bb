/* Markers of each shape, with strings of each length. It prints what their records should say. */
#include <ftrail.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MARK(name, ...)                                                                                      \
    do {                                                                                                     \
        trace_mark(name, __VA_ARGS__);                                                                       \
        printf(#name ": " __VA_ARGS__);                                                                      \
        putchar('\n');                                                                                       \
    } while (0)

static void mark_all(const char *text, int number)
{
    long wide = number * -10000000000L;
    MARK(one, "[%s]", text);
    MARK(two, "%d [%s]", -number, text);
    MARK(three, "[%s] %ld %d", text, wide, -number);
    MARK(four, "%d %ld [%s] %hd", -number, wide, text, (short)-number);
    MARK(five, "%d %d %ld [%s] %g", number, -number, wide, text, number / 4.0);
    MARK(pair, "[%s] %d [%s]", text, -number, text);
    MARK(cut, "[%.*s] %*d", number >> 1, text, 6, number);
    MARK(numbers, "%d %ld %d", -number, wide, -number);
}

int main(void)
{
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, page, PROT_NONE);
    for (int length = 0; length < 140; length++) {
        for (size_t i = 0; i < page; i++)
            memory[i] = (char)('a' + i % 26);
        memory[length] = memory[page - 1] = '\0';
        mark_all(memory, length);
        mark_all(memory + page - 1 - length, length);
    }
    return 0;
}
