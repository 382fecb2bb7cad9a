// Times, counts and conditions as the page words them.

import { keyOf } from "./query.js";

/** @typedef {import("./query.js").Range} Range */

/** More conditions on one key are shown as their number. */
const MOST_SPELLED_OUT = 3;

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
    return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ratio */
export function percentChange(ratio) {
    const percent = (100 * (ratio - 1)).toFixed(Math.abs(ratio - 1) < 0.0995 ? 1 : 0);
    return Number(percent) === 0 ? "0%" : `${ratio > 1 ? "+" : ""}${percent}%`;
}

/**
 * The date is left out if all are on one day, which the timelines' axis gives.
 * @param {Range[]} ranges
 */
export function rangeTexts(ranges) {
    const isOneDay = new Set(ranges.flat().map((time) => new Date(time).toDateString())).size === 1;
    const text = (/** @type {number} */ time) => new Date(time)[isOneDay ? "toLocaleTimeString" : "toLocaleString"]();
    return ranges.map((range) => range.map(text).join(" to "));
}

/** @param {string} text a message of hearth's */
export function sentence(text) {
    return `${text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())}${/[.?…]$/.test(text) ? "" : "."}`;
}

/**
 * @param {string[]} where
 * @returns {{text: string, conditions: string[]}[]}
 */
export function groupConditions(where) {
    const startOf = (/** @type {string} */ condition) => condition.slice(0, condition.indexOf("=") + 1);
    return [...new Set(where.map(startOf))].flatMap((start) => {
        const conditions = where.filter((condition) => startOf(condition) === start);
        if (conditions.length <= MOST_SPELLED_OUT) return conditions.map((text) => ({ text, conditions: [text] }));
        const quantifier = start.endsWith("!=") ? "none" : "one";
        return [{ text: `${keyOf(start)}: ${quantifier} of ${conditions.length}`, conditions }];
    });
}
