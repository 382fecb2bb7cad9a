// The call tree over a set of rows. A node's children are made when they are first needed, so the cost follows
// what is on the screen and not the size of the profile.
import { STYLE, STYLES, STYLE_BITS, STYLE_MASK } from "./model.js";

/** @import { Names } from "./model.js" */
/** @import { Rows } from "./rows.js" */

export class TreeNode {
    style = STYLE.root;
    value = 0;
    other = 0;
    width = 0;
    /** Where it begins, in the unit of `width`. */
    start = 0;
    /** Its rows are those in the tree's `order` from `first` up to `end`. */
    first = 0;
    end = 0;
    /** @type {TreeNode[] | null} */
    children = null;
    /** Once drawn. */
    color = "";

    /** @param {TreeNode | null} parent @param {number} name -1 for the root */
    constructor(parent, name) {
        this.parent = parent;
        this.name = name;
        /** @type {number} */
        this.level = parent ? parent.level + 1 : 0;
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

export class Tree {
    /** @param {Rows} rows @param {Names} names */
    constructor(rows, names) {
        this.rows = rows;
        this.names = names;
        this.order = new Uint32Array(rows.count).map((_, row) => row);
        this.spare = new Uint32Array(rows.count);
        /** While a node is split: for each of its rows the child's number, and the same for each name. */
        this.childOfRow = new Int32Array(rows.count);
        this.childOfName = new Int32Array(names.texts.length).fill(-1);
        this.styleWidths = new Float64Array(STYLES.length);
        this.root = new TreeNode(null, -1);
        this.root.end = rows.count;
        this.addUp(this.root);
    }

    /** @param {TreeNode} node */
    text(node) {
        return node.parent ? this.names.texts[node.name] : "all";
    }

    /**
     * A method may be compiled in one stack and inlined in another: it gets the style with the most width.
     * @param {TreeNode} node
     */
    addUp(node) {
        const { order, styleWidths } = this;
        const { frames, starts, values, others, widths } = this.rows;
        styleWidths.fill(0);
        for (let i = node.first; i < node.end; i++) {
            const row = order[i];
            node.value += values[row];
            node.other += others[row];
            node.width += widths[row];
            if (!node.parent) continue;
            const style = frames[starts[row] + node.level - 1] & STYLE_MASK;
            styleWidths[style] += widths[row];
            if (styleWidths[style] > styleWidths[node.style]) node.style = style;
        }
    }

    /**
     * Makes a child for each name that follows the node, with the number of its rows in `end`.
     * @param {TreeNode} node
     */
    findChildren(node) {
        const { order, childOfRow, childOfName } = this;
        const { frames, starts } = this.rows;
        /** @type {TreeNode[]} */
        const children = [];
        for (let i = node.first; i < node.end; i++) {
            const at = starts[order[i]] + node.level;
            childOfRow[i] = -1;
            if (at >= starts[order[i] + 1]) continue;
            const name = frames[at] >>> STYLE_BITS;
            if (childOfName[name] < 0) childOfName[name] = children.push(new TreeNode(node, name)) - 1;
            childOfRow[i] = childOfName[name];
            children[childOfRow[i]].end++;
        }
        for (const child of children) childOfName[child.name] = -1;
        return children;
    }

    /**
     * In the order of their names.
     * @param {TreeNode} node
     */
    childrenOf(node) {
        if (node.children) return node.children;
        const { order, spare, childOfRow } = this;
        const { texts } = this.names;
        const found = this.findChildren(node);
        node.children = [...found].sort((a, b) => (texts[a.name] < texts[b.name] ? -1 : 1));
        let next = node.first;
        for (const child of node.children) {
            child.first = next;
            next += child.end;
            child.end = child.first;
        }
        for (let i = node.first; i < node.end; i++) {
            spare[childOfRow[i] < 0 ? next++ : found[childOfRow[i]].end++] = order[i];
        }
        for (let i = node.first; i < node.end; i++) order[i] = spare[i];
        let { start } = node;
        for (const child of node.children) {
            this.addUp(child);
            child.start = start;
            start += child.width;
        }
        return node.children;
    }

    /** @param {TreeNode} node */
    selfOf(node) {
        const { starts, values } = this.rows;
        let self = 0;
        for (const row of this.order.subarray(node.first, node.end)) {
            if (starts[row + 1] - starts[row] === node.level) self += values[row];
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
     * The node with this address, or else the root.
     * @param {string} address
     */
    find(address) {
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
