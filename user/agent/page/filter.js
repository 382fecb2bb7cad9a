// The form that filters by label, and the conditions that are in force.

/** The labels that people most often filter by come first. */
const USUAL_KEYS = ["service", "process", "unit", "container", "pod", "cgroup"];

/**
 * @param {string} id
 * @returns {HTMLInputElement} Or another control; the page uses only what they have in common.
 */
export function control(id) {
    return /** @type {HTMLInputElement} */ (document.getElementById(`agent-${id}`));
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
 * @param {Record<string, string[]>} labels The values of each key.
 * @param {string[]} where
 * @param {(where: string[]) => void} onChange
 */
export function showFilter(labels, where, onChange) {
    const key = control("key");
    const chosen = key.value;
    const keys = new Set([...USUAL_KEYS.filter((name) => name in labels), ...Object.keys(labels).sort()]);
    key.replaceChildren(...[...keys].map((name) => new Option(name, name, false, name === chosen)));
    const offerValues = () => {
        const values = [...(labels[key.value] ?? [])].sort();
        control("values").replaceChildren(...values.map((value) => new Option(value, value)));
    };
    key.onchange = offerValues;
    offerValues();

    control("filter").onsubmit = (event) => {
        event.preventDefault();
        const { value } = control("value");
        const condition = labels[key.value]?.includes(value) ? exactly(key.value, value) : `${key.value}=${value}`;
        control("value").value = "";
        if (key.value) onChange([...new Set([...where, condition])]);
    };
    control("conditions").replaceChildren(...where.map((condition) => {
        const button = hearth.el("button", { title: "Remove this filter" }, `${condition} ×`);
        button.onclick = () => onChange(where.filter((other) => other !== condition));
        return button;
    }));
}
