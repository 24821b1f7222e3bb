# The programs that the demo and the benchmarks trace. Set ROOT to the checkout, BUILD to its build
# directory, and OUT to where these go.

SHELL := bash
DUKTAPE := /usr/share/duktape
GOOGLETEST := /usr/src/googletest/googletest
FLAGS_plain := -O2
FLAGS_clang := -O2
FLAGS_traced := -O2 -fpatchable-function-entry=5

demo: $(OUT)/duk-traced
bench: $(addprefix $(OUT)/,duk-plain duk-traced loop-plain loop-traced many-functions events-ftrail events-lttng watcher \
	threaded.so slow-request duk-clang gtest-gcc gtest-clang server requests)

$(OUT):
	mkdir -p $@

$(OUT)/duk-%: $(ROOT)/examples/duktape/main.c | $(OUT)
	$(CC) $(FLAGS_$*) -I$(DUKTAPE) $< $(DUKTAPE)/duktape.c -lm -o $@

$(OUT)/duk-clang: CC := clang
$(OUT)/gtest-clang: CXX := clang++

$(OUT)/gtest-%: | $(OUT)
	$(CXX) -O2 -I$(GOOGLETEST) -I$(GOOGLETEST)/include $(GOOGLETEST)/src/gtest{-all,_main}.cc \
		$(GOOGLETEST)/samples/sample{1,1_unittest,6_unittest}.cc -pthread -o $@

$(OUT)/server: $(ROOT)/examples/server/server.c | $(OUT)
	$(CC) -O2 -I$(ROOT)/include $< -L$(BUILD) -Wl,-rpath,$(BUILD) -lftrail -pthread -o $@

$(OUT)/requests: $(ROOT)/bench/requests.c | $(OUT)
	$(CC) -O2 $< -o $@

$(OUT)/loop-%: $(ROOT)/bench/loop.c | $(OUT)
	$(CC) $(FLAGS_$*) -D_GNU_SOURCE $< -pthread -o $@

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

.PHONY: demo bench
