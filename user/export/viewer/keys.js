// The keyboard, and the dialog that lists its keys.
import { el } from "./dom.js";
import { toggled } from "./state.js";
import { laneStep, longestStep, panStep, sliceStep, stretchStep, wakerStep } from "./timeline/moves.js";
import { zoomStep } from "./timeline/ruler.js";

/** @import { Viewer } from "./mount.js" */
/** @import { State } from "./state.js" */
/** @import { Stage } from "./timeline/stage.js" */

/**
 * @typedef {object} Binding
 * @property {string[]} keys
 * @property {string} [shown] how the keys are listed, if not as they are
 * @property {string} help
 * @property {"graph" | "table" | "lanes"} [pane] only while the keys are for this one
 * @property {(viewer: Viewer, index: number, isHeld: boolean) => unknown} act takes the key's place in `keys`
 */

/** A page that hosts the viewer takes these itself. */
const EVENT_KEYS = [..."123456789"];

/** @param {string[]} keys @param {string} help @param {Binding["act"]} act @param {string} [shown] */
function anywhere(keys, help, act, shown) {
    return { keys, help, act, shown };
}

/** @type {(...binding: Parameters<typeof anywhere>) => Binding} */
const overGraph = (...binding) => ({ ...anywhere(...binding), pane: "graph" });
/** @type {typeof overGraph} */
const overTable = (...binding) => ({ ...anywhere(...binding), pane: "table" });

/**
 * @param {string[]} keys of two, the first steps back and the second forward
 * @param {string} help
 * @param {(stage: Stage, step: number) => State} move
 * @param {string} [shown]
 * @returns {Binding}
 */
function overLanes(keys, help, move, shown) {
    /** @type {Binding["act"]} */
    const act = ({ scene: { stage }, change }, index, isHeld) =>
        stage && change(move(stage, index ? 1 : -1), { gradual: isHeld });
    return { keys, help, act, shown, pane: "lanes" };
}

/** @param {string} key @param {string} flag @param {string} help */
function flagBinding(key, flag, help) {
    return anywhere([key], help, ({ scene, change }) => change(toggled(scene.state, flag)));
}

/** @param {Viewer} viewer @param {number} index */
function moveCursor({ graph }, index) {
    graph.move(/** @type {const} */ (["up", "down", "left", "right"])[index]);
}

/** @param {Viewer} viewer @param {number} index */
function moveRows({ table }, index) {
    table.moveFocus([-1, 1, -20, 20, -Infinity, Infinity][index]);
}

/** @param {Viewer} viewer */
function zoomOut({ graph, scene }) {
    graph.zoomTo(scene.zoom.path().findLast((node) => node !== scene.zoom && !scene.isFold(node)) ?? null);
}

/** @param {Viewer} viewer */
function copyName({ graph, scene }) {
    return graph.cursor && navigator.clipboard?.writeText(scene.tree.text(graph.cursor));
}

/** @param {Viewer} viewer */
function stepBack({ scene, change }) {
    if (scene.zoom.parent && scene.showsGraph) change({ zoom: "" });
    else if (scene.stage?.slice || scene.stage?.stretch) change(scene.stage.choose(null));
    else change(scene.stage && scene.state.shown ? { shown: "" } : { search: "" });
}

/** @param {Viewer} viewer @param {number} index */
function chooseEvent({ scene, change }, index) {
    if (index < scene.model.events.length) change(scene.chooseEvent(scene.model.events[index].name));
}

/** @param {Viewer} viewer */
function nextMeasure({ scene, change }) {
    const { measures } = scene.event;
    if (!scene.stage) change({ measure: measures[(measures.indexOf(scene.quantity.measure) + 1) % measures.length] });
}

/** @type {Binding[]} */
const BINDINGS = [
    overGraph(["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"], "Move between frames", moveCursor, "↑ ↓ ← →"),
    overGraph(["Enter"], "Zoom to the frame", ({ graph }) => graph.zoomTo(graph.cursor)),
    overGraph(["Backspace"], "Zoom out a level", zoomOut),
    anywhere(["Escape"], "Reset the zoom, then the search", stepBack),
    anywhere(["/"], "Search; case counts if the pattern has a capital", (viewer) => viewer.focusSearch()),
    overGraph(["n", "N"], "Next and previous match", ({ graph }, index) => graph.moveToMatch(index ? -1 : 1)),
    overGraph(["c"], "The frame's callers, callees and lines", ({ graph }) => graph.showCallers(graph.cursor)),
    overGraph(["y"], "Copy the frame's name", copyName),
    anywhere(["t"], "Graph or table", ({ scene, change }) => change({ view: scene.showsTable ? "" : "table" })),
    overTable(["ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End"], "Move between rows", moveRows, "↑ ↓"),
    overTable(["ArrowLeft", "ArrowRight"], "To the callers and back", ({ table }, i) => table.focusList(i), "← →"),
    anywhere(EVENT_KEYS, "Choose the event", chooseEvent, "1 … 9"),
    anywhere(["m"], "Next measure", nextMeasure),
    flagBinding("u", "unfold", "Unfold start-up frames and idle threads"),
    flagBinding("r", "reverse", "Reverse"),
    flagBinding("i", "icicle", "Icicle"),
    flagBinding("h", "threads", "Split by thread"),
    flagBinding("p", "pids", "Split by process ID"),
    flagBinding("w", "noidle", "Hide waits for work"),
    flagBinding("k", "nokernel", "Hide kernel frames"),
    flagBinding("v", "nonative", "Hide native frames"),
    anywhere(["d"], "Light or dark", (viewer) => viewer.switchTheme()),
    anywhere(["?"], "This list", (viewer) => viewer.help.showModal()),
];

