// The flame graph. Its canvas covers only the visible part of a pane that scrolls, so any depth can be drawn.
import { el, fill, prepareCanvas, themeColor } from "./dom.js";
import { STYLES } from "./model.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

const DEFAULT_FRAME_HEIGHT_PX = 18;
const MIN_FRAME_WIDTH_PX = 0.5;
const LABEL_PADDING_PX = 4;
const LABEL_MIN_WIDTH_PX = 24;
const MATCH_COLOR = "#e879f0";
/** Pales a frame in either theme, so that its dark label stays readable. */
const VEIL_COLOR = "#e2e2e299";

/**
 * In little room, `java.util.HashMap.resize` says more as `HashMap.resize` or `Has…resize` than as `java.util…`.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} roomPx
 */
function fitLabel(context, name, roomPx) {
    const widthOf = (/** @type {string} */ text) => context.measureText(text).width;
    if (name.length * 3 < roomPx && widthOf(name) <= roomPx) return name;
    const short = name.replace(/^(?:[a-z][a-z0-9_]*[./])+(?=[A-Z])/, "").slice(0, Math.max(roomPx / 2, 200));
    const shortPx = widthOf(short);
    if (shortPx <= roomPx) return short;
    const method = /^[A-Z][\w$]*\.([\w$<>]+)$/.exec(short)?.[1];
    const tail = method && widthOf(`Abc…${method}`) <= roomPx ? `…${method}` : "…";
    let length = Math.floor((short.length * roomPx) / shortPx) - tail.length + 1;
    while (length > 0 && widthOf(short.slice(0, length) + tail) > roomPx) length--;
    return length > 1 ? short.slice(0, length) + tail : "";
}

export class Graph {
    /** @type {TreeNode[][]} the drawn nodes of each level, from left to right */
    levels = [];
    /** @type {TreeNode | null} the node under the pointer or the keyboard's cursor */
    cursor = null;
    widthPx = 0;

    /** @param {Scene} scene @param {Change} change @param {(node: TreeNode | null) => void} onCursor */
    constructor(scene, change, onCursor) {
        this.scene = scene;
        this.change = change;
        this.onCursor = onCursor;
        this.frameHeightPx = scene.model.data.frameHeight || DEFAULT_FRAME_HEIGHT_PX;
        /** @type {HTMLCanvasElement} */
        this.canvas = el("canvas", {
            role: "img",
            "aria-label": "Flame graph. The arrow keys move between frames; the table has the same figures.",
            onmousemove: (event) => this.hover(event),
            onmouseleave: () => this.point(null),
            onclick: (event) => this.zoomTo(this.nodeAt(event)),
            oncontextmenu: (event) => this.showCallers(this.nodeAt(event)) && event.preventDefault(),
        });
        this.outline = el("div", { class: "outline", hidden: true });
        this.tooltip = el("div", { class: "tooltip", role: "tooltip", hidden: true });
        this.empty = el("p", { class: "empty" }, "No samples here. Try another event, filter or time range.");
        this.content = el("div", { class: "content" }, this.canvas, this.outline);
        this.element = el("div", { class: "graph", tabindex: 0, onscroll: () => this.paint() });
        this.element.append(this.empty, this.content, this.tooltip);
    }

    /** @param {Scene} scene */
    show(scene) {
        const old = this.scene;
        const isNew = !this.widthPx || scene.tree !== old.tree || scene.state.icicle !== old.state.icicle;
        this.scene = scene;
        this.empty.hidden = scene.tree.root.width > 0;
        this.tooltip.hidden = true;
        if (scene.tree !== old.tree) this.cursor = null;
        if (isNew || scene.zoom !== old.zoom) {
            this.layOut();
            this.scrollToLevel(Math.max(scene.zoom.level - 2, 0));
        }
        this.paint();
        this.point(this.cursor && this.isDrawn(this.cursor) ? this.cursor : null);
    }

    /** A hidden pane forgets how far it was scrolled, so the next `show` starts afresh. */
    hide() {
        this.widthPx = 0;
    }

