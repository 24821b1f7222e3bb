/*
 * A key-value server with a thread for each connection, traced in all three ways.
 *
 *   cc -O2 -fpatchable-function-entry=5 server.c -o server -pthread $(pkg-config --cflags --libs ftrail)
 *   ./server SOCKET       takes the lines "PUT KEY VALUE", "GET KEY" and "STOP" on a Unix socket
 */
#include "server_events.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define BUCKETS 1024
#define KEYS_PER_BUCKET 4
#define LONG_KEY 16
/* So that a small function still shows in the graph. */
#define STEP static __attribute__((noinline))

struct request {
    enum verb verb;
    char key[64];
    char value[64];
};

static struct request table[BUCKETS][KEYS_PER_BUCKET];
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

STEP void parse_request(const char *line, struct request *request)
{
    char verb[8] = "";
    *request = (struct request){0};
    sscanf(line, "%7s %63s %63s", verb, request->key, request->value);
    if (strcmp(verb, "GET") == 0)
        request->verb = VERB_GET;
    else
        request->verb = strcmp(verb, "PUT") == 0 ? VERB_PUT : VERB_OTHER;
    trace_server_request_parsed(request);
}

STEP struct request *find_bucket(const char *key)
{
    unsigned hash = 0;
    while (*key)
        hash = hash * 31 + (unsigned char)*key++;
    return table[hash % BUCKETS];
}

STEP int carry_out(struct request *request)
{
    int status = 200;
    pthread_mutex_lock(&table_lock);
    /* The key's own place, or a free one, or else the last. */
    struct request *stored = find_bucket(request->key);
    for (int i = 1; i < KEYS_PER_BUCKET && stored->key[0] && strcmp(stored->key, request->key) != 0; i++)
        stored++;
    bool is_there = strcmp(stored->key, request->key) == 0;
    if (request->verb == VERB_PUT) {
        /* A marker: one line, for as long as the question lasts. */
        if (stored->key[0] && !is_there)
            trace_mark(evict, "old %s new %s", stored->key, request->key);
        *stored = *request;
    } else if (is_there) {
        memcpy(request->value, stored->value, sizeof request->value);
    } else {
        status = 404;
    }
    pthread_mutex_unlock(&table_lock);
    return status;
}

STEP void handle_request(int fd, const char *line)
{
    struct request request;
    parse_request(line, &request);
    int status = request.verb == VERB_OTHER ? 400 : carry_out(&request);
    trace_server_reply(request.verb, request.key, status);
    dprintf(fd, "%d %s\n", status, request.value);
}

static void *serve(void *argument)
{
    FILE *connection = argument;
    int fd = fileno(connection);
    for (char line[256]; fgets(line, sizeof line, connection);) {
        if (strcmp(line, "STOP\n") == 0) {
            trace_printk("stopped from fd %d\n", fd);
            exit(0);
        }
        handle_request(fd, line);
    }
    trace_server_close(fd);
    fclose(connection);
    return NULL;
}

/* A callback sees the private struct, and decides what the outside may know of it. */
static void watch_keys(void *limit, const struct request *request)
{
    if (strlen(request->key) > *(const size_t *)limit)
        trace_mark(long_key, "length %zu", strlen(request->key));
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (argc != 2 || strlen(argv[1]) >= sizeof address.sun_path) {
        fputs("usage: server SOCKET\n", stderr);
        return 2;
    }
    static size_t limit = LONG_KEY;
    register_trace_server_request_parsed(watch_keys, &limit);
    signal(SIGPIPE, SIG_IGN);

    memcpy(address.sun_path, argv[1], strlen(argv[1]));
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0) {
        perror(argv[1]);
        return 1;
    }
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        trace_server_accept(fd);
        pthread_t thread;
        FILE *connection = fdopen(fd, "r");
        if (!connection || pthread_create(&thread, NULL, serve, connection) != 0)
            break;
        pthread_detach(thread);
    }
    perror("server");
    return 1;
}
