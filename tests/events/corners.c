/* Declarations at the edge of what the macros take. */
// clang-format off
#define TRACE_SYSTEM xhci-hcd
#include <ftrail.h>

typedef struct node node;
enum { BIG = 0x80000000U };
TRACE_DEFINE_ENUM(BIG);

TRACE_EVENT(usb_wide,
    TP_PROTO(node *node, unsigned flags, int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int last),
    TP_ARGS(node, flags, a, b, c, d, e, f, g, h, i, j, last),
    TP_STRUCT__entry(__field(node *, where) __field(unsigned, flags) __field(int, last)),
    TP_fast_assign(__entry->where = node; __entry->flags = flags; __entry->last = last;),
    TP_printk("%s %d", __print_flags(__entry->flags, "|", {BIG, "big"}), __entry->last));

TRACE_EVENT(usb_again,
    TP_PROTO(const char *huge, const char *small),
    TP_ARGS(huge, small),
    TP_STRUCT__entry(__string(huge, huge ? huge : "") __string(moved, small) __string_len(start, small ? "??" : "?", 2)
                     __dynamic_array(char, bytes, 200)),
    TP_fast_assign(
        __assign_str(huge, huge ? huge + 1 : NULL);
        __assign_str(start, small);
        small += small ? 2 : 0;
        __assign_str(moved, small);
    ),
    TP_printk("%s|%s|%s %u", __get_str(huge), __get_str(moved), __get_str(start), __get_dynamic_array_len(bytes)));

int main(int argc, char **argv)
{
    static char huge[5000];
    memset(huge, 'a', sizeof huge - 1);
    trace_mark(twelve, "%d %d %d %d %d %d %d %d %d %d %d %s", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, "twelve");
    trace_usb_wide(NULL, BIG, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9);
    trace_usb_again(huge, "abcd");
    trace_usb_again(argv[argc], argv[argc]);
    trace_mark(narrow, "c %hhd", (signed char)(299 + argc));
    trace_mark(narrow, "c %hhd", (signed char)argc);
    trace_mark(cache-miss, "arg2 %d %d", 1, 2);
    trace_printk("%2$s %1$d\n", 1, "a");
    return 0;
}
