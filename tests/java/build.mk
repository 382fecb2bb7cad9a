$(BUILD)/step_through: $(BUILD)/release/tests/java/step_through.o $(BUILD)/release/libhearth.a
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

unit-tests: $(BUILD)/step_through