    resize() {
        if (this.element.hidden) return;
        if (this.element.clientWidth !== this.widthPx) {
            this.layOut();
            this.scrollToLevel(Math.max(this.scene.zoom.level - 2, 0));
        }
        this.paint();
    }

    layOut() {
        const { tree, zoom, model } = this.scene;
        this.widthPx = this.element.clientWidth;
        const minPx = Math.max(model.data.minPixels ?? 0, MIN_FRAME_WIDTH_PX);
        const minWidth = zoom.width * Math.max(minPx / (this.widthPx || 1), (model.data.minPercent ?? 0) / 100);
        this.levels = zoom.width > 0 ? zoom.path().map((node) => [node]) : [];
        for (let level = this.levels.at(-1) ?? []; level.length; ) {
            /** @type {TreeNode[]} */
            const next = [];
            for (const node of level) {
                for (const child of tree.childrenOf(node)) if (child.width >= minWidth) next.push(child);
            }
            if (next.length) this.levels.push(next);
            level = next;
        }
        this.content.style.height = `${this.levels.length * this.frameHeightPx}px`;
    }

    /** @param {TreeNode} node */
    isDrawn(node) {
        return this.levels[node.level]?.includes(node) ?? false;
    }

    /** @param {number} level @returns {number} from the top of the content */
    topOf(level) {
        return (this.scene.state.icicle ? level : this.levels.length - 1 - level) * this.frameHeightPx;
    }

    /** @param {TreeNode} node */
    spanOf(node) {
        const { zoom } = this.scene;
        if (node.level <= zoom.level) return { x: 0, width: this.widthPx };
        const scale = this.widthPx / zoom.width;
        return { x: (node.start - zoom.start) * scale, width: node.width * scale };
    }

    /**
     * Puts a level at the edge where the root belongs.
     * @param {number} level
     */
    scrollToLevel(level) {
        const belowPx = this.scene.state.icicle ? 0 : this.element.clientHeight - this.frameHeightPx;
        this.element.scrollTop = this.topOf(level) - belowPx;
    }

    paint() {
        const { scrollTop, clientHeight } = this.element;
        const heightPx = Math.min(clientHeight, this.levels.length * this.frameHeightPx);
        const context = prepareCanvas(this.canvas, this.widthPx, heightPx);
        context.font = `12px ${themeColor(this.element, "font-family")}`;
        context.textBaseline = "middle";
        this.levels.forEach((nodes, level) => {
            const y = this.topOf(level) - Math.round(scrollTop);
            if (y + this.frameHeightPx > 0 && y < heightPx) for (const node of nodes) this.paintNode(context, node, y);
        });
    }

    /** @param {CanvasRenderingContext2D} context @param {TreeNode} node @param {number} y */
    paintNode(context, node, y) {
        const { matches, zoom, tree } = this.scene;
        const { x, width } = this.spanOf(node);
        const isMatch = matches?.[node.name];
        node.color ||= this.scene.colorOf(node);
        context.fillStyle = isMatch ? MATCH_COLOR : node.color;
        context.fillRect(x, y, width > 3 ? width - 1 : width, this.frameHeightPx - 1);
        if (!isMatch && (matches || node.level < zoom.level)) {
            context.fillStyle = VEIL_COLOR;
            context.fillRect(x, y, width > 3 ? width - 1 : width, this.frameHeightPx - 1);
        }
        if (width < LABEL_MIN_WIDTH_PX || this.frameHeightPx < 12) return;
        context.fillStyle = "#16161a";
        const label = fitLabel(context, tree.text(node), width - 2 * LABEL_PADDING_PX);
        context.fillText(label, x + LABEL_PADDING_PX, y + this.frameHeightPx / 2);
    }

