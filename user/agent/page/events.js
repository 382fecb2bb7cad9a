// The page's one chooser of events. Each button has its event's timeline in small, so a spike in any of them shows.

import { drawBars, drawnRange } from "./bars.js";
import { control } from "./elements.js";

/** @import { Change, Query } from "./query.js" */
/** @import { Timeline } from "./windows.js" */

/** @param {Query} query @param {Timeline} timeline @param {Change} change */
export function showEvents(query, timeline, change) {
    const extent = drawnRange(query, timeline);
    const names = new Set([...timeline.events.map(({ name }) => name), query.event]);
    hearth.fill(control("events"), [...names].map((name, i) => {
        const series = timeline.events.find((each) => each.name === name);
        const bars = series && drawBars(series, timeline.windows, extent);
        const attributes = {
            "aria-pressed": String(name === query.event),
            "data-id": name,
            class: !bars?.peak && "unused",
            title: `${series?.title ?? name}${bars?.peak ? "" : ": no samples"}${i < 9 ? ` (${i + 1})` : ""}`,
            onclick: () => change({ event: name }),
        };
        return hearth.el("button", attributes, name, bars?.chart);
    }));
}

/** The keys 1 to 9 choose an event, as in a downloaded page. */
export function listenForEventKeys() {
    document.addEventListener("keydown", ({ key, altKey, ctrlKey, metaKey, target }) => {
        const isTyping = target instanceof Element && target.closest("input, select, dialog");
        if (!/^[1-9]$/.test(key) || altKey || ctrlKey || metaKey || isTyping) return;
        control("events").querySelectorAll("button")[Number(key) - 1]?.click();
    });
}
