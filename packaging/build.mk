# `make install`, `make uninstall` and `make deb`. See docs/installing.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/hearth
ZSHDIR ?= $(DATADIR)/zsh/site-functions
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
# The man page and the completions come from running the program, so a cross build names a native one here.
HELP_PROGRAM ?= $(BUILD)/hearth
# The licence notices of what is built into the program.
NOTICES ?= $(or $(wildcard /usr/share/licenses/objectweb-asm/* /usr/share/licenses/binutils/COPYING.LIB), \
	/usr/share/doc/libasm-java/copyright /usr/share/doc/libiberty-dev/copyright)

SHARE := $(BUILD)/share
# What is installed.
PROGRAM := $(BUILD)/hearth
NOTICE := $(SHARE)/NOTICE
HELP_FILES := $(addprefix $(SHARE)/hearth.,man bash zsh fish)
MANUAL := $(wildcard README.md CHANGELOG.md docs/*.md docs/*.svg)
# Each is SOURCE:DESTINATION.
INSTALLED_DATA = \
	$(SHARE)/hearth.man:$(DATADIR)/man/man1/hearth.1 \
	$(SHARE)/hearth.bash:$(DATADIR)/bash-completion/completions/hearth \
	$(SHARE)/hearth.zsh:$(ZSHDIR)/_hearth \
	$(SHARE)/hearth.fish:$(DATADIR)/fish/vendor_completions.d/hearth.fish \
	$(NOTICE):$(DOCDIR)/NOTICE \
	$(foreach page,$(MANUAL),$(page):$(DOCDIR)/$(page))
UNIT = $(DESTDIR)$(UNITDIR)/hearth-agent.service
CONFIG = $(DESTDIR)$(SYSCONFDIR)/hearth/agent.conf

$(HELP_FILES): $(SHARE)/hearth.%: $(HELP_PROGRAM) $(wildcard packaging/help/*)
	@mkdir -p $(@D)
	@packaging/help/generate $(HELP_PROGRAM) $* > $@

$(SHARE)/NOTICE: packaging/NOTICE.in $(NOTICES)
	@mkdir -p $(@D)
	@awk 'FNR == 1 && NR > 1 { print "" } 1' $^ > $@

.PHONY: install uninstall deb
install: $(PROGRAM) $(HELP_FILES) $(NOTICE)
	install -D -m 755 $(PROGRAM) "$(DESTDIR)$(BINDIR)/hearth"
	@sed 's|/usr/bin/hearth|$(BINDIR)/hearth|; s|/etc/hearth|$(SYSCONFDIR)/hearth|' packaging/hearth-agent.service | \
		install -D -m 644 /dev/stdin "$(UNIT)"
	@for pair in $(INSTALLED_DATA); do install -D -m 644 "$${pair%%:*}" "$(DESTDIR)$${pair#*:}" || exit; done
	@test -e "$(CONFIG)" || install -D -m 644 packaging/agent.conf "$(CONFIG)"

# The config file and the agent's store stay.
uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/hearth" "$(UNIT)"
	@for pair in $(INSTALLED_DATA); do rm -f "$(DESTDIR)$${pair#*:}"; done
	@rmdir "$(DESTDIR)$(DOCDIR)/docs" "$(DESTDIR)$(DOCDIR)" 2>/dev/null || true

DEB_ROOT := $(BUILD)/deb/debian/hearth
DEB_PLACES := UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions
deb: $(BUILD)/hearth $(HELP_FILES)
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory -s install DESTDIR=$(DEB_ROOT) PREFIX=/usr $(DEB_PLACES)
	@packaging/deb/build $(DEB_ROOT) $(VERSION) $(BUILD)

include packaging/portable/build.mk
