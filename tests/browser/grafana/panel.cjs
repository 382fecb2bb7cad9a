// Grafana's flame graph component, as its panel mounts it. test_grafana.py bundles this file.
const { createDataFrame, createTheme } = require("@grafana/data");
const { checkFields, FlameGraph } = require("@grafana/flamegraph");
const { createElement } = require("react");
// Unlike createRoot, this brings the page up to date before an event's dispatch returns.
const { render } = require("react-dom");

const LEVEL_PIXELS = 22;
const theme = createTheme();
let mounts = 0;

/**
 * Mounts the rows, and returns what Grafana finds wrong with their fields, if anything.
 * @param {Record<string, number | string>[]} rows
 * @param {string} unit
 */
window.mount = (rows, unit) => {
    const fields = Object.keys(rows[0])
        .map((name) => ({ name, values: rows.map((row) => row[name]), config: { unit } }));
    const data = createDataFrame({ fields });
    const properties = { key: mounts++, data, getTheme: () => theme, disableCollapsing: true };
    render(createElement(FlameGraph, properties), document.querySelector("main"));
    return checkFields(data) ?? null;
};

const findCanvas = () => document.querySelector("canvas[data-testid=flameGraph]");

/** Whether the root is drawn across the whole graph. */
window.isDrawn = () => {
    const canvas = findCanvas();
    return canvas?.width > 300 && canvas.width === canvas.clientWidth
        && canvas.getContext("2d").getImageData(canvas.width - 4, 3, 1, 1).data[3] > 0;
};

/**
 * Points at each level of `count` even columns. Gives the lines of each frame's tooltip, from the root on, for as
 * long as a frame is painted there.
 * @param {number} count
 * @returns {string[][][]}
 */
window.readColumns = (count) => Array.from({ length: count }, (_, column) => {
    const canvas = findCanvas();
    const box = canvas.getBoundingClientRect();
    const x = Math.round((column + 0.5) * box.width / count);
    const tooltips = [];
    for (let y = 3; canvas.getContext("2d").getImageData(x, y, 1, 1).data[3] > 0; y += LEVEL_PIXELS) {
        const position = { clientX: box.left + x, clientY: box.top + y, bubbles: true };
        canvas.dispatchEvent(new MouseEvent("mousemove", position));
        tooltips.push(document.querySelector("[aria-atomic][aria-live=polite]").innerText.split(/\n+/));
    }
    return tooltips;
});
