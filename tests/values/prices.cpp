// Reals and std::string, wherever a function can be given them.
#include <cstdio>
#include <string>

#define APART __attribute__((noinline))

struct Order {
    int count;
    double price;
    std::string path;
};

APART double cost(double price, int count)
{
    return price * count;
}

APART float halve(float whole)
{
    return whole / 2;
}

APART std::string describe(const Order *order, const std::string &who, std::string note)
{
    note += who;
    return order ? note + order->path : note;
}

int main(int one, char **)
{
    Order order = {one + 2, 1.5 * one, "/a/path/too/long/to/lie/within/the/string"};
    printf("%g %g\n", cost(order.price, order.count), halve(0.25F * (float)one));
    puts(describe(&order, "me", "to ").c_str());
    puts(describe(one ? nullptr : &order, "you", "for ").c_str());
}
