// A scene is what one state makes of the model. The graph, the table and the bars around them all draw from it.
import { Colors } from "./colors.js";
import { formatChange, formatShare, formatValue } from "./format.js";
import { DIVIDER } from "./names.js";
import { buildRows } from "./rows.js";
import { WHERE } from "./state.js";
import { Stage } from "./timeline/stage.js";
import { STRETCH_EVENT, stretchRows } from "./timeline/stretch.js";
import { matchedWidth } from "./totals.js";
import { Tree } from "./tree.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

/** Only these parts of the state, and the filters, change the tree. */
const TREE_KEYS = [
    "event", "measure", "from", "to", "threads", "pids", "nokernel", "nonative", "noidle", "reverse", "normalize",
    "colors", "stretch", "lanes",
];

/** What the threads on the two sides of the divider are called. */
const SIDES = new Map([["wakeup", ["sleeper", "waker"]], ["lock", ["waiter", "holder"]]]);

/**
 * A pattern without capitals ignores case.
 * @param {string} pattern
 * @param {string[]} texts
 * @returns {Uint8Array | null} null for a bad pattern
 */
function matchNames(pattern, texts) {
    try {
        const regex = new RegExp(pattern, /[A-Z]/.test(pattern) ? "" : "i");
        return Uint8Array.from(texts, (text) => Number(regex.test(text)));
    } catch {
        return null;
    }
}

export class Scene {
    /** @param {Model} model @param {State} state @param {Scene} [previous] lends what has not changed */
    constructor(model, state, previous) {
        this.model = model;
        this.state = state;
        const timeline = state.view === "timeline" ? model.timeline() : null;
        /** @type {Stage | null} while the timeline is shown */
        this.stage = timeline && new Stage(timeline, state, previous?.stage);
        const chosen = model.events.find(({ name }) => name === state.event) ?? model.events[0];
        const event = this.stage ? STRETCH_EVENT : chosen;
        const measure = event.measures.find((name) => name === state.measure) ?? event.measure;
        this.event = event;
        this.quantity = { measure, unit: event.unit, countName: model.data.countName };
        this.isCpi = !model.before && event.parts.some((part) => part.divisor);
        this.showsTable = state.view === "table";
        this.showsGraph = this.stage ? Boolean(this.stage.stretch) : !this.showsTable;
        this.hasPalette = Object.hasOwn(model.data.palettes, state.colors);
        this.colors = new Colors(model.data, this.hasPalette ? state.colors : event.palette);

        const shape = this.showsTable ? { ...state, reverse: "" } : state;
        const shaping = Object.entries(shape).filter(
            ([key, value]) => value && (TREE_KEYS.includes(key) || key.startsWith(WHERE)),
        );
        this.treeKey = JSON.stringify([Boolean(this.stage), shaping.sort()]);
        const same = previous?.treeKey === this.treeKey ? previous : undefined;
        /** @type {Tree} */
        this.tree = same?.tree ?? new Tree(
            this.stage ? stretchRows(model, this.stage, shape) : buildRows(model, { event, measure, state: shape }),
            model.names,
        );
        this.hasGrowth = this.tree.rows.hasGrowth;
        /** @type {Map<string, TreeNode>} */
        this.visited = same?.visited ?? new Map();
        /** @type {TreeNode} */
        this.zoom = this.visited.get(state.zoom) ?? this.tree.find(state.zoom ?? "");

        /** @type {Uint8Array | null} */
        this.matches = null;
        if (same && same.state.search === state.search) this.matches = same.matches;
        else if (state.search) this.matches = matchNames(state.search, model.names.texts);
    }

    /**
     * The change of state that zooms to a node.
     * @param {TreeNode} node
     */
    zoomTo(node) {
        const zoom = this.tree.address(node);
        this.visited.set(zoom, node);
        return { zoom };
    }

    /**
     * The change of state that goes to an event's tab.
     * @param {string} event
     * @returns {State}
     */
    chooseEvent(event) {
        return { event, measure: "", ...(this.stage && { view: "", zoom: "" }) };
    }

    /** @returns {State} */
    chooseTimeline() {
        return this.stage ? {} : { view: "timeline", zoom: "" };
    }

