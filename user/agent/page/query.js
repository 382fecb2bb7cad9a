// What is being shown. The address, the requests, the downloads and every control are functions of this one value.

/** @typedef {[number, number]} Range From and to, in Unix milliseconds. */
/** @typedef {Record<string, string>} State */

/**
 * @typedef {object} Query
 * @property {string} lookBack How far back the timeline goes: a duration, or "all". The URL calls it `span`.
 * @property {number | null} until Where it ends. It is null only until the newest window has been looked up.
 * @property {Range | null} zoom Takes the place of both.
 * @property {Range | null} range What is shown, if not all that the timeline does.
 * @property {string} event
 * @property {string[]} where
 * @property {Range | null} before The baseline is the selection, but for its time,
 * @property {string[]} against the conditions on these keys,
 * @property {string} rest and this key, of which it has all the other values.
 * @property {string | null} by The label whose values are listed; empty for the graph, and null for the usual.
 * @property {State} list The list's own state.
 * @property {State} view The viewer's, which has no event and no filter.
 */

/** @typedef {(change: Partial<Query>) => void} Change */
/** @typedef {{fleet: boolean, latest: number, now: number}} Source As the route gives it. */

/** Windows end just after a whole second, and the shortest has its middle longer ago than this. */
const LATE_END_MS = 40;
/** @type {Record<string, number>} */
const UNITS_MS = { s: 1000, m: 60000, h: 3600000, d: 86400000 };

/** @type {Pick<Query, "before" | "against" | "rest">} */
export const NO_BASELINE = { before: null, against: [], rest: "" };

/** @param {string} text such as "15m" */
export function durationMs(text) {
    return parseInt(text) * UNITS_MS[text.slice(-1)];
}

/** @param {string} condition */
export function keyOf(condition) {
    return condition.split(/!?=/)[0];
}

/**
 * The pattern that only this value meets: its stars are no wildcards.
 * @param {string} value
 */
export function literal(value) {
    return value.replace(/(\\*)\*/g, "$1$1\\*");
}

/** @param {string} key @param {string} value */
export function exactly(key, value) {
    return `${key}=${literal(value)}`;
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

/** @param {State} state @param {(key: string, value: string) => boolean} drops */
export function without(state, drops) {
    return Object.fromEntries(Object.entries(state).filter(([key, value]) => value && !drops(key, value)));
}

/**
 * Drops what the change leaves without a meaning, and keeps all else.
 * @param {Query} old
 * @param {Partial<Query>} change
 * @returns {Query}
 */
export function changed(old, change) {
    const query = { ...old, ...change };
    const isStale = (/** @type {string} */ key) =>
        (key === "measure" && query.event !== old.event) || (key === "normalize" && !isComparing(query));
    query.rest = hasRest(query.where, query.rest) ? query.rest : "";
    return { ...query, view: without(query.view, isStale) };
}

/**
 * The time that the timeline shows.
 * @param {Query} query
 * @returns {Range | null} null while the source is empty
 */
export function wholeRange({ zoom, until, lookBack }) {
    if (zoom || !until) return zoom;
    return [lookBack === "all" ? 0 : Math.max(until - durationMs(lookBack), 0), until];
}

/**
 * The time whose windows are needed: after Refresh, a range may begin before the timeline would.
 * @param {Query} query
 */
export function timelineRange(query) {
    const whole = wholeRange(query);
    return whole && query.range && overlaps(query.range, whole) ? hull([whole, query.range]) : whole;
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

/** @param {Range} a @param {Range | null} b */
export function overlaps(a, b) {
    return b !== null && a[0] < b[1] && b[0] < a[1];
}

/** @param {Range[]} ranges at least one @returns {Range} */
export function hull(ranges) {
    return ranges.reduce(([from, to], [start, end]) => [Math.min(from, start), Math.max(to, end)]);
}

/** @param {Range} range @returns {Range} with as much time again on each side */
export function around([from, to]) {
    return [Math.max(2 * from - to, 0), 2 * to - from];
}

/**
 * Whether a window that is stored later could change what the query shows.
 * @param {Query} query
 * @param {Source} source
 */
export function isOpenEnded({ until, zoom, range, before }, { latest }) {
    return !until || [until, zoom?.[1], range?.[1], before?.[1]].some((end) => end && end > latest);
}

/**
 * Fills in what the query leaves open and ends its ranges with the newest window, so that it shows the same later.
 * @param {Query} query
 * @param {Source} source
 * @returns {Query}
 */
export function pinned(query, { fleet, latest, now }) {
    const end = Math.min(latest, now);
    const newest = end % 1000 <= LATE_END_MS ? end - (end % 1000) : end;
    /** @type {(range: Range | null) => Range | null} */
    const closed = (open) => (open && open[0] < newest && end < open[1] ? [open[0], newest] : open);
    const range = closed(query.range);
    // The margins of a range "up to now" are those of what is left of it.
    const hasMargins = range && query.range && String(query.zoom) === String(around(query.range));
    return {
        ...query,
        until: query.until && query.until <= now ? query.until : newest || null,
        zoom: closed(hasMargins ? around(range) : query.zoom),
        range,
        before: closed(query.before),
        by: query.by ?? (fleet ? "service" : ""),
    };
}
