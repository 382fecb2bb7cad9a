// What surrounds the graph: the title, the recording's facts, the tabs, and the footer.
import { cssColor } from "./colors.js";
import { el, fill } from "./dom.js";
import { formatBare, formatSeconds, formatValue } from "./format.js";
import { splitName } from "./labels.js";

/** @import { Profile } from "./model.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

/** Below this share of whole stacks or named frames, the figure is shown as a warning. */
const GOOD_SHARE = 0.9;
/** Facts that are there for the findings, which put them into words. */
const COUNTERS = new Set(["neighbours_percent", "throttled_percent", "resident_growth"]);

/** @param {Profile} profile @param {boolean} titleSaysCommand */
function describeRecording({ data, seconds }, titleSaysCommand) {
    const { command, host, kernel, version, ...others } = data.facts;
    return [
        data.file,
        !titleSaysCommand && command,
        host,
        data.startMs > 0 && `${new Date(data.startMs).toISOString().slice(0, 19).replace("T", " ")} UTC`,
        seconds > 0 && formatSeconds(seconds),
        kernel && `Linux ${kernel}`,
        version && `hearth ${version}`,
        ...Object.entries(others).map(([key, value]) => !COUNTERS.has(key) && `${key} ${value}`),
    ]
        .filter(Boolean)
        .join(" · ");
}

/** @param {Scene} scene */
export function titleBlock({ model }) {
    const { command } = model.data.facts;
    const isShared = command && (!model.before || model.before.data.facts.command === command);
    const usual = model.before ? `Difference${isShared ? `: ${command}` : ""}` : (command ?? "Profile");
    const title = model.data.title ?? usual;
    const saysCommand = Boolean(isShared) && (title === usual || title === command);
    const after = describeRecording(model.after, saysCommand);
    const before = model.before && describeRecording(model.before, saysCommand);
    const lines = [model.data.subtitle, before && `Before: ${before}`, before ? after && `After: ${after}` : after];
    const facts = lines.map((line) => line && el("p", { title: line }, line));
    const { filters } = model.data;
    const filtered = filters && el("p", { class: "filtered", title: filters }, "Filtered by ", el("code", {}, filters));
    return el("div", { class: "title" }, el("h1", { title }, title), ...facts, filtered);
}

/** @param {Element} bar @param {Scene} scene @param {Change} change */
export function showTabs(bar, scene, change) {
    const tabs = scene.model.events.map(({ name, title }) => {
        const isEmpty = !scene.model.profiles.some((profile) => profile.hasSamples(name));
        const attributes = {
            role: "tab",
            "aria-selected": String(name === scene.event.name && !scene.stage),
            "data-id": name,
            class: isEmpty && "unused",
            title: isEmpty ? `${title}: no samples` : title,
            onclick: () => change(scene.chooseEvent(name)),
        };
        return el("button", attributes, name);
    });
    const timeline = {
        role: "tab",
        "aria-selected": String(Boolean(scene.stage)),
        "data-id": "timeline tab",
        class: "apart",
        title: "When each thread ran and waited (l)",
        onclick: () => change(scene.chooseTimeline()),
    };
    fill(bar, [...tabs, scene.model.hasTimeline && el("button", timeline, "Timeline")]);
}

/** @param {Scene} scene of a difference */
function totalBefore({ tree: { root }, rows, quantity, model, state }) {
    const total = formatValue(root.other, quantity);
    if (model.before?.data.facts.scaled_by) return `${total} (scaled)`;
    const isScaled = state.normalize && root.value > 0 && root.other > 0;
    return isScaled ? `${total} (scaled from ${formatBare(rows.otherTotal, quantity)})` : total;
}

/** @param {Element} line @param {Scene} scene */
export function showSummary(line, scene) {
    const { event, tree, quantity, model } = scene;
    const total = formatValue(tree.root.value, quantity);
    // A difference is as doubtful as the worse of its two sides.
    const sides = model.profiles.flatMap((profile) => profile.event(event.name) ?? []);
    const lost = sides.reduce((sum, side) => sum + side.lost, 0);
    /** @param {"whole" | "named"} key @param {string} what */
    const quality = (key, what) => {
        const share = Math.min(...sides.map((side) => side[key]));
        return el("span", { class: share < GOOD_SHARE && "poor" }, `${Math.floor(share * 1000 + 1e-6) / 10}% ${what}`);
    };
    fill(line, [
        el("strong", { class: "total" }, model.before ? `${totalBefore(scene)} → ${total}` : total),
        tree.rows.hasGrowth &&
            el("span", { class: "growth" }, `${formatValue(Math.round(tree.root.other), quantity)} from steady growth`),
        quality("whole", "whole stacks"),
        quality("named", "named frames"),
        el("span", { class: lost > 0 && "poor" }, `${formatValue(lost, { measure: "count" })} lost`),
        sides.some((side) => side.weighted) &&
            el("span", { title: "A budget was passed, so some stacks stand for several" }, "sampled"),
    ]);
}

/** @param {number} color */
export function swatch(color) {
    const square = el("i", { class: "swatch" });
    square.style.background = cssColor(color);
    return square;
}

/**
 * A name in parts, which the style sheet cuts in turn when room is short, and the method last.
 * @param {string} name
 */
export function frameName(name) {
    return Object.entries(splitName(name)).map(([part, text]) => text && el("bdi", { class: part }, text));
}

/** @param {Element} list @param {Scene} scene */
export function showLegend(list, scene) {
    const keys = scene.legend().map(([color, meaning]) => el("span", {}, swatch(color), meaning));
    fill(list, keys);
}

/** @param {Element} line @param {Scene} scene @param {TreeNode | null} cursor */
export function showStatus(line, scene, cursor) {
    const node = scene.showsGraph ? (cursor ?? (scene.zoom.parent && scene.zoom)) : null;
    if (node) {
        const name = el("strong", {}, ...frameName(scene.tree.text(node)));
        fill(line, [name, " ", el("span", {}, scene.describe(node).join(" · "))]);
    } else if (scene.stage) {
        fill(line, ["Drag for a flame graph. Ctrl+wheel zooms, Shift+drag pans."]);
    } else if (scene.showsTable) {
        fill(line, ["Click a heading to sort, and a frame for its callers and lines. Arrow keys move between rows."]);
    } else {
        const widths = scene.model.before ? "Widths are before and after together. " : "";
        fill(line, [`${widths}Click a frame to zoom, right-click for its callers and lines.`]);
    }
}
