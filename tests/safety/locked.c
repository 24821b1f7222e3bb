/* A real-time program locks itself, within an ordinary user's limit. */
#include "program.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

LEAF(leaf)

int main(void)
{
    static char buffer[1 << 20] __attribute__((aligned(4096)));
    SKIP_UNLESS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    CHECK(geteuid() != 0 || setuid(65534) == 0);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    /* The kernel refuses to drop locked pages. */
    CHECK(madvise(buffer, sizeof buffer, MADV_DONTNEED) < 0);
    leaf();
    EXPECT_ONCE_AT(leaf, 1);
    return 0;
}
