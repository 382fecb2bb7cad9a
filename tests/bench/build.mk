# tests/bench/NAME.c becomes $(BUILD)/bench/NAME, linked with hearth's own code as it is released.
$(BUILD)/bench/%: $(BUILD)/release/tests/bench/%.o $(BUILD)/release/libhearth.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
