// The state is everything that the reader has chosen, as strings, so that it fits in a URL.

/** @typedef {Record<string, string>} State An absent key and an empty value are the same. */

/**
 * Back passes over the state before a `transient` change, and over all the `gradual` ones of a gesture at once.
 * @typedef {{transient?: boolean, gradual?: boolean}} ChangeOptions
 */

/** @typedef {(changes: State, options?: ChangeOptions) => void} Change */

/** The keys of filters on labels start with this: "where.thread". */
export const WHERE = "where.";
/** Between the values of a filter that has several. No label holds it. */
export const OR = "\n";

/** @param {State} state @param {State} changes */
export function withChanges(state, changes) {
    return Object.fromEntries(Object.entries({ ...state, ...changes }).filter(([, value]) => value));
}

/** @param {State} a @param {State} b @param {string[]} keys */
export function differOnlyIn(a, b, keys) {
    return Object.keys({ ...a, ...b }).every((key) => a[key] === b[key] || keys.includes(key));
}

/** @param {State} state @param {string} key @returns {State} */
export function toggled(state, key) {
    return { [key]: state[key] ? "" : "1" };
}

/**
 * The name that the threads of one pool share: `exec-*` for `exec-12`.
 * @param {string} thread
 */
export function poolOf(thread) {
    return thread.replace(/\d+$/, "*");
}

/**
 * A pool's `*` stands for any text, as in --where.
 * @param {Record<string, string | undefined>} labels
 * @param {State} state
 */
export function passesFilters(labels, state) {
    return Object.entries(state).every(([key, wanted]) => {
        if (!key.startsWith(WHERE)) return true;
        const value = labels[key.slice(WHERE.length)];
        const isPool = (/** @type {string} */ one) => key === `${WHERE}thread` && one.endsWith("*");
        return typeof value === "string" &&
            wanted.split(OR).some((one) => (isPool(one) ? value.startsWith(one.slice(0, -1)) : value === one));
    });
}

/**
 * A filter on a label that none of these samples has, as wake-ups have no state, would only empty the graph.
 * @param {State} state
 * @param {() => Record<string, string | undefined>[]} labelSets
 */
export function withoutForeignFilters(state, labelSets) {
    const applies = (/** @type {string} */ key) =>
        labelSets().length === 0 || labelSets().some((labels) => Object.hasOwn(labels, key.slice(WHERE.length)));
    return Object.fromEntries(Object.entries(state).filter(([key]) => !key.startsWith(WHERE) || applies(key)));
}
