// The Timeline tab: the lanes, and below them either the chosen slice or the heading of a stretch's flame graph.
import { el, fill } from "../dom.js";
import { formatBare, formatCount } from "../format.js";
import { Chart } from "./chart.js";
import { Details, kindSwatch } from "./details.js";
import { KIND, KIND_NAMES } from "./slice.js";
import { formatOffset } from "./span.js";

/** @import { Scene } from "../scene.js" */
/** @import { Change } from "../state.js" */
/** @import { Stage } from "./stage.js" */

/** @param {number} count */
function countThreads(count) {
    return `${formatCount(count)} ${count === 1 ? "thread" : "threads"}`;
}

/** @param {Stage} stage */
export function timelineLegend({ timeline }) {
    const usual = (1 << KIND.running) | (1 << KIND.runnable) | (1 << KIND.blocked);
    const present = timeline.lanes.reduce((bits, lane) => bits | lane.kindBits, usual);
    return KIND_NAMES.map((name, kind) => (present & (1 << kind)) !== 0 && el("span", {}, kindSwatch(kind), name));
}

/** @param {Stage} stage */
export function timelineSummary({ lanes, timeline }) {
    const slices = lanes.reduce((sum, lane) => sum + lane.count, 0);
    const { threads, longWaits, ticks } = timeline.data.losses;
    /** @type {[number, string][]} */
    const losses = [[threads, "threads left out"], [longWaits, "long waits merged"], [ticks, "CPU samples lost"]];
    return [
        el("strong", { class: "total" }, countThreads(lanes.filter((lane) => !lane.isPauses).length)),
        el("span", {}, `${formatCount(slices)} slices`),
        ...losses.map(([count, what]) => count > 0 && el("span", { class: "poor" }, `${formatCount(count)} ${what}`)),
    ];
}

export class TimelineTab {
    /** @param {Stage} stage @param {Change} change */
    constructor(stage, change) {
        this.change = change;
        this.chart = new Chart(stage, change);
        this.details = new Details(change);
        this.stretch = el("div", { class: "stretch heading" });
        this.element = el("div", { class: "timeline" }, this.chart.element, this.details.element, this.stretch);
    }

    /** @param {Scene} scene @param {Stage} stage */
    show(scene, stage) {
        this.details.element.hidden = Boolean(stage.stretch);
        this.stretch.hidden = !stage.stretch;
        if (stage.stretch) this.showStretch(scene, stage, stage.stretch);
        else this.details.show(stage);
        this.chart.show(stage, scene.matches && stage.timeline.matchStacks(scene.matches.names));
    }

    /** @param {Scene} scene @param {Stage} stage @param {[number, number]} stretch */
    showStretch({ state, tree, quantity }, { stretchLanes }, [from, to]) {
        const threads = [...stretchLanes].filter((lane) => !lane.isPauses);
        const who = stretchLanes.size === 1 ? [...stretchLanes][0].name : countThreads(threads.length);
        const length = formatBare((to - from) * 1000, quantity);
        const total = formatBare(tree.root.value, quantity);
        const facts = `from ${formatOffset(from, (to - from) / 100)} · ${total} in the graph`;
        /** @param {string} text @param {Record<string, string>} changes */
        const button = (text, changes) => el("button", { "data-id": text, onclick: () => this.change(changes) }, text);
        fill(this.stretch, [
            el("h2", {}, `${length} of ${who}`),
            el("p", { class: "note" }, facts),
            state.lanes && button("All threads", { lanes: "", zoom: "" }),
            button("Zoom to it", { shown: state.stretch }),
            button("Close", { stretch: "", lanes: "", zoom: "" }),
        ]);
    }
}