    /**
     * The share of the zoomed frame's width, or in the table of everything, that lies under a match.
     * @param {Uint8Array} matches
     */
    matchedShare(matches) {
        const { first, end, width } = this.showsTable ? this.tree.root : this.zoom;
        return formatShare(matchedWidth(this.tree.rows, this.tree.order.subarray(first, end), matches), width);
    }

    /**
     * Null when either counter has too few samples to tell.
     * @param {number} cycles
     * @param {number} instructions
     */
    cpi(cycles, instructions) {
        const [first, second] = this.event.parts;
        const samples = Math.min(cycles / first.period, instructions / second.period);
        return samples >= this.model.data.cpiMinSamples ? cycles / instructions : null;
    }

    /**
     * Whether a node is in the second thread's stack, of an event that joins two.
     * @param {TreeNode} node
     */
    isPastDivider(node) {
        return node.path().some((step) => this.tree.text(step) === DIVIDER) !== Boolean(this.state.reverse);
    }

    /**
     * Whose frame it is, in such an event: "waiter" or "holder".
     * @param {TreeNode} node
     */
    sideOf(node) {
        const sides = SIDES.get(this.event.name);
        if (!sides || !node.parent || this.tree.text(node) === DIVIDER) return null;
        return this.isLock(node) ? "lock" : sides[Number(this.isPastDivider(node))];
    }

    /** @param {TreeNode} node whether it is the lock, which follows the waiter's frames */
    isLock(node) {
        if (this.event.name !== "lock" || !node.parent) return false;
        const inner = this.state.reverse ? [node.parent] : this.tree.childrenOf(node);
        return inner.some((other) => this.tree.text(other) === DIVIDER);
    }

    /** @param {TreeNode} node */
    colorOf(node) {
        const { colors, tree } = this;
        if (this.model.before) return colors.ofChange(node.other, node.value);
        if (this.isCpi && !this.hasPalette) return colors.ofCpi(this.cpi(node.value, node.other));
        if (this.hasGrowth && !this.hasPalette) return colors.ofGrowth(node.other / (node.value || 1));
        if (colors.wakerRanges && this.isLock(node)) return this.model.data.lockColor;
        const hash = node.parent ? tree.names.hash(node.name) : 0;
        return colors.ofFrame(tree.styleOf(node), hash, Boolean(colors.wakerRanges) && this.isPastDivider(node));
    }

    legend() {
        if (this.model.before) return this.colors.changeLegend();
        if (this.isCpi && !this.hasPalette) return this.colors.cpiLegend();
        if (this.hasGrowth && !this.hasPalette) return this.colors.growthLegend();
        const legend = this.colors.styleLegend(this.model.after.styles, SIDES.get(this.event.name)?.[1]);
        const hasLocks = this.colors.wakerRanges && this.event.name === "lock";
        if (hasLocks) legend.splice(-1, 0, [this.model.data.lockColor, "lock"]);
        return legend;
    }

    /**
     * A node's figures, a phrase each.
     * @param {TreeNode} node
     */
    describe(node) {
        const { quantity, tree, zoom } = this;
        const { value, other } = node;
        const phrases = [formatValue(value, quantity), `${formatShare(value, tree.root.value)} of all`];
        if (zoom.parent && node.level > zoom.level) phrases.push(`${formatShare(value, zoom.value)} of the zoom`);
        if (this.model.before) {
            const change = formatChange(value - other, quantity);
            const percent = other && `${value > other ? "+" : ""}${formatShare(value - other, other)}`;
            const verdict = !value ? "vanished" : percent || "new";
            return [...phrases, `before ${formatValue(other, quantity)}`, `${change} (${verdict})`];
        }
        if (!this.state.reverse) phrases.push(`self ${formatValue(tree.selfOf(node), quantity)}`);
        if (this.hasGrowth) phrases.push(`${formatShare(other, value)} from steady growth`);
        if (!this.isCpi) return phrases;
        const cpi = this.cpi(value, other);
        return [...phrases, cpi === null ? "too few samples for a CPI" : `CPI ${cpi.toFixed(2)}`];
    }
}
