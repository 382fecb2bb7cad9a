/* A recording is a standard pprof profile. What pprof has no place for travels in extra protobuf fields,
 * numbered from 1000, which other readers skip. A tool that rewrites the file drops them all, and leaves a
 * plain pprof profile. These are the field numbers that writer and reader share; docs/format.md has the rest.
 *
 * A file is a recording if it has PPROF_PROFILE_RECORDING. Then:
 * - The events are those of RECORDING_EVENT, in order, and each names its columns among the sample types.
 *   A pprof sample is a sample of each event that has a column other than zero in it.
 * - Each line of a location is one frame (the innermost first, as always in pprof). Its name, file,
 *   signature, kind and flags are the function's, exactly as stored; its address is the location's; its
 *   module and build ID are the mapping's, if the location has one.
 * - Labels are all strings. The window is no label: it is PPROF_SAMPLE_WINDOW.
 * As in all protobuf, an absent number is 0. "string" below is an index into the string table. */
#pragma once

/* Raised only when older readers would misread a file; they refuse a version above their own. */
#define RECORDING_VERSION 1

enum pprof_profile_field {
    PPROF_PROFILE_SAMPLE_TYPE = 1,
    PPROF_PROFILE_SAMPLE = 2,
    PPROF_PROFILE_MAPPING = 3,
    PPROF_PROFILE_LOCATION = 4,
    PPROF_PROFILE_FUNCTION = 5,
    PPROF_PROFILE_STRING = 6,
    PPROF_PROFILE_TIME_NS = 9,
    PPROF_PROFILE_DURATION_NS = 10,
    PPROF_PROFILE_PERIOD_TYPE = 11,
    PPROF_PROFILE_PERIOD = 12,
    PPROF_PROFILE_COMMENT = 13,
    PPROF_PROFILE_DEFAULT_SAMPLE_TYPE = 14,
    PPROF_PROFILE_RECORDING = 1000, /* a message of enum recording_field */
};

enum pprof_value_type_field {
    PPROF_VALUE_TYPE_NAME = 1,
    PPROF_VALUE_TYPE_UNIT = 2,
};

enum pprof_sample_field {
    PPROF_SAMPLE_LOCATION = 1,
    PPROF_SAMPLE_VALUE = 2,
    PPROF_SAMPLE_LABEL = 3,
    PPROF_SAMPLE_WINDOW = 1000, /* an index into RECORDING_WINDOW; 0 if there are no windows */
    /* The values of a level in a window before the last. Its PPROF_SAMPLE_VALUE are then zeroes, since other
     * tools add up all samples. */
    PPROF_SAMPLE_EARLIER_LEVEL = 1001,
};

enum pprof_label_field {
    PPROF_LABEL_KEY = 1,
    PPROF_LABEL_STRING = 2,
    PPROF_LABEL_NUMBER = 3,
    PPROF_LABEL_UNIT = 4,
};

enum pprof_mapping_field {
    PPROF_MAPPING_ID = 1,
    PPROF_MAPPING_START = 2,
    PPROF_MAPPING_LIMIT = 3,
    PPROF_MAPPING_OFFSET = 4,
    PPROF_MAPPING_FILE = 5,
    PPROF_MAPPING_BUILD_ID = 6,
    PPROF_MAPPING_HAS_FUNCTIONS = 7,
};

enum pprof_location_field {
    PPROF_LOCATION_ID = 1,
    PPROF_LOCATION_MAPPING = 2,
    PPROF_LOCATION_ADDRESS = 3,
    PPROF_LOCATION_LINE = 4,
};

enum pprof_line_field {
    PPROF_LINE_FUNCTION = 1,
    PPROF_LINE_NUMBER = 2,
};

enum pprof_function_field {
    PPROF_FUNCTION_ID = 1,
    PPROF_FUNCTION_NAME = 2,
    PPROF_FUNCTION_SYSTEM_NAME = 3,
    PPROF_FUNCTION_FILE = 4,
    PPROF_FUNCTION_KIND = 1000,      /* enum frame_kind */
    PPROF_FUNCTION_FLAGS = 1001,     /* enum frame_flag */
    PPROF_FUNCTION_SIGNATURE = 1002, /* string */
    PPROF_FUNCTION_RUNTIME = 1003,   /* enum frame_runtime */
};

enum recording_field {
    RECORDING_FORMAT_VERSION = 1,
    RECORDING_EVENT = 2,    /* repeated, of enum recording_event_field */
    RECORDING_WINDOW = 3,   /* repeated, of enum recording_window_field */
    RECORDING_FACT = 4,     /* repeated, of enum pprof_label_field */
    RECORDING_TIMELINE = 5, /* of enum timeline_field */
};

enum recording_event_field {
    RECORDING_EVENT_NAME = 1,     /* string */
    RECORDING_EVENT_MEASURES = 2, /* MEASURE_BIT of each */
    /* The index of its first sample type. One follows for each measure, in the order of enum measure. */
    RECORDING_EVENT_FIRST_COLUMN = 3,
    RECORDING_EVENT_DEFAULT_MEASURE = 4,
    RECORDING_EVENT_COUNT_UNIT = 5, /* string */
    RECORDING_EVENT_COUNT_DECIMALS = 6,
    RECORDING_EVENT_PERIOD = 7,
    RECORDING_EVENT_WEIGHTED = 8,
    RECORDING_EVENT_LOST = 9, /* packed, in the order of enum loss_cause */
};

enum recording_window_field {
    RECORDING_WINDOW_START_UNIX_NS = 1,
    RECORDING_WINDOW_DURATION_NS = 2,
};

enum timeline_field {
    TIMELINE_STACK = 1, /* repeated, each like a sample's locations; numbered from 1 */
    TIMELINE_LANE = 2,  /* repeated, of enum lane_field; numbered from 0 */
    TIMELINE_LOST_THREADS = 3,
    TIMELINE_LOST_LONG_WAITS = 4,
    TIMELINE_LOST_TICKS = 5,
};

/* All but the first are packed columns, with a number for each slice or each tick. */
enum lane_field {
    LANE_LABEL = 1,  /* repeated, of enum pprof_label_field */
    LANE_STATE = 2,  /* enum slice_state */
    LANE_GAP_NS = 3, /* since the last slice ended, or since 1970 */
    LANE_DURATION_NS = 4,
    LANE_STACK = 5,
    LANE_WAKER = 6, /* enum stored_waker */
    LANE_WAKER_STACK = 7,
    LANE_MERGED = 8,      /* for each merged slice: its count, and its time running, runnable and blocked */
    LANE_TICK_GAP_NS = 9, /* since the last tick, or since 1970 */
    LANE_TICK_STACK = 10,
    LANE_TICK_COUNT = 11,
    LANE_FIELDS,
};

enum stored_waker {
    STORED_NO_WAKER,
    STORED_INTERRUPT_WAKER,
    STORED_FIRST_WAKER, /* plus the lane's number */
};
