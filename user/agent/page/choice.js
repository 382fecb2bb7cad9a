// What the user has chosen. It lives in the URL's fragment, so a link shows the same again.

/** @typedef {[number, number]} Range From and to, in Unix milliseconds. */

/**
 * @typedef {object} Choice
 * @property {string} span How far back the timelines go: a duration, or "all".
 * @property {Range | null} zoom Takes the place of `span`.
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

/** @returns {Choice} */
export function readChoice() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const view = [...fields].filter(([name]) => name.startsWith(VIEW_PREFIX));
    return {
        span: fields.get("span") ?? "15m",
        zoom: parseRange(fields.get("zoom")),
        range: parseRange(fields.get("range")),
        before: parseRange(fields.get("before")),
        event: fields.get("event") ?? "cpu",
        where: fields.getAll("where"),
        view: Object.fromEntries(view.map(([name, value]) => [name.slice(VIEW_PREFIX.length), value])),
    };
}

/**
 * @param {Choice} choice
 * @returns {string}
 */
export function choiceFragment(choice) {
    const fields = new URLSearchParams({ span: choice.span, event: choice.event });
    for (const name of RANGES) {
        const range = choice[name];
        if (range) fields.set(name, range.join("-"));
    }
    for (const condition of choice.where) fields.append("where", condition);
    for (const [name, value] of Object.entries(choice.view)) fields.set(VIEW_PREFIX + name, value);
    return `#${fields}`;
}

/**
 * The parameters for the choice's labels over a range; without one, over what the timelines show.
 * @param {Choice} choice
 * @param {Range | null} range
 * @returns {URLSearchParams}
 */
export function rangeParameters(choice, range) {
    const parameters = new URLSearchParams(choice.where.map((condition) => ["where", condition]));
    const times = range ?? choice.zoom;
    if (times) addRange(parameters, "", times);
    else if (choice.span !== "all") parameters.set("from", `-${choice.span}`);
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
