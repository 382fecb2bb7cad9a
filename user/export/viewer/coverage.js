// The line above the graph or the table, which says what is folded in the one and what the other is of.
import { frameName } from "./chrome.js";
import { el, fill } from "./dom.js";
import { formatShare, formatValue } from "./format.js";
import { toggled } from "./state.js";

/** @import { Child } from "./dom.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */

/** @param {Scene} scene @param {Change} change @returns {Child[]} */
function foldNote({ drawing, tree, quantity, state }, change) {
    const { startUpLevels, foldsIdle, idleValue, isToScale } = drawing;
    const idle = `${formatValue(idleValue, quantity)}, ${formatShare(idleValue, tree.root.value)} of all`;
    const folded = [
        startUpLevels > 0 && `start-up frames (up to ${startUpLevels} levels)`,
        foldsIdle && `idle threads (${idle}${isToScale ? "" : ", drawn narrower"})`,
    ].filter(Boolean);
    if (!folded.length && !state.unfold) return [];
    const text = state.unfold ? "Start-up frames and idle threads are shown." : `Folded: ${folded.join(" and ")}.`;
    const onclick = () => change(toggled(state, "unfold"));
    return [
        el("span", { title: text }, text),
        el("button", { "data-id": "unfold", "aria-keyshortcuts": "u", onclick }, state.unfold ? "Fold" : "Unfold"),
    ];
}

/** @param {Scene} scene @param {Change} change @returns {Child[]} */
function zoomNote({ zoom, tree, drawing, quantity, state }, change) {
    if (!zoom.parent) return [];
    const onclick = () => change(toggled(state, "within"));
    return [
        el("span", {}, `The table is ${state.within ? "" : "of all stacks, not "}only of the zoom to`),
        el("strong", { title: tree.text(zoom) }, ...frameName(tree.text(zoom))),
        el("span", {}, `(${formatValue(zoom.value, quantity)}${drawing.foldsIdle ? ", without idle waits" : ""})`),
        el("button", { "data-id": "within", onclick }, state.within ? "All stacks" : "Only the zoom"),
    ];
}

/** @param {HTMLElement} line @param {Scene} scene @param {Change} change */
export function showCoverage(line, scene, change) {
    fill(line, scene.showsTable ? zoomNote(scene, change) : scene.showsGraph ? foldNote(scene, change) : []);
}
