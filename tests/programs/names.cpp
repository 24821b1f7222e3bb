// Names that need demangling, quoting or escaping.
#include "program.h"

namespace shop
{
struct cart {
    TRACED int add(int count)
    {
        return count;
    }
    TRACED int add(const char *item)
    {
        return item[0];
    }
    TRACED int operator[](int index)
    {
        return index;
    }
    TRACED explicit operator bool()
    {
        return true;
    }
};

template <typename A, typename B> TRACED A convert(B value)
{
    return static_cast<A>(value);
}
} // namespace shop

namespace
{
LEAF(helper)
}

// Compilers name their clones like these two.
TRACED void c_clone() __asm__("split.part.0");
LEAF(c_clone)
TRACED void cxx_clone() __asm__("_ZN4shop5splitEi.isra.0");
LEAF(cxx_clone)
// Rust's two manglings, one with a Punycode name.
TRACED void rust_legacy() __asm__("_ZN4shop4cart5total17h0123456789abcdefE.llvm.42");
LEAF(rust_legacy)
TRACED void rust_v0() __asm__("_RNvCs1234_4shopu7caf_dma");
LEAF(rust_v0)
// The tests rename this one.
extern "C" LEAF(hostile)

    int main()
{
    shop::cart cart;
    helper();
    c_clone();
    cxx_clone();
    rust_legacy();
    rust_v0();
    hostile();
    return cart.add(0) + cart.add("") + cart[0] + (cart ? 0 : 1) + shop::convert<int, long>(0);
}
