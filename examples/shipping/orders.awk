# Prints a day's orders for shipping.c, the same each time. A few customers send an item back.
BEGIN {
    split("book chair kettle lamp", items)
    for (id = 1; id <= 10000; id++)
        print id, items[id % 4 + 1], (id % 3331 == 0 ? -1 : id % 3 + 1)
}
