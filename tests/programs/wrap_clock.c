/* Scribbles on a live trail's counter clock, so that its next value is 0. */
#include "program.h"
#include "shm/layout.h"

#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    uint64_t last = UINT64_MAX;
    off_t place = offsetof(struct trail_header, instances[TOP_INSTANCE].counter_clock);
    CHECK(pwrite(open(argv[1], O_WRONLY), &last, sizeof last, place) == sizeof last);
    return 0;
}
