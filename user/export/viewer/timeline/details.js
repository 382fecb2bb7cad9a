// Below the lanes: the list of the longest waits, and all that is known of the chosen slice.
import { el, fill } from "../dom.js";
import { formatCount, shortName } from "../format.js";
import { WHERE } from "../state.js";
import { addressOfName } from "../zoom.js";
import { KIND, KIND_NAMES } from "./slice.js";
import { formatOffset, overlapUs } from "./span.js";

/** @import { Child } from "../dom.js" */
/** @import { Change, State } from "../state.js" */
/** @import { Timeline } from "./lanes.js" */
/** @import { Slice } from "./slice.js" */
/** @import { Stage } from "./stage.js" */

const CALLEES_SHOWN = 3;
const LISTED_LOCKS = 3;

/** @param {number} kind */
export function kindSwatch(kind) {
    return el("i", { class: `swatch ${KIND_NAMES[kind]}` });
}

/**
 * What comes before the last word gives way first when room is short, since that word is a method's name, or tells
 * the threads of a pool apart.
 * @param {string} name
 * @param {string} kind a class
 */
export function elidedName(name, kind) {
    const at = name.search(/[^\s.:-]*[\s#-]?\d*\)?$/);
    return el("span", { class: `elided ${kind}` }, el("span", {}, name.slice(0, at)), el("span", {}, name.slice(at)));
}

/**
 * The package gives way first when room is short.
 * @param {string} name
 * @param {boolean} isOwn
 */
function frameItem(name, isOwn) {
    const short = shortName(name);
    const prefix = short !== name && el("span", { class: "package" }, name.slice(0, -short.length));
    return el("li", { title: name, class: isOwn && "own" }, prefix, el("span", {}, short));
}

/**
 * Innermost first. The frames far inside the application's own are folded, as they would push it out of sight.
 * @param {Timeline} timeline
 * @param {number} stack
 * @param {string} event that records such stacks
 */
function stackList(timeline, stack, event) {
    const frames = timeline.framesOf(stack).reverse();
    const advice = timeline.profile.event(event) ? "" : `; -e ${event} would have`;
    if (!frames.length) return el("p", { class: "note" }, `No stack was recorded${advice}.`);
    const own = frames.findIndex(({ name }) => name === timeline.placeOf(stack));
    const items = frames.map(({ name }, i) => frameItem(name, i === own));
    const inner = items.splice(0, own > CALLEES_SHOWN + 1 ? own - CALLEES_SHOWN : 0);
    const summary = el("summary", {}, `${inner.length} inner frames`);
    const folded = inner.length > 0 && el("details", {}, summary, el("ol", {}, ...inner));
    return el("div", { class: "stack" }, folded, el("ol", {}, ...items));
}

export class Details {
    /** @type {Stage | null} */
    stage = null;

    /** @param {Change} change */
    constructor(change) {
        this.change = change;
        this.longest = el("section", { class: "longest" });
        this.slice = el("section", { class: "slice" });
        this.waker = el("section", { class: "waker" });
        this.element = el("div", { class: "details" }, this.longest, this.slice, this.waker);
    }

    /** @param {Stage} stage */
    show(stage) {
        const { slice } = stage;
        const isSame = this.stage?.longest === stage.longest && this.stage.slice?.id === slice?.id;
        this.stage = stage;
        if (isSame) return;
        this.showLongest(stage);
        const hint = el("p", { class: "empty" }, "Click a slice for its stack and waker, or drag for a flame graph.");
        fill(this.slice, slice ? this.describe(stage, slice) : [hint]);
        fill(this.waker, slice ? this.describeWaker(slice) ?? this.describeWoken(slice) : []);
        this.slice.scrollTop = this.waker.scrollTop = 0;
    }

    /**
     * The stage is that of the click, which may have been panned or zoomed since the button was made.
     * @param {string} id
     * @param {(stage: Stage) => State} changes
     * @param {...Child} children
     */
    button(id, changes, ...children) {
        const onclick = () => this.stage && this.change(changes(this.stage));
        return el("button", { "data-id": id, onclick }, ...children);
    }

    /** @param {Stage} stage */
    showLongest({ longest, slice: chosen }) {
        const items = longest.map(({ slices, count }, i) => {
            const [slice] = slices;
            const place = slice.kind !== KIND.runnable && shortName(slice.place());
            const button = this.button(
                `wait-${i}`,
                (stage) => stage.zoomTo(slice),
                el("strong", {}, kindSwatch(slice.kind), slice.lengthText()),
                elidedName(place || slice.word(), "place"),
                elidedName(slice.lane.name, "thread"),
                el("small", {}, count > 1 && `×${formatCount(count)}`),
            );
            button.title = `${slice.title()}: ${slice.lane.name}, ${slice.place()}. The longest of ${count} there.`;
            return el("li", { class: slices.some(({ id }) => id === chosen?.id) && "chosen" }, button);
        });
        const { scrollTop } = this.longest;
        const list = items.length ? el("ol", {}, ...items) : el("p", { class: "note" }, "None but waits for work.");
        fill(this.longest, [el("h2", {}, "Longest waits"), list]);
        this.longest.scrollTop = scrollTop;
        this.longest.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
    }

    /** @param {Stage} stage @param {Slice} slice */
    describe({ longest, timeline }, slice) {
        const alike = longest.find(({ slices }) => slices.some(({ id }) => id === slice.id))?.slices ?? [];
        const next = alike[alike.findIndex(({ id }) => id === slice.id) + 1];
        const start = formatOffset(slice.span[0], Math.min(slice.lengthUs, 1000));
        const clock = new Date(timeline.data.startUnixMs + slice.span[0] / 1000).toISOString().slice(-13, -1);
        const facts = [slice.lane.fullName, `from ${start} (${clock} UTC)`, ...slice.notes()];
        const hasStack = slice.stack() >= 0 || slice.lane.isWait(slice.index);
        return [
            el(
                "div",
                { class: "heading" },
                el("h2", {}, kindSwatch(slice.kind), slice.title()),
                next && this.button("next", (stage) => stage.zoomTo(next), "Next longest here"),
                this.button("zoom", (stage) => stage.zoomTo(slice), "Zoom"),
            ),
            el("p", { class: "note" }, facts.join(" · ")),
            slice.kind === KIND.blocked && this.describeLocks(slice),
            hasStack && stackList(timeline, slice.stack(), slice.kind === KIND.runnable ? "runq" : "offcpu"),
        ];
    }

    /**
     * In a queue for a lock, the waker is only the last to have had it. The event `lock` tells who kept it.
     * @param {Slice} slice
     */
    describeLocks(slice) {
        const { lane } = slice;
        const locks = lane.timeline.locksAt(lane, slice.stack());
        const key = lane.isAlone ? "pid" : "thread";
        const graph = { view: "", event: "lock", measure: "", from: "", to: "", reverse: "" };
        const filter = { [WHERE + key]: lane.labels[key] ?? "" };
        const link = (/** @type {string} */ lock) =>
            this.button(lock, () => ({ ...graph, ...filter, zoom: addressOfName(lock) }), lock);
        const links = locks.slice(0, LISTED_LOCKS).map(link);
        return locks.length > 0 && el("p", { class: "note links locks" }, "See who held ", ...links);
    }

    /**
     * What the waker did during the wait is most often why the wait was long.
     * @param {Slice} slice
     */
    describeWaker(slice) {
        const { waker, wakerStack, lane: { timeline } } = slice;
        const name = slice.wakerName();
        if (!name) return null;
        const waking = slice.wakerSlice();
        const longest = waker === slice.lane ? null : waker?.longestIn(slice.span);
        const share = longest ? Math.floor((100 * overlapUs(longest.span, slice.span)) / slice.lengthUs) : 0;
        return [
            el(
                "div",
                { class: "heading" },
                el("h2", { title: name }, `Woken by ${name}`),
                waking && this.button("waker", (stage) => stage.choose(waking), "Go to waker"),
            ),
            longest && share >= 50 && el(
                "p",
                { class: "note links meanwhile" },
                `For ${share}% of the wait it was `,
                this.button("meanwhile", (stage) => stage.choose(longest), longest.activity()),
            ),
            (waker || wakerStack >= 0) && stackList(timeline, wakerStack, "wakeup"),
        ];
    }

    /**
     * The other end of an arrow: of the waits that this slice ended, the longest.
     * @param {Slice} slice
     */
    describeWoken(slice) {
        const woken = slice.longestWoken();
        if (!woken) return [];
        return [
            el(
                "div",
                { class: "heading" },
                el("h2", {}, `Woke ${woken.lane.name} after ${woken.lengthText()}`),
                this.button("waker", (stage) => stage.choose(woken), "Go to that wait"),
            ),
            stackList(slice.lane.timeline, woken.wakerStack, "wakeup"),
        ];
    }
}
