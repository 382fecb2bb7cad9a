// What one state makes of the timeline: the lanes in their order, the span on the screen, and what is chosen.
import { WHERE, passesFilters, poolOf } from "../state.js";
import { longestWaits } from "./longest.js";
import { fitSpan, parseSpan, spanAround, spellSpan } from "./span.js";

/** @import { State } from "../state.js" */
/** @import { Lane, Timeline } from "./lanes.js" */
/** @import { Slice } from "./slice.js" */
/** @import { WaitPlace } from "./longest.js" */
/** @import { Span } from "./span.js" */

/**
 * One row of the chart: a lane, a process's heading, or the switch for the idle threads.
 * @typedef {{lane?: Lane, isEcho?: boolean, heading?: string, idleCount?: number}} Line
 */

const NEAR_LINES = 5;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/**
 * Groups of equal keys, those with the most work first.
 * @param {Lane[]} lanes
 * @param {(lane: Lane) => string} keyOf
 */
function groupLanes(lanes, keyOf) {
    /** @type {Map<string, {workUs: number, members: Lane[]}>} */
    const groups = new Map();
    for (const lane of lanes) {
        const group = groups.get(keyOf(lane)) ?? { workUs: 0, members: [] };
        groups.set(keyOf(lane), group);
        group.members.push(lane);
        group.workUs += lane.activeUs;
    }
    return [...groups.values()].sort((a, b) => b.workUs - a.workUs).map(({ members }) => members);
}

/**
 * Under each process its pauses, and then its threads, with those of a pool together.
 * @param {Lane[]} lanes
 * @returns {Line[]}
 */
function linesByProcess(lanes) {
    return groupLanes(lanes, (lane) => lane.process).flatMap((members) => {
        if (members[0].isAlone) return [{ lane: members[0] }];
        const pools = groupLanes(members.filter((lane) => !lane.isPauses), (lane) => poolOf(lane.name));
        const threads = pools.flatMap((pool) => pool.sort((a, b) => BY_NAME.compare(a.name, b.name)));
        const ordered = [...members.filter((lane) => lane.isPauses), ...threads];
        return [{ heading: members[0].process }, ...ordered.map((lane) => ({ lane }))];
    });
}

/**
 * A filter on a label that only samples have, such as their state, says nothing about threads.
 * @param {Timeline} timeline
 * @param {State} state
 */
function filterLanes({ lanes, labelKeys }, state) {
    const applies = (/** @type {[string, string]} */ [key]) => labelKeys.has(key.slice(WHERE.length));
    const filters = Object.fromEntries(Object.entries(state).filter(applies));
    const threads = new Set(lanes.filter((lane) => passesFilters(lane.labels, filters)));
    const processes = new Set([...threads].map((lane) => lane.process));
    // A pause stops the threads that are shown, whichever they are.
    return lanes.filter((lane) => (lane.isPauses ? processes.has(lane.process) : threads.has(lane)));
}

export class Stage {
    /** @param {Timeline} timeline @param {State} state @param {Stage | null} [previous] lends what has not changed */
    constructor(timeline, state, previous) {
        this.timeline = timeline;
        const { durationUs } = timeline;
        this.span = fitSpan(parseSpan(state.shown, durationUs) ?? [0, durationUs], durationUs);
        this.slice = timeline.findSlice(state.slice);
        this.stretch = parseSpan(state.stretch, durationUs);

        const filters = Object.entries(state).filter(([key]) => key.startsWith(WHERE));
        this.filterKey = JSON.stringify([filters.sort(), state.idlelanes]);
        const same = previous?.filterKey === this.filterKey ? previous : undefined;
        /** @type {Lane[]} */
        this.lanes = same?.lanes ?? filterLanes(timeline, state);
        this.showsIdle = Boolean(state.idlelanes) || this.lanes.every((lane) => lane.isIdle || lane.isPauses);
        const listed = this.lanes.filter((lane) => this.showsIdle || !lane.isIdle);
        /** @type {WaitPlace[]} */
        this.longest = same?.longest ?? longestWaits(listed);

        /** The chosen slice's lane is shown even if it is idle or filtered out. */
        this.guest = this.slice && !listed.includes(this.slice.lane) ? this.slice.lane : null;
        /** @type {Line[]} */
        this.ownLines = same?.guest === this.guest ? same.ownLines : this.arrange();
        /** @type {Line[]} */
        this.lines = same && same.slice?.id === this.slice?.id ? same.lines : this.withWaker(this.ownLines);
        const ids = state.lanes ? new Set(state.lanes.split(".")) : null;
        this.stretchLanes = new Set(ids ? timeline.lanes.filter(({ id }) => ids.has(id)) : this.lanes);
    }

    /** @returns {Line[]} */
    arrange() {
        const active = [...this.lanes.filter((lane) => !lane.isIdle), ...(this.guest ? [this.guest] : [])];
        const idle = this.lanes.filter((lane) => lane.isIdle && lane !== this.guest);
        if (this.lanes.every((lane) => lane.isIdle || lane.isPauses)) return linesByProcess([...active, ...idle]);
        const fold = idle.length ? [{ idleCount: idle.length }] : [];
        return [...linesByProcess(active), ...fold, ...(this.showsIdle ? linesByProcess(idle) : [])];
    }

    /**
     * A waker whose lane is far off, or put away, is repeated under the chosen slice, so that the arrow has both ends.
     * @param {Line[]} lines
     */
    withWaker(lines) {
        const waker = this.slice?.waker;
        const [own, other] = [this.slice?.lane, waker].map((lane) => lines.findIndex((line) => line.lane === lane));
        if (!waker || (other >= 0 && Math.abs(own - other) <= NEAR_LINES)) return lines;
        return lines.toSpliced(own + 1, 0, { lane: waker, isEcho: true });
    }

    /** @param {Lane | null} lane */
    lineOf(lane) {
        const echo = this.lines.findIndex((line) => line.isEcho && line.lane === lane);
        return echo >= 0 ? echo : this.lines.findIndex((line) => line.lane === lane);
    }

    /**
     * The change of state that shows a span; so are the next three.
     * @param {Span} span
     * @returns {State}
     */
    show(span) {
        const [from, to] = fitSpan(span, this.timeline.durationUs);
        return { shown: to - from < this.timeline.durationUs ? spellSpan([from, to]) : "" };
    }

    /**
     * Pans to the slice if it is off the screen.
     * @param {Slice | null} slice
     * @returns {State}
     */
    choose(slice) {
        const [from, to] = this.span;
        const isOff = slice && (slice.span[1] < from || slice.span[0] > to);
        const middle = slice && (slice.span[0] > to ? slice.span[0] : slice.span[1]);
        const panned = isOff && middle !== null ? this.show([middle - (to - from) / 2, middle + (to - from) / 2]) : {};
        return { ...panned, slice: slice?.id ?? "", stretch: "", lanes: "", zoom: "" };
    }

    /** @param {Slice} slice @returns {State} */
    zoomTo(slice) {
        return { ...this.choose(slice), ...this.show(spanAround(slice.span)) };
    }

    /**
     * @param {Span} span
     * @param {Lane[]} lanes none for all of them
     * @returns {State}
     */
    chooseStretch(span, lanes) {
        const ids = [...new Set(lanes)].map(({ id }) => id);
        return { slice: "", stretch: spellSpan(span), lanes: ids.join("."), zoom: "" };
    }
}
