/* A library without patch sites. */
void engine_spin(void)
{
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("");
}
