// What the page asks for, and how it shows that. It lives in the URL's fragment, so a link shows the same again.

/** @typedef {[number, number]} Range From and to, in Unix milliseconds. */

/**
 * @typedef {object} Query
 * @property {string} lookBack How far back the timelines go: a duration, or "all". The URL calls it `span`.
 * @property {Range | null} zoom Takes the place of `lookBack`.
 * @property {Range | null} range What the graph shows, if not all that the timelines do.
 * @property {Range | null} before What it is compared with.
 * @property {string} event
 * @property {string[]} where
 * @property {Record<string, string>} view The viewer's own state.
 */

const VIEW_PREFIX = "view.";
const RANGES = /** @type {const} */ (["zoom", "range", "before"]);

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
    const view = [...fields].filter(([name]) => name.startsWith(VIEW_PREFIX));
    return {
        lookBack: fields.get("span") ?? "15m",
        zoom: parseRange(fields.get("zoom")),
        range: parseRange(fields.get("range")),
        before: parseRange(fields.get("before")),
        event: fields.get("event") ?? "cpu",
        where: fields.getAll("where"),
        view: Object.fromEntries(view.map(([name, value]) => [name.slice(VIEW_PREFIX.length), value])),
    };
}

/**
 * @param {Query} query
 * @returns {string}
 */
export function queryFragment(query) {
    const fields = new URLSearchParams({ span: query.lookBack, event: query.event });
    for (const name of RANGES) {
        const range = query[name];
        if (range) fields.set(name, range.join("-"));
    }
    for (const condition of query.where) fields.append("where", condition);
    for (const [name, value] of Object.entries(query.view)) fields.set(VIEW_PREFIX + name, value);
    return `#${fields}`;
}

/**
 * The parameters for the query's labels over a range; without one, over what the timelines show.
 * @param {Query} query
 * @param {Range | null} range
 * @returns {URLSearchParams}
 */
export function rangeParameters(query, range) {
    const parameters = new URLSearchParams(query.where.map((condition) => ["where", condition]));
    const times = range ?? query.zoom;
    if (times) addRange(parameters, "", times);
    else if (query.lookBack !== "all") parameters.set("from", `-${query.lookBack}`);
    return parameters;
}

/**
 * @param {URLSearchParams} parameters
 * @param {string} prefix
 * @param {Range} range
 */
export function addRange(parameters, prefix, [from, to]) {
    parameters.set(`${prefix}from`, (from / 1000).toFixed(3));
    parameters.set(`${prefix}to`, (to / 1000).toFixed(3));
}
