/* http_requests SOCKET COUNT: asks for /page, which must hold "page\n", that many times over one connection.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int get_page(int fd)
{
    static const char request[] = "GET /page HTTP/1.1\r\nHost: localhost\r\n\r\n";
    char reply[1024] = "";
    if (write(fd, request, strlen(request)) < 0)
        return -1;
    for (size_t size = 0; !strstr(reply, "\r\n\r\npage\n");) {
        ssize_t got = read(fd, reply + size, sizeof reply - 1 - size);
        size += (size_t)got;
        if (got <= 0 || strncmp(reply, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0)
            return -1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    int result = connect(fd, (struct sockaddr *)&address, sizeof address);
    for (long left = strtol(argv[2], NULL, 10); left > 0 && result == 0; left--)
        result = get_page(fd);
    return result < 0;
}
