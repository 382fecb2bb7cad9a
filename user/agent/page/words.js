// Counts, messages and conditions as the page words them.

import { keyOf } from "./query.js";

/** More conditions on one key are shown as their number. */
const MOST_SPELLED_OUT = 3;
/** Puts `exec-2` before `exec-10`. */
export const NAMES = new Intl.Collator("en", { numeric: true });

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
    return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ratio */
export function percentChange(ratio) {
    const percent = (100 * (ratio - 1)).toFixed(Math.abs(ratio - 1) < 0.0995 ? 1 : 0);
    return Number(percent) === 0 ? "0%" : `${ratio > 1 ? "+" : ""}${percent}%`;
}

/** @param {string} text a message of hearth's */
export function sentence(text) {
    const capitalized = text.replace(/^(?!hearth )[a-z](?=[a-z]*:? )/, (letter) => letter.toUpperCase());
    return /[.?…]$/.test(text) ? capitalized : `${capitalized}.`;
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
