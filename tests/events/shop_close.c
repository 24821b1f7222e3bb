#include "shop_events.h"

#ifdef __cplusplus
extern "C"
#endif
    void
    close_shop(void);

void close_shop(void)
{
    const struct order toast = {"toast", NULL, 8, BUSY, 8 | GIFT};
    trace_shop_order(&toast, -300, NULL);
    trace_shop_tick();
    trace_mark(retry, "fd %d path %s", 5, "/etc/passwd");
    trace_mark(mixed, "%c %5.2f%% size=%#zx %.3s %.*s|%-4ld| %p", 'x', 1.5F, sizeof(int), "abcdef", 2, "xyz",
               -9L, (void *)16);
    trace_mark(plain, "no fields");
    trace_puts("closing");
    trace_shop_door_close(2);
}
