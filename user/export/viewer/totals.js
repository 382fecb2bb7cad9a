// Sums over rows by name: for the table, for callers and callees, and for a search.
import { STYLE, STYLE_BITS, STYLE_MASK } from "./names.js";

/** @import { Rows } from "./rows.js" */

/**
 * @typedef {object} NameTotals
 * @property {number} name
 * @property {number} style
 * @property {number} self
 * @property {number} total a recursive frame counts once in each stack
 * @property {number} otherSelf
 * @property {number} otherTotal
 */

class TotalsByName {
    /** @param {Rows} rows @param {number} nameCount */
    constructor(rows, nameCount) {
        this.rows = rows;
        /** @type {(NameTotals | undefined)[]} */
        this.byName = new Array(nameCount).fill(undefined);
        this.lastRow = new Int32Array(nameCount).fill(-1);
    }

    /** @param {number} frame @param {number} row @param {boolean} isSelf */
    add(frame, row, isSelf) {
        const name = frame >>> STYLE_BITS;
        const style = frame & STYLE_MASK;
        const totals = (this.byName[name] ??= { name, style, self: 0, total: 0, otherSelf: 0, otherTotal: 0 });
        if (this.lastRow[name] !== row) {
            this.lastRow[name] = row;
            totals.total += this.rows.values[row];
            totals.otherTotal += this.rows.others[row];
        }
        if (isSelf) {
            totals.self += this.rows.values[row];
            totals.otherSelf += this.rows.others[row];
        }
    }

    list() {
        return this.byName.filter((totals) => totals !== undefined);
    }
}

/**
 * Processes and threads are left out, unless a stack ends at one.
 * @param {Rows} rows not reversed
 * @param {number} nameCount
 */
export function sumByName(rows, nameCount) {
    const { frames, starts } = rows;
    const allTotals = new TotalsByName(rows, nameCount);
    for (let row = 0; row < rows.count; row++) {
        for (let at = starts[row], last = starts[row + 1] - 1; at <= last; at++) {
            if (at === last || (frames[at] & STYLE_MASK) !== STYLE.root) allTotals.add(frames[at], row, at === last);
        }
    }
    return allTotals.list();
}

/**
 * Under recursion, the caller of the outermost call and the callee of the innermost, so that shares add up.
 * @param {Rows} rows not reversed
 * @param {number} nameCount
 * @param {number} name
 */
export function sumCallersAndCallees(rows, nameCount, name) {
    const { frames, starts } = rows;
    const callers = new TotalsByName(rows, nameCount);
    const callees = new TotalsByName(rows, nameCount);
    for (let row = 0; row < rows.count; row++) {
        let outermost = -1;
        let innermost = -1;
        for (let at = starts[row]; at < starts[row + 1]; at++) {
            if (frames[at] >>> STYLE_BITS !== name) continue;
            if (outermost < 0) outermost = at;
            innermost = at;
        }
        if (outermost > starts[row]) callers.add(frames[outermost - 1], row, false);
        if (innermost >= 0 && innermost + 1 < starts[row + 1]) callees.add(frames[innermost + 1], row, false);
    }
    return { callers: callers.list(), callees: callees.list() };
}

/**
 * The width of the rows that hold a matching frame.
 * @param {Rows} rows
 * @param {Uint32Array} chosen the rows to look at
 * @param {Uint8Array} matches by name
 */
export function matchedWidth({ frames, starts, widths }, chosen, matches) {
    let width = 0;
    for (const row of chosen) {
        let at = starts[row];
        while (at < starts[row + 1] && !matches[frames[at] >>> STYLE_BITS]) at++;
        if (at < starts[row + 1]) width += widths[row];
    }
    return width;
}
