// A timeline for each event, on which a drag chooses a range.

/** @typedef {import("./query.js").Range} Range */
/** @typedef {import("./query.js").Query} Query */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} title
 * @property {"count" | "time" | "bytes"} measure
 * @property {string} unit
 * @property {boolean} sampled In some window, so its figures may be estimates.
 * @property {boolean} level Its values are means, and not sums.
 * @property {(number | null)[]} values One for each window; null where the event was not recorded.
 */

/** @typedef {{now: number, windows: Range[], events: Series[]}} Timeline */

const SVG = "http://www.w3.org/2000/svg";
const WIDTH = 1000;
const HEIGHT = 100;
const AXIS_MARKS = 5;
const SHORTEST_DRAG_PX = 4;
const DAY_MS = 86400000;

/**
 * @param {Pick<Timeline, "windows" | "now">} timeline
 * @returns {Range}
 */
export function timelineExtent({ windows, now }) {
    if (windows.length === 0) return [now - 1000, now];
    return windows.reduce(([from, to], [start, end]) => [Math.min(from, start), Math.max(to, end)]);
}

/**
 * Bars are levels or else rates, since older windows have been rolled up into longer ones.
 * @param {Series} series
 * @param {Range[]} windows
 * @param {Range} extent
 */
function drawBars(series, windows, [from, to]) {
    const rates = windows.map(
        ([start, end], i) => (series.values[i] ?? 0) * (series.level ? 1 : 1000 / Math.max(end - start, 1)),
    );
    const peak = rates.reduce((most, rate) => Math.max(most, rate), 0);
    const x = (/** @type {number} */ time) => ((WIDTH * (time - from)) / (to - from)).toFixed(2);
    const bars = windows.map(([start, end], i) => {
        const top = HEIGHT - Math.max((HEIGHT * rates[i]) / peak, 2);
        return rates[i] > 0 ? `M${x(start)} ${HEIGHT}V${top.toFixed(1)}H${x(end)}V${HEIGHT}Z` : "";
    });
    const path = document.createElementNS(SVG, "path");
    path.setAttribute("d", bars.join(""));
    const chart = document.createElementNS(SVG, "svg");
    chart.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
    chart.setAttribute("preserveAspectRatio", "none");
    chart.append(path);
    return { chart, peak };
}

/**
 * @param {HTMLElement} mark
 * @param {Range | null} range
 * @param {Range} extent
 */
function placeMark(mark, range, [from, to]) {
    mark.hidden = !range;
    if (!range) return;
    mark.style.left = `${(100 * (range[0] - from)) / (to - from)}%`;
    mark.style.width = `${(100 * (range[1] - range[0])) / (to - from)}%`;
}

/**
 * @param {HTMLElement} track
 * @param {HTMLElement} mark
 * @param {Range} extent
 * @param {(range: Range | null) => void} onRelease Gets null for a mere click.
 */
function followDrags(track, mark, extent, onRelease) {
    const timeAt = (/** @type {PointerEvent} */ pointer) => {
        const { left, width } = track.getBoundingClientRect();
        const share = Math.min(Math.max((pointer.clientX - left) / width, 0), 1);
        return Math.round(extent[0] + share * (extent[1] - extent[0]));
    };
    track.onpointerdown = (down) => {
        if (down.button !== 0) return;
        /** @type {(pointer: PointerEvent) => Range} */
        const dragged = (pointer) => [Math.min(timeAt(down), timeAt(pointer)), Math.max(timeAt(down), timeAt(pointer))];
        track.setPointerCapture(down.pointerId);
        track.onpointermove = (move) => placeMark(mark, dragged(move), extent);
        track.onpointerup = (up) => {
            onRelease(Math.abs(up.clientX - down.clientX) < SHORTEST_DRAG_PX ? null : dragged(up));
        };
        track.onlostpointercapture = () => {
            track.onpointermove = track.onpointerup = null;
        };
    };
}

/**
 * The windows that count for a range: those whose middle is in it, or else the one that it lies in.
 * @param {Range} range
 * @param {Range[]} windows
 * @returns {Range}
 */
function snap([from, to], windows) {
    const counted = windows.filter(([start, end]) => from <= (start + end) / 2 && (start + end) / 2 < to);
    if (counted.length > 0) return timelineExtent({ windows: counted, now: 0 });
    return windows.find(([start, end]) => start <= from && to <= end) ?? [from, to];
}

/** @param {Range} extent */
function drawAxis([from, to]) {
    const marks = Array.from({ length: AXIS_MARKS }, (_, i) => {
        const time = new Date(from + ((to - from) * i) / (AXIS_MARKS - 1));
        return hearth.el("span", {}, i === 0 || to - from > DAY_MS ? time.toLocaleString() : time.toLocaleTimeString());
    });
    return hearth.el("div", { class: "agent-axis" }, ...marks);
}

/**
 * @param {HTMLElement} parent
 * @param {Timeline} timeline
 * @param {Query} query
 * @param {(change: Partial<Query>) => void} onChange
 */
export function showTimelines(parent, timeline, query, onChange) {
    const extent = query.zoom ?? timelineExtent(timeline);
    const rows = timeline.events.flatMap((series) => {
        const isChosen = series.name === query.event;
        const name = hearth.el("button", { "aria-pressed": String(isChosen), title: series.name }, series.title);
        name.onclick = () => onChange({ event: series.name });

        const { chart, peak } = drawBars(series, timeline.windows, extent);
        const before = hearth.el("div", { class: "agent-before" });
        const chosen = hearth.el("div", { class: "agent-chosen" });
        placeMark(before, query.before, extent);
        placeMark(chosen, query.range, extent);
        const track = hearth.el("div", { class: "agent-track", "data-event": series.name });
        track.append(chart, before, chosen);
        const figure = hearth.formatValue(Math.round(peak), series);
        track.title = `at most ${figure}${series.level ? "" : " a second"}${series.sampled ? " (sampled)" : ""}`;
        if (isChosen) track.append(hearth.el("span", { class: "agent-peak" }, track.title));
        followDrags(track, chosen, extent, (range) => {
            onChange({ event: series.name, range: range ? snap(range, timeline.windows) : query.range });
        });
        return [name, track];
    });
    parent.replaceChildren(...rows, ...(rows.length ? [drawAxis(extent)] : []));
}
