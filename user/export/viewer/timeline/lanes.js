// Reads the timeline that export/viewer_timeline.c writes. Times are microseconds from its start.
import { DIVIDER, STYLE, STYLE_BITS, STYLE_MASK } from "../names.js";
import { unpack, unpacker } from "../packed.js";
import { KIND, KIND_NAMES, SLICE_STATE, SLICE_STATES, Slice } from "./slice.js";
import { overlapUs } from "./span.js";

/** @import { Labels, Profile } from "../model.js" */
/** @import { Names } from "../names.js" */
/** @import { Span } from "./span.js" */

/**
 * @typedef {object} LaneData
 * @property {Labels} labels
 * @property {number} sliceCount
 * @property {string} slices packed
 * @property {number} tickCount
 * @property {string} ticks packed
 */

/**
 * @typedef {object} TimelineData
 * @property {number} startUnixMs
 * @property {number} durationUs
 * @property {{threads: number, longWaits: number, ticks: number}} losses
 * @property {string} places packed: pairs of a stack and the application's own frame in it
 * @property {LaneData[]} lanes
 */

/** A thread is idle if it was at work for less than both of these. */
const IDLE_WORK_US = 10000;
const IDLE_WORK_SHARE = 0.001;
/** A thread that ran for longer than this, and than this share of the wait before, did more than look around. */
const RECHECK_US = 1000;
const RECHECK_SHARE = 0.05;

/**
 * The index of the first of the ascending numbers that is above the limit.
 * @param {Float64Array} numbers
 * @param {number} limit
 */
function firstAbove(numbers, limit) {
    let [low, high] = [0, numbers.length];
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (numbers[middle] > limit) high = middle;
        else low = middle + 1;
    }
    return low;
}

export class Lane {
    /** @type {Map<number, {count: number, shares: Float32Array}>} by slice; the shares of its time are by kind */
    merged = new Map();
    /** @type {Map<number, {first: number, last: number, count: number}>} for each blocked part of a resumed wait */
    resumed = new Map();
    /** Running or runnable. */
    activeUs = 0;
    /** A bit for each kind that occurs. */
    kindBits = 0;
    isIdle = false;
    isAlone = false;

    /** @param {Timeline} timeline @param {LaneData} data @param {number} number */
    constructor(timeline, { labels, sliceCount, slices, tickCount, ticks }, number) {
        this.timeline = timeline;
        this.id = String(number);
        this.labels = labels;
        this.name = labels.thread ?? `[thread ${labels.tid ?? "unknown"}]`;
        this.fullName = labels.tid ? `${this.name} (tid ${labels.tid})` : this.name;
        this.process = `${labels.process ?? "[unknown]"}${labels.pid ? ` (pid ${labels.pid})` : ""}`;

        this.count = sliceCount;
        this.starts = new Float64Array(sliceCount);
        this.ends = new Float64Array(sliceCount);
        this.states = new Uint8Array(sliceCount);
        this.kinds = new Uint8Array(sliceCount);
        /** In these three, -1 is none. A waker is else -2 for an interrupt, or the number of a lane. */
        this.stacks = new Int32Array(sliceCount).fill(-1);
        this.wakerStacks = new Int32Array(sliceCount).fill(-1);
        this.wakers = new Int32Array(sliceCount).fill(-1);
        this.readSlices(unpacker(slices));
        this.findResumedWaits();
        this.isPauses = (this.kindBits & (1 << KIND.pause)) !== 0;

        /** The CPU samples. */
        this.tickTimes = new Float64Array(tickCount);
        this.tickStacks = new Int32Array(tickCount);
        this.tickCounts = new Uint32Array(tickCount);
        const next = unpacker(ticks);
        for (let i = 0, us = 0; i < tickCount; i++) {
            this.tickTimes[i] = us += next();
            this.tickStacks[i] = next() - 1;
            this.tickCounts[i] = next();
        }
    }

    /** The only thread of a process such as a database's backend goes by the process's name and ID. */
    standAlone() {
        this.isAlone = true;
        this.name = this.fullName = this.process;
    }

    /** @param {() => number} next */
    readSlices(next) {
        const { idle } = this.timeline.profile;
        for (let i = 0, us = 0; i < this.count; i++) {
            const state = (this.states[i] = next());
            this.starts[i] = us += next();
            const lengthUs = next();
            this.ends[i] = us += lengthUs;
            let { kind } = SLICE_STATES[state];
            if (state === SLICE_STATE.merged) this.readMerged(next, i, lengthUs);
            else if (state !== SLICE_STATE.running) this.stacks[i] = next() - 1;
            if (kind === KIND.blocked || kind === KIND.idle) {
                this.wakers[i] = next() - 2;
                this.wakerStacks[i] = next() - 1;
                if (idle[this.stacks[i]]) kind = KIND.idle;
            }
            if (kind === KIND.running || kind === KIND.runnable) this.activeUs += lengthUs;
            this.kinds[i] = kind;
            this.kindBits |= 1 << kind;
        }
    }

