# Names the tasks; Meson does the building. Each task installs the packages that it lacks.

BUILD ?= build
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 600
SAFETY_FILES = safety $(basename $(notdir $(wildcard tests/harm*.bats)))

all:
	@scripts/packages.sh build
	@test -e $(BUILD)/build.ninja || meson setup $(BUILD)
	@ninja -C $(BUILD)

demo: all
	@scripts/packages.sh demo
	@scripts/demo.sh $(BUILD)

test:
	@scripts/packages.sh build test
	@$(MAKE) --no-print-directory all
	@scripts/unpack.sh $(BUILD)/unpacked nginx
	@scripts/test.sh $(BUILD)

test-sanitized:
	@scripts/packages.sh build test
	@mkdir -p $(BUILD)
	@scripts/test_sanitized.sh $(BUILD)

test-kernel: all
	@scripts/packages.sh kernel
	@scripts/test_kernel.sh $(BUILD)

test-sid:
	@scripts/packages.sh root
	@FILES="$(or $(FILES),$(SAFETY_FILES))" scripts/test_sid.sh $(BUILD)

test-flags:
	@scripts/packages.sh build test
	@mkdir -p $(BUILD)
	@FILES="$(or $(FILES),$(SAFETY_FILES))" scripts/test_flags.sh $(BUILD) $(FLAGS)

test-wild:
	@scripts/packages.sh build wild
	@$(MAKE) --no-print-directory all
	@tests/wild/run.sh $(BUILD) $(PROGRAMS)

bench: all
	@scripts/packages.sh bench
	@bench/run.sh $(BUILD) $(SECTIONS)

lint:
	@scripts/packages.sh build test lint
	@scripts/lint.sh $(BUILD)

fuzz: all
	@scripts/packages.sh fuzz
	@scripts/fuzz.sh $(BUILD) $(FUZZ_SECONDS) $(TARGETS)

install: all
	@meson configure $(BUILD) --prefix=$(abspath $(PREFIX)) >/dev/null
	@meson install -C $(BUILD)

deb:
	@scripts/packages.sh build deb
	@mkdir -p $(BUILD)
	@packaging/deb.sh $(BUILD)

clean:
	rm -rf $(BUILD)

.PHONY: all demo test test-sanitized test-kernel test-sid test-flags test-wild bench lint fuzz install deb clean
