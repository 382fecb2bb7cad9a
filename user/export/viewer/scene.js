// A scene is what one state makes of the model. The graph, the table and the bars around them all draw from it.
// Its own state is the one that is shown, without what could not apply, and that is what the address holds.
import { Colors } from "./colors.js";
import { Drawing } from "./drawing.js";
import { formatChange, formatFixed, formatShare, formatValue } from "./format.js";
import { Matches } from "./matches.js";
import { DIVIDER } from "./names.js";
import { buildRows } from "./rows.js";
import { escapePattern } from "./search.js";
import { WHERE, withChanges, withoutForeignFilters } from "./state.js";
import { Stage } from "./timeline/stage.js";
import { STRETCH_EVENT, stretchRows } from "./timeline/stretch.js";
import { sumMatched } from "./totals.js";
import { Tree } from "./tree.js";
import { addressOfName, addressOfNode, findNode } from "./zoom.js";

/** @import { Model } from "./model.js" */
/** @import { Rows } from "./rows.js" */
/** @import { State } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

/** Only these parts of the state, and the filters, change the rows. */
const ROWS_KEYS = [
    "event", "measure", "from", "to", "threads", "pids", "nokernel", "nonative", "noidle", "normalize",
    "stretch", "lanes",
];
/** These change only the tree that is made of them. */
const TREE_KEYS = ["reverse", "unfold", "colors"];
/** A frame with less of the graph's width may be too thin to see. */
const THIN_SHARE = 0.005;
const FOLD_COLOR = 0xe6dcc8;

/** What the threads on the two sides of the divider are called. */
const SIDES = new Map([["wakeup", ["sleeper", "waker"]], ["lock", ["waiter", "holder"]]]);

export class Scene {
    /** @param {Model} model @param {State} asked @param {Scene} [previous] lends what has not changed */
    constructor(model, asked, previous) {
        this.model = model;
        const timeline = asked.view === "timeline" ? model.timeline() : null;
        /** @type {Stage | null} while the timeline is shown */
        this.stage = timeline && new Stage(timeline, asked, previous?.stage);
        const chosen = model.events.find(({ name }) => name === asked.event) ?? model.events[0];
        const event = this.stage ? STRETCH_EVENT : chosen;
        const state = this.stage ? asked : withoutForeignFilters(asked, () => model.labelSetsOf(event.name));
        const measure = event.measures.find((name) => name === state.measure) ?? event.measure;
        this.event = event;
        this.sides = SIDES.get(event.name);
        this.quantity = { measure, unit: event.unit, countName: model.data.countName };
        this.isCpi = !model.before && event.parts.some((part) => part.divisor);
        this.showsTable = state.view === "table";
        this.showsGraph = this.stage ? Boolean(this.stage.stretch) : !this.showsTable;
        this.hasPalette = Object.hasOwn(model.data.palettes, state.colors);
        this.colors = new Colors(model.data, this.hasPalette ? state.colors : event.palette);

        const shaping = Object.entries(state).filter(([key]) => ROWS_KEYS.includes(key) || key.startsWith(WHERE));
        this.rowsKey = JSON.stringify([Boolean(this.stage), shaping.sort()]);
        /** @type {Rows} with every frame, from which all figures come */
        this.rows = previous?.rowsKey === this.rowsKey ? previous.rows
            : this.stage ? stretchRows(model, this.stage, state) : buildRows(model, { event, measure, state });
        this.hasGrowth = this.rows.hasGrowth;

        const isSame = previous?.rows === this.rows && TREE_KEYS.every((key) => previous.state[key] === state[key]);
        const same = isSame ? previous : undefined;
        const how = { reverses: Boolean(state.reverse), folds: !state.unfold };
        /** @type {Drawing} */
        this.drawing = same?.drawing ?? new Drawing(this.rows, model.names, how);
        /** @type {Tree} */
        this.tree = same?.tree ?? new Tree(this.drawing.rows, model.names);
        /** @type {Map<string, TreeNode>} by their addresses */
        this.visited = same?.visited ?? new Map();
        /** @type {TreeNode} */
        this.zoom = this.visited.get(state.zoom) ?? findNode(this.tree, this.drawing, state.zoom ?? "");
        this.visited.set(state.zoom, this.zoom);
        /** @type {State} */
        this.state = this.zoom.parent ? state : withChanges(state, { zoom: "" });
        /** @type {TreeNode} what the table's figures and the matched share are of */
        this.scope = this.showsTable && !state.within ? this.tree.root : this.zoom;

        /** @type {Matches | null} */
        this.matches = null;
        if (same && same.state.search === state.search) this.matches = same.matches;
        else if (state.search) this.matches = new Matches(state.search, this.tree, this.drawing);
    }

