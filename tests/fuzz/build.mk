# tests/fuzz/fuzz_NAME.c is a libFuzzer target. `make fuzz-check` runs each for a fixed number of inputs from
# a fixed seed, starting from the files in tests/fixtures/NAME and tests/fuzz/seeds/NAME, with the words in
# tests/fuzz/NAME.dict. `make fuzz-NAME FUZZ_RUNS=-1` runs one until it is stopped.
# A failing input is left in $(BUILD)/fuzz; give it to the target as its argument to see the report.

FUZZ_CC ?= clang
FUZZ_RUNS ?= 2000
FUZZ_SEED ?= 1
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

$(eval $(call flavour,fuzzing,$$(FUZZ_CC) $$(SANITIZERS) -gline-tables-only -fsanitize=fuzzer-no-link))

# Compiling takes longer than fuzzing, so these folders are left out, but for the files that targets need.
FUZZ_OUTER := capture push agent support cli
FUZZ_INNER := agent/routes/query_request.c agent/source/comparison.c
FUZZ_SOURCES := $(filter-out $(FUZZ_OUTER:%=user/%/%),$(LIBRARY_SOURCES)) $(FUZZ_INNER:%=user/%)
$(BUILD)/fuzzing/libfuzzed.a: $(call objects,fuzzing,$(FUZZ_SOURCES))
	@rm -f $@
	@$(AR) rcsT $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzzing/tests/fuzz/fuzz_%.o $(BUILD)/fuzzing/libfuzzed.a
	@mkdir -p $(@D)
	@$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: fuzz-check $(FUZZ_NAMES:%=fuzz-%)
fuzz-check: $(FUZZ_NAMES:%=fuzz-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/fuzz_%
	@rm -rf $<.corpus && mkdir $<.corpus
	@G_SLICE=always-malloc ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=5 \
		$< -seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) -max_len=16384 -timeout=60 \
		-close_fd_mask=3 -artifact_prefix=$<- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$<.corpus $(wildcard tests/fixtures/$* tests/fuzz/seeds/$*) >$<.log 2>&1 || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $<.log)"
