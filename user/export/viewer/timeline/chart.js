// The lanes under their names, in a pane that scrolls, and what the pointer does there.
import { el, fill, placeTooltip } from "../dom.js";
import { elidedName } from "./details.js";
import { LINE_HEIGHT_PX, LanePainter } from "./lane_painter.js";
import { Ruler } from "./ruler.js";
import { scaleSpan, shiftSpan } from "./span.js";

/** @import { Change } from "../state.js" */
/** @import { Slice } from "./slice.js" */
/** @import { Span } from "./span.js" */
/** @import { Line, Stage } from "./stage.js" */

const SHORTEST_DRAG_PX = 4;
const ARROW_REACH_PX = 5;
/** A notch of a wheel is about 100, and zooms by a half. */
const ZOOM_PER_WHEEL_PX = 0.004;
const WHEEL_LINE_PX = 33;

export class Chart {
    /** @type {{x: number, line: number, span: Span, pans: boolean, hasMoved: boolean} | null} */
    drag = null;
    /** @type {Line[] | null} those whose names are in the document */
    lines = null;

    /** @param {Stage} stage @param {Change} change */
    constructor(stage, change) {
        this.stage = stage;
        this.change = change;
        const pointing = {
            onpointerdown: (/** @type {PointerEvent} */ event) => this.press(event),
            onpointermove: (/** @type {PointerEvent} */ event) => (this.drag ? this.pull(event) : this.hover(event)),
            onpointerup: (/** @type {PointerEvent} */ event) => this.release(event),
            onlostpointercapture: () => this.endDrag(),
            onpointerleave: () => (this.tooltip.hidden = true),
        };
        this.canvas = el("canvas", {
            role: "img",
            "aria-label": "Each thread's lane. The keys that move over them are listed under Keys.",
            ondblclick: () => this.stage.slice && change(this.stage.zoomTo(this.stage.slice)),
            ...pointing,
        });
        this.painter = new LanePainter(this.canvas, stage);
        this.ruler = new Ruler(stage, change, pointing);
        this.names = el("div", { class: "names" });
        this.marquee = el("div", { class: "marquee", hidden: true });
        this.track = el("div", { class: "track" }, this.canvas, this.marquee);
        this.tooltip = el("div", { class: "tooltip", role: "tooltip", hidden: true });
        this.pane = el("div", { class: "lanes", tabindex: 0, onscroll: () => this.paint() }, this.names, this.track);
        this.empty = el("p", { class: "empty" }, "No thread passes the filters.");
        this.element = el("div", { class: "chart" }, this.ruler.element, this.empty, this.pane, this.tooltip);
        this.element.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    }

    /** @param {Stage} stage @param {Uint8Array | null} matches by stack */
    show(stage, matches) {
        const isNewChoice = !this.lines || stage.slice?.id !== this.stage.slice?.id;
        const isNewStretch = !this.lines || String(stage.stretch) !== String(this.stage.stretch);
        this.stage = stage;
        this.painter.matches = matches;
        this.tooltip.hidden = true;
        this.empty.hidden = stage.lines.length > 0;
        if (stage.lines !== this.lines) fill(this.names, stage.lines.map((line) => this.nameOf(line)));
        this.lines = stage.lines;
        const chosen = stage.slice ? stage.lineOf(stage.slice.lane) : -1;
        [...this.names.children].forEach((name, line) => name.classList.toggle("chosen", line === chosen));
        if (isNewChoice && stage.slice) [stage.lineOf(stage.slice.waker), chosen].forEach((line) => this.reveal(line));
        if (isNewStretch && stage.stretchLanes.size === 1) this.reveal(stage.lineOf([...stage.stretchLanes][0]));
        this.paint();
    }

