// The time strip: a bar for each window. Dragging over it, or the arrow keys, choose a range.
import { el, fill, prepareCanvas, themeColor } from "./dom.js";
import { formatSeconds } from "./format.js";
import { isInRange } from "./rows.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change, State } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

const STRIP_HEIGHT_PX = 46;
const AXIS_HEIGHT_PX = 14;
const TICK_SECONDS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800];
const MIN_TICK_GAP_PX = 70;
const SHARED_BAR_PX = 4;

export class Strip {
    /** @type {number | null} the window where a drag began */
    anchor = null;
    /** @type {{zoom: TreeNode, all: Float64Array, growing: Float64Array} | null} */
    levels = null;

    /** @param {Scene} scene @param {Change} change */
    constructor(scene, change) {
        this.scene = scene;
        this.change = change;
        this.seconds = scene.model.after.seconds;
        const { windows } = scene.model.data;
        /** The windows' numbers, by their time. */
        this.order = [...windows.keys()].sort((a, b) => windows[a][0] - windows[b][0]);
        this.windows = this.order.map((i) => windows[i]);
        this.canvas = el("canvas", {
            tabindex: 0,
            "aria-label": "Time range. The arrow keys move it, and with Shift resize it.",
            onpointerdown: (event) => {
                // Ctrl with a click is a Mac's right click.
                if (event.button !== 0 || event.ctrlKey) return;
                this.anchor = this.windowAt(event);
                this.canvas.setPointerCapture(event.pointerId);
                this.drag(event);
            },
            onpointermove: (event) => this.drag(event),
            onpointerup: (event) => this.drop(event),
            onpointercancel: () => {
                this.anchor = null;
                this.paint(this.scene.state);
            },
            onkeydown: (event) => this.press(event),
        });
        this.plot = el("div", { class: "plot" }, this.canvas);
        this.caption = el("div", { class: "caption" });
        this.element = el("div", { class: "strip" }, this.plot, this.caption);
    }

    /** @param {Scene} scene */
    show(scene) {
        this.scene = scene;
        this.paint(scene.state);
    }

    /** @param {PointerEvent} event */
    windowAt({ clientX }) {
        const box = this.canvas.getBoundingClientRect();
        const second = ((clientX - box.left) / box.width) * this.seconds;
        return Math.max(this.windows.findLastIndex(([offset]) => offset <= second), 0);
    }

    /**
     * The range from one window to another, in either order.
     * @param {number} a
     * @param {number} b
     * @returns {State}
     */
    rangeOf(a, b) {
        const first = Math.min(a, b);
        const last = Math.max(a, b);
        const [offset, length] = this.windows[last];
        return {
            from: first > 0 ? String(this.windows[first][0]) : "",
            to: last < this.windows.length - 1 ? String(Number((offset + length).toFixed(3))) : "",
        };
    }

    /** @param {PointerEvent} event */
    drag(event) {
        if (this.anchor === null) return;
        const { from, to } = this.rangeOf(this.anchor, this.windowAt(event));
        this.paint({ ...(from && { from }), ...(to && { to }) });
    }

    /** @param {PointerEvent} event */
    drop(event) {
        if (this.anchor === null) return;
        const range = this.rangeOf(this.anchor, this.windowAt(event));
        this.anchor = null;
        this.change(range);
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (!step) return;
        event.preventDefault();
        const { state } = this.scene;
        const isChosen = (/** @type {[number, number]} */ window) => isInRange(window, state);
        const first = this.windows.findIndex(isChosen);
        const last = this.windows.findLastIndex(isChosen);
        const start = event.shiftKey ? first : first + step;
        if (first < 0 || (!state.from && !state.to && !event.shiftKey)) this.change(this.rangeOf(0, 0));
        else if (start >= 0 && start <= last + step && last + step < this.windows.length) {
            this.change(this.rangeOf(start, last + step));
        }
    }

