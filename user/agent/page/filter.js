// The form that filters by label, and the conditions that are in force.

import { exactly, hasRest, keyOf } from "./query.js";
import { groupConditions } from "./words.js";

/** @typedef {import("./query.js").Query} Query */

/** The labels that people most often filter by come first. */
const USUAL_KEYS = [
    "service", "host", "namespace", "workload", "pod_name", "container_name", "process", "unit", "container", "pod",
    "cgroup",
];

/**
 * @param {string} id
 * @returns {HTMLInputElement} Or another control; the page uses only what they have in common.
 */
export function control(id) {
    return /** @type {HTMLInputElement} */ (document.getElementById(`agent-${id}`));
}

export class Filter {
    /** @type {Map<string, string[]>} The values of each key. */
    labels = new Map();

    /** @param {() => Query} currentQuery @param {(change: Partial<Query>) => void} onChange */
    constructor(currentQuery, onChange) {
        this.onChange = onChange;
        control("key").onchange = () => this.offerValues();
        control("filter").onsubmit = (event) => {
            event.preventDefault();
            const [key, operator, value] = ["key", "operator", "value"].map((id) => control(id).value);
            if (!key) return;
            const isOffered = this.labels.get(key)?.includes(value);
            const condition = key + operator + (isOffered ? exactly("", value).slice(1) : value);
            const { where, against, rest } = currentQuery();
            control("value").value = "";
            if (event.submitter !== control("against")) onChange({ where: [...new Set([...where, condition])] });
            else onChange({ against: [...new Set([...against, condition])], rest: rest === key ? "" : rest });
        };
    }

    keys() {
        return [...new Set([...USUAL_KEYS.filter((key) => this.labels.has(key)), ...[...this.labels.keys()].sort()])];
    }

    /** @param {Record<string, string[]>} labels */
    offer(labels) {
        this.labels = new Map(Object.entries(labels));
        const chosen = control("key").value;
        control("key").replaceChildren(...this.keys().map((key) => new Option(key, key, false, key === chosen)));
        this.offerValues();
    }

    offerValues() {
        const { compare } = new Intl.Collator("en", { numeric: true });
        const values = [...(this.labels.get(control("key").value) ?? [])].sort(compare);
        control("values").replaceChildren(...values.map((value) => new Option(value, value)));
    }

    /** @param {Query} query */
    show({ where, against, rest }) {
        hearth.fill(control("conditions"), groupConditions(where).map(({ text, conditions }) => {
            const onclick = () => this.onChange({ where: where.filter((other) => !conditions.includes(other)) });
            return hearth.el("button", { title: `Remove ${conditions.join(", ")}`, onclick }, `${text} ×`);
        }));
        const keys = [...new Set(where.map(keyOf))].filter((key) => hasRest(where, key));
        const buttons = keys.map((key) => hearth.el("button", {
            "aria-pressed": String(key === rest),
            "data-id": key,
            title: `Compare with every other value of ${key}`,
            onclick: () => this.onChange({
                rest: key === rest ? "" : key,
                against: against.filter((condition) => keyOf(condition) !== key),
            }),
        }, key));
        hearth.fill(control("rests"), [keys.length > 0 && "Compare with every other", ...buttons]);
        control("selection").hidden = where.length === 0;
    }
}
