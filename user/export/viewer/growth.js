// Levels, such as memory in use: which windows give the level, and how much of it has come by steady growth.

/** @import { ProfileData } from "./model.js" */

/** What a program takes as it starts is no growth, so this much of the time is left out. */
const START_SHARE = 0.25;
const FEWEST_WINDOWS = 4;

/**
 * The last of each run of windows in the range, unless another run began after it. See profile/model/level.h.
 * @param {ProfileData} data
 * @param {boolean[]} inRange
 */
export function lastWindows({ windows, successors }, inRange) {
    const followers = new Set(successors.filter((_, i) => inRange[i]));
    const latestRun = windows.reduce(
        (latest, [offset], i) => (inRange[i] && !followers.has(i) ? Math.max(latest, offset) : latest),
        0,
    );
    return windows.map(([offset, length], i) => {
        const isOutrun = offset < latestRun && offset + length <= latestRun;
        return inRange[i] && !inRange[successors[i]] && !(length > 0 && isOutrun);
    });
}

/**
 * Three windows, from a quarter of the way through the range to its end; null unless the range is one run of several.
 * @param {ProfileData} data
 * @param {boolean[]} inRange
 */
export function growthMarks({ windows, successors }, inRange) {
    const run = [...windows.keys()].filter((i) => inRange[i]).sort((a, b) => windows[a][0] - windows[b][0]);
    if (run.length < FEWEST_WINDOWS || run.some((i, at) => at > 0 && successors[run[at - 1]] !== i)) return null;
    const endOf = (/** @type {number} */ i) => windows[i][0] + windows[i][1];
    const start = windows[run[0]][0];
    const length = endOf(run[run.length - 1]) - start;
    const marks = [START_SHARE, (1 + START_SHARE) / 2].map((share) => {
        const window = run.find((i) => endOf(i) >= start + share * length) ?? run[0];
        return { window, share: (endOf(window) - start) / length };
    });
    marks.push({ window: run[run.length - 1], share: 1 });
    return marks[0].share < marks[1].share && marks[1].share < 1 ? marks : null;
}

/**
 * What the slower of its two rates of growth would have added over the whole range. So neither what was taken at one
 * stroke counts, nor a cache that has filled.
 * @param {Float32Array} series the level in each window
 * @param {{window: number, share: number}[]} marks
 */
export function steadyGrowth(series, marks) {
    const rates = [1, 2].map(
        (i) => (series[marks[i].window] - series[marks[i - 1].window]) / (marks[i].share - marks[i - 1].share),
    );
    return Math.max(Math.min(...rates, series[marks[2].window]), 0);
}
