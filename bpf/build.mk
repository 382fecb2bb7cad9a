# Each BPF object becomes a skeleton header that holds it: bpf/capture.bpf.c, and each file in bpf/timing.
# Each is compiled a second time as NAME_basic, for kernels before about 5.17: see bpf/kernel.

CLANG ?= clang
# On Ubuntu, the one in PATH only looks for the running kernel's. Any kernel's will do.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool) $(shell command -v bpftool) /usr/sbin/bpftool)
BPF_ARCH ?= $(if $(findstring aarch64,$(shell $(CC) $(CFLAGS) -dumpmachine)),arm64,x86)
# The UAPI headers that the programs use are the same on every 64-bit architecture, so the host's serve.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -fdebug-prefix-map=$(CURDIR)=. \
	-Wall -Wextra -Wshadow -Wno-unused-parameter $(if $(WERROR),-Werror)

BPF_OBJECTS := $(wildcard bpf/*.bpf.c bpf/timing/*.bpf.c)
GENERATED_HEADERS += $(foreach name,$(notdir $(BPF_OBJECTS:.bpf.c=)),$(BUILD)/gen/$(name).checked)
# Named, so that make keeps them.
$(foreach name,$(notdir $(BPF_OBJECTS:.bpf.c=) $(BPF_OBJECTS:.bpf.c=_basic)), \
	$(BUILD)/bpf/$(name).o $(BUILD)/gen/$(name).skel.h):
vpath %.bpf.c bpf bpf/timing

$(BUILD)/bpf/%.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c $< -o $@

$(BUILD)/bpf/%_basic.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -DBASIC_BUILD -MD -MP -c $< -o $@

# Linking leaves the DWARF out and keeps the BTF.
$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.o
	@mkdir -p $(@D)
	@$(BPFTOOL) gen object $(<:.o=.linked) $<
	@$(BPFTOOL) gen skeleton $(<:.o=.linked) name $*_bpf > $@

# The first skeleton opens either build, so both must lay their variables out alike.
bpf_variables = sed -n '/__\(bss\|rodata\) {$$/,/^\t}/{s/_basic//;p}' $(1)
$(BUILD)/gen/%.checked: $(BUILD)/gen/%.skel.h $(BUILD)/gen/%_basic.skel.h
	@$(call bpf_variables,$<) > $@ && test -s $@
	@$(call bpf_variables,$(word 2,$^)) | diff $@ -

-include $(wildcard $(BUILD)/bpf/*.d)

.PHONY: print-bpf-flags
print-bpf-flags:
	@printf '%s\n' $(BPF_FLAGS)
