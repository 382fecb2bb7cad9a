// Reads the data that viewer_data.c writes. A frame is one number: its name's number and its style.

/**
 * @typedef {object} EventData
 * @property {string} name
 * @property {string} title
 * @property {string} unit
 * @property {Measure} measure the default
 * @property {Measure[]} measures
 * @property {string} palette
 * @property {number} decimals counts are multiplied by ten to this power
 * @property {boolean} weighted
 * @property {boolean} [level] each window has all that there was at its end
 * @property {number} lost
 * @property {number} whole the share of whole stacks
 * @property {number} named the share of named frames
 * @property {{source: number, divisor: boolean, period: number, last?: string}[]} parts
 */

/**
 * @typedef {"count" | "time" | "bytes"} Measure
 * @typedef {Record<string, string | undefined>} Labels
 * @typedef {{keys: string, canIdle: boolean} & Partial<Record<Measure, number[]>>} SourceData
 */

/**
 * @typedef {object} ProfileData
 * @property {string} [title]
 * @property {string} [subtitle]
 * @property {string} [countName]
 * @property {number} frameHeight 0 for the default
 * @property {number} [minPixels]
 * @property {number} [minPercent]
 * @property {number} cpiMinSamples
 * @property {Record<string, string>} defaults the state that the command line asked for
 * @property {{low: number, middle: number, high: number, unknown: number}} scale
 * @property {string[]} styleNames
 * @property {Record<string, [number, number][]>} palettes a range of colours for each style
 * @property {Labels} facts
 * @property {number} startMs
 * @property {[number, number][]} windows offset and length, in seconds
 * @property {number[]} successors for each window, the one that begins as it ends, or -1
 * @property {EventData[]} events
 * @property {Labels[]} labels
 * @property {string[]} names of the frames
 * @property {string} styles packed, one for each name
 * @property {string} stacks packed
 * @property {string} idle packed, 1 for each stack that waits for work
 * @property {number} stackCount
 * @property {number} frameCount
 * @property {SourceData[]} sources the samples of each recorded event
 */

export const STYLE_BITS = 4;
export const STYLE_MASK = (1 << STYLE_BITS) - 1;
/** Numbered as in profile/views/naming.h. */
export const STYLE = { native: 0, cpp: 1, kernel: 2, java: 3, marker: 7, root: 8 };

/** The names of one or two profiles, each kept once. */
export class Names {
    /** @type {string[]} */
    texts = [];
    /** @type {number[]} */
    hashes = [];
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
            this.styles.push(0);
        }
        this.styles[number] |= 1 << style;
        return (number << STYLE_BITS) | style;
    }

    /**
     * FNV-1a over the ASCII characters, as in palette.c.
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
}

const DIGITS = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"].forEach((character, digit) => {
    DIGITS[character.charCodeAt(0)] = digit;
});

/** @param {string} text */
function unpack(text) {
    const numbers = new Uint32Array(text.length);
    let count = 0;
    for (let i = 0, number = 0, shift = 0; i < text.length; i++) {
        const digit = DIGITS[text.charCodeAt(i)];
        number |= (digit & 31) << shift;
        shift += 5;
        if (digit >= 32) continue;
        numbers[count++] = number;
        number = shift = 0;
    }
    return numbers.subarray(0, count);
}

export class Profile {
    /** @param {ProfileData} data @param {Names} names */
    constructor(data, names) {
        this.data = data;
        /** Stack `i` is `frames[starts[i]]` up to `frames[starts[i + 1]]`, outermost first. */
        this.frames = new Uint32Array(data.frameCount);
        this.starts = new Uint32Array(data.stackCount + 1);
        /** For each source: the stack, label set and window of each sample. */
        this.keys = data.sources.map((source) => unpack(source.keys));
        this.idle = unpack(data.idle);
        const styles = unpack(data.styles);
        /** A bit for each style that occurs. */
        this.styles = styles.reduce((bits, style) => bits | (1 << style), 0);
        this.seconds = data.windows.reduce((end, [offset, length]) => Math.max(end, offset + length), 0);
        this.readStacks(Uint32Array.from(data.names, (name, i) => names.frame(name, styles[i])));
    }

    /** @param {Uint32Array} table the frame that each of the data's numbers stands for */
    readStacks(table) {
        const { frames, starts } = this;
        const packed = unpack(this.data.stacks);
        for (let stack = 0, from = 0, to = 0; from < packed.length; stack++) {
            const shared = packed[from++];
            if (shared) frames.copyWithin(to, starts[stack - 1], starts[stack - 1] + shared);
            to += shared;
            for (let left = packed[from++]; left > 0; left--) frames[to++] = table[packed[from++]];
            starts[stack + 1] = to;
        }
    }

    /** @param {string | undefined} name */
    event(name) {
        return this.data.events.find((event) => event.name === name);
    }

    /** @param {string} eventName */
    hasSamples(eventName) {
        return this.event(eventName)?.parts.some(({ source }) => this.keys[source].length > 0) ?? false;
    }
}

export class Model {
    /** @param {ProfileData} data @param {ProfileData} [before] */
    constructor(data, before) {
        this.data = data;
        this.names = new Names();
        this.after = new Profile(data, this.names);
        this.before = before && new Profile(before, this.names);
        this.profiles = this.before ? [this.after, this.before] : [this.after];
        const shared = data.events.flatMap((event) => {
            const other = this.before ? this.before.event(event.name) : event;
            const isAlike = (/** @type {Measure} */ name) => name !== "count" || other?.unit === event.unit;
            const measures = event.measures.filter((name) => other?.measures.includes(name) && isAlike(name));
            const measure = measures.includes(event.measure) ? event.measure : measures[0];
            return measures.length ? [{ ...event, measures, measure }] : [];
        });
        this.events = shared.length ? shared : data.events;
    }
}
