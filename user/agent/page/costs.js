// The values of a label by their cost, and above them those of which some hosts stand out.

import { queryFragment } from "./address.js";
import { NO_BASELINE, exactly, isComparing, replacing, shownRange } from "./query.js";
import { addRange, shownParameters } from "./requests.js";
import { rangeTexts } from "./times.js";
import { NAMES, counted, percentChange } from "./words.js";

/** @import { Query, Range, State } from "./query.js" */

/** @typedef {{count: number, ratio: number, hosts: string[]}} Outliers */

/**
 * @typedef {object} Cost
 * @property {string} value
 * @property {number} hosts
 * @property {number} rate
 * @property {number} host_rate
 * @property {number | null} before_host_rate
 * @property {Outliers | null} dearer
 * @property {Outliers | null} grown
 */

/**
 * @typedef {object} Costs As routes/costs.c writes them.
 * @property {string} by
 * @property {string} event
 * @property {string} measure
 * @property {string} unit
 * @property {boolean} level
 * @property {boolean} sampled
 * @property {Range | null} range
 * @property {Range | null} before_range
 * @property {number} rate
 * @property {number} values
 * @property {Cost[]} rows
 */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {string} title
 * @property {(row: Cost) => number} order the largest comes first
 * @property {(row: Cost) => HTMLElement} cell
 */

const PAGE_ROWS = 100;
const MOST_CALLED_OUT = 3;
/** A smaller change is not coloured. */
const NOTABLE_CHANGE = 0.05;
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3, minimumSignificantDigits: 3 });

/**
 * Without a baseline, changes are since as long a time just before.
 * @param {Query} query
 * @returns {Range | null}
 */
function earlierRange(query) {
    const [from, to] = shownRange(query) ?? [0, 0];
    return isComparing(query) || from === 0 ? null : [Math.max(2 * from - to, 0), from];
}

/** @param {Query} query */
export function costsParameters(query) {
    const parameters = shownParameters(query);
    const earlier = earlierRange(query);
    if (earlier) addRange(parameters, "before-", earlier);
    parameters.set("by", query.by ?? "");
    return parameters;
}

/**
 * In rolled-up history the time just before may lie in the same window, which would show no change in anything.
 * @param {Costs} costs
 * @returns {Costs}
 */
function withoutOwnPast(costs) {
    if (String(costs.range) !== String(costs.before_range)) return costs;
    const rows = costs.rows.map((row) => ({ ...row, before_host_rate: null, grown: null }));
    return { ...costs, before_range: null, rows };
}

/** @param {number} rate @param {Costs} costs */
function rateText(rate, costs) {
    if (costs.measure === "time" && costs.event === "cpu") return `${THREE_DIGITS.format(rate / 1e9)} CPUs`;
    const figure = costs.measure === "count"
        ? `${THREE_DIGITS.format(rate)} ${costs.unit}`
        : hearth.formatValue(rate < 1 ? rate : Math.round(rate), costs);
    return costs.level ? figure : `${figure}/s`;
}

/** @param {Cost} row */
function changeOf(row) {
    return row.before_host_rate ? row.host_rate / row.before_host_rate : null;
}

/**
 * Hosts that have grown come before those that are only dearer, which may always have had more to do.
 * @param {Cost} row
 */
function outliersOf(row) {
    return row.grown ?? row.dearer;
}

/**
 * About what the outliers add to the cost.
 * @param {Cost} row
 */
function excessOf(row) {
    const { count = 0, ratio = 1 } = outliersOf(row) ?? {};
    return (row.rate * count * (ratio - 1)) / (row.hosts + count * (ratio - 1));
}

export class CostList {
    limit = PAGE_ROWS;

    /**
     * @param {Element} parent
     * @param {Costs} costs
     * @param {Query} query
     * @param {(list: State, isStep: boolean) => void} onChange
     */
    constructor(parent, costs, query, onChange) {
        this.costs = isComparing(query) ? costs : withoutOwnPast(costs);
        this.query = query;
        /** @param {State} changes */
        this.change = (changes) => {
            // All the typing of one name is one step for Back.
            const isStep = !(changes.find && this.query.list.find);
            this.query = { ...this.query, list: { ...this.query.list, ...changes } };
            onChange(this.query.list, isStep);
            this.showRows();
        };
        const search = hearth.el("input", { type: "search", "aria-label": "Find", placeholder: `Find a ${costs.by}` });
        this.search = search;
        search.oninput = () => this.change({ find: search.value });
        this.rows = hearth.el("div");
        hearth.fill(parent, [
            this.callOuts(),
            hearth.el("div", { class: "agent-row" }, search, hearth.el("p", { class: "note" }, this.summary())),
            this.rows,
        ]);
        this.show(query);
    }

