// The call tree over a set of rows. A node's children are made when they are first needed, so the cost follows
// what is on the screen and not the size of the profile.
import { STYLE, STYLE_BITS, STYLE_MASK, patternOfName } from "./names.js";
import { matchedWidth } from "./totals.js";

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

/** @param {number} hash @param {number} nameHash */
function extendHash(hash, nameHash) {
    return (Math.imul(hash, 0x9e3779b1) + nameHash) >>> 0;
}

const NAME_ADDRESS = "=";
/** The node that a name's address leads to holds at least this share of the name's width. */
const MOST_OF_NAME = 0.9;

/**
 * The address of the place in any tree where a frame of this name is.
 * @param {string} name
 */
export function addressOfName(name) {
    return NAME_ADDRESS + name;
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

    /**
     * A short name for a node, made from its path, so that it means the same under other filters and events.
     * @param {TreeNode} node
     */
    address(node) {
        const hash = node.path().slice(1).reduce((sum, { name }) => extendHash(sum, this.names.hash(name)), 0);
        return node.parent ? `${node.level}-${hash.toString(36)}` : "";
    }

    /**
     * The frame of this name, or if it is called in several ways, the innermost caller that they share.
     * @param {string} name
     */
    findName(name) {
        const pattern = new RegExp(patternOfName(name));
        const matches = Uint8Array.from(this.names.texts, (text) => Number(pattern.test(text)));
        const widthIn = (/** @type {TreeNode} */ { first, end }) =>
            matchedWidth(this.rows, this.order.subarray(first, end), matches);
        const least = MOST_OF_NAME * widthIn(this.root);
        let node = this.root;
        while (least > 0 && !matches[node.name]) {
            const child = this.childrenOf(node).find((each) => each.width >= least && widthIn(each) >= least);
            if (!child) break;
            node = child;
        }
        return node;
    }

    /**
     * The node with this address, or else the root.
     * @param {string} address
     */
    find(address) {
        if (address.startsWith(NAME_ADDRESS)) return this.findName(address.slice(NAME_ADDRESS.length));
        const { frames, starts, count } = this.rows;
        const level = parseInt(address, 10);
        const wanted = parseInt(address.split("-")[1], 36);
        for (let row = 0; level > 0 && row < count; row++) {
            if (starts[row] + level > starts[row + 1]) continue;
            const path = frames.subarray(starts[row], starts[row] + level);
            let hash = 0;
            for (const frame of path) hash = extendHash(hash, this.names.hash(frame >>> STYLE_BITS));
            if (hash !== wanted) continue;
            let node = this.root;
            for (const frame of path) {
                node = this.childrenOf(node).find((child) => child.name === frame >>> STYLE_BITS) ?? node;
            }
            return node.width > 0 ? node : this.root;
        }
        return this.root;
    }
}
