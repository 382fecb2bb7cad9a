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

/**
 * Those of one frame in one thread.
 * @typedef {{occurs: boolean, total: number, callers: NameTotals[], callees: NameTotals[]}} Calls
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
 * @param {Uint32Array} chosen the rows to look at
 * @param {number} nameCount
 */
export function sumByName(rows, chosen, nameCount) {
    const { frames, starts } = rows;
    const allTotals = new TotalsByName(rows, nameCount);
    for (const row of chosen) {
        for (let at = starts[row], last = starts[row + 1] - 1; at <= last; at++) {
            if (at === last || (frames[at] & STYLE_MASK) !== STYLE.root) allTotals.add(frames[at], row, at === last);
        }
    }
    return allTotals.list();
}

/**
 * Under recursion, the caller of the outermost call and the callee of the innermost, so that shares add up. Where a
 * divider joins the stacks of two threads, no call crosses it, and each thread has its own sums.
 * @param {Rows} rows not reversed
 * @param {Uint32Array} chosen the rows to look at
 * @param {number} nameCount
 * @param {number} name
 * @param {number} [divider] its name
 * @returns {Calls[]} before the divider, and after it
 */
export function sumCallersAndCallees(rows, chosen, nameCount, name, divider) {
    const { frames, starts } = rows;
    const sums = () => new TotalsByName(rows, nameCount);
    const sides = [0, 1].map(() => ({ occurs: false, total: 0, callers: sums(), callees: sums() }));
    for (const row of chosen) {
        for (let side = 0, start = starts[row]; side < 2 && start < starts[row + 1]; side++) {
            let [outermost, innermost, end] = [-1, -1, start];
            for (; end < starts[row + 1] && frames[end] >>> STYLE_BITS !== divider; end++) {
                if (frames[end] >>> STYLE_BITS !== name) continue;
                if (outermost < 0) outermost = end;
                innermost = end;
            }
            if (outermost >= 0) {
                sides[side].occurs = true;
                sides[side].total += rows.values[row];
                if (outermost > start) sides[side].callers.add(frames[outermost - 1], row, false);
                if (innermost + 1 < end) sides[side].callees.add(frames[innermost + 1], row, false);
            }
            start = end + 1;
        }
    }
    return sides.map((side) => ({ ...side, callers: side.callers.list(), callees: side.callees.list() }));
}

/**
 * The sums of the rows that hold a matching frame.
 * @param {Rows} rows
 * @param {Uint32Array} chosen the rows to look at
 * @param {Uint8Array} matches by name
 */
export function sumMatched({ frames, starts, values, others, widths }, chosen, matches) {
    let [value, other, width] = [0, 0, 0];
    for (const row of chosen) {
        let at = starts[row];
        while (at < starts[row + 1] && !matches[frames[at] >>> STYLE_BITS]) at++;
        if (at === starts[row + 1]) continue;
        value += values[row];
        other += others[row];
        width += widths[row];
    }
    return { value, other, width };
}
