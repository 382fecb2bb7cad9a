// One slice of a lane, and the words for it.
import { formatBare, formatCount, shortName } from "../format.js";
import { overlapUs } from "./span.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Span } from "./span.js" */

/** What a slice is drawn as, in the order in which they lie on each other. Each has a colour in the style sheet. */
export const KIND_NAMES = ["running", "runnable", "blocked", "pause", "lost", "merged", "idle"];
export const KIND = Object.fromEntries(KIND_NAMES.map((name, kind) => [name, kind]));

/** Numbered as in profile/model/timeline.h. */
export const SLICE_STATES = [
    { kind: KIND.lost, word: "Not recorded", note: "the news of this time was lost" },
    { kind: KIND.merged, word: "Merged" },
    { kind: KIND.running, word: "Running" },
    { kind: KIND.runnable, word: "Runnable", note: "waiting for a CPU" },
    { kind: KIND.runnable, word: "Throttled", note: "its cgroup was at its CPU limit" },
    { kind: KIND.blocked, word: "Blocked" },
    { kind: KIND.blocked, word: "Blocked", note: "uninterruptible" },
    { kind: KIND.idle, word: "Idle" },
    { kind: KIND.blocked, word: "Stopped", note: "by a signal or a debugger" },
    { kind: KIND.pause, word: "Paused", note: "the runtime stopped the program's threads" },
];
export const SLICE_STATE = { merged: 1, running: 2 };
const INTERRUPT = -2;
const PAUSED_SHARE = 0.8;

export class Slice {
    /**
     * Any blocked part of a resumed wait stands for all of it.
     * @param {Lane} lane
     * @param {number} index
     */
    constructor(lane, index) {
        this.lane = lane;
        const wait = lane.resumed.get(index);
        this.index = wait?.first ?? index;
        this.lastIndex = wait?.last ?? index;
        /** @type {Span} */
        this.span = [lane.starts[this.index], lane.ends[this.lastIndex]];
        this.lengthUs = this.span[1] - this.span[0];
        this.kind = lane.kinds[index];
    }

    get id() {
        return `${this.lane.id}.${this.index}`;
    }

    /** Null unless it has a lane to go to. */
    get waker() {
        const lane = this.lane.timeline.allLanes[this.lane.wakers[this.lastIndex]];
        return lane?.count ? lane : null;
    }

    get wakerStack() {
        return this.lane.wakerStacks[this.lastIndex];
    }

    wakerName() {
        const waker = this.lane.wakers[this.lastIndex];
        const lane = this.lane.timeline.allLanes[waker];
        if (!lane) return waker === INTERRUPT ? "a timer or another interrupt" : null;
        return lane.isAlone || lane.process === this.lane.process ? lane.name : `${lane.name} of ${lane.process}`;
    }

    /** What the waker was doing as this slice ended. */
    wakerSlice() {
        return this.waker?.longestIn([this.span[1] - 0.5, this.span[1] + 0.25]) ?? null;
    }

    /** Of the waits that this slice's thread ended during it, the longest that is not for work, if any is not. */
    longestWoken() {
        /** @type {Slice | null} */
        let best = null;
        const rank = (/** @type {Slice} */ slice) => slice.lengthUs - (slice.kind === KIND.idle ? 2 ** 53 : 0);
        const number = Number(this.lane.id);
        for (const lane of this.lane.timeline.lanes) {
            for (let i = lane.firstEndingAfter(this.span[0]); lane.ends[i] <= this.span[1]; i++) {
                if (lane.wakers[i] === number && (!best || rank(lane.slice(i)) > rank(best))) best = lane.slice(i);
            }
        }
        return best;
    }

    /** The pause of its process that it spent nearly all its time in, if any. */
    pause() {
        if (this.kind !== KIND.blocked) return null;
        const pause = this.lane.timeline.pauses.get(this.lane.process)?.longestIn(this.span);
        return pause && overlapUs(pause.span, this.span) >= PAUSED_SHARE * this.lengthUs ? pause : null;
    }

    /** Whether it is a wait that the start or the end of the recording cut short. */
    isCut() {
        const isOpen = this.lastIndex === this.lane.count - 1 && !this.wakerName();
        return (this.kind === KIND.blocked || this.kind === KIND.idle) && (this.index === 0 || isOpen);
    }

    /** Where it waited, or the stack with the most of its CPU samples; -1 for none. */
    stack() {
        if (this.kind !== KIND.running) return this.lane.stacks[this.index];
        return [...this.lane.samplesIn(this.span)].sort((a, b) => b[1] - a[1])[0]?.[0] ?? -1;
    }

    place() {
        return this.lane.timeline.placeOf(this.stack());
    }

    lengthText() {
        return this.lengthUs ? formatBare(this.lengthUs * 1000, { measure: "time" }) : "under 1 us";
    }

    word() {
        return this.kind === KIND.idle ? "Idle" : SLICE_STATES[this.lane.states[this.index]].word;
    }

    /** "Blocked for 80.1 ms". */
    title() {
        const count = this.lane.merged.get(this.index)?.count;
        if (count) return `${formatCount(count)} short slices merged into ${this.lengthText()}`;
        return `${this.word()} for ${this.lengthText()}`;
    }

    /** "blocked in Ledger.audit". */
    activity() {
        if (this.kind === KIND.merged) return "in many short slices";
        return [this.word().toLowerCase(), shortName(this.place())].filter(Boolean).join(" in ");
    }

    /** What else there is to say, a phrase each. */
    notes() {
        const { lane, index, kind } = this;
        const shares = lane.sharesOf(index);
        if (shares) {
            const names = KIND_NAMES.with(KIND.merged, "blocked or idle");
            const percents = shares.map((share) => Math.round(100 * share));
            return names.flatMap((name, part) => (percents[part] ? `${percents[part]}% ${name}` : []));
        }
        if (kind === KIND.running) {
            const counts = [...lane.samplesIn(this.span).values()].sort((a, b) => b - a);
            const all = counts.reduce((a, b) => a + b, 0);
            if (all <= 1) return [all ? "the stack of its one CPU sample" : "no CPU sample fell in it"];
            return [`the stack of ${counts[0]} of its ${all} CPU samples`];
        }
        const timeouts = (lane.resumed.get(index)?.count ?? 1) - 1;
        return [
            kind === KIND.idle ? "waiting for work" : SLICE_STATES[lane.states[index]].note,
            timeouts > 0 && `resumed after ${timeouts} ${timeouts === 1 ? "timeout" : "timeouts"}`,
            this.pause() && `during a pause: ${this.pause()?.place()}`,
            this.isCut() && "it may go on beyond the recording",
        ].flatMap((note) => note || []);
    }
}
