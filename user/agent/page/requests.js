// The routes' parameters for a query. The graph, the list and the downloads all begin with the same ones.

import { isComparing, shownRange } from "./query.js";

/** @import { Query, Range, State } from "./query.js" */

/** Each key of the viewer's state that changes stacks, figures or looks, and the view option that does the same. */
const VIEW_OPTIONS = {
    measure: "measure", threads: "threads", pids: "pids", reverse: "reverse", normalize: "normalize",
    icicle: "inverted", colors: "colors", noidle: "hide-idle", nokernel: "hide-kernel", nonative: "hide-native",
};

/** @param {URLSearchParams} parameters @param {string} prefix @param {Range} range */
export function addRange(parameters, prefix, [from, to]) {
    if (from > 0) parameters.set(`${prefix}from`, (from / 1000).toFixed(3));
    parameters.set(`${prefix}to`, (to / 1000).toFixed(3));
}

/** @param {URLSearchParams} parameters @param {State} view */
export function addView(parameters, view) {
    for (const [key, option] of Object.entries(VIEW_OPTIONS)) {
        if (view[key]) parameters.set(option, key === "measure" || key === "colors" ? view[key] : "1");
    }
    return parameters;
}

/** @param {string[]} where @param {Range | null} range */
export function rangeParameters(where, range) {
    const parameters = new URLSearchParams(where.map((condition) => ["where", condition]));
    if (range) addRange(parameters, "", range);
    return parameters;
}

/** @param {Query} query */
export function selectionParameters(query) {
    const parameters = rangeParameters(query.where, shownRange(query));
    parameters.set("event", query.event);
    return parameters;
}

/**
 * The selection, and any baseline.
 * @param {Query} query
 */
export function shownParameters(query) {
    const parameters = selectionParameters(query);
    if (query.before && query.range) addRange(parameters, "before-", query.before);
    for (const condition of query.against) parameters.append("before-where", condition);
    if (query.rest) parameters.set("rest", query.rest);
    if (isComparing(query)) parameters.set("per-second", "1");
    return parameters;
}

/**
 * The viewer does the rest of its view by itself, but a fleet keeps threads and PIDs apart only when asked to.
 * @param {Query} query
 * @param {boolean} isFleet
 */
export function graphParameters(query, isFleet) {
    const { threads, pids } = query.view;
    return addView(shownParameters(query), isFleet ? { threads, pids } : {});
}
