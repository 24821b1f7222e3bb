/* requests SOCKET: keeps the example server busy until SIGTERM. Prints its requests, and the slowest one's
 * ms. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_over;

static void end(int number)
{
    is_over = number;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
    static const char request[] = "PUT key value\n";
    static const char expected[] = "200 value\n";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[argc - 1]);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return 1;
    signal(SIGTERM, end);
    double slowest = 0;
    long count = 0;
    for (; !is_over; count++) {
        char reply[64] = "";
        double start = now_ms();
        if (write(fd, request, strlen(request)) < 0 || read(fd, reply, sizeof reply - 1) < 0 ||
            strcmp(reply, expected) != 0)
            return 1;
        double time = now_ms() - start;
        slowest = time > slowest ? time : slowest;
    }
    printf("%ld %.3f\n", count, slowest);
    return 0;
}
