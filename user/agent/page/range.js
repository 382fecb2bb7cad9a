// The controls for time: how far back, From and To, and what can be done with a range.

import { control, enable, onPress } from "./elements.js";
import { around, hull, shownRange, wholeRange } from "./query.js";
import { fullTime, lengthText, parseTime, zoneName } from "./times.js";
import { countedWindows } from "./windows.js";

/** @import { Change, Query, Range } from "./query.js" */
/** @import { Timeline } from "./windows.js" */

const FIELDS = ["from", "to"];
/** An end that is older than this is said to be. */
const RECENT_MS = 300000;
/** A typed range that is a smaller part of the timeline gets one of its own. */
const SMALLEST_SHARE = 0.02;

/**
 * The times for which `hearth query` gives what is shown. An open start is stated as that of the first window.
 * @param {Query} query
 * @param {Timeline | null} timeline
 * @returns {Range | null}
 */
function statedRange(query, timeline) {
    const shown = shownRange(query);
    if (!shown || shown[0] > 0 || !timeline?.windows.length) return shown;
    return [Math.min(Math.floor(hull(timeline.windows)[0] / 1000) * 1000, shown[1]), shown[1]];
}

/** @param {Query} query @param {Range} range @returns {Partial<Query>} */
function goingTo(query, range) {
    const [from, to] = wholeRange(query) ?? [0, 0];
    const fits = from <= range[0] && range[1] <= to && range[1] - range[0] >= SMALLEST_SHARE * (to - from);
    return fits ? { range } : { range, zoom: around(range) };
}

export class RangeControls {
    /** @type {Range | null} what From and To say, unless something is being typed */
    stated = null;
    isEdited = false;
    /** The server's clock against the browser's, for `now` and `-15m`. */
    skewMs = 0;

    /** @param {() => Query} query @param {Change} change @param {Change} renew goes on to the newest window */
    constructor(query, change, renew) {
        control("look-back").onchange = () => renew({ lookBack: control("look-back").value, zoom: null });
        onPress("refresh", () => renew({}));
        onPress("zoom", () => change({ zoom: query().range, range: null }));
        onPress("clear", () => change({ range: null }));
        onPress("compare", () => {
            const { range, before } = query();
            change(before ? { before: null, range: range ?? before } : { before: range, range: null });
        });
        control("range").oninput = () => {
            this.isEdited = true;
            for (const id of FIELDS) control(id).setCustomValidity("");
        };
        control("range").onkeydown = ({ key }) => {
            if (key === "Escape") this.dropEdits();
        };
        control("range").onsubmit = (event) => {
            event.preventDefault();
            const range = this.read();
            if (!range) return;
            if (String(range) !== String(this.stated)) change(goingTo(query(), range));
            this.dropEdits();
        };
    }

    /** @returns {Range | null} null after a complaint */
    read() {
        const [from, to] = FIELDS.map((id, i) => {
            // When clocks go back, one text stands for two times.
            if (this.stated && control(id).value === fullTime(this.stated[i])) return this.stated[i];
            return parseTime(control(id).value, Date.now() + this.skewMs);
        });
        if (from < to) return [from, to];
        const field = control(Number.isNaN(from) ? "from" : "to");
        field.setCustomValidity(
            from >= to ? "The range must start before it ends." : "Write a time like 2026-01-31 03:00, now or -15m.",
        );
        field.reportValidity();
        return null;
    }

    dropEdits() {
        this.isEdited = false;
        FIELDS.forEach((id, i) => {
            const text = this.stated ? fullTime(this.stated[i]) : "";
            if (control(id).value !== text) control(id).value = text;
            control(id).classList.toggle("exact", text.includes("."));
            control(id).setCustomValidity("");
        });
    }

    /** @param {Query} query @param {Timeline | null} timeline */
    show(query, timeline) {
        this.stated = statedRange(query, timeline);
        if (!this.isEdited) this.dropEdits();
        control("zone").textContent = zoneName(this.stated?.[1] ?? Date.now());
        control("look-back").value = query.zoom ? "zoomed" : query.lookBack;
        control("look-back").value ||= "zoomed";
        const until = query.until ?? 0;
        const ageMs = Date.now() + this.skewMs - until;
        const age = `${lengthText(60000 * Math.round(ageMs / 60000))} ago`;
        control("until").hidden = Boolean(query.zoom) || !until;
        control("until").textContent = `up to ${ageMs < RECENT_MS ? fullTime(until).slice(11, 19) : age}`;
        control("until").title = fullTime(until);
        const hasWindows = Boolean(query.range && countedWindows(query.range, timeline?.windows ?? []).length);
        enable("zoom", Boolean(query.range));
        enable("clear", Boolean(query.range));
        enable("compare", hasWindows || Boolean(query.before));
        control("compare").setAttribute("aria-pressed", String(Boolean(query.before)));
    }
}
