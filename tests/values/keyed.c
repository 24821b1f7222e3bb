/* Calls whose durations depend on their arguments. */
#include "program.h"

#include <stdlib.h>
#include <unistd.h>

enum kind {
    GET,
    PUT
};

struct request {
    int id;
    enum kind kind;
};

TRACED int handle(const struct request *request, int id, const char *path)
{
    if (request->kind == PUT)
        usleep(id == 20 ? 300000 : 2000);
    return path[1] == 'x' ? -2 : 0;
}

/* Every call but the outermost is nested in others of both parities. */
TRACED int descend(int parity, int levels) // NOLINT(misc-no-recursion)
{
    return levels ? descend(!parity, levels - 1) + descend(parity, levels - 1) : 1;
}

TRACED int tick(int serial)
{
    return serial & 1;
}

TRACED int late(int serial)
{
    return serial + 1;
}

int main(int argc, char **argv)
{
    /* A literal would never be marked as stale. */
    static char odd_path[] = "/x\033,\"y";
    for (int id = 0; id < 30; id++)
        handle(&(struct request){id, id % 10 ? GET : PUT}, id, id == 20 ? odd_path : "/");
    descend(0, 6);
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i; i--)
        tick((int)i);
    if (argc > 1)
        late(7);
    return 0;
}
