/* It builds as it is. With -DWRONG=N, it must not. */
#ifndef WRONG
#define WRONG 0
#endif
#if WRONG != 1
#define TRACE_SYSTEM misuse
#endif
#include <ftrail.h>

#if WRONG == 2
#define PRINT TP_printk("%s", __entry->number)
#elif WRONG == 3
#define PRINT TP_printk("%d", __entry->missing)
#elif WRONG == 4
#define PRINT TP_printk("%d %d", __entry->number)
#elif WRONG == 5
#define PRINT TP_printk("none", __entry->number)
#else
#define PRINT TP_printk("%d", __entry->number)
#endif

TRACE_EVENT(misuse_event, TP_PROTO(int number), TP_ARGS(number), TP_STRUCT__entry(__field(int, number)),
            TP_fast_assign(__entry->number = number;), PRINT);

#if WRONG == 6
static void probe(void *data, long number)
#elif WRONG == 7
static void probe(int data, int number)
#else
static void probe(void *data, int number)
#endif
{
    (void)data, (void)number;
}

int main(void)
{
#if WRONG == 8
    trace_mark(wrong, "path %s", 5);
#endif
    trace_printk("fine\n");
    trace_misuse_event(1);
    tracing_off();
    return register_trace_misuse_event(probe, NULL) == 0;
}
