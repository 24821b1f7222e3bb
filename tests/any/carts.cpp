// What C++ and optimisers do to names and parameters, for probes. It is compiled twice, once with SECOND.
#include <cstdio>
#include <string>

#define APART __attribute__((noinline))

#ifdef SECOND
static int level = 2;

APART int second_level(int step)
{
    return level += step;
}
#else
static int level = 1;
int second_level(int step);
thread_local int mine;

namespace shop
{
int total = 5;
static long hidden = 6;

struct Cart {
    static int count;
    long items;
    APART long add(int quantity);
    APART long add(double weight, const char *unit);
    APART std::string label(int width);
};

int Cart::count = 8;

long Cart::add(int quantity)
{
    return items += quantity + hidden++;
}

long Cart::add(double weight, const char *unit)
{
    return items += (long)weight + *unit;
}

std::string Cart::label(int width)
{
    return std::string(width, '-');
}

APART long by_reference(int &number, const char *&text, Cart &cart)
{
    return number++ + *text++ + cart.items;
}

template <class A, class B> APART A sum(A a, B b)
{
    return a + b;
}
template int sum(int, long);
} // namespace shop

static APART int cloned(int constant, int varying)
{
    return printf("%d %d\n", constant, varying);
}

APART int ignores(int unused, int used) // NOLINT(misc-unused-parameters): a probe asks for it by name
{
    return used * 3;
}

int main(int one, char **)
{
    shop::Cart cart = {one};
    int number = 40 + one;
    const char *text = "text";
    long sum = shop::by_reference(number, text, cart);
    sum += cart.add(one + 1);
    sum += cart.add(1.5 * one, text);
    sum += cart.label(one + 2).size() + shop::sum(one, 2L * one) + second_level(one) + ignores(0, one + 8);
    cloned(7, one);
    cloned(7, one + 1);
    printf("%ld %d\n", sum, (level += one) + mine++);
}
#endif
