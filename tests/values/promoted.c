/* With -flto, Clang keeps these names, but passes invoice->next for `invoice`, and returns nothing from
 * count(). */
struct invoice {
    long cents;
    struct invoice *next;
};

struct invoice *volatile following;
volatile long zero;

__attribute__((noinline)) void charge(const struct invoice *invoice)
{
    following = invoice->next;
}

__attribute__((noinline)) long count(long step)
{
    zero = step - 2;
    return step + 40;
}

__attribute__((noinline)) long twice(long step)
{
    return step * 2 + zero;
}

int main(void)
{
    struct invoice second = {.cents = zero + 999};
    struct invoice first = {zero + 250, &second};
    charge(&first);
    following = 0;
    count(zero + 2);
    return twice(zero + 3) != 6;
}
