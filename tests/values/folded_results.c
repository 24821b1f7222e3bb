/* Compiled twice, it gives two pairs of functions with the same code, which return different types. */
#ifdef FIRST
#define RESULT int
#define GET get_signed
#define USE use_signed
volatile int source = -7;
#else
#define RESULT unsigned
#define GET get_unsigned
#define USE use_unsigned
extern volatile int source;
#endif

int use_unsigned(void);

__attribute__((noinline)) RESULT GET(void)
{
    return (RESULT)source;
}

static __attribute__((noinline)) RESULT look(void)
{
    return (RESULT)source - 1;
}

int USE(void)
{
    RESULT first = GET();
    return first > look();
}

#ifdef FIRST
__attribute__((noinline)) int alone(void)
{
    return source | 1;
}

int main(void)
{
    int result = use_unsigned();
    return result + alone() + 6;
}
#endif
