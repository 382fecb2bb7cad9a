// An event's totals over time, as bars.

import { hull, overlaps, wholeRange } from "./query.js";

/** @import { Query, Range } from "./query.js" */
/** @import { Series, Timeline } from "./windows.js" */

const SVG = "http://www.w3.org/2000/svg";
const WIDTH = 1000;
const HEIGHT = 100;
const LOWEST_BAR = 4;

/**
 * The time from the left edge to the right one. Unless it was asked for, time without windows is left off.
 * @param {Query} query
 * @param {Timeline} timeline
 * @returns {Range}
 */
export function drawnRange(query, { windows, now }) {
    const whole = wholeRange(query) ?? [now - 1000, now];
    if (query.zoom || windows.length === 0) return whole;
    return hull([...windows, ...(query.range && overlaps(query.range, whole) ? [query.range] : [])]);
}

/**
 * Bars are levels or else rates, since older windows have been rolled up into longer ones.
 * @param {Series} series
 * @param {Range[]} windows
 * @param {Range} extent
 */
export function drawBars({ rates }, windows, [from, to]) {
    const peak = rates.reduce((most, rate) => Math.max(most, rate), 0);
    const x = (/** @type {number} */ time) => ((WIDTH * (time - from)) / (to - from)).toFixed(2);
    const bars = windows.map(([start, end], i) => {
        const top = HEIGHT - Math.max((HEIGHT * rates[i]) / peak, LOWEST_BAR);
        return rates[i] > 0 ? `M${x(start)} ${HEIGHT}V${top.toFixed(1)}H${x(end)}V${HEIGHT}Z` : "";
    });
    const path = document.createElementNS(SVG, "path");
    path.setAttribute("d", bars.join(""));
    const chart = document.createElementNS(SVG, "svg");
    chart.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
    chart.setAttribute("preserveAspectRatio", "none");
    chart.setAttribute("aria-hidden", "true");
    chart.append(path);
    return { chart, peak };
}
