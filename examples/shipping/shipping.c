/*
 * Works out how many parcels each order needs. It reads lines of "ID ITEM QUANTITY" on standard input, and
 * answers each on standard output.
 *
 * The program has a bug on purpose, which docs/tutorial.md finds. It knows nothing of ftrail.
 *
 *   cc -O2 shipping.c -o shipping
 *   awk -f orders.awk | ./shipping
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PARCEL_GRAMS 20000
#define MAX_PARCELS 10000

/* A real program has its functions in many files. So small a one would be inlined into main(). */
#define NOINLINE __attribute__((noinline))

struct order {
    const char *id;
    const char *item;
    uint16_t quantity;
};

static const struct {
    const char *item;
    int grams;
} catalogue[] = {{"book", 600}, {"chair", 7000}, {"kettle", 1500}, {"lamp", 1200}};

static int parcel_grams[MAX_PARCELS];

/* Returns 0, or -1 if the line is not an order. The order points into the line. */
NOINLINE int parse_order(char *line, struct order *order)
{
    order->id = strtok(line, " \n");
    order->item = strtok(NULL, " \n");
    const char *quantity = strtok(NULL, " \n");
    if (!quantity)
        return -1;
    order->quantity = strtol(quantity, NULL, 10);
    return 0;
}

/* Returns 0 for an item that we do not sell. */
NOINLINE int weigh_item(const char *item)
{
    for (size_t i = 0; i < sizeof catalogue / sizeof *catalogue; i++) {
        if (strcmp(catalogue[i].item, item) == 0)
            return catalogue[i].grams;
    }
    return 0;
}

/* Returns the first of the open parcels that has room, or their number if none has. */
NOINLINE int find_parcel(int parcels, int grams)
{
    int parcel = 0;
    while (parcel < parcels && parcel_grams[parcel] + grams > PARCEL_GRAMS)
        parcel++;
    return parcel;
}

/* Returns the number of parcels. */
NOINLINE int pack_items(int count, int grams)
{
    int parcels = 0;
    for (int i = 0; i < count && parcels < MAX_PARCELS; i++) {
        int parcel = find_parcel(parcels, grams);
        if (parcel == parcels)
            parcel_grams[parcels++] = 0;
        parcel_grams[parcel] += grams;
    }
    return parcels;
}

NOINLINE void send_reply(const struct order *order, int parcels)
{
    printf("%s parcels=%d\n", order->id, parcels);
}

NOINLINE void handle_order(char *line)
{
    struct order order;
    if (parse_order(line, &order) < 0) {
        puts("bad order");
        return;
    }
    send_reply(&order, pack_items(order.quantity, weigh_item(order.item)));
}

int main(void)
{
    for (char line[256]; fgets(line, sizeof line, stdin);)
        handle_order(line);
    return 0;
}
