/* ThinLTO copies drive() into its caller, and so exports step() with a hash of this file in its name. */
#ifndef START
#define START 0
#endif
volatile int position = START;

static __attribute__((noinline)) int step(int distance)
{
    position += distance;
    return position;
}

int drive(int distance);
int drive(int distance)
{
    return step(distance) + 1;
}
