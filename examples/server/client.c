/*
 * client SOCKET         sends its standard input to the server, prints the replies, and fails
 *                       unless each is a 200
 * client SOCKET COUNT   makes that many pairs of requests (0: until it is ended), and fails on a wrong reply
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LINE_BYTES 256

static char *ask(FILE *server, const char *request, char reply[LINE_BYTES])
{
    return send(fileno(server), request, strlen(request), MSG_NOSIGNAL) < 0
               ? NULL
               : fgets(reply, LINE_BYTES, server);
}

static int load(FILE *server, long count)
{
    char get[LINE_BYTES];
    snprintf(get, sizeof get, "GET key%d\n", getpid());
    for (long turn = 0; turn < count || !count; turn++) {
        char put[LINE_BYTES];
        char expected[LINE_BYTES];
        char reply[LINE_BYTES];
        snprintf(put, sizeof put, "PUT key%d %ld\n", getpid(), turn);
        snprintf(expected, sizeof expected, "200 %ld\n", turn);
        if (!ask(server, put, reply) || strcmp(reply, expected) != 0 || !ask(server, get, reply) ||
            strcmp(reply, expected) != 0) {
            fprintf(stderr, "request %ld failed\n", turn);
            return 1;
        }
    }
    return 0;
}

static int converse(FILE *server)
{
    int status = 0;
    for (char line[LINE_BYTES], reply[LINE_BYTES]; fgets(line, sizeof line, stdin);) {
        if (!ask(server, line, reply)) {
            /* The server ends without a reply to that. */
            if (strcmp(line, "STOP\n") == 0)
                break;
            fprintf(stderr, "no reply to %s", line);
            return 1;
        }
        fputs(reply, stdout);
        status |= strncmp(reply, "200 ", strlen("200 ")) != 0;
    }
    return status;
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (argc < 2 || strlen(argv[1]) >= sizeof address.sun_path) {
        fputs("usage: client SOCKET [COUNT]\n", stderr);
        return 2;
    }
    memcpy(address.sun_path, argv[1], strlen(argv[1]));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    FILE *server = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fdopen(fd, "r") : NULL;
    if (!server) {
        perror(argv[1]);
        return 1;
    }
    return argc > 2 ? load(server, strtol(argv[2], NULL, 10)) : converse(server);
}
