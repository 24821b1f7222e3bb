// One parameter of each kind that has a form of its own.
#include <string>
#include <string_view>

enum class Kind : signed char {
    Cancel = -1,
    Buy,
    Sell
};

struct Point {
    float x;
    int y;
};

struct Box {
    Point corner;
    bool is_open : 1;
    Kind kind;
    union {
        char letter;
        short number;
    } either;
};

volatile long sink;

void place(Kind kind, bool is_urgent, const char *note)
{
    sink = static_cast<long>(kind) + is_urgent + !note;
}

Point move(Box box, long steps)
{
    return {box.corner.x + 1, box.corner.y + static_cast<int>(steps)};
}

void write(const char *bytes, int length, std::string_view view, const std::string &text,
           const short *numbers)
{
    sink = *bytes + length + static_cast<long>(view.size() + text.size()) + *numbers;
}

int main()
{
    place(Kind::Sell, true, "now");
    place(Kind::Cancel, false, nullptr);
    place(static_cast<Kind>(9), false, "");
    move({{0.5F, -2}, true, Kind::Buy, {'a'}}, 3);
    const short numbers[] = {1, -2, 3};
    write("abcdef", 3, std::string_view("viewed", 4), std::string("a\0b", 3), numbers);
    write("abcdef", -1, {}, std::string(2000, 'x'), numbers);
}
