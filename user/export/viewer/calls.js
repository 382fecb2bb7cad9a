// The pane beside the table: the callers and callees of the chosen frame.
import { PAGE_ROWS, shareColumn, tableBody, totalChangeColumn } from "./columns.js";
import { el, fill } from "./dom.js";
import { formatValue } from "./format.js";
import { DIVIDER } from "./names.js";
import { sumCallersAndCallees } from "./totals.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { Calls, NameTotals } from "./totals.js" */

/** @param {Scene} scene @param {Calls} calls @param {string | undefined} side @param {Change} change */
function callSections(scene, calls, side, change) {
    const columns = [shareColumn(scene, "total", "Total", calls.total)];
    if (scene.model.before) columns.unshift(totalChangeColumn(scene));
    const [{ order }] = columns;
    return /** @type {const} */ ([["callers", "Callers"], ["callees", "Callees"]]).map(([key, title]) => {
        const shown = calls[key].sort((a, b) => order(b) - order(a) || b.total - a.total).slice(0, PAGE_ROWS);
        const isCut = shown.length < calls[key].length;
        const heading = el("h3", {}, title, side && ` in the ${side}`, isCut && `: the largest ${PAGE_ROWS}`);
        const list = shown.length > 0 && el("table", {}, tableBody(scene, shown, columns, change));
        return el("section", { class: key, "data-side": side }, heading, list || el("p", { class: "note" }, "None"));
    });
}

/** @param {Element} pane @param {Scene} scene @param {NameTotals | undefined} chosen @param {Change} change */
export function showCalls(pane, scene, chosen, change) {
    if (!chosen) {
        fill(pane, [el("p", { class: "empty" }, "Choose a frame to see its callers and callees.")]);
        return;
    }
    const { quantity, sides, model: { names } } = scene;
    const divider = sides && names.numbers.get(DIVIDER);
    const bySide = sumCallersAndCallees(scene.rows, scene.tableRows(), names.texts.length, chosen.name, divider);
    const onclick = () => change(scene.reveal(chosen.name));
    fill(pane, [
        el("h2", {}, names.texts[chosen.name]),
        el(
            "p",
            {},
            `Total ${formatValue(chosen.total, quantity)} · self ${formatValue(chosen.self, quantity)} `,
            el("button", { "data-id": "reveal", onclick }, "Show in graph"),
        ),
        ...bySide.flatMap((calls, side) => (calls.occurs ? callSections(scene, calls, sides?.[side], change) : [])),
    ]);
}
