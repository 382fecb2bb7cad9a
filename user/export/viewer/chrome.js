// What surrounds the graph: the title, the recording's facts, the tabs, and the footer.
import { el, fill } from "./dom.js";
import { formatSeconds, formatValue } from "./format.js";

/** @import { Profile } from "./model.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

/** Below this share of whole stacks or named frames, the figure is shown as a warning. */
const GOOD_SHARE = 0.9;

/** @param {Profile} profile @param {string} title not said twice */
function describeRecording({ data, seconds }, title) {
    const { command, host, kernel, version, ...others } = data.facts;
    return [
        command !== title && command,
        host,
        data.startMs > 0 && `${new Date(data.startMs).toISOString().slice(0, 19).replace("T", " ")} UTC`,
        seconds > 0 && formatSeconds(seconds),
        kernel && `Linux ${kernel}`,
        version && `hearth ${version}`,
        ...Object.entries(others).map(([key, value]) => `${key} ${value}`),
    ]
        .filter(Boolean)
        .join(" · ");
}

/** @param {Scene} scene */
export function titleBlock({ model }) {
    const title = model.data.title ?? model.data.facts.command ?? (model.before ? "Difference" : "Profile");
    const after = describeRecording(model.after, title);
    const before = model.before && describeRecording(model.before, title);
    const lines = [model.data.subtitle, before && `Before: ${before}`, before ? after && `After: ${after}` : after];
    const facts = lines.map((line) => line && el("p", { title: line }, line));
    return el("div", { class: "title" }, el("h1", { title }, title), ...facts);
}

/** @param {Element} bar @param {Scene} scene @param {Change} change */
export function showTabs(bar, scene, change) {
    const tabs = scene.model.events.map(({ name, title }) => {
        const selected = String(name === scene.event.name);
        const onclick = () => change({ event: name, measure: "" });
        return el("button", { role: "tab", "aria-selected": selected, "data-id": name, title, onclick }, name);
    });
    fill(bar, tabs);
}

/** @param {Element} line @param {Scene} scene */
export function showSummary(line, { event, tree, quantity, model }) {
    const total = formatValue(tree.root.value, quantity);
    /** @param {number} share @param {string} what */
    const quality = (share, what) =>
        el("span", { class: share < GOOD_SHARE && "poor" }, `${Math.floor(share * 1000 + 1e-6) / 10}% ${what}`);
    fill(line, [
        el("strong", { class: "total" }, model.before ? `${formatValue(tree.root.other, quantity)} → ${total}` : total),
        quality(event.whole, "whole stacks"),
        quality(event.named, "named frames"),
        el("span", { class: event.lost > 0 && "poor" }, `${formatValue(event.lost, { measure: "count" })} lost`),
        event.weighted && el("span", { title: "A budget was passed, so some stacks stand for several" }, "sampled"),
    ]);
}

/** @param {Element} list @param {Scene} scene */
export function showLegend(list, scene) {
    const keys = scene.legend().map(([color, meaning]) => {
        const swatch = el("i", { class: "swatch" });
        swatch.style.background = color;
        return el("span", {}, swatch, meaning);
    });
    fill(list, keys);
}

/** @param {Element} line @param {Scene} scene @param {TreeNode | null} cursor */
export function showStatus(line, scene, cursor) {
    const node = scene.showsTable ? null : (cursor ?? (scene.zoom.parent && scene.zoom));
    if (node) {
        fill(line, [el("strong", {}, scene.tree.text(node)), " ", el("span", {}, scene.describe(node).join(" · "))]);
    } else if (scene.showsTable) {
        fill(line, ["Click a heading to sort, and a frame for its callers and callees."]);
    } else {
        const widths = scene.model.before ? "Widths are before and after together. " : "";
        fill(line, [`${widths}Click a frame to zoom, right-click for its callers.`]);
    }
}
