// The flame graph. Its canvas covers only the visible part of a pane that scrolls, so any depth can be drawn.
import { mixColors } from "./colors.js";
import { el, fill, placeTooltip, themeColor } from "./dom.js";
import { STYLE } from "./names.js";
import { Painter } from "./painter.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

const DEFAULT_FRAME_HEIGHT_PX = 18;
const MIN_FRAME_WIDTH_PX = 0.5;
const TRUNK_SHARE = 0.95;
const MATCH_COLOR = 0xe879f0;
/** Pales a frame in either theme, so that its dark label stays readable. */
const VEIL_COLOR = 0xe2e2e2;
const VEIL_SHARE = 0.6;

export class Graph {
    /** @type {TreeNode[][]} the drawn nodes of each level, from left to right */
    levels = [];
    /** @type {TreeNode | null} the node under the pointer or the keyboard's cursor */
    cursor = null;
    /** The pane, as last measured. A zoom does not change its size, and asking would force a reflow. */
    widthPx = 0;
    heightPx = 0;
    scrollPx = 0;
    fontFamily = "";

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
        this.painter = new Painter(this.canvas, this.frameHeightPx);
        this.outline = el("div", { class: "outline", hidden: true });
        this.tooltip = el("div", { class: "tooltip", role: "tooltip", hidden: true });
        this.empty = el("p", { class: "empty" }, "No samples here. Try another event, filter or time range.");
        this.content = el("div", { class: "content" }, this.canvas, this.outline);
        this.beyond = el("div", { class: "beyond" });
        this.element = el("div", { class: "graph", tabindex: 0, onscroll: () => this.followScroll() });
        this.element.append(this.empty, this.content, this.tooltip, this.beyond);
        // It stays in the document when there is nothing to reset, so that it keeps the focus.
        const onclick = () => change({ zoom: "" });
        this.unzoom = el("button", { class: "unzoom", title: "Show everything (Escape)", onclick }, "Reset zoom");
    }

    /** @param {Scene} scene */
    show(scene) {
        const old = this.scene;
        const isNew = !this.widthPx || scene.tree !== old.tree || scene.state.icicle !== old.state.icicle;
        this.scene = scene;
        this.empty.hidden = scene.tree.root.width > 0;
        this.tooltip.hidden = true;
        this.unzoom.setAttribute("aria-disabled", String(!scene.zoom.parent));
        this.unzoom.classList.toggle("above", Boolean(scene.state.icicle));
        if (scene.tree !== old.tree) this.cursor = null;
        if (isNew) {
            // Room for the deepest stack, so that the root stays where it is through every zoom.
            const { root, rows } = scene.tree;
            this.element.style.height = root.width > 0 ? `${(rows.depth + 1) * this.frameHeightPx}px` : "";
            this.measure();
        }
        if (isNew || scene.zoom !== old.zoom) this.layOut();
        this.redraw();
    }

    redraw() {
        this.paint();
        this.point(this.cursor && this.isDrawn(this.cursor) ? this.cursor : null);
    }

    /** A hidden pane forgets how far it was scrolled, so the next `show` starts afresh. */
    hide() {
        this.widthPx = 0;
    }

    measure() {
        this.widthPx = this.element.clientWidth;
        this.heightPx = this.empty.hidden ? this.element.clientHeight : 0;
        this.fontFamily = themeColor(this.element, "font-family");
    }

    resize() {
        const { widthPx, heightPx } = this;
        if (this.element.hidden) return;
        this.measure();
        if (this.widthPx === widthPx && this.heightPx === heightPx && this.painter.ratio === devicePixelRatio) return;
        this.layOut();
        this.redraw();
    }

    followScroll() {
        if (this.element.hidden || Math.round(this.element.scrollTop) === this.scrollPx) return;
        this.scrollPx = Math.round(this.element.scrollTop);
        this.tooltip.hidden = true;
        this.paint();
    }

    /** Chooses the frames to draw, and scrolls to the zoomed one. */
    layOut() {
        const { tree, zoom, model } = this.scene;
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
        this.content.style.height = `${this.contentPx()}px`;
        this.scrollToLevel(Math.max(this.firstLevelOfNote() - 2, 0));
    }

    /** @param {(node: TreeNode) => unknown} isWanted @returns {TreeNode[]} of those that are drawn */
    widestFirst(isWanted) {
        return this.levels.flat().filter(isWanted).sort((a, b) => b.width - a.width);
    }

    /** A server's outer frames would fill the low pane below the timeline, and hide a match or a lock's holder. */
    firstLevelOfNote() {
        const { scene } = this;
        const { zoom, matches } = scene;
        const lines = Math.floor(this.heightPx / this.frameHeightPx);
        const [match] = matches ? this.widestFirst((node) => node.level >= zoom.level && matches.has(node)) : [];
        if (match && match.level - zoom.level > lines - 4) return match.level - Math.floor(lines / 2);
        if (zoom.parent) return zoom.level;
        if (scene.stage) return this.trunkEnd();
        const [lock] = scene.event.name === "lock" ? this.widestFirst((node) => scene.isLock(node)) : [];
        return lock && lock.level > lines / 2 ? lock.level - Math.floor(lines / 5) : 0;
    }

    /** The level of the first fork, or of the innermost of the application's frames if that comes before it. */
    trunkEnd() {
        const { tree, stage } = this.scene;
        const own = new Set(stage?.timeline.places.values());
        const trunkWidth = TRUNK_SHARE * tree.root.width;
        const fork = this.levels.findIndex((nodes) => nodes.every(({ width }) => width < trunkWidth));
        const innermost = this.levels.findLastIndex((nodes) => nodes.some(({ name }) => own.has(name)));
        return fork < 0 ? innermost : Math.min(fork, innermost);
    }

    contentPx() {
        return Math.max(this.levels.length * this.frameHeightPx, this.heightPx);
    }

    /** @param {TreeNode} node */
    isDrawn(node) {
        return this.levels[node.level]?.includes(node) ?? false;
    }

    /** @param {number} level @returns {number} from the top of the content */
    topOf(level) {
        const fromRootPx = level * this.frameHeightPx;
        return this.scene.state.icicle ? fromRootPx : this.contentPx() - fromRootPx - this.frameHeightPx;
    }

    /** @param {number} y from the top of the content */
    levelAt(y) {
        return Math.floor((this.scene.state.icicle ? y : this.contentPx() - 1 - y) / this.frameHeightPx);
    }

    /** @param {TreeNode} node */
    boundsOf(node) {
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
        const belowPx = this.scene.state.icicle ? 0 : this.heightPx - this.frameHeightPx;
        const scrollPx = Math.max(Math.min(this.topOf(level) - belowPx, this.contentPx() - this.heightPx), 0);
        if (scrollPx || this.scrollPx) this.element.scrollTop = scrollPx;
        this.scrollPx = scrollPx;
    }

    paint() {
        const { painter, heightPx, scrollPx } = this;
        const lineCount = Math.ceil(heightPx / this.frameHeightPx) + 1;
        const topLevel = this.levelAt(scrollPx);
        painter.begin(this.widthPx, lineCount);
        for (let line = 0; line < lineCount; line++) {
            const nodes = this.levels[this.scene.state.icicle ? topLevel + line : topLevel - line] ?? [];
            this.paintNodes(nodes, line, false);
            // Last, so that a neighbour cannot cover a thin one.
            if (this.scene.matches) this.paintNodes(nodes, line, true);
        }
        painter.finish(this.topOf(topLevel) - scrollPx, heightPx, this.fontFamily);
        this.showLevelsBeyond();
    }

    /** The hottest frames are often the ones out of sight. */
    showLevelsBeyond() {
        const { icicle } = this.scene.state;
        const count = this.levels.length - 1 - this.levelAt(this.scrollPx + (icicle ? this.heightPx - 1 : 0));
        this.beyond.hidden = count < 1;
        this.beyond.classList.toggle("below", Boolean(icicle));
        this.beyond.textContent = `${icicle ? "↓" : "↑"} ${count} more ${count === 1 ? "level" : "levels"}`;
    }

    /** @param {TreeNode[]} nodes @param {number} line @param {boolean} matching which of them to paint */
    paintNodes(nodes, line, matching) {
        const { scene, painter } = this;
        const { matches, zoom, tree } = scene;
        for (const node of nodes) {
            if (Boolean(matches?.has(node)) !== matching) continue;
            node.color ||= scene.colorOf(node);
            const isVeiled = matches || node.level < zoom.level;
            const color = isVeiled ? mixColors(node.color, VEIL_COLOR, VEIL_SHARE) : node.color;
            const { x, width } = this.boundsOf(node);
            painter.add(line, x, width, matching ? MATCH_COLOR : color, tree.text(node));
        }
    }

    /** @param {MouseEvent} event */
    nodeAt({ clientX, clientY }) {
        const box = this.content.getBoundingClientRect();
        const nodes = this.levels[this.levelAt(clientY - box.top)];
        const isUnder = (/** @type {TreeNode} */ node) => {
            const { x, width } = this.boundsOf(node);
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
        const { x, width } = this.boundsOf(node);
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
            const isCode = style !== STYLE.marker && style !== STYLE.root;
            const what = scene.isFold(node) ? "click to unfold" : isCode && scene.colors.styleNames[style];
            const kinds = [scene.sideOf(node), what].filter(Boolean);
            const kind = kinds.length > 0 && el("span", { class: "kind" }, kinds.join(", "));
            const figures = scene.describe(node).join(" · ");
            fill(tooltip, [el("strong", {}, scene.tree.text(node)), el("div", {}, kind, figures)]);
            tooltip.hidden = false;
        }
        placeTooltip(tooltip, event);
    }

    /** @param {TreeNode | null} node */
    zoomTo(node) {
        if (node) this.change(this.scene.zoomTo(node));
    }

    /** @param {TreeNode | null} node */
    showCallers(node) {
        // The table is of an event's samples, and not of a stretch of the timeline.
        if (!node?.parent || this.scene.stage || this.scene.isFold(node)) return false;
        this.change({ view: "table", frame: this.scene.tree.text(node) });
        return true;
    }

    /** @param {TreeNode | null | undefined} node */
    moveTo(node) {
        if (!node) return;
        this.point(node);
        this.outline.scrollIntoView({ block: "nearest" });
        this.followScroll();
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
        const found = this.widestFirst((node) => this.scene.matches?.has(node));
        const at = this.cursor ? found.indexOf(this.cursor) : -1;
        this.moveTo(found.at(at < 0 ? 0 : (at + step) % found.length));
    }

    /**
     * Where in the window the widest drawn frame of this name is.
     * @param {string} name
     */
    locate(name) {
        const [node] = this.widestFirst((each) => this.scene.tree.text(each) === name);
        if (!node) return null;
        const { x, width } = this.boundsOf(node);
        const box = this.content.getBoundingClientRect();
        return { x: box.left + x, y: box.top + this.topOf(node.level), width, height: this.frameHeightPx };
    }
}