    /** @param {Line} line */
    nameOf({ lane, isEcho, heading, idleCount }) {
        const role = isEcho ? "echo" : lane?.isAlone ? "lane alone" : "lane";
        if (lane) return el("div", { class: role, title: lane.fullName }, elidedName(lane.name, "thread"));
        if (heading) return el("div", { class: "process", title: heading }, heading);
        const { showsIdle } = this.stage;
        const attributes = {
            "aria-expanded": String(showsIdle),
            "data-id": "idle-lanes",
            title: "Threads that hardly ran, and that waited only for work or all the time",
            onclick: () => {
                this.change({ idlelanes: showsIdle ? "" : "1" });
                if (!showsIdle) this.pane.scrollBy(0, this.pane.clientHeight / 2);
            },
        };
        return el("button", attributes, `${idleCount} idle ${idleCount === 1 ? "thread" : "threads"}`);
    }

    /** @param {number} line scrolls to it and its neighbours, unless it is negative */
    reveal(line) {
        if (line < 0) return;
        const { pane } = this;
        const least = (line + 2) * LINE_HEIGHT_PX - pane.clientHeight;
        pane.scrollTop = Math.min(Math.max(pane.scrollTop, least), (line - 1) * LINE_HEIGHT_PX);
    }

    paint() {
        const { stage, pane } = this;
        const widthPx = this.track.clientWidth;
        const heightPx = Math.min(pane.clientHeight, stage.lines.length * LINE_HEIGHT_PX);
        this.painter.paint(stage, { widthPx, heightPx, scrollPx: Math.round(pane.scrollTop) });
        this.ruler.show(stage, widthPx);
    }

    /**
     * The line is negative over the ruler.
     * @param {MouseEvent} event
     */
    placeOf({ clientX, clientY }) {
        const { left, top, width } = this.track.getBoundingClientRect();
        const pane = this.pane.getBoundingClientRect();
        const [from, to] = this.stage.span;
        const x = Math.min(Math.max(clientX - left, 0), width);
        const y = Math.min(Math.max(clientY, pane.top), pane.bottom - 1) - top;
        const line = clientY < pane.top ? -1 : Math.floor(y / LINE_HEIGHT_PX);
        return { x, y, line, us: from + (x / width) * (to - from), pixelUs: (to - from) / width };
    }

    /** @param {MouseEvent} event */
    sliceAt(event) {
        const { x, line, us, pixelUs } = this.placeOf(event);
        const lane = this.stage.lines[line]?.lane;
        if (!lane) return null;
        const widened = this.painter.prominentIn(lane).filter((slice) => {
            const bounds = this.painter.boundsOf(slice);
            return slice.lengthUs < 3 * pixelUs && x >= bounds.x - 1 && x <= bounds.x + bounds.width + 1;
        });
        widened.sort((a, b) => b.lengthUs - a.lengthUs);
        return widened[0] ?? lane.longestIn([us - pixelUs / 2, us + pixelUs / 2]);
    }

    /** @param {MouseEvent} event */
    isOnArrow(event) {
        const arrow = this.painter.arrow();
        const { x, y, line } = this.placeOf(event);
        if (!arrow || line < 0 || Math.abs(x - arrow.x) > ARROW_REACH_PX) return false;
        return (y - arrow.toY) * (y - arrow.fromY) <= 0 || Math.abs(y - arrow.fromY) <= ARROW_REACH_PX;
    }

    /** @param {PointerEvent} event */
    hover(event) {
        const waker = this.isOnArrow(event) ? this.stage.slice?.waker : null;
        const slice = waker ? null : this.sliceAt(event);
        this.tooltip.hidden = !waker && !slice;
        this.canvas.style.cursor = this.tooltip.hidden ? "" : "pointer";
        if (waker) fill(this.tooltip, [el("strong", {}, `Go to the waker, ${waker.name}`)]);
        if (slice) {
            const where = [slice.lane.name, slice.place()].filter(Boolean).join(" · ");
            fill(this.tooltip, [el("strong", {}, slice.title()), el("div", {}, where)]);
        }
        placeTooltip(this.tooltip, event);
    }