    /** The numbers of the rows that the table is of. */
    tableRows() {
        return this.tree.rowsOf(this.scope);
    }

    /** @param {TreeNode} node whether it stands for folded plumbing */
    isFold(node) {
        return this.drawing.isFold(node.name);
    }

    /**
     * The change of state that zooms to a node, or opens it if it is a fold.
     * @param {TreeNode} node
     * @returns {State}
     */
    zoomTo(node) {
        if (this.isFold(node)) return { unfold: "1" };
        const zoom = addressOfNode(this.tree, this.drawing, node);
        this.visited.set(zoom, node);
        return { zoom };
    }

    /**
     * The change of state that marks a frame of the table in the graph, and undoes whatever would hide it.
     * @param {number} name
     * @returns {State}
     */
    reveal(name) {
        const { tree, rows, scope, zoom } = this;
        const { texts } = tree.names;
        const only = Uint8Array.from(texts, (_, other) => Number(other === name));
        const widthIn = (/** @type {Rows} */ all, /** @type {TreeNode} */ node) =>
            sumMatched(all, tree.rowsOf(node), only).width;
        const width = widthIn(rows, scope);
        const changes = { view: "", search: `^${escapePattern(texts[name])}$` };
        if (widthIn(tree.rows, scope) === 0) Object.assign(changes, { unfold: "1" });
        const kept = scope === zoom || widthIn(rows, zoom) === width ? zoom : tree.root;
        if (width < THIN_SHARE * kept.width) return { ...changes, zoom: addressOfName(texts[name]) };
        return kept === zoom ? changes : { ...changes, zoom: "" };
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
        const { sides } = this;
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
        if (this.isFold(node)) return FOLD_COLOR;
        if (this.isCpi && !this.hasPalette) return colors.ofCpi(this.cpi(node.value, node.other));
        if (this.hasGrowth && !this.hasPalette) return colors.ofGrowth(node.other / (node.value || 1));
        if (colors.wakerRanges && this.isLock(node)) return this.model.data.lockColor;
        const hash = node.parent ? tree.names.hash(node.name) : 0;
        return colors.ofFrame(tree.styleOf(node), hash, Boolean(colors.wakerRanges) && this.isPastDivider(node));
    }

    legend() {
        // The table's squares are always by the kind of frame.
        if (this.model.before && !this.showsTable) return this.colors.changeLegend();
        if (this.isCpi && !this.hasPalette && !this.showsTable) return this.colors.cpiLegend();
        if (this.hasGrowth && !this.hasPalette && !this.showsTable) return this.colors.growthLegend();
        const styles = this.model.after.styles | (this.model.before?.styles ?? 0);
        const legend = this.colors.styleLegend(styles, this.sides?.[1]);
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
        if (this.drawing.foldsIdle && node.parent && !this.isFold(node)) phrases.push("without idle waits");
        if (this.model.before) {
            const change = formatChange(value - other, quantity);
            const percent = other && `${value > other ? "+" : ""}${formatShare(value - other, other)}`;
            const verdict = !value ? "vanished" : percent || "new";
            return [...phrases, `before ${formatValue(other, quantity)}`, `${change} (${verdict})`];
        }
        if (!this.state.reverse && !this.isFold(node)) phrases.push(`self ${formatValue(tree.selfOf(node), quantity)}`);
        if (this.hasGrowth) phrases.push(`${formatShare(other, value)} from steady growth`);
        if (!this.isCpi) return phrases;
        const cpi = this.cpi(value, other);
        return [...phrases, cpi === null ? "too few samples for a CPI" : `CPI ${formatFixed(cpi, 2)}`];
    }
}