    /** @param {Query} query which differs from the first in its list alone */
    show(query) {
        this.query = query;
        this.search.value = query.list.find ?? "";
        this.showRows();
    }

    summary() {
        const { costs, query } = this;
        const [now, before] = rangeTexts([costs.range, costs.before_range].flatMap((range) => (range ? [range] : [])));
        const parts = [`${rateText(costs.rate, costs)}${costs.sampled ? " (sampled)" : ""} in all, from ${now}.`];
        if (costs.rows.length < costs.values) parts.push(`These are the first ${counted(costs.rows.length, "row")}.`);
        const other = isComparing(query) ? "in the baseline" : "earlier";
        if (!before) parts.push(`There is nothing ${other} to compare with.`);
        else if (!costs.rows.some(changeOf)) parts.push("None of these has a cost to be compared with.");
        else parts.push(`Changes are against ${isComparing(query) ? "the baseline" : before}.`);
        return parts.join(" ");
    }

    /**
     * A link to the row's part of the query.
     * @param {Cost} row
     * @param {Partial<Query>} change its conditions are added to the row's
     * @param {string} title
     * @param {...(Node | string)} children
     */
    link(row, change, title, ...children) {
        const own = replacing(this.query.where, [exactly(this.costs.by, row.value)]);
        const where = replacing(own, change.where ?? []);
        const query = { ...this.query, by: "", list: {}, view: {}, ...change, where };
        return hearth.el("a", { href: queryFragment(query), title }, ...children);
    }

    /**
     * What makes a graph compare with the same baseline as the list's changes.
     * @returns {Partial<Query>}
     */
    sameBaseline() {
        const before = earlierRange(this.query);
        const range = shownRange(this.query);
        return before && range ? { before, range, zoom: [before[0], range[1]] } : {};
    }

    /** @param {string} key */
    restOf(key) {
        return { ...NO_BASELINE, range: this.query.range ?? this.query.before, rest: key };
    }

    /** @param {Cost} row @param {Outliers} outliers @param {...(Node | string)} children */
    outliersLink(row, outliers, ...children) {
        const where = outliers.hosts.map((host) => exactly("host", host));
        const cut = outliers.count > where.length ? `the highest ${where.length}: ` : "";
        const named = cut + outliers.hosts.join(", ");
        return outliers === row.grown
            ? this.link(row, { ...this.sameBaseline(), where }, `Show what has grown on ${named}`, ...children)
            : this.link(row, { ...this.restOf("host"), where }, `Compare the others with ${named}`, ...children);
    }

    callOuts() {
        const rows = this.costs.rows.filter(outliersOf).sort((a, b) => excessOf(b) - excessOf(a));
        const items = rows.slice(0, MOST_CALLED_OUT).map((row) => {
            const outliers = /** @type {Outliers} */ (outliersOf(row));
            const verb = (row.grown ? ["has grown", "have grown"] : ["costs", "cost"])[Number(outliers.count > 1)];
            const text = `${outliers.count} of its ${counted(row.hosts, "host")} ${verb} ` +
                `${percentChange(outliers.ratio).slice(1)} more than the others.`;
            const parts = [hearth.el("b", {}, this.nameOf(row)), hearth.el("span", {}, text)];
            return hearth.el("li", {}, this.outliersLink(row, outliers, ...parts));
        });
        const more = rows.length > items.length &&
            hearth.el("button", { onclick: () => this.change({ sort: "outliers" }) }, `List all ${rows.length} first`);
        const attributes = { class: "findings", "aria-label": "Hosts that stand out" };
        return items.length > 0 && hearth.el("section", attributes, hearth.el("ol", {}, ...items), more);
    }

    /** @param {Cost} row */
    nameOf(row) {
        return row.value || `(no ${this.costs.by})`;
    }

    /** @param {Cost} row */
    costCell(row) {
        const share = hearth.el("small", {}, `${((100 * row.rate) / this.costs.rate).toFixed(2)}%`);
        const cell = hearth.el("td", { class: "bar" }, rateText(row.rate, this.costs), " ", share);
        cell.style.setProperty("--share", `${(100 * row.rate) / this.costs.rows[0].rate}%`);
        return cell;
    }

