// What surrounds the graph: the time, the tabs, the downloads, and the lines that say what is going on.

import { control } from "./filter.js";
import { isComparing, rangeParameters, shownParameters, shownRange } from "./query.js";
import { sideLabels } from "./sides.js";
import { timelineExtent } from "./timeline.js";
import { counted, sentence } from "./words.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./timeline.js").Timeline} Timeline */

/** The viewer's switches that downloads follow, and the view option that each is. */
const SHARED_VIEW_OPTIONS = Object.entries({
    measure: "measure", threads: "threads", pids: "pids", reverse: "reverse", normalize: "normalize",
    icicle: "inverted", noidle: "hide-idle",
});
/** An end that is older than this is said to be. */
const RECENT_MS = 300000;

/** @param {Query} query */
export function showDownloads(query) {
    for (const link of control("downloads").querySelectorAll("a")) {
        const isRecording = link.dataset.route === "pprof";
        const parameters = isRecording ? rangeParameters(query.where, shownRange(query)) : shownParameters(query);
        parameters.set("event", query.event);
        for (const [name, option] of isRecording ? [] : SHARED_VIEW_OPTIONS) {
            if (query.view[name]) parameters.set(option, query.view[name]);
        }
        if (!isRecording && (query.against.length || query.rest)) {
            parameters.set("subtitle", sideLabels(query).join(" against "));
        }
        link.href = `${link.dataset.route}?${parameters}`;
        link.title = isRecording && isComparing(query) ? "The selection alone" : "";
    }
}

/**
 * Leaves alone what is being typed, unless the time itself is another.
 * @param {HTMLInputElement} input
 * @param {number} time
 */
function showTime(input, time) {
    const text = new Date(time - new Date(time).getTimezoneOffset() * 60000).toISOString().slice(0, 19);
    if (input.dataset.shown !== text) input.value = input.dataset.shown = text;
}

/**
 * @param {Query} query
 * @param {Timeline} timeline
 */
export function showTimes(query, timeline) {
    const [from, to] = query.range ?? query.zoom ?? timelineExtent(timeline);
    if (query.zoom || query.until) {
        showTime(control("from"), from);
        showTime(control("to"), Math.ceil(to / 1000) * 1000);
    }
    control("look-back").value = query.zoom ? "zoomed" : query.lookBack;
    control("look-back").value ||= "zoomed";
    const ageMs = timeline.now - (query.until ?? 0);
    const end = new Date(query.until ?? 0);
    const days = ageMs / 86400000;
    const age = days >= 2 ? counted(Math.floor(days), "day") : hearth.formatSeconds(60 * Math.round(ageMs / 60000));
    control("until").hidden = Boolean(query.zoom) || !query.until;
    control("until").textContent = `up to ${ageMs < RECENT_MS ? end.toLocaleTimeString() : `${age} ago`}`;
    control("until").title = end.toLocaleString();
    control("zoom").disabled = control("clear").disabled = !query.range;
    control("compare").disabled = !query.range && !query.before;
    control("compare").setAttribute("aria-pressed", String(Boolean(query.before)));
}

/**
 * @param {Query} query
 * @param {string[]} keys of all the labels
 * @param {boolean} isFleet
 * @param {(by: string) => void} choose
 */
export function showTabs(query, keys, isFleet, choose) {
    const by = query.by ?? "";
    const names = new Map([["", "Flame graph"], ["service", "Services"]]);
    if (isFleet) names.set("host", "Hosts");
    const tabs = [...names].map(([key, name]) => {
        const attributes = { role: "tab", "aria-selected": String(key === by), "data-id": name };
        return hearth.el("button", { ...attributes, onclick: () => choose(key) }, name);
    });
    const others = [...new Set([...keys, by])].filter((key) => !names.has(key));
    const select = hearth.el(
        "select",
        { "aria-label": "List by another label", "data-id": "by", class: !names.has(by) && "active" },
        hearth.el("option", { value: "", hidden: true }, "By label…"),
        ...others.map((key) => hearth.el("option", { value: key, selected: key === by }, `By ${key}`)),
    );
    select.onchange = () => choose(select.value);
    hearth.fill(control("tabs"), [...tabs, select]);
}

/**
 * @param {string} text
 * @param {boolean} [isError]
 */
export function showStatus(text, isError = false) {
    control("status").textContent = text;
    control("status").classList.toggle("agent-error", isError);
}

/** @param {string[]} notices */
export function showNotices(notices) {
    control("notices").replaceChildren(...notices.map((text) => hearth.el("li", {}, sentence(text))));
}

/**
 * @param {Query} query
 * @param {Timeline} timeline
 */
export function advice(query, timeline) {
    const [from, to] = query.range ?? [0, Infinity];
    const values = timeline.events.find(({ name }) => name === query.event)?.values ?? [];
    const hasGap = timeline.windows.some(([start, end], i) => start < to && end > from && values[i] === null);
    const gap = hasGap ? ` The event ${query.event} was not recorded for all of this time.` : "";
    if (query.before && !query.range) return "Now drag over the range to compare with the blue one.";
    if (isComparing(query)) return `Comparing by the second and by the host: red is more, blue is less.${gap}`;
    return `${query.range ? "Compare makes this range the baseline." : "Drag on a timeline to choose a range."}${gap}`;
}

/**
 * @param {Query} query
 * @param {Timeline} timeline
 */
export function whyNothing(query, timeline) {
    const [from, to] = shownRange(query) ?? [0, Infinity];
    if (query.where.length > 0) return `No sample of ${query.event} has these labels in that time.`;
    const wasRecording = timeline.windows.some(([start, end]) => start < to && end > from);
    return wasRecording ? `There is no sample of ${query.event} in that time.` : "Nothing was recorded then.";
}