    /** @param {PointerEvent} event */
    press(event) {
        if (event.button > 1) return;
        event.preventDefault();
        this.pane.focus({ preventScroll: true });
        /** @type {Element} */ (event.currentTarget).setPointerCapture(event.pointerId);
        const { x, line } = this.placeOf(event);
        this.drag = { x, line, span: this.stage.span, pans: event.shiftKey || event.button === 1, hasMoved: false };
    }

    /** @param {PointerEvent} event */
    pull(event) {
        const { drag } = this;
        const { x, line, pixelUs } = this.placeOf(event);
        if (!drag || (!drag.hasMoved && Math.abs(x - drag.x) < SHORTEST_DRAG_PX)) return;
        drag.hasMoved = this.tooltip.hidden = true;
        if (drag.pans) {
            this.change(this.stage.show(shiftSpan(drag.span, (drag.x - x) * pixelUs)), { gradual: true });
            return;
        }
        const [first, last] = this.draggedLines(drag.line, line) ?? [0, this.stage.lines.length - 1];
        this.marquee.hidden = false;
        Object.assign(this.marquee.style, {
            left: `${Math.min(x, drag.x)}px`,
            width: `${Math.abs(x - drag.x)}px`,
            top: `${first * LINE_HEIGHT_PX}px`,
            height: `${(last - first + 1) * LINE_HEIGHT_PX}px`,
        });
    }

    /**
     * The first and the last; null for a drag that is of all lanes, as it touches the ruler or no lane.
     * @param {number} a
     * @param {number} b
     */
    draggedLines(a, b) {
        const [first, last] = [Math.min(a, b), Math.min(Math.max(a, b), this.stage.lines.length - 1)];
        return first >= 0 && this.stage.lines.slice(first, last + 1).some(({ lane }) => lane) ? [first, last] : null;
    }

    /** @param {PointerEvent} event */
    release(event) {
        const { drag, stage } = this;
        if (drag) this.pull(event);
        this.endDrag();
        if (!drag || drag.pans) return;
        const { x, line, us, pixelUs } = this.placeOf(event);
        if (drag.hasMoved) {
            const other = us + (drag.x - x) * pixelUs;
            const [first, last] = this.draggedLines(drag.line, line) ?? [0, -1];
            const lanes = stage.lines.slice(first, last + 1).flatMap(({ lane }) => lane ?? []);
            this.change(stage.chooseStretch([Math.floor(Math.min(us, other)), Math.ceil(Math.max(us, other))], lanes));
        } else if (line >= 0) {
            this.change(stage.choose((this.isOnArrow(event) && stage.slice?.wakerSlice()) || this.sliceAt(event)));
        }
    }

    endDrag() {
        this.drag = null;
        this.marquee.hidden = true;
    }

    /**
     * Up and down scroll the lanes, unless with Ctrl, which is also what a pinch sends, or over the ruler.
     * @param {WheelEvent} event
     */
    turnWheel(event) {
        const { stage } = this;
        const { line, us, pixelUs } = this.placeOf(event);
        const unitPx = event.deltaMode ? WHEEL_LINE_PX : 1;
        const [across, along] = [event.deltaX * unitPx, event.deltaY * unitPx];
        const pans = event.shiftKey || Math.abs(across) > Math.abs(along);
        if (!pans && !event.ctrlKey && !event.metaKey && line >= 0) return;
        event.preventDefault();
        const span = pans
            ? shiftSpan(stage.span, (across || along) * pixelUs)
            : scaleSpan(stage.span, Math.exp(along * ZOOM_PER_WHEEL_PX), us);
        this.change(stage.show(span), { gradual: true });
    }

    /**
     * Where in the window a slice is drawn.
     * @param {Slice} slice
     */
    locate(slice) {
        const { left, top } = this.track.getBoundingClientRect();
        const { x, width } = this.painter.boundsOf(slice);
        return { x: left + x, y: top + this.stage.lineOf(slice.lane) * LINE_HEIGHT_PX, width, height: LINE_HEIGHT_PX };
    }
}
