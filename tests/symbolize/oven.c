/* The tests find each line by the word in its comment. */
#include <stdlib.h>

#ifndef STEP
#define STEP 1
#endif
#define KEPT __attribute__((noinline))

volatile int heat;
void *volatile tray;

KEPT static void warm(void) /* WARM */
{
    heat += STEP;
}

static void preheat(void) __attribute__((alias("warm"), used));

KEPT static void take_tray(void) /* TAKE_TRAY */
{
    tray = malloc(4242); /* MALLOC */
    heat++;
}

KEPT static void bake(const char *wish) /* BAKE */
{
    warm();      /* FIRST_CALL */
    warm();      /* SECOND_CALL */
    take_tray(); /* THIRD_CALL */
    if (wish)
        *(volatile int *)(size_t)heat = 0; /* FAULT */
    heat++;
}

int main(int argc, char **argv) /* MAIN */
{
    bake(argv[argc > 0]); /* CALL_OF_BAKE */
    return heat == 0;
}
