/* Passes values of each kind to USDT probes, and prints each event as `report` should. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>

#define NOT_INLINED __attribute__((noinline))
/* Keeps the compiler from knowing a value. */
#define HIDDEN(value)                                                                                        \
    ({                                                                                                       \
        volatile __typeof__(value) copy = (value);                                                           \
        copy;                                                                                                \
    })

struct order {
    char grade;
    short count;
    long cents;
    double weight;
};

int shared_total = -70;
struct order last_order = {'a', -3, 1L << 40, 2.5};
static unsigned short table[8];
static __thread long depth;
static __thread int depths[4];

NOT_INLINED void widths(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g,
                        uint64_t h)
{
    STAP_PROBE8(shop, widths, a, b, c, d, e, f, g, h);
    printf("widths: arg1=%d arg2=%u arg3=%d arg4=%u arg5=%d arg6=%u arg7=%" PRId64 " arg8=%" PRIu64 "\n", a,
           b, c, d, e, f, g, h);
}

NOT_INLINED void constants(void)
{
    STAP_PROBE5(shop, constants, -5, 4000000000U, INT64_MIN, (uint8_t)200, UINT64_MAX);
    puts("constants: arg1=-5 arg2=4000000000 arg3=-9223372036854775808 arg4=200 arg5=18446744073709551615");
    STAP_PROBE(shop, nothing);
    puts("nothing: ");
}

NOT_INLINED void members(const struct order *orders, long index)
{
    STAP_PROBE4(shop, members, orders->grade, orders[index].count, orders[1].cents,
                ((const int *)orders)[index]);
    printf("members: arg1=%d arg2=%d arg3=%ld arg4=%d\n", orders->grade, orders[index].count, orders[1].cents,
           ((const int *)orders)[index]);
}

NOT_INLINED void globals(long index)
{
    STAP_PROBE4(shop, globals, shared_total, last_order.cents, table[3], table[index]);
    printf("globals: arg1=%d arg2=%ld arg3=%u arg4=%u\n", shared_total, last_order.cents, table[3],
           table[index]);
    STAP_PROBE3(shop, thread_locals, depth, depths[2], depths[index]);
    printf("thread_locals: arg1=%ld arg2=%d arg3=%d\n", depth, depths[2], depths[index]);
}

NOT_INLINED void reals(float small, double large, const struct order *order)
{
    STAP_PROBE4(shop, reals, small, large, order->weight, small * large);
    printf("reals: arg1=%.9g arg2=%.17g arg3=%.17g arg4=%.17g\n", small, large, order->weight, small * large);
}

NOT_INLINED void twelve(int n)
{
    STAP_PROBE12(shop, twelve, n, 2, n + 2, 4, n + 4, 6, n + 6, 8, n + 8, 10, n + 10, 12);
    printf("twelve:");
    for (int i = 0; i < 12; i++)
        printf(" arg%d=%d", i + 1, i % 2 ? i + 1 : n + i);
    puts("");
}

/* The sites of one probe differ in their operands, sizes and signs. */
NOT_INLINED void several(uint32_t large, int8_t small, bool flag)
{
    STAP_PROBE2(shop, several, large, flag);
    STAP_PROBE2(shop, several, small, -1);
    STAP_PROBE2(shop, several, -7, small);
    printf("several: arg1=%u arg2=%d\nseveral: arg1=%d arg2=-1\nseveral: arg1=-7 arg2=%d\n", large, flag,
           small, small);
}

NOT_INLINED void tiny(const char *text)
{
    STAP_PROBE1(shop, tiny, text);
}

NOT_INLINED int loops(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++) {
        STAP_PROBE2(shop, loop, i, sum);
        sum += i * i;
    }
    return sum;
}

int main(void)
{
    widths(HIDDEN(-1), HIDDEN(255), HIDDEN(-2), HIDDEN(65535), HIDDEN(-3), HIDDEN(UINT32_MAX),
           HIDDEN(INT64_MIN), HIDDEN(UINT64_MAX));
    constants();
    struct order *orders = calloc(2, sizeof *orders);
    orders[0] = (struct order){-9, 5, 6, 0.1};
    orders[1] = (struct order){2, -300, -(1L << 50), 1e300};
    members(orders, HIDDEN(1));
    table[3] = HIDDEN(60000);
    table[1] = HIDDEN(11);
    depth = HIDDEN(-12345678901L);
    depths[2] = HIDDEN(-22);
    depths[1] = HIDDEN(33);
    globals(HIDDEN(1));
    reals(HIDDEN(1.1F), HIDDEN(-2.2), &orders[1]);
    twelve(HIDDEN(101));
    several(HIDDEN(UINT32_MAX), HIDDEN(-128), HIDDEN(true));
    const char *text = "teapot";
    tiny(text);
    printf("tiny: arg1=%" PRIuPTR "\n", (uintptr_t)text);
    int sum = loops(HIDDEN(3));
    puts("loop: arg1=0 arg2=0\nloop: arg1=1 arg2=0\nloop: arg1=2 arg2=1");
    free(orders);
    return sum != 5;
}
