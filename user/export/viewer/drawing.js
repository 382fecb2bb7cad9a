// The rows as the graph draws them: perhaps reversed, and with their plumbing folded. A row keeps its number and its
// value, so that no total changes.
import { STYLE, STYLE_BITS } from "./names.js";
import { ROLE, startUpRoles } from "./plumbing.js";

/** @import { Names } from "./names.js" */
/** @import { Rows } from "./rows.js" */

/** A shorter run of start-up frames is not worth hiding. */
const SHORTEST_FOLD = 3;
/** Idle threads get no more of the graph's width. */
const IDLE_SHARE = 0.1;

export class Drawing {
    /** The value of the rows that are folded as idle. */
    idleValue = 0;
    /** The most start-up frames that one fold stands for. */
    startUpLevels = 0;
    isToScale = true;

    /** @param {Rows} whole @param {Names} names @param {{reverses: boolean, folds: boolean}} how */
    constructor(whole, names, { reverses, folds }) {
        this.whole = whole;
        this.reverses = reverses;
        this.startUpFrame = names.frame("▸ start-up", STYLE.marker);
        this.idleFrame = names.frame("▸ idle", STYLE.marker);
        const roles = folds ? startUpRoles(names.texts) : null;
        this.roles = roles?.includes(ROLE.entry) ? roles : null;
        // Where all is idle, folding would leave nothing to see.
        this.foldsIdle = folds && whole.idle.includes(1) && whole.idle.includes(0);
        /** Of the row last traced: each drawn frame, and the index in the whole row of the last that it stands for. */
        this.traced = new Uint32Array(whole.depth);
        this.ends = new Uint32Array(whole.depth);
        const differs = reverses || this.roles || this.foldsIdle;
        /** @type {Rows} */
        this.rows = differs ? { ...whole, ...this.layOut(), ...this.shrinkIdle() } : whole;
    }

    /** @param {number} name */
    isFold(name) {
        return name === this.startUpFrame >>> STYLE_BITS || name === this.idleFrame >>> STYLE_BITS;
    }

    /** @param {number} row */
    wholeLength(row) {
        return this.whole.starts[row + 1] - this.whole.starts[row];
    }

    /**
     * A frame of the whole row, counted from the graph's root.
     * @param {number} row
     * @param {number} index
     */
    wholeFrame(row, index) {
        const { frames, starts } = this.whole;
        return frames[this.reverses ? starts[row + 1] - 1 - index : starts[row] + index];
    }

    /**
     * Fills `traced` and `ends`, and returns how many frames are drawn.
     * @param {number} row
     */
    trace(row) {
        const { traced, ends, roles } = this;
        const length = this.wholeLength(row);
        if (this.foldsIdle && this.whole.idle[row]) {
            [traced[0], ends[0]] = [this.idleFrame, length - 1];
            return 1;
        }
        // The frame that was running always keeps its name.
        const running = this.reverses ? 0 : length - 1;
        let count = 0;
        for (let index = 0, run = 0, seen = 0; index < length; index++) {
            const frame = this.wholeFrame(row, index);
            const role = roles && index !== running ? roles[frame >>> STYLE_BITS] : ROLE.work;
            run = role ? run + 1 : 0;
            seen = role && seen | role;
            if (run >= SHORTEST_FOLD && seen & ROLE.entry) {
                while (count > 0 && ends[count - 1] > index - run) count--;
                traced[count] = this.startUpFrame;
                this.startUpLevels = Math.max(this.startUpLevels, run);
            } else {
                traced[count] = frame;
            }
            ends[count++] = index;
        }
        return count;
    }

    layOut() {
        const { whole, traced } = this;
        const frames = new Uint32Array(whole.starts[whole.count]);
        const starts = new Uint32Array(whole.count + 1);
        let depth = 0;
        for (let row = 0, to = 0; row < whole.count; row++) {
            const count = this.trace(row);
            for (let i = 0; i < count; i++) frames[to++] = traced[i];
            starts[row + 1] = to;
            depth = Math.max(depth, count);
        }
        return { frames, starts, depth };
    }

    shrinkIdle() {
        const { widths, values, idle } = this.whole;
        if (!this.foldsIdle) return { widths };
        const sums = [0, 0];
        widths.forEach((width, row) => {
            sums[idle[row]] += width;
            if (idle[row]) this.idleValue += values[row];
        });
        const factor = Math.min((sums[0] * IDLE_SHARE) / (1 - IDLE_SHARE) / sums[1], 1) || 1;
        this.isToScale = factor === 1;
        return { widths: widths.map((width, row) => (idle[row] ? width * factor : width)) };
    }

    /**
     * Whether the fold at a level of a row stands for a matching frame.
     * @param {number} row
     * @param {number} level
     * @param {Uint8Array} matches by name
     */
    foldHolds(row, level, matches) {
        this.trace(row);
        for (let index = (this.ends[level - 2] ?? -1) + 1; index <= this.ends[level - 1]; index++) {
            if (matches[this.wholeFrame(row, index) >>> STYLE_BITS]) return true;
        }
        return false;
    }
}
