// Mixes colours from the tables of palette.c, in the same way.
import { STYLES } from "./model.js";

/** @import { ProfileData } from "./model.js" */

const SHADES = 101;

/** @param {number} from @param {number} to @param {number} share */
function mixColors(from, to, share) {
    let color = 0;
    for (const shift of [0, 8, 16]) {
        color |= Math.round(((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share) << shift;
    }
    return `#${color.toString(16).padStart(6, "0")}`;
}

export class Colors {
    /** @type {string[]} */
    mixed = new Array(2 * STYLES.length * SHADES);

    /** @param {ProfileData} data @param {string} palette */
    constructor(data, palette) {
        this.scale = data.scale;
        this.ranges = data.palettes[palette];
        this.wakerRanges = palette === "chain" ? data.palettes.wakeup : null;
    }

    /** @param {number} style @param {number} hash of the frame's name @param {boolean} [isWaker] */
    ofFrame(style, hash, isWaker = false) {
        const [from, to] = ((isWaker && this.wakerRanges) || this.ranges)[style];
        const shade = hash % SHADES;
        const key = (2 * style + Number(isWaker)) * SHADES + shade;
        return (this.mixed[key] ??= mixColors(from, to, shade / (SHADES - 1)));
    }

    /** @param {number} position from -1 (blue) to 1 (red) */
    diverging(position) {
        const { low, middle, high } = this.scale;
        return mixColors(middle, position < 0 ? low : high, Math.min(Math.abs(position), 1));
    }

    /** @param {number | null} cpi */
    ofCpi(cpi) {
        return cpi === null ? mixColors(this.scale.unknown, 0, 0) : this.diverging(-Math.log2(cpi) / 2);
    }

    /** @param {number} before @param {number} after */
    ofChange(before, after) {
        return this.diverging((after - before) / (Math.max(before, after) || 1));
    }

    /** @returns {[string, string][]} colours and their meanings */
    changeLegend() {
        const meanings = ["vanished", "halved", "unchanged", "doubled", "new"];
        return meanings.map((meaning, i) => [this.diverging(i / 2 - 1), meaning]);
    }

    /** @returns {[string, string][]} */
    cpiLegend() {
        return [0.25, 0.5, 1, 2, 4, null].map((cpi) => [this.ofCpi(cpi), cpi ? `CPI ${cpi}` : "too few samples"]);
    }

    /**
     * @param {number} present a bit for each style
     * @returns {[string, string][]}
     */
    styleLegend(present) {
        /** @type {Map<string, string>} */
        const meanings = new Map();
        const isShaded = this.ofFrame(STYLES.indexOf("Java"), 50) !== this.ofFrame(STYLES.indexOf("native"), 50);
        for (const name of ["Java", "inlined", "interpreted", "JIT", "native", "C++", "kernel"]) {
            const color = this.ofFrame(STYLES.indexOf(name), 50);
            if (!(present & (1 << STYLES.indexOf(name))) || meanings.has(color)) continue;
            meanings.set(color, isShaded || name === "kernel" ? name : "user code");
        }
        if (this.wakerRanges) meanings.set(this.ofFrame(0, 50, true), "waker");
        return [...meanings];
    }
}
