// Times as text, in the reader's zone and in the form that `hearth query --from` takes.

import { durationMs } from "./query.js";

/** @import { Range } from "./query.js" */

const DAY_MS = 86400000;
const TICK_STEPS_MS = [
    100, 200, 500,
    ..."1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 7d 30d 365d".split(" ").map(durationMs),
];
const DATE_AND_TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d{1,3})?)?) ?(Z|[+-]\d\d:\d\d)?)?$/;
const UTC_RANGE = /(\d{4}-\d\d-\d\dT[\d:]{8}Z) to (\d{4}-\d\d-\d\dT[\d:]{8}Z)/g;

/** @param {number} time */
function zoneOffsetMs(time) {
    return -new Date(time).getTimezoneOffset() * 60000;
}

/**
 * "2026-01-31 03:00:00", with milliseconds if there are any.
 * @param {number} time
 */
export function fullTime(time) {
    return new Date(time + zoneOffsetMs(time)).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
}

/**
 * "UTC" or "UTC+05:30".
 * @param {number} time
 */
export function zoneName(time) {
    const offsetMs = zoneOffsetMs(time);
    const length = new Date(Math.abs(offsetMs)).toISOString().slice(11, 16);
    return offsetMs ? `UTC${offsetMs > 0 ? "+" : "-"}${length}` : "UTC";
}

/**
 * @param {string} typed
 * @param {number} now
 * @returns {number} NaN if it is not a time
 */
export function parseTime(typed, now) {
    const text = typed.trim();
    if (text === "now") return now;
    if (/^-\d{1,4}[smhd]$/.test(text)) return now + durationMs(text);
    if (/^\d{1,10}(\.\d+)?$/.test(text)) return Math.round(Number(text) * 1000);
    const [, date, time = "00:00", zone = ""] = DATE_AND_TIME.exec(text) ?? [];
    // Browsers take 30 February for a day in March.
    const isDay = date >= "1970" && date < "2262" && new Date(date).toJSON()?.startsWith(date);
    return isDay ? Math.max(Date.parse(`${date}T${time}${zone}`), 0) : NaN;
}

/**
 * To the second. The date is left out if all are on one day, which From and To give.
 * @param {Range[]} ranges
 */
export function rangeTexts(ranges) {
    const isOneDay = new Set(ranges.flat().map((time) => fullTime(time).slice(0, 10))).size === 1;
    return ranges.map((range) => range.map((time) => fullTime(time).slice(isOneDay ? 11 : 0, 19)).join(" to "));
}

/** @param {string} notice whose ranges are in UTC, as the command line prints them */
export function inReadersZone(notice) {
    const local = (/** @type {string} */ time) => (Date.parse(time) ? fullTime(Date.parse(time)) : time);
    return notice.replace(UTC_RANGE, (_, from, to) => `${local(from)} to ${local(to)}`);
}

/** @param {number} lengthMs */
export function lengthText(lengthMs) {
    if (lengthMs >= 2 * DAY_MS) return `${Math.round(lengthMs / DAY_MS)} days`;
    return hearth.formatSeconds(lengthMs / 1000);
}

/**
 * Round times for an axis, each with a text that is exact.
 * @param {Range} extent
 * @param {number} most
 */
export function ticks([from, to], most) {
    const step = TICK_STEPS_MS.find((each) => (to - from) / each <= most) ?? DAY_MS * 365 * 50;
    const first = Math.ceil((from + zoneOffsetMs(from)) / step) * step;
    const found = [];
    for (let local = first; local <= to + zoneOffsetMs(to); local += step) {
        const time = local - zoneOffsetMs(local - zoneOffsetMs(from));
        const [date, clock] = fullTime(time).split(" ");
        found.push({ time, text: clock === "00:00:00" ? date : step < 60000 ? clock : clock.slice(0, 5) });
    }
    return found;
}
