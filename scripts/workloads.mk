# The programs that the demo and the benchmarks trace. Set ROOT to the checkout, BUILD to its build
# directory, and OUT to where these go.

SHELL := bash
DUKTAPE := /usr/share/duktape
FLAGS_plain := -O2
FLAGS_debug := -O2 -g
FLAGS_traced := -O2 -fpatchable-function-entry=5

demo: $(OUT)/duk-traced

$(OUT):
	mkdir -p $@

$(OUT)/duk-%: $(ROOT)/examples/duktape/main.c | $(OUT)
	$(CC) $(FLAGS_$*) -I$(DUKTAPE) $< $(DUKTAPE)/duktape.c -lm -o $@

$(OUT)/server: $(ROOT)/examples/server/server.c | $(OUT)
	$(CC) -O2 -I$(ROOT)/include $< -L$(BUILD) -Wl,-rpath,$(BUILD) -lftrail -pthread -o $@

$(OUT)/requests $(OUT)/http_requests: $(OUT)/%: $(ROOT)/bench/%.c | $(OUT)
	$(CC) -O2 $< -o $@

$(OUT)/callers: $(ROOT)/tests/programs/callers.c | $(OUT)
	$(CC) -O2 $< -pthread -o $@

$(OUT)/tails: $(ROOT)/bench/tails.c | $(OUT)
	$(CC) $(FLAGS_debug) $< -pthread -o $@

$(OUT)/phases: $(ROOT)/bench/phases.c | $(OUT)
	$(CC) -O2 $< -o $@

$(OUT)/loop-%: $(ROOT)/bench/loop.c | $(OUT)
	$(CC) $(FLAGS_$*) -D_GNU_SOURCE $< -pthread -o $@

# PROTOTYPE is a folder with the script `cc`, which leaves room at each entry and return, and the `hooks.c` that fills it.
$(OUT)/prototype.so: $(PROTOTYPE)/hooks.c | $(OUT)
	$(CC) -O2 -shared -fPIC $< -o $@

$(OUT)/loop-prototype: $(ROOT)/bench/loop.c $(PROTOTYPE)/cc | $(OUT)
	CFLAGS=-D_GNU_SOURCE $(PROTOTYPE)/cc $@ $<

$(OUT)/duk-prototype: $(ROOT)/examples/duktape/main.c $(PROTOTYPE)/cc | $(OUT)
	CFLAGS=-I$(DUKTAPE) $(PROTOTYPE)/cc $@ $< $(DUKTAPE)/duktape.c

$(OUT)/events-ftrail: $(ROOT)/bench/events.c $(wildcard $(ROOT)/include/ftrail/*.h) | $(OUT)
	$(CC) -O2 -I$(ROOT)/include $< -L$(BUILD) -Wl,-rpath,$(BUILD) -lftrail -o $@

$(OUT)/events-lttng: $(ROOT)/bench/events.c | $(OUT)
	echo '#include "lttng_events.h"' | \
		$(CC) -O2 -DLTTNG_UST_TRACEPOINT_CREATE_PROBES -DLTTNG_UST_TRACEPOINT_DEFINE -I$(ROOT)/bench -x c -c - -o $@.o
	$(CC) -O2 -DLTTNG $< $@.o -llttng-ust -ldl -o $@

$(OUT)/watcher: $(ROOT)/bench/watcher.c | $(OUT)
	seq 10000 | sed 's/.*/int function_&(void) { return &; }/' | \
		$(CC) -O1 -fpatchable-function-entry=5 -D_GNU_SOURCE $< -x c - -o $@

$(OUT)/slow-request: $(ROOT)/examples/slow_request/main.c | $(OUT)
	$(CC) $(FLAGS_traced) $< -o $@

$(OUT)/threaded.so: $(ROOT)/bench/threaded.c | $(OUT)
	$(CC) -O2 -shared -fPIC $< -o $@

$(OUT)/many-functions: | $(OUT)
	{ seq 100000 | sed 's/.*/int function_&(void) { return &; }/'; echo 'int main(void) { return 0; }'; } | \
		$(CC) -O0 -fpatchable-function-entry=5 -x c - -o $@

.PHONY: demo
