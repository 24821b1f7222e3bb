// Strings that are missing, huge, short-lived, hostile or changing, and events in C++'s odd places.
#define TRACE_SYSTEM text
#include <ftrail.h>

#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace shop
{
enum class Mood : unsigned char {
    calm,
    cross
};
enum Forgotten {
    lost = 5
};

struct Person {
    std::string name() const
    {
        return std::string(40, 'n');
    }
};

// clang-format off
TRACE_DEFINE_ENUM(Mood::calm);
TRACE_DEFINE_ENUM(Mood::cross);

TRACE_EVENT(text_two, TP_PROTO(const char *first, const char *second), TP_ARGS(first, second),
    TP_STRUCT__entry(__string(first, first) __string(second, second)),
    TP_fast_assign(__assign_str(first); __assign_str(second, second);),
    TP_printk("%s|%s", __get_str(first), __get_str(second)));

TRACE_EVENT(text_person, TP_PROTO(const Person &person, Mood mood), TP_ARGS(person, mood),
    TP_STRUCT__entry(__string(name, person.name().c_str()) __string(other, "unset") __field(Mood, mood)),
    TP_fast_assign(__assign_str(name, person.name().c_str()); __assign_str(other, std::string(20, 'o').c_str());
                   __entry->mood = mood;),
    TP_printk("%s %s %s %d", __get_str(name), __get_str(other),
              __print_symbolic(__entry->mood, {Mood::calm, "calm"}, {Mood::cross, "cross"}),
              static_cast<int>(__entry->mood)));

TRACE_EVENT(text_bytes, TP_PROTO(const std::vector<char> &bytes), TP_ARGS(bytes),
    TP_STRUCT__entry(__dynamic_array(char, bytes, bytes.size()) __string_len(start, bytes.data(), 2)),
    TP_fast_assign(memcpy(__get_dynamic_array(bytes), bytes.data(), bytes.size());),
    TP_printk("%u %s", __get_dynamic_array_len(bytes), __get_str(start)));

TRACE_EVENT(text_forgotten, TP_PROTO(int code), TP_ARGS(code), TP_STRUCT__entry(__field(int, code)),
    TP_fast_assign(__entry->code = code;), TP_printk("%s", __print_symbolic(__entry->code, {lost, "lost"})));

TRACE_EVENT(text_call, TP_PROTO(int code), TP_ARGS(code), TP_STRUCT__entry(__field(int, code)),
    TP_fast_assign(__entry->code = code;), TP_printk("%s", strerror(__entry->code)));
// clang-format on
} // namespace shop

// clang-format off
namespace first { enum { twin = 1 }; TRACE_DEFINE_ENUM(twin); }
namespace second { enum { twin = 2 }; TRACE_DEFINE_ENUM(twin);
TRACE_EVENT(text_twin, TP_PROTO(int code), TP_ARGS(code), TP_STRUCT__entry(__field(int, code)),
    TP_fast_assign(__entry->code = code;), TP_printk("%s", __print_symbolic(__entry->code, {twin, "twin"})));
}
// clang-format on

template <class T> inline void in_template(T value)
{
    [&] {
        trace_mark(lambda, "size %zu name %s", sizeof value, std::to_string(value).append(30, '!').c_str());
    }();
}

static void race()
{
    static std::atomic<char> text[64];
    std::atomic<bool> stop(false);
    std::thread changer([&] {
        for (unsigned turn = 0; !stop; turn++)
            text[turn * 7 % 63] = turn % 3 ? 'x' : '\0';
    });
    for (int turn = 0; turn < 20000; turn++)
        shop::trace_text_two(reinterpret_cast<const char *>(text), "end");
    stop = true;
    changer.join();
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test, as it should
{
    using namespace shop;
    if (argc > 1)
        return race(), 0;
    trace_text_two(nullptr, "");
    trace_text_two("a\nshop-1 [000] ..... 1.0: forged", "\033[2J\r\xc2\x9b\xff é");
    trace_text_two(std::string(100000, 'a').c_str(), "kept");
    trace_text_person(Person(), Mood::cross);
    trace_text_bytes(std::vector<char>(100, 'b'));
    trace_text_bytes(std::vector<char>(100000, 'b'));
    trace_text_forgotten(lost);
    second::trace_text_twin(1);
    trace_text_call(2);
    in_template(1);
    in_template(2L);
    trace_mark(null, "%s", argv[argc]);

    // A probe that throws must not be waited for ever after.
    auto thrower = [](void *, int) { throw std::runtime_error("probe"); };
    register_trace_text_call(thrower, nullptr);
    try {
        trace_text_call(3);
    } catch (const std::runtime_error &) {
        tracepoint_synchronize_unregister();
        return 0;
    }
    return 1;
}