    /**
     * Whether its blocked time was idle is not known, so that has a kind of its own.
     * @param {() => number} next
     * @param {number} index
     * @param {number} lengthUs
     */
    readMerged(next, index, lengthUs) {
        const [count, runningUs, runnableUs, blockedUs] = [next(), next(), next(), next()];
        const shares = new Float32Array(KIND_NAMES.length);
        const wholeUs = Math.max(lengthUs, runningUs + runnableUs + blockedUs, 1);
        shares[KIND.running] = runningUs / wholeUs;
        shares[KIND.runnable] = runnableUs / wholeUs;
        // Each of the three was rounded down.
        const lostUs = Math.max(wholeUs - runningUs - runnableUs - blockedUs - 4, 0);
        shares[KIND.lost] = lostUs / wholeUs;
        shares[KIND.merged] = (wholeUs - runningUs - runnableUs - lostUs) / wholeUs;
        this.merged.set(index, { count, shares });
        this.activeUs += runningUs + runnableUs;
    }

    /**
     * A thread may wake on a timer only to see that it must wait on: HotSpot does after 1, 8 and 64 ms at a monitor.
     * All that comes before the wake by another thread is then one wait.
     */
    findResumedWaits() {
        /** @type {number[]} */
        let parts = [];
        for (let i = 0, awakeUs = 0; i < this.count; i++) {
            if (this.kinds[i] !== KIND.blocked) {
                const runnableShare = this.kinds[i] === KIND.runnable ? 1 : this.sharesOf(i)?.[KIND.runnable] ?? 0;
                awakeUs += (this.ends[i] - this.starts[i]) * (1 - runnableShare);
                continue;
            }
            const before = parts[parts.length - 1];
            const mostUs = Math.max(RECHECK_US, RECHECK_SHARE * (this.ends[before] - this.starts[before]));
            if (!(awakeUs < mostUs && this.stacks[i] >= 0 && this.stacks[i] === this.stacks[before])) parts = [];
            parts.push(i);
            awakeUs = 0;
            // Some kernels do not report every timer's wake, so a part may have no waker at all.
            if (this.wakers[i] < 0) continue;
            const wait = { first: parts[0], last: i, count: parts.length };
            if (parts.length > 1) for (const part of parts) this.resumed.set(part, wait);
            parts = [];
        }
    }

    /** The first and the last wait are left out, as they are all that most idle threads have. */
    workUs() {
        let workUs = this.activeUs;
        for (let i = 1; i < this.count - 1; i++) {
            if (this.kinds[i] === KIND.blocked) workUs += this.ends[i] - this.starts[i];
        }
        return workUs;
    }

    /** @param {number} index */
    slice(index) {
        return new Slice(this, index);
    }

    /** @param {number} us */
    firstEndingAfter(us) {
        return firstAbove(this.ends, us);
    }

    /**
     * The slice that covers the most of a span.
     * @param {Span} span
     */
    longestIn(span) {
        let [best, mostUs] = [-1, 0];
        for (let i = this.firstEndingAfter(span[0]); i < this.count && this.starts[i] < span[1]; i++) {
            const us = overlapUs([this.starts[i], this.ends[i]], span);
            if (us > mostUs) [best, mostUs] = [i, us];
        }
        return best < 0 ? null : this.slice(best);
    }

    /**
     * How many CPU samples of a span each stack has.
     * @param {Span} span
     */
    samplesIn([from, to]) {
        /** @type {Map<number, number>} */
        const counts = new Map();
        for (let i = firstAbove(this.tickTimes, from - 0.5); this.tickTimes[i] < to; i++) {
            counts.set(this.tickStacks[i], (counts.get(this.tickStacks[i]) ?? 0) + this.tickCounts[i]);
        }
        return counts;
    }

    /** @param {number} index whether this slice is a single wait, and not for work */
    isWait(index) {
        const kind = this.kinds[index];
        return kind === KIND.blocked || kind === KIND.runnable || kind === KIND.pause;
    }

    /**
     * The whole length of the wait that begins with this slice; 0 if none does.
     * @param {number} index
     */
    waitUs(index) {
        const wait = this.resumed.get(index);
        const begins = this.isWait(index) && (wait?.first ?? index) === index;
        return begins ? this.ends[wait?.last ?? index] - this.starts[index] : 0;
    }

    /** @param {number} index @returns {Float32Array | undefined} of a merged slice */
    sharesOf(index) {
        return this.kinds[index] === KIND.merged ? this.merged.get(index)?.shares : undefined;
    }

    /**
     * Equal for waits of one kind in one frame of the application. Those for a CPU are alike wherever they are.
     * @param {number} index
     */
    placeKey(index) {
        const kind = this.kinds[index];
        const name = kind === KIND.runnable ? -1 : this.timeline.places.get(this.stacks[index]) ?? -1;
        return name * SLICE_STATES.length + this.states[index];
    }

