// Mixes colours from the tables of palette.c, in the same way.
import { STYLE } from "./names.js";

/** @import { ProfileData } from "./model.js" */

const SHADES = 101;
/** How blue what is merely held is. */
const HELD_DEPTH = 0.5;

/** @param {number} color 0xRRGGBB, as all colours here are */
export function cssColor(color) {
    return `#${color.toString(16).padStart(6, "0")}`;
}

/** @param {number} from @param {number} to @param {number} share */
export function mixColors(from, to, share) {
    let color = 0;
    for (let shift = 0; shift < 24; shift += 8) {
        color |= Math.round(((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share) << shift;
    }
    return color;
}

export class Colors {
    /** @param {ProfileData} data @param {string} palette */
    constructor(data, palette) {
        this.scale = data.scale;
        this.styleNames = data.styleNames;
        this.ranges = data.palettes[palette];
        this.wakerRanges = palette === "chain" ? data.palettes.wakeup : null;
    }

    /** @param {number} style @param {number} hash of the frame's name @param {boolean} [isWaker] */
    ofFrame(style, hash, isWaker = false) {
        const range = ((isWaker && this.wakerRanges) || this.ranges)[style];
        return mixColors(range[0], range[1], (hash % SHADES) / (SHADES - 1));
    }

    /** @param {number} position from -1 (blue) to 1 (red) */
    diverging(position) {
        const { low, middle, high } = this.scale;
        return mixColors(middle, position < 0 ? low : high, Math.min(Math.abs(position), 1));
    }

    /** @param {number | null} cpi */
    ofCpi(cpi) {
        return cpi === null ? this.scale.unknown : this.diverging(-Math.log2(cpi) / 2);
    }

    /** @param {number} share of a level, that has come by steady growth */
    ofGrowth(share) {
        return mixColors(this.diverging(-HELD_DEPTH), this.scale.high, share);
    }

    /** @returns {[number, string][]} */
    growthLegend() {
        return [[this.ofGrowth(0), "held"], [this.ofGrowth(0.5), "half of each"], [this.ofGrowth(1), "grows steadily"]];
    }

    /** @param {number} before @param {number} after */
    ofChange(before, after) {
        return this.diverging((after - before) / (Math.max(before, after) || 1));
    }

    /** @returns {[number, string][]} colours and their meanings */
    changeLegend() {
        const meanings = ["vanished", "halved", "unchanged", "doubled", "new"];
        return meanings.map((meaning, i) => [this.diverging(i / 2 - 1), meaning]);
    }

    /** @returns {[number, string][]} */
    cpiLegend() {
        return [0.25, 0.5, 1, 2, 4, null].map((cpi) => [this.ofCpi(cpi), cpi ? `CPI ${cpi}` : "too few samples"]);
    }

    /**
     * @param {number} present a bit for each style
     * @param {string} [second] what the thread past the divider is called
     * @returns {[number, string][]}
     */
    styleLegend(present, second = "waker") {
        /** @type {Map<number, string>} */
        const meanings = new Map();
        const isShaded = this.ofFrame(STYLE.java, 50) !== this.ofFrame(STYLE.native, 50);
        const styles = [...this.styleNames.keys()].filter((style) => style !== STYLE.marker && style !== STYLE.root);
        // The runtimes' styles come first.
        for (const style of [...styles.slice(STYLE.java), ...styles.slice(0, STYLE.java)]) {
            const color = this.ofFrame(style, 50);
            if (!(present & (1 << style)) || meanings.has(color)) continue;
            meanings.set(color, isShaded || style === STYLE.kernel ? this.styleNames[style] : "user code");
        }
        if (this.wakerRanges) meanings.set(this.ofFrame(0, 50, true), second);
        return [...meanings];
    }
}
