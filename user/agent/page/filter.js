// The page's one filter: the form that chooses by label, and the conditions that are in force.

import { control, setOptions } from "./elements.js";
import { hasRest, keyOf, literal } from "./query.js";
import { NAMES, groupConditions } from "./words.js";

/** @import { Change, Query } from "./query.js" */

/** The labels that people most often filter by come first. */
const USUAL_KEYS = [
    "service", "host", "namespace", "workload", "pod_name", "container_name", "process", "thread", "unit",
    "container", "pod", "cgroup",
];

/**
 * A pattern for each pool of several threads: `exec-*` for `exec-1` and `exec-2`.
 * @param {string[]} threads
 */
function poolPatterns(threads) {
    const stems = threads.flatMap((name) => /^(.*[^\d\\*])\d+$/.exec(name)?.[1] ?? []).sort();
    return [...new Set(stems.filter((stem, i) => stem === stems[i - 1]))].map((stem) => `${literal(stem)}*`);
}

export class Filter {
    /** @type {Map<string, string[]>} The values of each key. */
    labels = new Map();

    /** @param {() => Query} currentQuery @param {Change} onChange */
    constructor(currentQuery, onChange) {
        this.onChange = onChange;
        control("key").onchange = () => this.offerValues();
        control("filter").onsubmit = (event) => {
            event.preventDefault();
            const [key, operator, value] = ["key", "operator", "value"].map((id) => control(id).value);
            if (!key) return;
            const isOffered = this.labels.get(key)?.includes(value);
            const condition = key + operator + (isOffered ? literal(value) : value);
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
        setOptions(control("key"), this.keys().map((key) => new Option(key, key)));
        if (this.labels.has(chosen)) control("key").value = chosen;
        this.offerValues();
    }

    offerValues() {
        const key = control("key").value;
        const values = this.labels.get(key)?.toSorted(NAMES.compare) ?? [];
        const offered = new Set([...(key === "thread" ? poolPatterns(values) : []), ...values]);
        setOptions(control("values"), [...offered].map((value) => new Option(value, value)));
    }

    /** @param {Query} query */
    show({ where, against, rest }) {
        hearth.fill(control("conditions"), groupConditions(where).map(({ text, conditions }) => {
            const onclick = () => this.onChange({ where: where.filter((other) => !conditions.includes(other)) });
            const attributes = { title: `Remove ${conditions.join(", ")}`, "data-id": text, onclick };
            return hearth.el("button", attributes, `${text} ×`);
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
    }
}
