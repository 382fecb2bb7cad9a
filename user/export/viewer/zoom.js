// How a zoom is spelled in the state. It is made from the path of whole, unfolded frames, so that it means the same
// under other filters and events, and whether plumbing is folded or not.
import { STYLE_BITS, patternOfName } from "./names.js";
import { sumMatched } from "./totals.js";

/** @import { Drawing } from "./drawing.js" */
/** @import { Tree, TreeNode } from "./tree.js" */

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

/**
 * 53 bits, so that no two paths of a profile share them.
 * @param {Tree} tree
 * @param {Drawing} drawing
 * @param {number} row
 * @param {number} length
 */
function hashPath({ names }, drawing, row, length) {
    let [low, high] = [0, 0];
    for (let index = 0; index < length; index++) {
        const name = drawing.wholeFrame(row, index) >>> STYLE_BITS;
        low = (Math.imul(low ^ (low >>> 15), 0x9e3779b1) + names.checksum(name)) >>> 0;
        high = (Math.imul(high ^ (high >>> 13), 0x85ebca6b) + names.hash(name)) >>> 0;
    }
    return (high >>> 11) * 2 ** 32 + low;
}

/** @param {Tree} tree @param {Drawing} drawing @param {TreeNode} node */
export function addressOfNode(tree, drawing, node) {
    if (!node.parent) return "";
    // Several paths may have been folded into one. The widest row has the likeliest.
    const { widths } = tree.rows;
    const row = tree.rowsOf(node).reduce((widest, other) => (widths[other] > widths[widest] ? other : widest));
    drawing.trace(row);
    const length = drawing.ends[node.level - 1] + 1;
    return `${length}-${hashPath(tree, drawing, row, length).toString(36)}`;
}

/**
 * The frame of this name, or if it is called in several ways, the innermost caller that they share.
 * @param {Tree} tree
 * @param {Drawing} drawing
 * @param {string} name
 */
function findName(tree, drawing, name) {
    const pattern = new RegExp(patternOfName(name));
    const matches = Uint8Array.from(tree.names.texts, (text) => Number(pattern.test(text)));
    const widthIn = (/** @type {TreeNode} */ node) => sumMatched(tree.rows, tree.rowsOf(node), matches).width;
    const least = MOST_OF_NAME * widthIn(tree.root);
    let node = tree.root;
    while (least > 0 && !matches[node.name]) {
        const child = tree.childrenOf(node).find((each) => each.width >= least && widthIn(each) >= least);
        if (!child) break;
        node = child;
    }
    return node.parent && drawing.isFold(node.name) ? node.parent : node;
}

/**
 * The node with this address, or else the root.
 * @param {Tree} tree
 * @param {Drawing} drawing
 * @param {string} address
 */
export function findNode(tree, drawing, address) {
    if (address.startsWith(NAME_ADDRESS)) return findName(tree, drawing, address.slice(NAME_ADDRESS.length));
    const length = parseInt(address, 10);
    const wanted = parseInt(address.split("-")[1], 36);
    for (let row = 0; length > 0 && row < tree.rows.count; row++) {
        if (drawing.wholeLength(row) < length || hashPath(tree, drawing, row, length) !== wanted) continue;
        const level = drawing.ends.subarray(0, drawing.trace(row)).indexOf(length - 1) + 1;
        if (level === 0 || drawing.isFold(drawing.traced[level - 1] >>> STYLE_BITS)) continue;
        let node = tree.root;
        for (const frame of drawing.traced.subarray(0, level)) {
            node = tree.childrenOf(node).find((child) => child.name === frame >>> STYLE_BITS) ?? node;
        }
        return node.width > 0 ? node : tree.root;
    }
    return tree.root;
}
