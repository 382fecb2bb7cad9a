// What the page asks for, and how it shows that. It lives in the URL's fragment, so a link shows the same again.

/** @typedef {[number, number]} Range From and to, in Unix milliseconds. */

/**
 * @typedef {object} Query
 * @property {string} lookBack How far back the timelines go: a duration, or "all". The URL calls it `span`.
 * @property {number | null} until Where they end. It is null only until the newest window has been looked up.
 * @property {Range | null} zoom Takes the place of both.
 * @property {Range | null} range What is shown, if not all that the timelines do.
 * @property {string} event
 * @property {string[]} where
 * @property {Range | null} before The baseline is the selection, but for its time,
 * @property {string[]} against the conditions on these keys,
 * @property {string} rest and this key, of which it has all the other values.
 * @property {string | null} by The label whose values are listed; empty for the graph, and null for the usual.
 * @property {Record<string, string>} list The list's own state.
 * @property {Record<string, string>} view The viewer's.
 */

const RANGES = /** @type {const} */ (["zoom", "range", "before"]);
const LISTS = /** @type {const} */ (["where", "against"]);
const STATES = /** @type {const} */ (["list", "view"]);
/** @type {Record<string, number>} */
const UNITS_MS = { s: 1000, m: 60000, h: 3600000, d: 86400000 };

/** @type {Pick<Query, "before" | "against" | "rest">} */
export const NO_BASELINE = { before: null, against: [], rest: "" };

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
    const state = (/** @type {string} */ prefix) => Object.fromEntries(
        [...fields].flatMap(([name, value]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [])),
    );
    const [span, until] = [fields.get("span") ?? "", fields.get("until") ?? ""];
    return {
        lookBack: /^(all|[1-9]\d{0,5}[smhd])$/.test(span) ? span : "15m",
        until: /^\d{1,13}$/.test(until) ? Number(until) : null,
        zoom: parseRange(fields.get("zoom")),
        range: parseRange(fields.get("range")),
        event: fields.get("event") ?? "cpu",
        where: fields.getAll("where"),
        before: parseRange(fields.get("before")),
        against: fields.getAll("against"),
        rest: fields.get("rest") ?? "",
        by: fields.get("by") ?? (fields.has("event") ? "" : null),
        list: state("list."),
        view: state("view."),
    };
}

/**
 * @param {Query} query
 * @returns {string}
 */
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
        for (const [name, value] of Object.entries(query[state])) if (value) fields.set(`${state}.${name}`, value);
    }
    return `#${fields}`;
}

/** @param {string} condition */
export function keyOf(condition) {
    return condition.split(/!?=/)[0];
}

/**
 * The condition that only this value meets: its stars are no wildcards.
 * @param {string} key
 * @param {string} value
 */
export function exactly(key, value) {
    return `${key}=${value.replace(/(\\*)\*/g, "$1$1\\*")}`;
}

/**
 * The new conditions take the place of all that have their keys.
 * @param {string[]} where
 * @param {string[]} conditions
 */
export function replacing(where, conditions) {
    const keys = new Set(conditions.map(keyOf));
    return [...where.filter((condition) => !keys.has(keyOf(condition))), ...conditions];
}

/**
 * Whether the values that a key's conditions leave out can be asked for.
 * @param {string[]} where
 * @param {string} key
 */
export function hasRest(where, key) {
    return new Set(where.filter((each) => keyOf(each) === key).map((each) => each[key.length])).size === 1;
}

/**
 * The time that the timelines show.
 * @param {Query} query
 * @returns {Range | null} null while the source is empty
 */
export function wholeRange({ zoom, until, lookBack }) {
    if (zoom || !until) return zoom;
    const length = lookBack === "all" ? until : parseInt(lookBack) * UNITS_MS[lookBack.slice(-1)];
    return [Math.max(until - length, 0), until];
}

/**
 * The time that the graph or the list shows. A baseline that waits for its other half is shown itself.
 * @param {Query} query
 */
export function shownRange(query) {
    return query.range ?? query.before ?? wholeRange(query);
}

/** @param {Query} query */
export function isComparing({ before, range, against, rest }) {
    return Boolean((before && range) || against.length || rest);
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

/**
 * @param {string[]} where
 * @param {Range | null} range
 */
export function rangeParameters(where, range) {
    const parameters = new URLSearchParams(where.map((condition) => ["where", condition]));
    if (range) addRange(parameters, "", range);
    return parameters;
}

/**
 * What the graph, the list and the downloads all ask for.
 * @param {Query} query
 */
export function shownParameters(query) {
    const parameters = rangeParameters(query.where, shownRange(query));
    parameters.set("event", query.event);
    if (query.before && query.range) addRange(parameters, "before-", query.before);
    for (const condition of query.against) parameters.append("before-where", condition);
    if (query.rest) parameters.set("rest", query.rest);
    if (isComparing(query)) parameters.set("per-second", "1");
    return parameters;
}
