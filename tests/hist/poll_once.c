/*
 * poll_once FILE in|pri MILLISECONDS [read]: opens the file, and perhaps reads it. It then prints "waiting",
 * and polls the file. It ends with 0 if that event came, and with 1 if the time ran out.
 */
#include "program.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    struct pollfd file = {open(argv[1], O_RDONLY), strcmp(argv[2], "in") == 0 ? POLLIN : POLLPRI, 0};
    char text[4096];
    CHECK(file.fd >= 0 && (argc == 4 || read(file.fd, text, sizeof text) > 0));
    CHECK(puts("waiting") && !fflush(stdout));
    return poll(&file, 1, (int)strtol(argv[3], NULL, 10)) != 1 || file.revents != file.events;
}
