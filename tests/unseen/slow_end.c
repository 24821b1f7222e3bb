/* Says that it is ready, waits for the file "go", and then ends slowly or becomes another program. */
#include "program.h"

#include <sys/mman.h>
#include <unistd.h>

#define BYTES (256 << 20)

int main(int argc, char **argv)
{
    /* The kernel takes a while to free these pages, and the process is no zombie until then. */
    if (argc == 1) {
        char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(pages, BYTES, MADV_NOHUGEPAGE);
        for (size_t at = 0; at < BYTES; at += 4096)
            pages[at] = 1;
    }
    dprintf(1, "ready %d\n", getpid());
    while (access("go", F_OK) < 0)
        usleep(200);
    return argc == 1 ? 0 : execvp(argv[1], argv + 1);
}
