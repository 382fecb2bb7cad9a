// The pane below the table: where in its source the chosen frame's time went.
import { changeCell, shareCell } from "../columns.js";
import { el, fill } from "../dom.js";
import { formatBare, formatValue, shortName } from "../format.js";
import { listLines, sumByLine } from "./listing.js";

/** @import { Scene } from "../scene.js" */
/** @import { FileSums, ListedLine, SourceFile, Sums } from "./listing.js" */

/** Of one file. Beyond that the lightest are left out. */
const MOST_LINES = 300;

/** @param {Scene} scene @param {Sums} sums */
function weightOf(scene, { value, other }) {
    return scene.model.before ? Math.abs(value - other) : value;
}

/** @param {Scene} scene @param {Sums | undefined} sums @param {Sums} whole */
function figureCells(scene, sums, whole) {
    if (!sums) return [el("td", { colspan: scene.model.before ? 3 : 1 })];
    const total = shareCell(scene, sums.value, whole.value);
    if (!scene.model.before) return [total];
    return [changeCell(scene, sums.value - sums.other), el("td", {}, formatBare(sums.other, scene.quantity)), total];
}

/** @param {SourceFile | undefined} file @param {number} leftOut */
function fileHeading(file, leftOut) {
    const remark = file?.problem ?? file?.doubt;
    return el(
        "h3",
        {},
        el("span", { class: "path" }, file?.found?.endsWith(file.path) ? file.found : (file?.path ?? "File not known")),
        file?.found && !file.found.endsWith(file.path) && el("span", {}, `text from ${file.found}`),
        remark && el("span", { class: file?.doubt && "poor" }, remark),
        leftOut > 0 && el("span", {}, `without its ${leftOut} lightest lines`),
    );
}

/** @param {Scene} scene @param {FileSums} ofFile @param {Sums} whole @param {Sums} hottest */
function fileSection(scene, { file, lines }, whole, hottest) {
    const heaviest = [...lines].sort(([, a], [, b]) => weightOf(scene, b) - weightOf(scene, a));
    const kept = new Set(heaviest.slice(0, MOST_LINES).map(([number]) => number));
    // The lines on only one side of a difference have their text in that side's data.
    const sides = scene.model.profiles.map(({ data }) => data.files.find(({ path }) => path === file?.path));
    const shown = sides.find((side) => side) ?? file;
    const text = shown?.text && Object.assign({}, ...sides.map((side) => side?.text));
    const listed = listLines(new Map([...lines].filter(([number]) => kept.has(number))), text);
    const row = (/** @type {ListedLine} */ { number, text: code, followsGap }) => {
        const sums = lines.get(number);
        const classes = [sums === hottest && "hottest", !sums && "context", followsGap && "after-gap"];
        return el(
            "tr",
            { class: classes.filter(Boolean).join(" ") },
            ...figureCells(scene, sums, whole),
            el("td", { class: "number" }, number ? String(number) : "?"),
            number ? el("td", { class: "code" }, code) : el("td", { class: "code unknown" }, "line not known"),
        );
    };
    const headings = [...(scene.model.before ? ["Change", "Before", "After"] : ["Total"]), "Line", ""];
    const head = el("thead", {}, el("tr", {}, ...headings.map((heading) => el("th", {}, heading))));
    const table = el("table", {}, head, el("tbody", {}, ...listed.map(row)));
    return el("section", {}, fileHeading(shown, lines.size - kept.size), table);
}

/** @param {Scene} scene @param {ReturnType<typeof sumByLine>} sums */
function remarksOn({ model, quantity }, { files, whole, recurs }) {
    const hasNoFolder = files.some(({ file }) => file && !file.text && !file.problem);
    return [
        `Shares are of its ${formatValue(whole.value, quantity)}, with all that it calls.`,
        recurs && "It is in some stacks twice, so they add up to more.",
        model.before && "Lines are matched by number.",
        hasNoFolder && "Give hearth --source DIR for the text.",
    ].filter(Boolean).join(" ");
}

export class LinesPane {
    element = el("section", { class: "lines", "aria-label": "Lines", hidden: true });
    /** @type {unknown[]} what decides the contents */
    inputs = [];

    /**
     * Returns whether it has changed.
     * @param {Scene} scene
     */
    show(scene) {
        const { frame, within, zoom } = scene.state;
        const inputs = scene.showsTable && frame ? [scene.rows, frame, within && zoom] : [];
        if (inputs.length === this.inputs.length && inputs.every((input, i) => input === this.inputs[i])) return false;
        this.inputs = inputs;
        const name = inputs.length ? scene.model.names.numbers.get(frame) : undefined;
        const sums = name === undefined ? null : sumByLine(scene.rows, scene.tableRows(), name);
        const hasLines = sums?.files.some(({ file, lines }) => file || !lines.has(0) || lines.size > 1);
        this.element.hidden = !hasLines;
        if (sums && hasLines) this.list(scene, sums);
        else fill(this.element, []);
        return true;
    }

    /** @param {Scene} scene @param {ReturnType<typeof sumByLine>} sums */
    list(scene, sums) {
        const all = sums.files.flatMap(({ lines }) => [...lines.values()]);
        const hottest = all.reduce((a, b) => (weightOf(scene, b) > weightOf(scene, a) ? b : a));
        const sections = sums.files.map((ofFile) => fileSection(scene, ofFile, sums.whole, hottest));
        const attributes = { class: "listing", tabindex: 0, role: "group", "aria-label": "Source" };
        const listing = el("div", attributes, ...sections);
        const title = el("h2", { title: scene.state.frame }, `Lines of ${shortName(scene.state.frame)}`);
        fill(this.element, [el("div", {}, title, el("p", { class: "note" }, remarksOn(scene, sums))), listing]);
        const box = listing.querySelector(".hottest")?.getBoundingClientRect();
        const { top, bottom } = listing.getBoundingClientRect();
        if (box && box.bottom > bottom - 2 * box.height) listing.scrollTop = box.top - (top + bottom) / 2;
    }
}
