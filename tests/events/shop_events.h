/* One of each kind of tracepoint, event and field. It builds as C and as C++. */
#pragma once

#undef TRACE_SYSTEM
#define TRACE_SYSTEM shop
#include <ftrail.h>

#include <inttypes.h>

#define TAG_BYTES 8
#define CENTS 100
#define GIFT 1
#define RUSH 4

enum state {
    IDLE = -1,
    BUSY = 1
};

struct order {
    const char *item;
    const char *note;
    uint64_t id;
    enum state state;
    unsigned flags;
};

struct till;
struct point {
    int x;
    int y;
};

// clang-format off
DECLARE_TRACE(shop_till_open, TP_PROTO(struct till *till, struct point where), TP_ARGS(till, where));
DECLARE_TRACE(shop_idle, TP_PROTO(void), TP_ARGS());

TRACE_DEFINE_ENUM(IDLE);
TRACE_DEFINE_ENUM(BUSY);

TRACE_EVENT(shop_order,
    TP_PROTO(const struct order *order, long cents, void *unused),
    TP_ARGS(order, cents, unused),
    TP_STRUCT__entry(
        __field(uint64_t, id)
        __string(item, order->item)
        __array(char, tag, TAG_BYTES)
        __field(long, cents)
        __field(bool, paid)
        __field(enum state, state)
        __field(unsigned, flags)
        __string(note, order->note)
    ),
    TP_fast_assign(
        int low = 1, high = 2;
        __entry->id = order->id;
        __assign_str(item);
        __assign_str(note, order->note);
        memcpy(__entry->tag, "web", 4);
        __entry->cents = cents;
        __entry->paid = low < high;
        __entry->state = order->state;
        __entry->flags = order->flags;
    ),
    TP_printk("id=%" PRIu64 " item=\"%s\" tag=%s price=%ld note=%s %s state=%s flags=%s", __entry->id,
              __get_str(item), __entry->tag, __entry->cents / CENTS, __get_str(note),
              __entry->paid ? "paid" : "__entry",
              __print_symbolic(__entry->state, {IDLE, "idle"}, {BUSY, "busy"}),
              __print_flags(__entry->flags, "|", {GIFT, "gift"}, {RUSH, "rush"})));

TRACE_EVENT(shop_tick, TP_PROTO(void), TP_ARGS(), TP_STRUCT__entry(), TP_fast_assign(), TP_printk("tick"));

TRACE_EVENT_CONDITION(shop_weight,
    TP_PROTO(float grams, double tare),
    TP_ARGS(grams, tare),
    TP_CONDITION(grams > 0),
    TP_STRUCT__entry(__field(float, grams) __field(double, tare)),
    TP_fast_assign(__entry->grams = grams; __entry->tare = tare;),
    TP_printk("grams=%.1f kilos=%.4f", __entry->grams, (__entry->grams - __entry->tare) / 1000.0));

TRACE_EVENT(shop_scan,
    TP_PROTO(const unsigned char *code, size_t size),
    TP_ARGS(code, size),
    TP_STRUCT__entry(__dynamic_array(unsigned char, code, size) __dynamic_array(int, digits, 2)),
    TP_fast_assign(
        memcpy(__get_dynamic_array(code), code, size);
        ((int *)__get_dynamic_array(digits))[0] = 7;
        ((int *)__get_dynamic_array(digits))[1] = 255;
    ),
    TP_printk("code=%s size=%u digits=%s", __print_hex(__get_dynamic_array(code), __get_dynamic_array_len(code)),
              __get_dynamic_array_len(code), __print_array(__get_dynamic_array(digits), 2, sizeof(int))));

DECLARE_EVENT_CLASS(shop_door,
    TP_PROTO(int door),
    TP_ARGS(door),
    TP_STRUCT__entry(__field(int, door)),
    TP_fast_assign(__entry->door = door;),
    TP_printk("door=%d", __entry->door));
DEFINE_EVENT(shop_door, shop_door_open, TP_PROTO(int door), TP_ARGS(door));
DEFINE_EVENT(shop_door, shop_door_close, TP_PROTO(int door), TP_ARGS(door));
DEFINE_EVENT(shop_door, shop_door_never_used, TP_PROTO(int door), TP_ARGS(door));
// clang-format on
