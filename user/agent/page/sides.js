// The two sides of a comparison: what each one is, and how they were made to compare.

import { keyOf, replacing, shownRange } from "./query.js";
import { counted, groupConditions, rangeTexts } from "./words.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./query.js").Range} Range */
/** @typedef {import("../../export/viewer/model.js").ProfileData} ProfileData */

/** @param {string[]} where */
function conditionTexts(where) {
    return groupConditions(where).map(({ text }) => text);
}

/**
 * The labels of the selection and of the baseline.
 * @param {Query} query
 */
export function sideLabels({ where, against, rest }) {
    const others = replacing(where, against).filter((condition) => keyOf(condition) !== rest);
    return [conditionTexts(where), [...conditionTexts(others), ...(rest ? [`every other ${rest}`] : [])]].map(
        (texts) => texts.join(", ") || "everything",
    );
}

/** @param {ProfileData} data */
function coverage({ facts }) {
    const [hosts, seconds] = [Number(facts.hosts), Number(facts.host_seconds)];
    const time = hearth.formatSeconds(seconds / hosts);
    return hosts === 1 ? `1 host, ${time}` : `${counted(hosts, "host")}, ${time} each`;
}

/**
 * What was found, which in rolled-up history is more than was asked for.
 * @param {ProfileData | undefined} data
 * @returns {Range | undefined}
 */
function rangeOf(data) {
    const [window] = data?.windows ?? [];
    return data && window && [data.startMs, data.startMs + Math.round(window[1] * 1000)];
}

/**
 * @param {Element} parent
 * @param {Query} query
 * @param {() => void} stop
 * @param {ProfileData[]} [data] of both sides, once they are drawn
 */
export function showSides(parent, query, stop, data = []) {
    const asked = [shownRange(query), query.before ?? shownRange(query)];
    const times = rangeTexts(asked.map((range, i) => rangeOf(data[i]) ?? range ?? [0, 0]));
    const cells = sideLabels(query).flatMap((labels, i) => {
        const scale = data[i]?.facts.scaled_by;
        return [
            hearth.el("b", {}, ["Selection", "Baseline"][i]),
            hearth.el("span", { class: "agent-side-labels" }, labels),
            hearth.el("span", {}, asked[i] && times[i]),
            hearth.el(
                "span",
                { title: scale && "The baseline is scaled to as many hosts, for as long, as the selection" },
                data[i] && coverage(data[i]),
                scale && scale !== "1" && `; scaled × ${scale}`,
            ),
        ];
    });
    const button = hearth.el("button", { "data-id": "stop", onclick: stop }, "Stop comparing");
    hearth.fill(parent, [hearth.el("div", {}, ...cells), button]);
}
