// The chosen event over time, on which a drag chooses a range.

import { drawBars, drawnRange } from "./bars.js";
import { control } from "./elements.js";
import { hull } from "./query.js";
import { rangeTexts, ticks } from "./times.js";
import { gapsIn, snap, windowsOf } from "./windows.js";

/** @import { Change, Query, Range } from "./query.js" */
/** @import { Series, Timeline } from "./windows.js" */

const SHORTEST_DRAG_PX = 4;
const PX_PER_TICK = 100;
/** Of the width. A narrower gap is not drawn, and a label nearer to an edge would stick out. */
const NARROWEST_GAP = 0.002;
const LABEL_MARGIN = 0.02;

/** @param {number} time @param {Range} extent */
function shareOf(time, [from, to]) {
    return (time - from) / (to - from);
}

/** @param {HTMLElement} mark @param {Range | null} range @param {Range} extent */
function place(mark, range, extent) {
    mark.hidden = !range;
    if (range) {
        const [left, right] = range.map((time) => 100 * Math.min(Math.max(shareOf(time, extent), -1), 2));
        Object.assign(mark.style, { left: `${left}%`, width: `${right - left}%` });
    }
    return mark;
}

/** @param {Range} extent */
function drawAxis(extent) {
    const all = ticks(extent, Math.max(control("axis").clientWidth / PX_PER_TICK, 3));
    const inside = all.filter(({ time }) => Math.abs(shareOf(time, extent) - 0.5) <= 0.5 - LABEL_MARGIN);
    control("axis").replaceChildren(...inside.map(({ time, text }) => {
        const label = hearth.el("span", {}, text);
        label.style.left = `${100 * shareOf(time, extent)}%`;
        return label;
    }));
}

/** @param {Series} series @param {number} peak */
function caption(series, peak) {
    if (peak === 0) return `${series.title}: no samples`;
    const figure = hearth.formatValue(peak < 100 ? Number(peak.toPrecision(3)) : Math.round(peak), series);
    return `${series.title}: at most ${figure}${series.level ? "" : " a second"}${series.sampled ? " (sampled)" : ""}`;
}

export class Track {
    /** @type {Range} */
    extent = [0, 1];
    /** @type {Range[]} */
    windows = [];
    /** @type {Range | null} */
    range = null;
    /** @type {PointerEvent | null} where a drag began */
    down = null;

    /** @param {Change} change */
    constructor(change) {
        const track = control("track");
        track.onpointerdown = (down) => {
            if (down.button !== 0 || this.windows.length === 0) return;
            this.down = down;
            track.setPointerCapture(down.pointerId);
        };
        track.onpointermove = (move) => {
            if (this.down) place(control("chosen"), this.dragged(move) ?? this.range, this.extent);
        };
        track.onpointerup = (up) => {
            const range = this.dragged(up);
            this.down = null;
            if (range) change({ range });
        };
        track.onlostpointercapture = () => {
            this.down = null;
            place(control("chosen"), this.range, this.extent);
        };
        addEventListener("resize", () => this.windows.length > 0 && drawAxis(this.extent));
    }

    /**
     * @param {PointerEvent} pointer
     * @returns {Range | null} null for a mere click
     */
    dragged(pointer) {
        if (!this.down || Math.abs(pointer.clientX - this.down.clientX) < SHORTEST_DRAG_PX) return null;
        const { left, width } = control("track").getBoundingClientRect();
        const [from, to] = this.extent;
        const [start, end] = [this.down.clientX, pointer.clientX].sort((a, b) => a - b).map(
            (x) => Math.round(from + Math.min(Math.max((x - left) / width, 0), 1) * (to - from)),
        );
        return start < end ? snap([start, end], this.windows) : null;
    }

    /**
     * @param {Query} query
     * @param {Timeline} timeline
     * @param {Range | null} found what was added up for the range, which may be more
     * @param {boolean} isFleet whose timeline does not tell time without samples from time that was not recorded
     */
    show(query, timeline, found, isFleet) {
        const extent = (this.extent = drawnRange(query, timeline));
        this.windows = timeline.windows;
        this.range = query.range && hull([query.range, found ?? query.range]);
        const series = timeline.events.find(({ name }) => name === query.event);
        const bars = series && drawBars(series, timeline.windows, extent);
        const shortestMs = Math.max(NARROWEST_GAP * (extent[1] - extent[0]), 10);
        const gaps = gapsIn(extent, windowsOf(timeline, query.event), shortestMs).map((gap) => {
            const title = `${isFleet ? "No samples" : "Not recorded"} from ${rangeTexts([gap])[0]}`;
            return place(hearth.el("div", { class: "agent-gap", title }), gap, extent);
        });
        hearth.fill(control("bars"), [bars?.chart, ...gaps]);
        control("peak").textContent = bars ? caption(series, bars.peak) : `${query.event}: no samples`;
        control("track").dataset.event = query.event;
        control("track").dataset.extent = extent.join("-");
        place(control("before"), query.before, extent);
        if (!this.down) place(control("chosen"), this.range, extent);
        drawAxis(extent);
    }
}
