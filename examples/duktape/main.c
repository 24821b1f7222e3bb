/* Runs a fixed JavaScript workload in Duktape: a real program to trace. Usage: duk [ROUNDS] */
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char workload[] =
    "(function (rounds) {"
    "  function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }"
    "  var sum = 0;"
    "  for (var round = 0; round < rounds; round++) {"
    "    var orders = [];"
    "    for (var i = 0; i < 100; i++)"
    "      orders.push({id: i, item: 'item-' + (i * 7919 + round) % 101, cents: (i * 31) % 997});"
    "    orders = JSON.parse(JSON.stringify(orders));"
    "    orders.sort(function (a, b) { return a.cents - b.cents; });"
    "    var text = orders.map(function (order) { return order.item; }).join(' ');"
    "    sum += text.replace(/item-(\\d+)/g, '$1').length + fib(14);"
    "  }"
    "  return sum;"
    "})";

int main(int argc, char **argv)
{
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    duk_context *context = duk_create_heap_default();
    duk_eval_string(context, workload);
    duk_push_int(context, argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1);
    duk_call(context, 1);
    int sum = duk_get_int(context, -1);
    duk_destroy_heap(context);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("sum %d ns %ld\n", sum, (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
    return 0;
}
