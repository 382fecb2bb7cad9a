# These objects embed the viewer's files.
$(foreach flavour,release sanitized,$(BUILD)/$(flavour)/user/export/html.o $(BUILD)/$(flavour)/user/export/svg.o): \
	$(wildcard user/export/viewer/*.* user/export/viewer/*/*)