    /** @param {MouseEvent} event */
    nodeAt({ clientX, clientY }) {
        const box = this.content.getBoundingClientRect();
        const row = Math.floor((clientY - box.top) / this.frameHeightPx);
        const nodes = this.levels[this.scene.state.icicle ? row : this.levels.length - 1 - row];
        const isUnder = (/** @type {TreeNode} */ node) => {
            const { x, width } = this.spanOf(node);
            return x <= clientX - box.left && clientX - box.left < x + width;
        };
        return nodes?.find(isUnder) ?? null;
    }

    /** @param {TreeNode | null} node */
    point(node) {
        this.cursor = node;
        this.outline.hidden = !node;
        this.tooltip.hidden = true;
        this.canvas.style.cursor = node ? "pointer" : "";
        this.onCursor(node);
        if (!node) return;
        const { x, width } = this.spanOf(node);
        Object.assign(this.outline.style, {
            left: `${x}px`,
            top: `${this.topOf(node.level)}px`,
            width: `${Math.max(width - 1, 2)}px`,
            height: `${this.frameHeightPx - 1}px`,
        });
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const node = this.nodeAt(event);
        const { tooltip, scene } = this;
        if (node !== this.cursor || tooltip.hidden) {
            this.point(node);
            if (!node) return;
            const style = scene.tree.styleOf(node);
            const kind = style < STYLES.indexOf("marker") && el("span", { class: "kind" }, STYLES[style]);
            const figures = scene.describe(node).join(" · ");
            fill(tooltip, [el("strong", {}, scene.tree.text(node)), el("div", {}, kind, figures)]);
            tooltip.hidden = false;
        }
        const fitsBelow = event.clientY + 20 + tooltip.offsetHeight < innerHeight;
        const leftPx = Math.min(event.clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
        tooltip.style.left = `${Math.max(leftPx, 0)}px`;
        tooltip.style.top = `${event.clientY + (fitsBelow ? 20 : -12 - tooltip.offsetHeight)}px`;
    }

    /** @param {TreeNode | null} node */
    zoomTo(node) {
        if (node) this.change(this.scene.zoomTo(node));
    }

    /** @param {TreeNode | null} node */
    showCallers(node) {
        if (node?.parent) this.change({ view: "table", frame: this.scene.tree.text(node) });
        return Boolean(node?.parent);
    }

    /** @param {TreeNode | null | undefined} node */
    moveTo(node) {
        if (!node) return;
        this.point(node);
        this.outline.scrollIntoView({ block: "nearest" });
    }

    /** @param {"up" | "down" | "left" | "right"} direction */
    move(direction) {
        const { cursor, levels, scene } = this;
        if (!cursor) {
            this.moveTo(levels.length ? scene.zoom : null);
        } else if (direction === "left" || direction === "right") {
            const row = levels[cursor.level];
            this.moveTo(row[row.indexOf(cursor) + (direction === "left" ? -1 : 1)]);
        } else if ((direction === "up") === Boolean(scene.state.icicle)) {
            this.moveTo(cursor.parent);
        } else {
            const children = (levels[cursor.level + 1] ?? []).filter((node) => node.parent === cursor);
            this.moveTo(children.sort((a, b) => b.width - a.width)[0]);
        }
    }

    /**
     * Goes through the drawn matches, the widest first.
     * @param {number} step 1 or -1
     */
    moveToMatch(step) {
        const found = this.levels.flat().filter((node) => this.scene.matches?.[node.name]);
        found.sort((a, b) => b.width - a.width);
        const at = this.cursor ? found.indexOf(this.cursor) : -1;
        this.moveTo(found.at(at < 0 ? 0 : (at + step) % found.length));
    }

    /**
     * Where in the window the widest drawn frame of this name is.
     * @param {string} name
     */
    locate(name) {
        const found = this.levels.flat().filter((node) => this.scene.tree.text(node) === name);
        const node = found.sort((a, b) => b.width - a.width)[0];
        if (!node) return null;
        const { x, width } = this.spanOf(node);
        const box = this.content.getBoundingClientRect();
        return { x: box.left + x, y: box.top + this.topOf(node.level), width, height: this.frameHeightPx };
    }
}
