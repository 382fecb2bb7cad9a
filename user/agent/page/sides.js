// The two sides of a comparison: what each one is, and how they were made to compare.

import { control } from "./elements.js";
import { foundRange } from "./graph.js";
import { NO_BASELINE, isComparing, keyOf, replacing, shownRange } from "./query.js";
import { rangeTexts } from "./times.js";
import { counted, groupConditions } from "./words.js";

/** @import { ProfileData } from "../../export/viewer/model.js" */
/** @import { Sides } from "./graph.js" */
/** @import { Change, Query } from "./query.js" */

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

/** @param {ProfileData} data @param {boolean} isFleet */
function coverage({ facts }, isFleet) {
    const [hosts, seconds] = [Number(facts.hosts), Number(facts.host_seconds)];
    const time = hearth.formatSeconds(seconds / hosts);
    if (hosts > 1) return `${counted(hosts, "host")}, ${time} each`;
    return isFleet ? `1 host, ${time}` : time;
}

/**
 * @param {Query} query
 * @param {Change} change
 * @param {Sides | null} sides once they are drawn
 * @param {boolean} isFleet
 */
export function showSides(query, change, sides, isFleet) {
    control("sides").hidden = !isComparing(query);
    const data = sides?.baseline ? [sides.selection, sides.baseline] : [];
    const asked = [shownRange(query), query.before ?? shownRange(query)];
    const times = rangeTexts(asked.map((range, i) => foundRange(data[i]) ?? range ?? [0, 0]));
    const cells = sideLabels(query).flatMap((labels, i) => {
        const scale = data[i]?.facts.scaled_by;
        return [
            hearth.el("b", {}, ["Selection", "Baseline"][i]),
            hearth.el("span", { class: "agent-side-labels" }, labels),
            hearth.el("span", {}, asked[i] && times[i]),
            hearth.el(
                "span",
                { title: scale && "The baseline is scaled to as many hosts, for as long, as the selection" },
                data[i] && coverage(data[i], isFleet),
                scale && scale !== "1" && `; scaled × ${scale}`,
            ),
        ];
    });
    const onclick = () => change({ ...NO_BASELINE, range: query.range ?? query.before });
    const button = hearth.el("button", { "data-id": "stop", onclick }, "Stop comparing");
    hearth.fill(control("sides"), [hearth.el("div", {}, ...cells), button]);
}
