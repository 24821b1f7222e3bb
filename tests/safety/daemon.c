/* The command ends at once; its daemon makes the calls later. */
#include "program.h"

#include <unistd.h>

LEAF(in_daemon)

int main(void)
{
    EXPECT_ONCE_AT(in_daemon, 1);
    CHECK(daemon(0, 0) == 0);
    usleep(100000);
    in_daemon();
    return 0;
}
