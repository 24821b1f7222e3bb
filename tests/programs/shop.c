/* A small call tree with known counts and times. Exits with the status in argv[1]. */
#include "program.h"

#include <unistd.h>

LEAF(tokenize)
LEAF(store)
LEAF(never_called)

TRACED void parse(void)
{
    tokenize();
    tokenize();
    WORK();
}

TRACED void nap(void)
{
    usleep(20000);
    WORK();
}

TRACED void handle_request(int slow)
{
    parse();
    if (slow)
        nap();
    store();
    WORK();
}

int main(int argc, char **argv)
{
    handle_request(0);
    handle_request(1);
    store();
    puts("sold");
    return argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
}
