// Scales the values before to the total after, to the same whole figures as profile/views/view.c.
import { STYLE_BITS } from "./names.js";

/** @import { Rows } from "./rows.js" */

/**
 * The rows that have a value before, in the order of folded text.
 * @param {Pick<Rows, "frames" | "starts" | "others">} rows
 * @param {string[]} texts
 */
function inOrderOfNames({ frames, starts, others }, texts) {
    return [...others.keys()].filter((row) => others[row] > 0).sort((a, b) => {
        let [i, j] = [starts[a], starts[b]];
        for (; i < starts[a + 1] && j < starts[b + 1]; i++, j++) {
            if (frames[i] >>> STYLE_BITS === frames[j] >>> STYLE_BITS) continue;
            return texts[frames[i] >>> STYLE_BITS] < texts[frames[j] >>> STYLE_BITS] ? -1 : 1;
        }
        return starts[a + 1] - i - (starts[b + 1] - j);
    });
}

/**
 * Rounds the running sum, not each row, so that the totals end up equal and small stacks do not all vanish.
 * @param {Pick<Rows, "frames" | "starts" | "values" | "others">} rows
 * @param {string[]} texts of the names
 * @param {number} steps how many there are in 1: ten, if values have one decimal
 */
export function normalized(rows, texts, steps) {
    const inSteps = (/** @type {number} */ value) => Math.round(value * steps);
    const [total, otherTotal] = [rows.values, rows.others].map((all) => all.reduce((a, b) => a + inSteps(b), 0));
    if (total <= 0 || otherTotal <= 0) return rows.others;
    const others = new Float64Array(rows.others.length);
    let [sum, rounded] = [0, 0];
    for (const row of inOrderOfNames(rows, texts)) {
        sum += inSteps(rows.others[row]);
        const next = Math.round((sum * total) / otherTotal);
        others[row] = (next - rounded) / steps;
        rounded = next;
    }
    return others;
}