    /** The level under the zoomed frame in each window, and the part of it that is in stacks that grow steadily. */
    levelsOfZoom() {
        const { tree, zoom } = this.scene;
        if (this.levels?.zoom === zoom) return this.levels;
        const { series, values, others, windows } = tree.rows;
        const [all, growing] = [new Float64Array(windows.length), new Float64Array(windows.length)];
        for (const row of tree.rowsOf(zoom)) {
            series[row].forEach((level, window) => {
                all[window] += level;
                growing[window] += (level * others[row]) / (values[row] || 1);
            });
        }
        this.levels = { zoom, all, growing };
        return this.levels;
    }

    /**
     * A bar's height is a rate, or a level. Windows that are too thin to see share one with those that follow them.
     * @param {State} range
     * @param {number} scale pixels a second
     */
    bars(range, scale) {
        const { windows } = this.scene.model.data;
        const levels = this.scene.event.level ? this.levelsOfZoom() : null;
        // A sliver at the end counts as half a usual window, or its noise would tower.
        const least = this.seconds / windows.length / 2;
        /** @type {{from: number, to: number, isChosen: boolean, sum: number, height: number, grown: number}[]} */
        const bars = [];
        for (const i of this.order) {
            const [from, length] = windows[i];
            const isChosen = isInRange(windows[i], range);
            let bar = bars.at(-1);
            if (bar?.isChosen !== isChosen || (from + length - bar.from) * scale > SHARED_BAR_PX) {
                bars.push((bar = { from, to: from, isChosen, sum: 0, height: 0, grown: 0 }));
            }
            bar.to = Math.max(bar.to, from + length);
            bar.sum += this.scene.rows.windows[i];
            bar.height = levels?.all[i] ?? bar.sum / Math.max(bar.to - bar.from, least);
            bar.grown = levels?.growing[i] ?? 0;
        }
        return bars;
    }

    /** @param {State} range */
    paint(range) {
        const widthPx = this.plot.clientWidth;
        const context = prepareCanvas(this.canvas, widthPx, STRIP_HEIGHT_PX);
        const scale = widthPx / this.seconds;
        const floorPx = STRIP_HEIGHT_PX - AXIS_HEIGHT_PX;
        const bars = this.bars(range, scale);
        const peak = bars.reduce((most, { height }) => Math.max(most, height), 0) || 1;
        const names = [this.scene.hasGrowth ? "--held" : "--bars", "--line", "--muted", "--grew"];
        const [inside, outside, muted, grew] = names.map((name) => themeColor(this.plot, name));
        for (const { from, to, isChosen, height, grown } of bars) {
            const heightPx = Math.max((height / peak) * floorPx, 1);
            const leftPx = Math.round(from * scale);
            const roomPx = Math.max(Math.round(to * scale) - leftPx, 1);
            const barPx = (to - from) * scale > 4 ? roomPx - 1 : roomPx;
            context.fillStyle = isChosen ? inside : outside;
            context.fillRect(leftPx, floorPx - heightPx, barPx, heightPx);
            context.fillStyle = grew;
            if (isChosen) context.fillRect(leftPx, floorPx - heightPx, barPx, (grown / peak) * floorPx);
        }
        context.fillStyle = muted;
        context.font = `10px ${themeColor(this.plot, "font-family")}`;
        const gap = Math.max(MIN_TICK_GAP_PX / scale, (0.75 * this.seconds) / this.windows.length);
        const tick = TICK_SECONDS.find((seconds) => seconds >= gap) ?? this.seconds;
        for (let second = 0; second * scale < widthPx - 30; second += tick) {
            context.fillText(formatSeconds(second), second * scale, STRIP_HEIGHT_PX - 2);
        }
        this.describe(range);
    }

    /** @param {State} range */
    describe({ from, to }) {
        if (!from && !to) {
            const hint = this.scene.event.level ? "Drag to see an earlier level" : "Drag to choose a time range";
            fill(this.caption, [hint]);
            return;
        }
        // Not rounded, so that --from and --to give the same figures.
        const text = `${from ?? 0} s – ${to ?? Number(this.seconds.toFixed(3))} s`;
        const onclick = () => {
            this.change({ from: "", to: "" });
            this.canvas.focus();
        };
        fill(this.caption, [el("strong", {}, text), el("button", { onclick }, "Whole time")]);
    }
}
