/* Leaves its calls to one child after another. */
#include "program.h"

#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

LEAF(hot)

int main(void)
{
    for (int child = 0; child < 20; child++) {
        if (fork() == 0) {
            while (clock() < CLOCKS_PER_SEC / 20)
                for (int i = 0; i < 10000; i++)
                    hot();
            return 0;
        }
        wait(NULL);
    }
    return 0;
}
