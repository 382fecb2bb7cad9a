// Reads the data that viewer_data.c writes.
import { Names } from "./names.js";
import { unpack } from "./packed.js";
import { Timeline } from "./timeline/lanes.js";

/** @import { SourceFile } from "./lines/listing.js" */
/** @import { TimelineData } from "./timeline/lanes.js" */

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
 * @property {string} [file] the input's name, in a difference
 * @property {string} [filters] those of the command line, which the samples have passed already
 * @property {number} frameHeight 0 for the default
 * @property {number} [minPixels]
 * @property {number} [minPercent]
 * @property {number} cpiMinSamples
 * @property {Record<string, string>} defaults the state that the command line asked for
 * @property {{low: number, middle: number, high: number, unknown: number}} scale
 * @property {number} lockColor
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
 * @property {string} places packed: for each its name, its file plus one, and its line; 0 for none
 * @property {SourceFile[]} files
 * @property {string} stacks packed, of places
 * @property {string} idle packed, 1 for each stack that waits for work
 * @property {number} stackCount
 * @property {number} frameCount
 * @property {SourceData[]} sources the samples of each recorded event
 * @property {TimelineData} [timeline]
 */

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
        const named = Uint32Array.from(data.names, (name, i) => names.frame(name, styles[i]));
        this.places = unpack(data.places);
        /** The frame of each place. */
        this.table = new Uint32Array(this.places.length / 3).map((_, place) => named[this.places[3 * place]]);
        this.readStacks(this.frames, this.table);
        /** @type {Uint32Array | null} */
        this.decodedPlaces = null;
    }

    /** Like `frames`, but the numbers of their places. */
    stackPlaces() {
        const numbers = () => this.table.map((_, place) => place);
        return (this.decodedPlaces ??= this.readStacks(new Uint32Array(this.frames.length), numbers()));
    }

    /** @param {Uint32Array} frames is filled, and returned @param {Uint32Array} table what stands for each place */
    readStacks(frames, table) {
        const { starts } = this;
        const packed = unpack(this.data.stacks);
        for (let stack = 0, from = 0, to = 0; from < packed.length; stack++) {
            const shared = packed[from++];
            if (shared) frames.copyWithin(to, starts[stack - 1], starts[stack - 1] + shared);
            to += shared;
            for (let left = packed[from++]; left > 0; left--) frames[to++] = table[packed[from++]];
            starts[stack + 1] = to;
        }
        return frames;
    }

    /**
     * A goroutine that has been woken still has the stack of its wait.
     * @param {number} stack
     * @param {number} labelSet
     */
    isIdle(stack, labelSet) {
        return this.idle[stack] === 1 && this.data.labels[labelSet].state !== "runnable";
    }

    /** @param {string | undefined} name */
    event(name) {
        return this.data.events.find((event) => event.name === name);
    }

    /** @param {string} eventName */
    labelSetsOf(eventName) {
        /** @type {Set<number>} */
        const used = new Set();
        for (const { source } of this.event(eventName)?.parts ?? []) {
            const keys = this.keys[source];
            for (let i = 1; i < keys.length; i += 3) used.add(keys[i]);
        }
        return [...used].map((number) => this.data.labels[number]);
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
        this.hasTimeline = Boolean(data.timeline) && !before;
        /** @type {Timeline | null} */
        this.decodedTimeline = null;
        /** @type {Map<string, Labels[]>} by event */
        this.labelSets = new Map();
    }

    /** @param {string} eventName */
    labelSetsOf(eventName) {
        const sets = this.labelSets.get(eventName) ?? this.profiles.flatMap((side) => side.labelSetsOf(eventName));
        this.labelSets.set(eventName, sets);
        return sets;
    }

    /** It is decoded when it is first shown. */
    timeline() {
        const { timeline } = this.data;
        if (timeline && this.hasTimeline) this.decodedTimeline ??= new Timeline(timeline, this.after, this.names);
        return this.decodedTimeline;
    }
}
