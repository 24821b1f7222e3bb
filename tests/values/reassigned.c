// The slot of `second` is first filled from the register of `first`, which reaches its own slot only after a
// branch.
volatile long zero, sink;
const void *volatile seen;

__attribute__((noinline)) void wait_a_little(void)
{
    sink = zero;
}

static __attribute__((noinline)) void reassign(char first, char second)
{
    volatile long room[2] = {0};
    sink = room[0] + (unsigned char)second;
    second = (char)zero;
    seen = &second;
    second = first;
    if (zero)
        wait_a_little();
    first = second;
    seen = &first;
    seen = 0;
}

int main(void)
{
    reassign((char)(zero + 1), (char)(zero + 2));
}
