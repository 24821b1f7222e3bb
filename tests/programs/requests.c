/* Of 100 requests, every tenth takes 30 ms, and the others next to nothing. */
#include "program.h"

#include <unistd.h>

TRACED void store(int number)
{
    if (number % 10 == 0)
        usleep(30000);
    WORK();
}

TRACED void handle(int number)
{
    store(number);
    WORK();
}

int main(void)
{
    for (int i = 0; i < 100; i++)
        handle(i);
    return 0;
}
