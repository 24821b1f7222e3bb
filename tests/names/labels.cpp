// Names with ABI tags, and with the standard library's types.
#include "program.h"

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace shop
{
TRACED std::string label(int width)
{
    return std::string(width, 'x');
}

template <typename T> TRACED int keep(int count)
{
    WORK();
    return count;
}

// These two differ only in what a table leaves out.
TRACED __attribute__((abi_tag("v2"))) int price(long cents)
{
    return static_cast<int>(cents);
}

TRACED int price(int cents)
{
    return cents + 1;
}
} // namespace shop

int main(int count, char **)
{
    shop::keep<std::map<std::string, std::vector<int>>>(11);
    shop::keep<std::map<int, int, std::greater<int>>>(12);
    shop::keep<std::tuple<int *, std::default_delete<int>>>(13);
    shop::keep<std::unique_ptr<std::wstring>>(14);
    shop::price(1);
    shop::price(2L);
    return shop::label(count + 4).size() != 5;
}