    /** @param {Cost} row */
    changeCell(row) {
        const ratio = changeOf(row);
        if (!ratio) return hearth.el("td", { class: "note", title: "It had no samples then" }, "–");
        const look = Math.abs(ratio - 1) < NOTABLE_CHANGE ? false : ratio > 1 ? "grew" : "shrank";
        const link = this.link(row, this.sameBaseline(), "Show what has changed", percentChange(ratio));
        return hearth.el("td", { class: look }, link);
    }

    /** @param {Cost} row */
    outliersCell(row) {
        const links = [row.grown, row.dearer].map((outliers, i) => outliers && this.outliersLink(
            row, outliers, `${outliers.count} ${["grew", "at"][i]} ${percentChange(outliers.ratio)}`,
        ));
        return hearth.el("td", { class: "grew" }, ...links);
    }

    /** @returns {Column[]} */
    columns() {
        const { costs } = this;
        const hasHosts = costs.rows.some((row) => row.hosts > 1);
        /** @type {(Column | false)[]} */
        const columns = [
            {
                key: "cost", heading: "Cost", title: "All its hosts together, as a mean over the range",
                order: (row) => row.rate, cell: (row) => this.costCell(row),
            },
            hasHosts && {
                key: "hosts", heading: "Hosts", title: "Those on which it was present", order: (row) => row.hosts,
                cell: (row) => hearth.el(
                    "td", {}, this.link(row, { by: "host" }, "List its hosts", row.hosts.toLocaleString("en-US")),
                ),
            },
            {
                key: "each", heading: hasHosts ? "Each host" : "While present", order: (row) => row.host_rate,
                title: "On one host, for the time in which it was present there",
                cell: (row) => hearth.el("td", {}, rateText(row.host_rate, costs)),
            },
            costs.rows.some(changeOf) && {
                key: "change", heading: "Change", title: "Of the cost on one host",
                order: (row) => changeOf(row) ?? 0, cell: (row) => this.changeCell(row),
            },
            hasHosts && {
                key: "outliers", heading: "Hosts that stand out", title: "Against its other hosts",
                order: excessOf, cell: (row) => this.outliersCell(row),
            },
        ];
        return columns.flatMap((column) => column || []);
    }

    /** @param {Pick<Column, "key" | "heading" | "title">} column @param {string} sort a key; "-" before it reverses */
    heading({ key, heading, title }, sort) {
        const direction = (sort === key) === (key === "name") ? "ascending" : "descending";
        const onclick = () => this.change({ sort: sort === key ? `-${key}` : key });
        const attributes = { class: key === "name" && "name", "aria-sort": sort.replace("-", "") === key && direction };
        return hearth.el("th", attributes, hearth.el("button", { "data-id": key, title, onclick }, heading));
    }

    /** @param {Cost} row @param {Column[]} columns */
    row(row, columns) {
        const { by, values } = this.costs;
        const [name, rest] = [this.nameOf(row), this.restOf(by)];
        return hearth.el(
            "tr",
            {},
            hearth.el("td", { class: "name" }, this.link(row, {}, `Show the graph of ${name}`, name)),
            ...columns.map((column) => column.cell(row)),
            hearth.el("td", {}, values > 1 && this.link(row, rest, `Compare with every other ${by}`, "vs the rest")),
        );
    }

    showRows() {
        const { sort = "cost", find = "" } = this.query.list;
        const columns = this.columns();
        const key = sort.replace("-", "");
        const { order } = columns.find((column) => column.key === key) ?? columns[0];
        const rows = this.costs.rows.filter((row) => this.nameOf(row).toLowerCase().includes(find.toLowerCase()));
        rows.sort((a, b) => (key === "name" ? NAMES.compare(a.value, b.value) : order(b) - order(a)));
        if (sort.startsWith("-")) rows.reverse();
        const name = { key: "name", heading: this.costs.by, title: "Sort by name" };
        const headings = [name, ...columns].map((column) => this.heading(column, sort));
        const onclick = () => {
            this.limit *= 10;
            this.showRows();
        };
        const more = { class: "more", "data-id": "more", onclick };
        hearth.fill(this.rows, [
            hearth.el(
                "table",
                {},
                hearth.el("thead", {}, hearth.el("tr", {}, ...headings, hearth.el("th"))),
                hearth.el("tbody", {}, ...rows.slice(0, this.limit).map((row) => this.row(row, columns))),
            ),
            rows.length === 0 && hearth.el("p", { class: "empty" }, `No ${this.costs.by} has that in its name.`),
            rows.length > this.limit && hearth.el("button", more, `Show more of ${counted(rows.length, "row")}`),
        ]);
    }
}
