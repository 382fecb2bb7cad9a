// The state is everything that the reader has chosen, as strings, so that it fits in a URL.

/** @typedef {Record<string, string>} State An absent key and an empty value are the same. */
/** @typedef {(changes: State, options?: {transient?: boolean}) => void} Change */

/** The keys of filters on labels start with this: "where.thread". */
export const WHERE = "where.";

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

/** @param {State} defaults */
export function stateFromFragment(defaults) {
    return withChanges(defaults, Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

/**
 * Only what differs from the defaults is written.
 * @param {State} state
 * @param {State} defaults
 * @param {boolean} transient whether Back should pass over the state before
 */
export function stateToFragment(state, defaults, transient) {
    const fragment = new URLSearchParams();
    for (const key of Object.keys({ ...defaults, ...state }).sort()) {
        if (state[key] !== defaults[key]) fragment.set(key, state[key] ?? "");
    }
    if (String(fragment) === location.hash.slice(1)) return;
    try {
        history[transient ? "replaceState" : "pushState"](null, "", `#${fragment}`);
    } catch {
        // A sandboxed frame has no address to keep the view in, and works without.
    }
}

/**
 * The name that the threads of one pool share: `exec-*` for `exec-12`.
 * @param {string} thread
 */
export function poolOf(thread) {
    return thread.replace(/\d+$/, "*");
}
