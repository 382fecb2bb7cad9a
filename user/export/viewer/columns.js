// The columns and rows that the table of frames and the lists of callers and callees are made of.
import { frameName, swatch } from "./chrome.js";
import { el } from "./dom.js";
import { formatBare, formatChange, formatFixed, formatShare } from "./format.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { NameTotals } from "./totals.js" */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {(totals: NameTotals) => number} order the largest comes first
 * @property {(totals: NameTotals) => HTMLElement} cell
 */

export const PAGE_ROWS = 200;

/** @param {Scene} scene @param {number} value @param {number} whole what its share is a share of */
export function shareCell({ quantity }, value, whole) {
    const share = formatShare(value, whole);
    const cell = el("td", { class: "bar" }, formatBare(value, quantity), " ", el("small", {}, share));
    cell.style.setProperty("--share", share);
    return cell;
}

/** @param {Scene} scene @param {number} change */
export function changeCell({ quantity }, change) {
    return el("td", { class: change > 0 ? "grew" : change < 0 && "shrank" }, formatChange(change, quantity));
}

/**
 * @param {Scene} scene
 * @param {"self" | "total"} key
 * @param {string} heading
 * @param {number} whole what a share is a share of
 * @returns {Column}
 */
export function shareColumn(scene, key, heading, whole) {
    return { key, heading, order: (totals) => totals[key], cell: (totals) => shareCell(scene, totals[key], whole) };
}

/**
 * @param {Scene} scene
 * @param {string} key
 * @param {string} heading
 * @param {(totals: NameTotals) => number} changeOf
 * @returns {Column}
 */
function changeColumn(scene, key, heading, changeOf) {
    const cell = (/** @type {NameTotals} */ totals) => changeCell(scene, changeOf(totals));
    return { key, heading, order: (totals) => Math.abs(changeOf(totals)), cell };
}

/** @param {Scene} scene */
export function totalChangeColumn(scene) {
    return changeColumn(scene, "totalchange", "Total change", (totals) => totals.total - totals.otherTotal);
}

/**
 * The first is the one to sort by unless the reader chooses another.
 * @param {Scene} scene
 * @returns {Column[]}
 */
export function mainColumns(scene) {
    const { value } = scene.scope;
    const [self, total] = scene.model.before ? ["Self after", "Total after"] : ["Self", "Total"];
    const columns = [shareColumn(scene, "self", self, value), shareColumn(scene, "total", total, value)];
    if (scene.model.before) {
        const change = changeColumn(scene, "change", "Self change", (totals) => totals.self - totals.otherSelf);
        return [change, totalChangeColumn(scene), ...columns];
    }
    if (scene.hasGrowth) {
        const grown = (/** @type {NameTotals} */ totals) => Math.round(totals.otherTotal);
        return [...columns, changeColumn(scene, "growth", "Steady growth", grown)];
    }
    if (!scene.isCpi) return columns;
    const cpiOf = (/** @type {NameTotals} */ totals) => scene.cpi(totals.total, totals.otherTotal);
    const cell = (/** @type {NameTotals} */ totals) => {
        const cpi = cpiOf(totals);
        return el("td", {}, cpi === null ? "–" : formatFixed(cpi, 2));
    };
    return [...columns, { key: "cpi", heading: "CPI", order: (totals) => cpiOf(totals) ?? 0, cell }];
}

/**
 * A table's body. Tab stops at one of its rows, and the arrow keys reach the others.
 * @param {Scene} scene
 * @param {NameTotals[]} allTotals
 * @param {Column[]} columns
 * @param {Change} change
 */
export function tableBody(scene, allTotals, columns, change) {
    const chosen = allTotals.findIndex(({ name }) => scene.model.names.texts[name] === scene.state.frame);
    return el("tbody", {}, ...allTotals.map((totals, i) => {
        const name = scene.model.names.texts[totals.name];
        const attributes = { "data-id": totals.name, title: name, tabindex: i === Math.max(chosen, 0) ? 0 : -1 };
        const button = el("button", attributes, swatch(scene.colors.ofFrame(totals.style, 50)), ...frameName(name));
        return el(
            "tr",
            { class: i === chosen && "chosen", onclick: () => change({ frame: name }) },
            ...columns.map((column) => column.cell(totals)),
            el("td", { class: "name" }, button),
        );
    }));
}
