// Above the lanes: the whole recording as a bar, with the part that is shown, and the times of that part.
import { el, fill } from "../dom.js";
import { formatBare } from "../format.js";
import { TICK_GAP_PX } from "./lane_painter.js";
import { scaleSpan, shiftSpan, ticksOf } from "./span.js";

/** @import { Attributes } from "../dom.js" */
/** @import { Change } from "../state.js" */
/** @import { Stage } from "./stage.js" */

const ZOOM_STEP = 2;
const TICK_LABEL_PX = 60;

/**
 * The change of state that zooms by a step, about the chosen slice if that is on the screen.
 * @param {Stage} stage
 * @param {number} steps positive to zoom in
 */
export function zoomStep(stage, steps) {
    const [from, to] = stage.span;
    const [start, end] = stage.slice?.span ?? stage.stretch ?? stage.span;
    const middle = end > from && start < to ? (Math.max(start, from) + Math.min(end, to)) / 2 : (from + to) / 2;
    return stage.show(scaleSpan(stage.span, ZOOM_STEP ** -steps, middle));
}

export class Ruler {
    /** @type {number | null} while the shown part is dragged: how far into it the pointer is */
    gripUs = null;

    /** @param {Stage} stage @param {Change} change @param {Attributes} pointing what the pointer does on the axis */
    constructor(stage, change, pointing) {
        this.stage = stage;
        this.change = change;
        this.thumb = el("i");
        /** @type {HTMLElement} */
        this.overview = el("div", {
            class: "overview",
            title: "The whole recording. Drag to move the part that is shown.",
            onpointerdown: (event) => this.grip(event),
            onpointermove: (event) => this.slide(event),
            onlostpointercapture: () => (this.gripUs = null),
        }, this.thumb);
        this.axis = el("div", { class: "axis", title: "Drag for the flame graph of all threads", ...pointing });
        /** @param {string} text @param {string} title @param {number} steps */
        const zoom = (text, title, steps) =>
            el("button", { title, "aria-label": title, onclick: () => change(zoomStep(this.stage, steps)) }, text);
        const whole = el("button", { title: "Show the whole time (0)", onclick: () => change({ shown: "" }) }, "All");
        const zooms = [zoom("−", "Zoom out (-)", -1), zoom("+", "Zoom in (+)", 1)];
        const buttons = el("div", { class: "group" }, ...zooms, whole);
        this.length = el("output", { class: "length", title: "The time across the lanes" });
        this.scales = el("div", { class: "scales" }, this.overview, this.axis);
        this.element = el("div", { class: "ruler" }, el("div", { class: "zooms" }, buttons, this.length), this.scales);
    }

    /** @param {Stage} stage @param {number} widthPx */
    show(stage, widthPx) {
        this.stage = stage;
        const [from, to] = stage.span;
        const { durationUs } = stage.timeline;
        this.scales.style.width = `${widthPx}px`;
        this.thumb.style.left = `min(${(100 * from) / durationUs}%, 100% - 4px)`;
        this.thumb.style.width = `${(100 * (to - from)) / durationUs}%`;
        this.length.value = formatBare((to - from) * 1000, { measure: "time" });
        fill(this.axis, ticksOf(stage.span, (TICK_GAP_PX * (to - from)) / (widthPx || 1)).map(({ us, text }) => {
            const x = Math.round(((us - from) / (to - from)) * widthPx);
            const label = el("span", {}, text);
            label.style.left = `${x}px`;
            return x < widthPx - TICK_LABEL_PX && label;
        }));
    }

    /** @param {PointerEvent} event */
    timeAt({ clientX }) {
        const { left, width } = this.overview.getBoundingClientRect();
        return ((clientX - left) / width) * this.stage.timeline.durationUs;
    }

    /** @param {PointerEvent} event */
    grip(event) {
        if (event.button !== 0) return;
        const [from, to] = this.stage.span;
        const us = this.timeAt(event);
        this.gripUs = us >= from && us <= to ? us - from : (to - from) / 2;
        this.overview.setPointerCapture(event.pointerId);
        this.slide(event);
    }

    /** @param {PointerEvent} event */
    slide(event) {
        if (this.gripUs === null) return;
        const { stage } = this;
        const span = shiftSpan(stage.span, this.timeAt(event) - this.gripUs - stage.span[0]);
        this.change(stage.show(span), { gradual: true });
    }
}
