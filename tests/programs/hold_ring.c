/* Holds the pool ring that a marker tries first, as a preempted writer would, while a shell command runs. */
#include "program.h"
#include "shm/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int fd = open(argv[1], O_RDWR);
    uint8_t *bytes = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(bytes != MAP_FAILED);
    struct trail trail = {.header = (struct trail_header *)bytes};
    struct buffer_place place =
        trail_settings(&trail, TOP_INSTANCE, trail.header->instances[TOP_INSTANCE].version)->buffer;
    struct stream_cursor *cursor = buffer_cursor(&(struct trace_buffer){.bytes = bytes + place.offset},
                                                 buffer_ready_streams(&place.shape));
    STORE(cursor->holder, (uint64_t)getpid());
    CHECK(system(argv[2]) == 0); // NOLINT(cert-env33-c)
    CHECK(LOAD(cursor->holder) == (uint64_t)getpid() && !LOAD(cursor->commit));
    return 0;
}
