// The keyboard, and the dialog that lists its keys.
import { el } from "./dom.js";
import { toggled } from "./state.js";

/** @import { Viewer } from "./mount.js" */

/**
 * @typedef {object} Binding
 * @property {string[]} keys
 * @property {string} [shown] how the keys are listed, if not as they are
 * @property {string} help
 * @property {boolean} [inGraph] only where the graph is shown
 * @property {(viewer: Viewer, index: number) => unknown} act takes the key's place in `keys`
 */

/** @param {string[]} keys @param {string} help @param {Binding["act"]} act @param {string} [shown] */
function anywhere(keys, help, act, shown) {
    return { keys, help, act, shown };
}

/** @type {(...binding: Parameters<typeof anywhere>) => Binding} */
const overGraph = (...binding) => ({ ...anywhere(...binding), inGraph: true });

/** @param {string} key @param {string} flag @param {string} help */
function flagBinding(key, flag, help) {
    return anywhere([key], help, ({ scene, change }) => change(toggled(scene.state, flag)));
}

/** @param {Viewer} viewer @param {number} index */
function moveCursor({ graph }, index) {
    graph.move(/** @type {const} */ (["up", "down", "left", "right"])[index]);
}

/** @param {Viewer} viewer */
function copyName({ graph, scene }) {
    return graph.cursor && navigator.clipboard?.writeText(scene.tree.text(graph.cursor));
}

/** @param {Viewer} viewer */
function stepBack({ scene, change }) {
    change(scene.zoom.parent && !scene.showsTable ? { zoom: "" } : { search: "" });
}

/** @param {Viewer} viewer @param {number} index */
function chooseEvent({ scene, change }, index) {
    if (index < scene.model.events.length) change({ event: scene.model.events[index].name, measure: "" });
}

/** @param {Viewer} viewer */
function nextMeasure({ scene, change }) {
    const { measures } = scene.event;
    change({ measure: measures[(measures.indexOf(scene.quantity.measure) + 1) % measures.length] });
}

/** @type {Binding[]} */
const BINDINGS = [
    overGraph(["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"], "Move between frames", moveCursor, "↑ ↓ ← →"),
    overGraph(["Enter"], "Zoom to the frame", ({ graph }) => graph.zoomTo(graph.cursor)),
    overGraph(["Backspace"], "Zoom out a level", ({ graph, scene }) => graph.zoomTo(scene.zoom.parent)),
    anywhere(["Escape"], "Reset the zoom, then the search", stepBack),
    anywhere(["/"], "Search; case counts if the pattern has a capital", (viewer) => viewer.focusSearch()),
    overGraph(["n", "N"], "Next and previous match", ({ graph }, index) => graph.moveToMatch(index ? -1 : 1)),
    overGraph(["c"], "The frame's callers and callees", ({ graph }) => graph.showCallers(graph.cursor)),
    overGraph(["y"], "Copy the frame's name", copyName),
    anywhere(["t"], "Graph or table", ({ scene, change }) => change({ view: scene.showsTable ? "" : "table" })),
    anywhere([..."123456789"], "Choose the event", chooseEvent, "1 … 9"),
    anywhere(["m"], "Next measure", nextMeasure),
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

export function helpDialog() {
    const rows = BINDINGS.flatMap(({ keys, shown, help }) => [
        el("dt", {}, el("kbd", {}, shown ?? keys.join(" "))),
        el("dd", {}, help),
    ]);
    const close = el("form", { method: "dialog" }, el("button", {}, "Close"));
    return el("dialog", { "aria-label": "Keys" }, el("h2", {}, "Keys"), el("dl", {}, ...rows), close);
}

/** @param {Viewer} viewer @param {KeyboardEvent} event */
function handleSearchKey(viewer, event) {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    if (event.key === "Escape") viewer.change({ search: "" });
    viewer.toolbar.input.blur();
    if (event.key === "Enter" && !viewer.scene.showsTable) viewer.graph.moveToMatch(1);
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
    if (target.closest("input, select, textarea") || (key === "Enter" && target.closest("button, a"))) return;
    const binding = BINDINGS.find(({ keys, inGraph }) => keys.includes(key) && !(inGraph && viewer.scene.showsTable));
    if (!binding) return;
    event.preventDefault();
    if (binding.inGraph) viewer.graph.element.focus({ preventScroll: true });
    binding.act(viewer, binding.keys.indexOf(key));
}
