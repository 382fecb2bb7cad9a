// What a search finds in one tree.
import { formatShare } from "./format.js";
import { compileSearch } from "./search.js";
import { sumMatched } from "./totals.js";

/** @import { Drawing } from "./drawing.js" */
/** @import { Tree, TreeNode } from "./tree.js" */

export class Matches {
    /** @type {Map<TreeNode, boolean>} whether each fold that has been asked about holds a match */
    folds = new Map();

    /** @param {string} text @param {Tree} tree @param {Drawing} drawing */
    constructor(text, tree, drawing) {
        this.tree = tree;
        this.drawing = drawing;
        const { isPattern, test } = compileSearch(text);
        /** 1 for each name that matches. */
        this.names = Uint8Array.from(tree.names.texts, (name, number) => Number(!drawing.isFold(number) && test(name)));
        this.isBadPattern = !isPattern && !this.names.includes(1);
    }

    /** @param {TreeNode} node */
    has(node) {
        const { tree, drawing, folds, names } = this;
        if (!drawing.isFold(node.name)) return names[node.name] === 1;
        const holds = folds.get(node) ?? tree.rowsOf(node).some((row) => drawing.foldHolds(row, node.level, names));
        folds.set(node, holds);
        return holds;
    }

    /**
     * The share of a node's stacks that hold a match, folded or not.
     * @param {TreeNode} node
     * @param {boolean} isDifference then each side has its own
     */
    describe(node, isDifference) {
        if (this.isBadPattern) return "Bad pattern";
        const { value, other, width } = sumMatched(this.drawing.whole, this.tree.rowsOf(node), this.names);
        const where = node.parent ? " in the zoom" : "";
        if (width === 0) return `No match${where}`;
        const before = isDifference ? `${formatShare(other, node.other)} → ` : "";
        return `${before}${formatShare(value, node.value)} matched${where}`;
    }
}
