// The names of frames. A frame is one number: its name's number and its style.
import { escapePattern } from "./search.js";

export const STYLE_BITS = 4;
export const STYLE_MASK = (1 << STYLE_BITS) - 1;
/** Numbered as in profile/views/naming.h. */
export const STYLE = { native: 0, cpp: 1, kernel: 2, java: 3, marker: 7, root: 8 };
/** Some events join the stacks of two threads with this frame. */
export const DIVIDER = "--";

/**
 * Matches a frame's plain name, and what --lines, --signatures and --annotate make of it.
 * @param {string} name
 */
export function patternOfName(name) {
    return `^${escapePattern(name)}($|\\(|:\\d|_\\[)`;
}

/** The names of one or two profiles, each kept once. */
export class Names {
    /** @type {string[]} */
    texts = [];
    /** @type {number[]} */
    hashes = [];
    /** @type {number[]} */
    checksums = [];
    /** @type {number[]} a bit for each style that the name occurs in */
    styles = [];
    /** @type {Map<string, number>} */
    numbers = new Map();

    /** @param {string} text @param {number} style */
    frame(text, style) {
        let number = this.numbers.get(text);
        if (number === undefined) {
            number = this.texts.push(text) - 1;
            this.numbers.set(text, number);
            this.hashes.push(NaN);
            this.checksums.push(NaN);
            this.styles.push(0);
        }
        this.styles[number] |= 1 << style;
        return (number << STYLE_BITS) | style;
    }

    /**
     * For colours: FNV-1a over the ASCII characters, as in palette.c.
     * @param {number} number
     */
    hash(number) {
        if (Number.isNaN(this.hashes[number])) {
            const text = this.texts[number];
            let hash = 2166136261;
            for (let i = 0; i < text.length; i++) {
                if (text.charCodeAt(i) < 0x80) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
            }
            this.hashes[number] = hash >>> 0;
        }
        return this.hashes[number];
    }

    /**
     * Of every character, and unrelated to `hash`.
     * @param {number} number
     */
    checksum(number) {
        if (Number.isNaN(this.checksums[number])) {
            const text = this.texts[number];
            let sum = text.length;
            for (let i = 0; i < text.length; i++) sum = Math.imul(sum ^ (sum >>> 15) ^ text.charCodeAt(i), 0x2c1b3c6d);
            this.checksums[number] = sum >>> 0;
        }
        return this.checksums[number];
    }
}
