// The table of self and total, beside the callers and callees of a chosen frame.
import { swatch } from "./chrome.js";
import { el, fill } from "./dom.js";
import { formatBare, formatChange, formatShare, formatValue } from "./format.js";
import { escapePattern } from "./names.js";
import { sumByName, sumCallersAndCallees } from "./totals.js";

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

const PAGE_ROWS = 200;

/**
 * @param {Scene} scene
 * @param {"self" | "total"} key
 * @param {string} heading
 * @param {number} whole what a share is a share of
 * @returns {Column}
 */
function shareColumn(scene, key, heading, whole) {
    const cell = (/** @type {NameTotals} */ totals) => {
        const share = formatShare(totals[key], whole);
        const td = el("td", { class: "bar" }, formatBare(totals[key], scene.quantity), " ", el("small", {}, share));
        td.style.setProperty("--share", share);
        return td;
    };
    return { key, heading, order: (totals) => totals[key], cell };
}

/**
 * @param {Scene} scene
 * @param {string} key
 * @param {string} heading
 * @param {(totals: NameTotals) => number} changeOf
 * @returns {Column}
 */
function changeColumn(scene, key, heading, changeOf) {
    const cell = (/** @type {NameTotals} */ totals) => {
        const change = changeOf(totals);
        return el("td", { class: change > 0 ? "grew" : change < 0 && "shrank" }, formatChange(change, scene.quantity));
    };
    return { key, heading, order: (totals) => Math.abs(changeOf(totals)), cell };
}

/** @param {Scene} scene */
function totalChangeColumn(scene) {
    return changeColumn(scene, "totalchange", "Total change", (totals) => totals.total - totals.otherTotal);
}

/**
 * The first is the one to sort by unless the reader chooses another.
 * @param {Scene} scene
 * @returns {Column[]}
 */
function mainColumns(scene) {
    const { value } = scene.tree.root;
    const columns = [shareColumn(scene, "self", "Self", value), shareColumn(scene, "total", "Total", value)];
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
    const cell = (/** @type {NameTotals} */ totals) => el("td", {}, cpiOf(totals)?.toFixed(2) ?? "–");
    return [...columns, { key: "cpi", heading: "CPI", order: (totals) => cpiOf(totals) ?? 0, cell }];
}

export class Table {
    /** @type {NameTotals[]} */
    allTotals = [];
    /** @type {Scene | null} */
    scene = null;
    limit = PAGE_ROWS;

    /** @param {Change} change */
    constructor(change) {
        this.change = change;
        this.frames = el("div", { class: "frames" });
        this.calls = el("aside", { class: "calls" });
        this.element = el("div", { class: "tables" }, this.frames, this.calls);
    }

    /** @param {Scene} scene */
    show(scene) {
        if (scene.tree !== this.scene?.tree) {
            this.allTotals = sumByName(scene.tree.rows, scene.model.names.texts.length);
            this.limit = PAGE_ROWS;
        }
        this.scene = scene;
        const { scrollTop } = this.frames;
        this.showFrames(scene);
        this.frames.scrollTop = scrollTop;
        this.showCallersAndCallees(scene);
    }

    /** @param {Scene} scene @param {NameTotals} totals @param {Column[]} columns */
    row(scene, totals, columns) {
        const name = scene.model.names.texts[totals.name];
        const square = swatch(scene.colors.ofFrame(totals.style, 50));
        return el(
            "tr",
            { class: name === scene.state.frame && "chosen", onclick: () => this.change({ frame: name }) },
            ...columns.map((column) => column.cell(totals)),
            el("td", { class: "name" }, el("button", { "data-id": totals.name, title: name }, square, name)),
        );
    }

    /** @param {string} key @param {string} heading @param {string} sort a column's key; "-" before it reverses */
    heading(key, heading, sort) {
        const isSorted = sort.replace("-", "") === key;
        const direction = (sort === key) === (key === "name") ? "ascending" : "descending";
        const onclick = () => this.change({ sort: sort === key ? `-${key}` : key });
        const button = el("button", { "data-id": `sort-${key}`, onclick }, heading);
        return el("th", { class: key === "name" && "name", "aria-sort": isSorted && direction }, button);
    }

    /** @param {Scene} scene */
    showFrames(scene) {
        const { texts } = scene.model.names;
        const columns = mainColumns(scene);
        const sort = scene.state.sort ?? columns[0].key;
        const { order } = columns.find(({ key }) => key === sort.replace("-", "")) ?? { order: null };
        const shown = this.allTotals.filter((totals) => !scene.matches || scene.matches[totals.name]);
        shown.sort(
            (a, b) => (order && (order(b) - order(a) || b.total - a.total)) || (texts[a.name] < texts[b.name] ? -1 : 1),
        );
        if (sort.startsWith("-")) shown.reverse();
        const headings = [...columns, { key: "name", heading: "Frame" }];
        const showMore = () => {
            this.limit *= 5;
            this.show(scene);
        };
        fill(this.frames, [
            el(
                "table",
                {},
                el("thead", {}, el("tr", {}, ...headings.map(({ key, heading }) => this.heading(key, heading, sort)))),
                el("tbody", {}, ...shown.slice(0, this.limit).map((totals) => this.row(scene, totals, columns))),
            ),
            shown.length > this.limit &&
                el("button", { class: "more", "data-id": "more", onclick: showMore }, `Show more of ${shown.length}`),
        ]);
    }

    /** @param {Scene} scene */
    showCallersAndCallees(scene) {
        const { numbers, texts } = scene.model.names;
        const chosen = this.allTotals.find(({ name }) => name === numbers.get(scene.state.frame));
        if (!chosen) {
            fill(this.calls, [el("p", { class: "empty" }, "Choose a frame to see its callers and callees.")]);
            return;
        }
        const columns = [shareColumn(scene, "total", "Total", chosen.total)];
        if (scene.model.before) columns.unshift(totalChangeColumn(scene));
        const [{ order }] = columns;
        /** @param {string} title @param {NameTotals[]} allTotals */
        const section = (title, allTotals) => {
            const rows = allTotals.sort((a, b) => order(b) - order(a) || b.total - a.total).slice(0, PAGE_ROWS);
            const table = el("table", {}, el("tbody", {}, ...rows.map((totals) => this.row(scene, totals, columns))));
            const heading = rows.length < allTotals.length ? `${title}: the largest ${rows.length}` : title;
            return el("section", { class: title.toLowerCase() }, el("h3", {}, heading), rows.length ? table : "None");
        };
        const name = texts[chosen.name];
        const { callers, callees } = sumCallersAndCallees(scene.tree.rows, texts.length, chosen.name);
        const search = `^${escapePattern(name)}$`;
        const { quantity } = scene;
        fill(this.calls, [
            el("h2", {}, name),
            el(
                "p",
                {},
                `Total ${formatValue(chosen.total, quantity)} · self ${formatValue(chosen.self, quantity)} `,
                el("button", { onclick: () => this.change({ view: "", search }) }, "Show in graph"),
            ),
            section("Callers", callers),
            section("Callees", callees),
        ]);
    }
}
