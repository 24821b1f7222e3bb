/* Strings that have a length and no NUL, and strings that no function reads. */
#include <stdio.h>
#include <string.h>

#define KEPT __attribute__((noinline))

volatile long sink;
const char *volatile seen;

KEPT void take_key(const char *key, int key_len)
{
    seen = key + key_len;
}

KEPT void take_word(const char *word, size_t len)
{
    seen = word + len;
}

KEPT void repeat(const char *text, int count)
{
    seen = text + count;
}

KEPT void shorten(const char *path, long length)
{
    seen = path + length;
}

KEPT const char *choose(const char *first, const char *second)
{
    return sink++ % 2 ? second : first;
}

int main(int count, char **words)
{
    char *letters = words[count - 1];
    take_key(letters, 2 * count - 2);
    take_key(letters, 1 - count);
    take_key(NULL, count - 2);
    take_word(letters, count + 1);
    repeat(letters, count);
    shorten(letters, count);
    seen = choose("literal", letters);
    seen = choose(NULL, letters);
    seen = choose(NULL, "other");
    fwrite(letters, count, count, stdout);
    sink = strncmp(letters, "abX", count) == 0;
    sink = (long)strnlen(letters, -count);
}
