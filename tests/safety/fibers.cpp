// Boost.Context: resumed on another thread, and destroyed while suspended, which unwinds it.
#include "program.h"

#include <boost/context/fiber.hpp>
#include <thread>

using boost::context::fiber;

extern "C" {
LEAF(step)
LEAF(at_the_end)
}

struct guard {
    ~guard()
    {
        puts("unwound");
    }
};

TRACED void yield(fiber &resumer)
{
    step();
    resumer = std::move(resumer).resume();
}

int main()
{
    {
        fiber counter{[](fiber &&resumer) -> fiber {
            guard held;
            for (int i = 0; i < 1000; i++) {
                printf("%d\n", i);
                yield(resumer);
            }
            return std::move(resumer);
        }};
        for (int round = 0; round < 20; round++) {
            counter = std::move(counter).resume();
            std::thread([&] { counter = std::move(counter).resume(); }).join();
        }
    }
    at_the_end();
    EXPECT_CALLS(step, 40);
    EXPECT_ONCE_AT(at_the_end, 1);
}
