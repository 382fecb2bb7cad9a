// The lines that say what is shown, or why nothing is.

import { control } from "./elements.js";
import { isComparing, shownRange } from "./query.js";
import { inReadersZone, lengthText, rangeTexts } from "./times.js";
import { countedWindows, gapsIn, windowsOf } from "./windows.js";
import { sentence } from "./words.js";

/** @import { Query, Range } from "./query.js" */
/** @import { Timeline } from "./windows.js" */

/** Ranges that differ by less read the same. */
const SECOND_MS = 1000;

/** @param {string} text */
export function showStatus(text) {
    control("status").textContent = text;
}

/**
 * Takes the place of the graph, or with no text makes way for it.
 * @param {string} text
 * @param {"empty" | "refused" | "passing"} [kind] the last offers to try again
 */
export function showMessage(text, kind = "empty") {
    control("message").hidden = !text;
    control("message").className = kind;
    if (control("message-text").textContent !== text) control("message-text").textContent = text;
    control("retry").hidden = kind !== "passing";
}

/** @param {string[]} notices */
export function showNotices(notices) {
    control("notices").replaceChildren(...notices.map((text) => hearth.el("li", {}, sentence(inReadersZone(text)))));
}

/**
 * How much time the figures are of, and what can be done next.
 * @param {Query} query
 * @param {Timeline} timeline
 * @param {Range | null} found from the first window that was added up to the last
 */
export function describeShown(query, timeline, found) {
    if (query.before && !query.range) return "This is the baseline. Now drag over the range to compare with it.";
    if (isComparing(query)) return "Comparing by the second: red is more, blue is less.";
    const next = query.range ? "Compare makes it the baseline." : "Drag on the timeline to choose a range.";
    if (!found) return next;
    const [from, to] = query.range ?? found;
    const isWider = from - found[0] >= SECOND_MS || found[1] - to >= SECOND_MS;
    // Their length is left to a notice, since rolled-up windows hide some.
    const hasGaps = gapsIn(found, windowsOf(timeline, query.event), SECOND_MS).length > 0;
    const length = `${lengthText(found[1] - found[0])}${hasGaps ? ", with gaps" : ""}`;
    return isWider ? `Showing whole windows: ${rangeTexts([found])[0]}, ${length}.` : `Showing ${length}. ${next}`;
}

/**
 * Whether the agent ran at the time that is shown, but without the event.
 * @param {Query} query
 * @param {Timeline} timeline a store's
 */
export function lacksEvent(query, timeline) {
    const counted = new Set(countedWindows(shownRange(query) ?? [0, 0], timeline.windows));
    return counted.size > 0 && !windowsOf(timeline, query.event).some((window) => counted.has(window));
}

/**
 * @param {Query} query
 * @param {boolean} wasRecording at that time, as far as is known
 */
export function whyNothing({ event, where }, wasRecording) {
    if (!wasRecording) return "Nothing was recorded then.";
    return where.length > 0
        ? `No sample of ${event} has these labels in that time.`
        : `There is no sample of ${event} in that time.`;
}
