/* plant_pid TRAIL ROLE PID: gives a process that has nothing to do with the trail a role in it. */
#include "program.h"
#include "shm/layout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    struct trail_header *header =
        mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    CHECK(header != MAP_FAILED);
    uint32_t pid = (uint32_t)strtoul(argv[3], NULL, 10);
    if (strcmp(argv[2], "source") == 0)
        header->instances[TOP_INSTANCE].collectors[COLLECTOR_OF_TRACER].pid = pid;
    else if (strcmp(argv[2], "counter") == 0)
        header->counting_pid = pid;
    else
        header->registry[0] = (struct registered_process){
            .owner = pid,
            .state = strcmp(argv[2], "frozen") == 0 ? PROCESS_FROZEN : PROCESS_HAS_LEFT,
            .is_attached = true};
    return 0;
}