    /** @param {number} index @param {Uint8Array | null} matches by stack; null without a search */
    isMatch(index, matches) {
        if (!matches || matches[this.stacks[index]]) return true;
        if (this.kinds[index] !== KIND.running && this.kinds[index] !== KIND.merged) return false;
        for (let i = firstAbove(this.tickTimes, this.starts[index] - 0.5); this.tickTimes[i] < this.ends[index]; i++) {
            if (matches[this.tickStacks[i]]) return true;
        }
        return false;
    }
}

export class Timeline {
    /** @type {Map<number, number>} by stack, the name of the application's own frame */
    places = new Map();
    /** @type {{names: Uint8Array, stacks: Uint8Array} | null} the latest search */
    search = null;

    /** @param {TimelineData} data @param {Profile} profile @param {Names} names */
    constructor(data, profile, names) {
        this.data = data;
        this.profile = profile;
        this.names = names;
        this.durationUs = data.durationUs;
        const pairs = unpack(data.places);
        for (let i = 0; i < pairs.length; i += 2) this.places.set(pairs[i], profile.table[pairs[i + 1]] >>> STYLE_BITS);
        /** By number. Some have no slices, and only name a waker. */
        this.allLanes = data.lanes.map((lane, number) => new Lane(this, lane, number));
        this.lanes = this.allLanes.filter((lane) => lane.count > 0);
        this.labelSets = this.lanes.filter((lane) => !lane.isPauses).map((lane) => lane.labels);
        this.labelKeys = new Set(this.labelSets.flatMap((labels) => Object.keys(labels)));
        this.pauses = new Map(this.lanes.filter((lane) => lane.isPauses).map((lane) => [lane.process, lane]));
        this.findLoneLanes();
        this.findIdleLanes();
    }

    findLoneLanes() {
        /** @type {Map<string, number>} */
        const counts = new Map();
        for (const { process } of this.allLanes) counts.set(process, (counts.get(process) ?? 0) + 1);
        for (const lane of this.allLanes) {
            if (counts.get(lane.process) === 1 && lane.labels.thread === lane.labels.process) lane.standAlone();
        }
    }

    /** A thread in a deadlock does no work either, but must not be put away. */
    findIdleLanes() {
        const lockWaiters = new Set(this.profile.labelSetsOf("lock").map(({ tid }) => tid));
        const leastUs = Math.min(IDLE_WORK_US, IDLE_WORK_SHARE * this.durationUs);
        for (const lane of this.lanes) {
            lane.isIdle = !lane.isPauses && !lockWaiters.has(lane.labels.tid) && lane.workUs() < leastUs;
        }
    }

    /** @param {string | undefined} id as a slice has it */
    findSlice(id) {
        const [number, index] = /^\d+\.\d+$/.test(id ?? "") ? String(id).split(".").map(Number) : [];
        return index < this.allLanes[number]?.count ? this.allLanes[number].slice(index) : null;
    }

    /** @param {number} stack or -1 */
    framesOf(stack) {
        const { frames, starts } = this.profile;
        return Array.from(
            frames.subarray(starts[stack] ?? 0, starts[stack + 1]),
            (frame) => ({ name: this.names.texts[frame >>> STYLE_BITS], style: frame & STYLE_MASK }),
        );
    }

    /** @param {number} stack or -1 */
    placeOf(stack) {
        return this.names.texts[this.places.get(stack) ?? -1] ?? "";
    }

    /**
     * What the event `lock` calls the locks that a thread waited for with a stack.
     * @param {Lane} lane
     * @param {number} stack
     */
    locksAt(lane, stack) {
        const names = (/** @type {number} */ each) =>
            this.framesOf(each).flatMap(({ name, style }) => (style === STYLE.kernel ? [] : name));
        const waiter = names(stack).join("\n");
        /** @type {Set<number>} */
        const stacks = new Set();
        for (const { source } of this.profile.event("lock")?.parts ?? []) {
            const keys = this.profile.keys[source];
            for (let i = 0; i < keys.length; i += 3) {
                if (this.profile.data.labels[keys[i + 1]].tid === lane.labels.tid) stacks.add(keys[i]);
            }
        }
        const locks = [...stacks].map(names).flatMap((frames) => {
            const at = frames.indexOf(DIVIDER) - 1;
            return at > 0 && frames.slice(0, at).join("\n") === waiter ? frames[at] : [];
        });
        return [...new Set(locks)];
    }

    /** @param {Uint8Array} names 1 for each that matches @returns {Uint8Array} likewise for stacks */
    matchStacks(names) {
        if (this.search?.names === names) return this.search.stacks;
        const { frames, starts, data } = this.profile;
        const stacks = new Uint8Array(data.stackCount).map((_, stack) =>
            Number(frames.subarray(starts[stack], starts[stack + 1]).some((frame) => names[frame >>> STYLE_BITS])));
        this.search = { names, stacks };
        return stacks;
    }
}
