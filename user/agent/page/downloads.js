// The links that give what is shown as a file.

import { control } from "./elements.js";
import { isComparing, shownRange } from "./query.js";
import { addView, selectionParameters, shownParameters } from "./requests.js";
import { sideLabels } from "./sides.js";
import { fullTime, zoneName } from "./times.js";

/** @import { Query, Range, State } from "./query.js" */

/**
 * A file says by itself what it is filtered by, but not its time or its baseline.
 * @param {Query} query
 */
function subtitle(query) {
    const time = (/** @type {Range | null} */ range) =>
        range && `${range[0] ? `${fullTime(range[0])} ` : "up "}to ${fullTime(range[1])} ${zoneName(range[1])}`;
    const labels = sideLabels(query);
    if (query.before && query.range) {
        return `${labels[0]}, ${time(query.range)} against ${labels[1]}, ${time(query.before)}`;
    }
    return `${isComparing(query) ? `${labels.join(" against ")}, ` : ""}${time(shownRange(query))}`;
}

/** @param {Query} query @param {State | null} view of the graph; null if nothing is shown */
export function showDownloads(query, view) {
    for (const link of control("downloads").querySelectorAll("a")) {
        const route = link.dataset.route;
        const isRecording = route === "pprof";
        const parameters = addView(isRecording ? selectionParameters(query) : shownParameters(query), view ?? {});
        if (route === "svg" || route === "html") parameters.set("subtitle", subtitle(query));
        if (view) link.href = `${route}?${parameters}`;
        else link.removeAttribute("href");
        link.setAttribute("aria-disabled", String(!view));
        if (isRecording) link.textContent = isComparing(query) ? "pprof (selection)" : "pprof";
    }
}
