/* Fires everything in shop_events.h, from two source files. It builds as C and as C++. */
#include "shop_events.h"

DEFINE_TRACE(shop_idle);

#ifdef __cplusplus
extern "C"
#endif
    void
    close_shop(void);

static void on_till(void *data, struct till *till, struct point where)
{
    trace_mark(till, "name %s at x=%d y=%d empty=%d", (const char *)data, where.x, where.y, !till);
}

__attribute__((noinline)) static void sell(void)
{
    const struct order tea = {"tea", "hot", 7, IDLE, GIFT | RUSH};
    trace_shop_order(&tea, 1200, NULL);
    trace_printk("queue is %d deep\n", 3);
}

int main(void)
{
    static char name[] = "front";
    static const unsigned char code[] = {0xde, 0xad, 0x01};
    const struct point corner = {3, -4};
    trace_shop_door_open(-1);
    sell();
    trace_shop_weight(0, 1);
    trace_shop_weight(1250.5F, 0.5);
    trace_shop_scan(code, sizeof code);
    trace_shop_idle();
    register_trace_shop_till_open(on_till, name);
    trace_shop_till_open(NULL, corner);
    unregister_trace_shop_till_open(on_till, name);
    tracepoint_synchronize_unregister();
    trace_shop_till_open(NULL, corner);
    close_shop();
    return 0;
}
