/* Ten requests, each of which works for 1 ms, waits its turn for 5 ms, and then works for 20 ms. */
#include "switcher.h"

#include <sys/prctl.h>
#include <unistd.h>

static struct place scheduler;
static struct place worker;

LEAF(parse)
LEAF(reply)

TRACED void yield(void)
{
    switch_places(&worker, &scheduler);
    WORK();
}

TRACED void handle(void)
{
    parse();
    usleep(1000);
    yield();
    usleep(20000);
    reply();
    WORK();
}

TRACED void body(struct place *self)
{
    (void)self;
    for (int i = 0; i < 10; i++)
        handle();
    exit(0);
}

TRACED void resume(void)
{
    switch_places(&scheduler, &worker);
    WORK();
}

TRACED void idle(void)
{
    usleep(5000);
    WORK();
}

int main(void)
{
    CHECK(!getenv("CONFINE") || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    prepare(&worker, malloc(65536), 65536, body);
    for (;; idle())
        resume();
}
