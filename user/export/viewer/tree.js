// The call tree over a set of rows. A node's children are made when they are first needed, so the cost follows
// what is on the screen and not the size of the profile.
import { STYLE, STYLE_BITS, STYLE_MASK } from "./names.js";

/** @import { Names } from "./names.js" */
/** @import { Rows } from "./rows.js" */

export class TreeNode {
    /**
     * Its rows are those in the tree's `order` from `first` up to `end`.
     * @param {TreeNode | null} parent
     * @param {number} frame
     * @param {number} first
     * @param {number} end
     */
    constructor(parent, frame, first, end) {
        this.parent = parent;
        /** @type {number} */
        this.level = parent ? parent.level + 1 : 0;
        this.name = parent ? frame >>> STYLE_BITS : -1;
        this.style = frame & STYLE_MASK;
        this.first = first;
        this.end = end;
        // Not 0, which the engine would lay out as an integer and then have to convert in every node.
        this.value = NaN;
        this.other = NaN;
        this.width = NaN;
        /** Where it begins, in the unit of `width`. */
        this.start = NaN;
        /** @type {TreeNode[] | null} */
        this.children = null;
        /** Once drawn. */
        this.color = 0;
    }

    /** From the root to this node. */
    path() {
        const nodes = [];
        for (let /** @type {TreeNode | null} */ node = this; node; node = node.parent) nodes.push(node);
        return nodes.reverse();
    }
}

/** Stands for the next frame of a row that has no more. */
const NO_FRAME = -1;
const STYLE_WIDTHS = new Float64Array(STYLE_MASK + 1);

export class Tree {
    /** @param {Rows} rows @param {Names} names */
    constructor(rows, names) {
        this.rows = rows;
        this.names = names;
        this.order = new Uint32Array(rows.count);
        for (let row = 0; row < rows.count; row++) this.order[row] = row;
        /** While a node is split: each row's next frame, and room to move rows and to count them by name. */
        this.nextFrames = new Int32Array(rows.count);
        this.spare = new Uint32Array(rows.count);
        this.places = new Uint32Array(names.texts.length);
        this.root = this.addUp(new TreeNode(null, STYLE.root, 0, rows.count), 0);
    }

    /** @param {TreeNode} node */
    text(node) {
        return node.parent ? this.names.texts[node.name] : "all";
    }

    /**
     * The numbers of the rows that pass through a node.
     * @param {TreeNode} node
     */
    rowsOf({ first, end }) {
        return this.order.subarray(first, end);
    }

    /** @param {TreeNode} node @param {number} start */
    addUp(node, start) {
        const { order } = this;
        const { values, others, widths } = this.rows;
        // Most frames pass all their rows on to a single child.
        const twin = node.parent?.first === node.first && node.parent.end === node.end ? node.parent : null;
        let { value, other, width } = twin ?? { value: 0, other: 0, width: 0 };
        for (let i = node.first; !twin && i < node.end; i++) {
            value += values[order[i]];
            other += others[order[i]];
            width += widths[order[i]];
        }
        node.value = value;
        node.other = other;
        node.width = width;
        node.start = start;
        return node;
    }

    /**
     * A method may be compiled in one stack and inlined in another: it gets the style with the most width.
     * @param {TreeNode} node
     */
    styleOf(node) {
        if (!node.parent || this.names.styles[node.name] === 1 << node.style) return node.style;
        const { order } = this;
        const { frames, starts, widths } = this.rows;
        STYLE_WIDTHS.fill(0);
        for (let i = node.first; i < node.end; i++) {
            STYLE_WIDTHS[frames[starts[order[i]] + node.level - 1] & STYLE_MASK] += widths[order[i]];
        }
        return STYLE_WIDTHS.reduce((best, width, style) => (width > STYLE_WIDTHS[best] ? style : best), node.style);
    }

    /**
     * Notes each row's next frame, counts the rows of each name in `places`, and returns a frame of each name.
     * @param {TreeNode} node
     */
    survey({ first, end, level }) {
        const { order, nextFrames, places } = this;
        const { frames, starts } = this.rows;
        const found = [];
        for (let i = first; i < end; i++) {
            const at = starts[order[i]] + level;
            const frame = at < starts[order[i] + 1] ? frames[at] : NO_FRAME;
            nextFrames[i] = frame;
            if (frame !== NO_FRAME && places[frame >>> STYLE_BITS]++ === 0) found.push(frame);
        }
        return found;
    }

    /**
     * Moves each row to the place of its next frame's name.
     * @param {TreeNode} node
     * @param {number} selfPlace for the rows that end at the node
     */
    distribute({ first, end }, selfPlace) {
        const { order, nextFrames, places, spare } = this;
        for (let i = first; i < end; i++) {
            spare[nextFrames[i] === NO_FRAME ? selfPlace++ : places[nextFrames[i] >>> STYLE_BITS]++] = order[i];
        }
        for (let i = first; i < end; i++) order[i] = spare[i];
    }

    /**
     * In the order of their names.
     * @param {TreeNode} node
     */
    childrenOf(node) {
        if (node.children) return node.children;
        const { places } = this;
        const { texts } = this.names;
        const found = this.survey(node);
        if (found.length > 1) found.sort((a, b) => (texts[a >>> STYLE_BITS] < texts[b >>> STYLE_BITS] ? -1 : 1));
        const children = [];
        let next = node.first;
        for (const frame of found) {
            const child = new TreeNode(node, frame, next, next + places[frame >>> STYLE_BITS]);
            places[child.name] = next;
            next = child.end;
            children.push(child);
        }
        if (children.length > 1 || next < node.end) this.distribute(node, next);
        let { start } = node;
        for (const child of children) {
            places[child.name] = 0;
            start += this.addUp(child, start).width;
        }
        node.children = children;
        return children;
    }

    /** @param {TreeNode} node */
    selfOf(node) {
        let self = 0;
        // The rows that end at a node come after those of its children.
        for (let i = this.childrenOf(node).at(-1)?.end ?? node.first; i < node.end; i++) {
            self += this.rows.values[this.order[i]];
        }
        return self;
    }
}
