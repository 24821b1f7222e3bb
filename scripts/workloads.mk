# The programs that the demo and the benchmarks trace. Set ROOT to the checkout and OUT to a build directory.

DUKTAPE := /usr/share/duktape
FLAGS_plain := -O2
FLAGS_traced := -O2 -fpatchable-function-entry=5

demo: $(OUT)/duk-traced
bench: $(addprefix $(OUT)/,duk-plain duk-traced loop-plain loop-traced many-functions)

$(OUT):
	mkdir -p $@

$(OUT)/duk-%: $(ROOT)/examples/duktape/main.c | $(OUT)
	$(CC) $(FLAGS_$*) -I$(DUKTAPE) $< $(DUKTAPE)/duktape.c -lm -o $@

$(OUT)/loop-%: $(ROOT)/bench/loop.c | $(OUT)
	$(CC) $(FLAGS_$*) -D_GNU_SOURCE $< -pthread -o $@

$(OUT)/many-functions: | $(OUT)
	{ seq 100000 | sed 's/.*/int function_&(void) { return &; }/'; echo 'int main(void) { return 0; }'; } | \
		$(CC) -O0 -fpatchable-function-entry=5 -x c - -o $@

.PHONY: demo bench
