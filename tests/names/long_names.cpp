// Two instances of a template with about CELLS arguments, which differ only in the last, and a short one.
#include "program.h"

#include <utility>

#ifndef CELLS
#define CELLS 100
#endif

namespace grid
{
template <int N> struct boundary_condition {
};
struct wall {
};
struct inlet {
};

template <typename... Conditions> struct solver {
    TRACED static void step(int turns)
    {
        for (; turns; turns--)
            WORK();
    }
};
} // namespace grid

template <int... N> static inline __attribute__((always_inline)) void run(std::integer_sequence<int, N...>)
{
    grid::solver<grid::boundary_condition<N>..., grid::wall>::step(1);
    grid::solver<grid::boundary_condition<N>..., grid::inlet>::step(2);
    grid::solver<grid::boundary_condition<N>..., grid::inlet>::step(2);
}

int main()
{
    run(std::make_integer_sequence<int, CELLS>());
    grid::solver<int>::step(3);
}
