/* Runs the functions of corners.S, and fails if one gives a wrong result. */
#include <stdio.h>

/* The carry, parity, adjust, zero, sign and overflow flags. */
#define ARITHMETIC_FLAGS 0x8d5

long keeps_state(long flags);
void bad_operands(void *unmapped);
int no_room(int way);
int can_fault(const int *pair);

int main(void)
{
    for (long flags = 0; flags <= ARITHMETIC_FLAGS; flags++) {
        long after = flags & ~ARITHMETIC_FLAGS ? flags : keeps_state(flags);
        if (after < 0 || (after & ARITHMETIC_FLAGS) != (flags & ARITHMETIC_FLAGS))
            return printf("flags %#lx became %#lx\n", flags, after);
    }
    bad_operands((void *)16);
    return no_room(0) != 1 || no_room(1) != 1 || no_room(2) != 2 || can_fault((int[]){1, 10}) != 21;
}
