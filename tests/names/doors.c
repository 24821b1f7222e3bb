/* Two functions with the same code, for a linker to fold, and one with an alias of each kind. */
#include "program.h"

volatile int moves;

__attribute__((noinline)) void open_door(int times)
{
    moves += times;
    moves++;
}

__attribute__((noinline)) void shut_door(int times)
{
    moves += times;
    moves++;
}

TRACED void knock(void)
{
    moves--;
}
void __libc_knock(void) __attribute__((alias("knock")));

int main(void)
{
    open_door(1);
    for (int i = 0; i < 9; i++)
        shut_door(2);
    knock();
    return 0;
}
