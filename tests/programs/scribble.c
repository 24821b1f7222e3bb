/*
 * scribble FILE SEED ROUNDS [PAUSE_US]: writes random bytes over the parts of a file that hold data, and
 * fails if that has changed nothing.
 */
#include "program.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MOST_EXTENTS 256

static off_t below(off_t limit)
{
    return (off_t)(random() % limit);
}

int main(int argc, char **argv)
{
    int fd = open(argv[1], O_RDWR);
    CHECK(fd >= 0);
    srandom((unsigned)strtol(argv[2], NULL, 10));
    long changes = 0;
    for (long round = strtol(argv[3], NULL, 10); round > 0; round--) {
        off_t starts[MOST_EXTENTS];
        off_t sizes[MOST_EXTENTS];
        int count = 0;
        for (off_t at = 0; count < MOST_EXTENTS && (at = lseek(fd, at, SEEK_DATA)) >= 0;
             at += sizes[count++]) {
            starts[count] = at;
            sizes[count] = lseek(fd, at, SEEK_HOLE) - at;
        }
        CHECK(count > 0);
        /* Headers and cursors lie at the start of an extent, and matter most. */
        int extent = (int)below(count);
        off_t offset = below(round % 2 && sizes[extent] > 1024 ? 1024 : sizes[extent]);
        unsigned char bytes[64];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (unsigned char)random();
        off_t size = 1 + below(sizeof bytes);
        size = size < sizes[extent] - offset ? size : sizes[extent] - offset;
        unsigned char old[sizeof bytes];
        CHECK(pread(fd, old, (size_t)size, starts[extent] + offset) == size);
        changes += memcmp(old, bytes, (size_t)size) != 0;
        CHECK(pwrite(fd, bytes, (size_t)size, starts[extent] + offset) == size);
        if (argc > 4)
            usleep((useconds_t)strtol(argv[4], NULL, 10));
    }
    CHECK(changes > 0);
    return 0;
}
