/* `turns` is quick until the file "slow" exists, and slow from then on. It ends when the file "end" exists.
 */
#include "program.h"

#include <unistd.h>

LEAF(quick)

TRACED void turns(int is_slow)
{
    if (is_slow)
        usleep(10);
    WORK();
}

TRACED void request(int is_slow)
{
    for (int i = 0; i < 50; i++) {
        quick();
        turns(is_slow);
    }
    usleep(100);
    WORK();
}

int main(void)
{
    long requests = 0;
    for (; access("end", F_OK) != 0; requests++)
        request(access("slow", F_OK) == 0);
    EXPECT_CALLS(request, requests);
    EXPECT_CALLS(quick, 50 * requests);
    EXPECT_CALLS(turns, 50 * requests);
    return 0;
}
