// The choice between the graph and the lists.

import { control, setOptions } from "./elements.js";

/** @import { Change, Query } from "./query.js" */

/** @param {Query} query @param {string[]} keys of all the labels @param {boolean} isFleet @param {Change} change */
export function showTabs(query, keys, isFleet, change) {
    const by = query.by ?? "";
    const choose = (/** @type {string} */ key) => key !== by && change({ by: key, list: {} });
    const names = new Map([["", "Flame graph"], ["service", "Services"]]);
    if (isFleet) names.set("host", "Hosts");
    hearth.fill(control("tabs"), [...names].map(([key, name]) => {
        const attributes = { role: "tab", "aria-selected": String(key === by), "data-id": name };
        return hearth.el("button", { ...attributes, onclick: () => choose(key) }, name);
    }));
    const select = control("by");
    const others = [...new Set([...keys, by])].filter((key) => !names.has(key));
    const heading = hearth.el("option", { value: "", hidden: true }, "By label…");
    setOptions(select, [heading, ...others.map((key) => new Option(`By ${key}`, key))]);
    select.value = names.has(by) ? "" : by;
    select.classList.toggle("active", !names.has(by));
    select.onchange = () => choose(select.value);
}
