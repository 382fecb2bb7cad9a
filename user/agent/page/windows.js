// The stored windows, as the route /timeline gives them, and what they make of a range.

import { hull } from "./query.js";

/** @import { Range } from "./query.js" */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} title
 * @property {"count" | "time" | "bytes"} measure
 * @property {string} unit
 * @property {boolean} sampled In some window, so its figures may be estimates.
 * @property {boolean} level Its values are means, and not sums.
 * @property {(number | null)[]} values One for each window; null where the event was not recorded.
 * @property {number[]} rates Each value for a second in which the event was recorded, or else the level.
 */

/** @typedef {{now: number, windows: Range[], events: Series[]}} Timeline */

/**
 * As the store does: those whose middle is in the range, or else the one that has the range's middle.
 * @param {Range} range
 * @param {Range[]} windows
 */
export function countedWindows([from, to], windows) {
    const counted = windows.filter(([start, end]) => 2 * from <= start + end && start + end < 2 * to);
    if (counted.length > 0) return counted;
    return windows.filter(([start, end]) => 2 * start <= from + to && from + to < 2 * end);
}

/**
 * The edges of the windows that count for a range, in whole seconds if those choose the same windows.
 * @param {Range} range
 * @param {Range[]} windows
 * @returns {Range}
 */
export function snap(range, windows) {
    const counted = countedWindows(range, windows);
    const exact = counted.length > 0 ? hull(counted) : range;
    const round = /** @type {Range} */ (exact.map((time) => Math.round(time / 1000) * 1000));
    return round[0] < round[1] && String(countedWindows(round, windows)) === String(counted) ? round : exact;
}

/**
 * The windows in which an event was recorded.
 * @param {Timeline} timeline
 * @param {string} event
 */
export function windowsOf({ windows, events }, event) {
    const values = events.find(({ name }) => name === event)?.values ?? [];
    return windows.filter((_, i) => typeof values[i] === "number");
}

/**
 * The parts of a range that no window covers.
 * @param {Range} range
 * @param {Range[]} windows
 * @param {number} shortestMs
 */
export function gapsIn([from, to], windows, shortestMs) {
    /** @type {Range[]} */
    const gaps = [];
    let reached = from;
    for (const [start, end] of [...windows.toSorted((a, b) => a[0] - b[0]), [to, to]]) {
        if (Math.min(start, to) - reached >= shortestMs) gaps.push([reached, Math.min(start, to)]);
        reached = Math.max(reached, end);
    }
    return gaps;
}
