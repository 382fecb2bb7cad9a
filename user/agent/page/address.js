// The query in the URL's fragment, so that a link, a reload and Back all show the same again.

import { without } from "./query.js";

/** @import { Query, Range } from "./query.js" */

const RANGES = /** @type {const} */ (["zoom", "range", "before"]);
const LISTS = /** @type {const} */ (["where", "against"]);
const STATES = /** @type {const} */ (["list", "view"]);
/** What the viewer would choose by itself, where neither the page's controls nor its downloads could see it. */
const SECOND_CHOICE = /^(event|from|to|where\..*)$/;

/**
 * @param {string | null} text
 * @returns {Range | null}
 */
function parseRange(text) {
    const match = /^(\d{1,13})-(\d{1,13})$/.exec(text ?? "");
    return match && Number(match[1]) < Number(match[2]) ? [Number(match[1]), Number(match[2])] : null;
}

/** @returns {Query} */
export function readQuery() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const under = (/** @type {string} */ prefix) =>
        [...fields].flatMap(([name, value]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : []));
    const [span, until] = [fields.get("span") ?? "", fields.get("until") ?? ""];
    return {
        lookBack: /^(all|[1-9]\d{0,5}[smhd])$/.test(span) ? span : "15m",
        until: /^\d{1,13}$/.test(until) ? Number(until) : null,
        zoom: parseRange(fields.get("zoom")),
        range: parseRange(fields.get("range")),
        event: fields.get("view.event") || fields.get("event") || "cpu",
        where: [...fields.getAll("where"), ...under("view.where.").map((pair) => pair.join("="))],
        before: parseRange(fields.get("before")),
        against: fields.getAll("against"),
        rest: fields.get("rest") ?? "",
        by: fields.get("by") ?? (fields.has("event") ? "" : null),
        list: Object.fromEntries(under("list.")),
        view: without(Object.fromEntries(under("view.")), (key) => SECOND_CHOICE.test(key)),
    };
}

/** @param {Query} query */
export function queryFragment(query) {
    const fields = new URLSearchParams({ span: query.lookBack, event: query.event });
    for (const name of /** @type {const} */ (["until", "by", "rest"])) {
        if (query[name]) fields.set(name, String(query[name]));
    }
    for (const name of RANGES) {
        const range = query[name];
        if (range) fields.set(name, range.join("-"));
    }
    for (const name of LISTS) for (const condition of query[name]) fields.append(name, condition);
    for (const state of STATES) {
        for (const [name, value] of Object.entries(query[state]).sort()) {
            if (value) fields.set(`${state}.${name}`, value);
        }
    }
    return `#${fields}`;
}

/** Each entry of the history has its number as its state, which tells Back from Forward. */
export class Address {
    number = Number(history.state);
    hash = location.hash;

    /** @param {(query: Query) => void} onTravel by Back, Forward or a link */
    constructor(onTravel) {
        addEventListener("popstate", () => {
            const step = (history.state ?? this.number + 1) - this.number;
            // A search that is typed again ends up equal to the entry before it, which cannot be taken out.
            const isEmpty = location.hash === this.hash && history.state !== null && step !== 0;
            this.number += step;
            this.hash = location.hash;
            if (isEmpty) history.go(Math.sign(step));
            else onTravel(readQuery());
        });
    }

    /** @param {Query} query @param {boolean} isStep whether Back returns to the present address */
    write(query, isStep) {
        const fragment = queryFragment(query);
        if (fragment === location.hash && history.state !== null) return;
        const isNew = isStep && fragment !== location.hash;
        try {
            history[isNew ? "pushState" : "replaceState"](this.number + Number(isNew), "", fragment);
            this.number += Number(isNew);
            this.hash = location.hash;
        } catch {
            // A browser may refuse when a key is held down. The next change writes the whole query again.
        }
    }
}
