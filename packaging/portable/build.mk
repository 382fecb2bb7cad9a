# `make portable`, and the packages that hold that file. See docs/installing.md.

# What $(CC) compiles for.
CC_ARCHITECTURE := $(if $(findstring aarch64,$(shell $(CC) $(CFLAGS) -dumpmachine)),arm64,amd64)
ARCHITECTURE ?= $(CC_ARCHITECTURE)
MACHINE_amd64 := x86_64
MACHINE_arm64 := aarch64
MACHINE = $(or $(MACHINE_$(ARCHITECTURE)),$(error ARCHITECTURE must be amd64 or arm64))
TRIPLET = $(MACHINE)-linux-gnu

PORTABLE := $(BUILD)/hearth-portable
PORTABLE_ROOT := $(abspath $(BUILD))/roots/$(ARCHITECTURE)
PORTABLE_PACKAGES = $(sort $(filter %-dev,$(shell cat scripts/packages/*.build)) \
	$(shell sed 's/\#.*//' packaging/portable/packages))
.PHONY: portable portable-deb rpm image

$(PORTABLE_ROOT)/.fetched: packaging/portable/packages $(wildcard scripts/packages/*.build)
	@packaging/portable/fetch $(ARCHITECTURE) $(@D) $(PORTABLE_PACKAGES)
	@touch $@

ifneq ($(ARCHITECTURE),$(CC_ARCHITECTURE))

CROSS_MAKE = PKG_CONFIG_SYSROOT_DIR=$(PORTABLE_ROOT) \
	PKG_CONFIG_LIBDIR=$(PORTABLE_ROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(PORTABLE_ROOT)/usr/share/pkgconfig \
	$(MAKE) --no-print-directory BUILD=$(BUILD)/$(ARCHITECTURE) PORTABLE_ROOT=$(PORTABLE_ROOT) \
	CC='$(CLANG) --target=$(TRIPLET) --sysroot=$(PORTABLE_ROOT)' HELP_PROGRAM=$(HELP_PROGRAM)
portable: $(PORTABLE_ROOT)/.fetched
	+@$(CROSS_MAKE) portable
# One after another, since each would make the help files.
portable-deb rpm image: portable $(HELP_PROGRAM)
	+@flock $(BUILD)/$(ARCHITECTURE) env $(CROSS_MAKE) $@

else

PORTABLE_OBJECTS := $(call objects,release,$(wildcard packaging/portable/*.c))
$(BUILD)/release/packaging/portable/terminal.o: $(PORTABLE_ROOT)/.fetched
$(BUILD)/release/packaging/portable/terminal.o: \
	private COMPILE_FLAGS += -Wa,-I$(PORTABLE_ROOT)

portable: $(PORTABLE)
$(PORTABLE): $(call objects,release,$(SOURCES) $(GENERATED_SOURCES)) $(PORTABLE_OBJECTS) $(PORTABLE_ROOT)/.fetched \
		$(addprefix packaging/portable/,link relink notice NOTICE.in)
	@CLANG='$(CLANG)' ASM_JARS='$(ASM_JARS)' packaging/portable/link $(TRIPLET) $(PORTABLE_ROOT) $@ \
		$(filter %.o,$^) $(filter -l%,$(LIBS))

# $(call stage_portable,ROOT,SETTINGS) installs the portable file under /usr in a package's own root.
stage_portable = $(MAKE) --no-print-directory -s install PROGRAM=$(PORTABLE) NOTICE=$(PORTABLE).NOTICE \
	DESTDIR=$(1) PREFIX=/usr $(2)

portable-deb: $(PORTABLE) $(HELP_FILES)
	@rm -rf $(BUILD)/portable-deb
	+@$(call stage_portable,$(BUILD)/portable-deb/debian/hearth,$(DEB_PLACES))
	@DEB_HOST_ARCH=$(ARCHITECTURE) STRIP=true \
		packaging/deb/build $(BUILD)/portable-deb/debian/hearth $(VERSION)+portable $(BUILD)

rpm: $(PORTABLE) $(HELP_FILES)
	@rm -rf $(BUILD)/rpm
	+@$(call stage_portable,$(BUILD)/rpm/staged)
	@rpmbuild --quiet -bb --target $(MACHINE)-linux --define '_topdir $(abspath $(BUILD))/rpm' \
		--define '_rpmdir $(abspath $(BUILD))' --define 'hearth_version $(VERSION)' packaging/rpm/hearth.spec

image: $(PORTABLE)
	@packaging/image/build $(PORTABLE) $(PORTABLE_ROOT) $(ARCHITECTURE) $(VERSION) \
		$(BUILD)/hearth-image.tar

endif