/** @param {Viewer} viewer */
function switchTimeline({ scene, change }) {
    if (scene.model.hasTimeline) change(scene.stage ? { view: "", zoom: "" } : scene.chooseTimeline());
}

/** @type {Binding[]} */
const TIMELINE_BINDINGS = [
    anywhere(["l"], "To the timeline and back", switchTimeline),
    overLanes(["-", "+", "="], "Zoom out and in", zoomStep, "- +"),
    overLanes(["0"], "Show the whole time", () => ({ shown: "" })),
    overLanes(["ArrowLeft", "ArrowRight"], "Pan", panStep, "← →"),
    overLanes(["ArrowUp", "ArrowDown"], "A slice of the lane above or below", laneStep, "↑ ↓"),
    overLanes(["[", "]"], "The slice before and after", sliceStep),
    overLanes(["N", "n"], "Through the longest waits", longestStep, "n N"),
    overLanes(["Enter"], "Zoom to the slice", (stage) => (stage.slice ? stage.zoomTo(stage.slice) : {})),
    overLanes(["g"], "Go to the slice's waker", wakerStep),
    overLanes(["f"], "Flame graph of the slice, or of all that is shown", stretchStep),
];

/** @param {string} title @param {Binding[]} bindings */
function helpSection(title, bindings) {
    const rows = bindings.flatMap(({ keys, shown, help }) => [
        el("dt", {}, el("kbd", {}, shown ?? keys.join(" "))),
        el("dd", {}, help),
    ]);
    return el("section", {}, el("h2", {}, title), el("dl", {}, ...rows));
}

/** @param {boolean} hasTimeline */
export function helpDialog(hasTimeline) {
    const sections = [helpSection("Keys", BINDINGS), hasTimeline && helpSection("On the timeline", TIMELINE_BINDINGS)];
    const close = el("form", { method: "dialog" }, el("button", {}, "Close"));
    return el("dialog", { "aria-label": "Keys" }, el("div", {}, ...sections), close);
}

/**
 * Where lanes and a graph are both shown, the keys are for the graph only while it has the focus.
 * @param {Viewer} viewer
 */
function paneOfKeys({ scene, graph }) {
    if (scene.stage && !(scene.showsGraph && document.activeElement === graph.element)) return "lanes";
    return scene.showsGraph ? "graph" : "table";
}

/** @param {Viewer} viewer @param {KeyboardEvent} event */
function handleSearchKey(viewer, event) {
    const entersTable = viewer.scene.showsTable && (event.key === "Enter" || event.key === "ArrowDown");
    if (event.key !== "Enter" && event.key !== "Escape" && !entersTable) return;
    event.preventDefault();
    if (event.key === "Escape") viewer.change({ search: "" });
    viewer.toolbar.input.blur();
    if (event.key === "Enter" && viewer.scene.showsGraph) viewer.graph.moveToMatch(1);
    if (entersTable) viewer.table.focusList(0);
}

/** @param {Viewer} viewer @param {KeyboardEvent} event */
export function handleKey(viewer, event) {
    const target = /** @type {Element} */ (event.target);
    if (event.defaultPrevented || event.altKey || viewer.help.open) return;
    if (target === viewer.toolbar.input) {
        handleSearchKey(viewer, event);
        return;
    }
    // The browser's own search cannot see into a canvas.
    const isFind = event.key === "f" && !viewer.scene.showsTable;
    const key = event.ctrlKey || event.metaKey ? (isFind ? "/" : "") : event.key;
    if (target.closest("input, select, textarea") || (key === "Enter" && target.closest("button, a, summary"))) return;
    const applies = (/** @type {Binding} */ { keys, pane }) =>
        keys.includes(key) && (!pane || pane === paneOfKeys(viewer));
    const binding = [...BINDINGS, ...TIMELINE_BINDINGS].find(applies);
    if (!binding || (viewer.options.hosted && binding.keys === EVENT_KEYS)) return;
    event.preventDefault();
    if (binding.pane === "graph") viewer.graph.element.focus({ preventScroll: true });
    if (binding.pane === "lanes") viewer.timeline?.chart.pane.focus({ preventScroll: true });
    binding.act(viewer, binding.keys.indexOf(key), event.repeat);
}
