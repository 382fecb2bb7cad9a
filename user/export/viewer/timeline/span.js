// Stretches of the timeline, in microseconds from the recording's start, and how an address and an axis spell them.

/** @typedef {[number, number]} Span From and to. */

const SHORTEST_SPAN_US = 10;
/** A slice that is zoomed to has this much of its own length on either side. */
const SLICE_MARGIN = 1;

/**
 * "1200.5-1280" is in milliseconds. Anything else, or a span outside the recording, gives null.
 * @param {string | undefined} text
 * @param {number} durationUs
 * @returns {Span | null}
 */
export function parseSpan(text, durationUs) {
    const match = /^(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)$/.exec(text ?? "");
    const [from, to] = [1, 2].map((part) => Math.min(Math.round(Number(match?.[part]) * 1000), durationUs));
    return from < to ? [from, to] : null;
}

/** @param {Span} span */
export function spellSpan(span) {
    return span.map((us) => Math.round(us) / 1000).join("-");
}

/**
 * The nearest span that can be shown.
 * @param {Span} span
 * @param {number} durationUs
 * @returns {Span}
 */
export function fitSpan([from, to], durationUs) {
    const length = Math.min(Math.max(Math.round(to - from), SHORTEST_SPAN_US), durationUs);
    const start = Math.min(Math.max(Math.round((from + to - length) / 2), 0), durationUs - length);
    return [start, start + length];
}

/**
 * @param {Span} span
 * @param {number} factor below 1 to zoom in
 * @param {number} anchorUs stays where it is on the screen
 * @returns {Span}
 */
export function scaleSpan([from, to], factor, anchorUs) {
    const limited = Math.max(factor, SHORTEST_SPAN_US / (to - from));
    return [anchorUs - (anchorUs - from) * limited, anchorUs + (to - anchorUs) * limited];
}

/** @param {Span} span @param {number} byUs @returns {Span} */
export function shiftSpan([from, to], byUs) {
    return [from + byUs, to + byUs];
}

/** @param {Span} span @returns {Span} */
export function spanAround([from, to]) {
    return [from - (to - from) * SLICE_MARGIN, to + (to - from) * SLICE_MARGIN];
}

/** @param {Span} a @param {Span} b */
export function overlapUs(a, b) {
    return Math.max(Math.min(a[1], b[1]) - Math.max(a[0], b[0]), 0);
}

/**
 * "12.345 s", with the decimals that tell apart two times `stepUs` from each other.
 * @param {number} us
 * @param {number} stepUs
 */
export function formatOffset(us, stepUs) {
    const decimals = Math.min(Math.max(6 - Math.floor(Math.log10(Math.max(stepUs, 1)) + 1e-9), 0), 6);
    return `${(us / 1e6).toFixed(decimals)} s`;
}

/**
 * Round times within a span, at least `gapUs` apart.
 * @param {Span} span
 * @param {number} gapUs
 */
export function ticksOf([from, to], gapUs) {
    const power = 10 ** Math.floor(Math.log10(Math.max(gapUs, 1)));
    const stepUs = power * ([1, 2, 5].find((factor) => factor * power >= gapUs) ?? 10);
    const first = Math.ceil(from / stepUs);
    const times = Array.from({ length: Math.floor(to / stepUs) - first + 1 }, (_, i) => (first + i) * stepUs);
    return times.map((us) => ({ us, text: formatOffset(us, stepUs) }));
}
