// A function's figures by file and line, with the source text around them.
import { STYLE_BITS } from "../names.js";

/** @import { Profile } from "../model.js" */
/** @import { Rows } from "../rows.js" */

/**
 * As export/lines/viewer_places.c writes it. With no --source it has only its path.
 * @typedef {object} SourceFile
 * @property {string} path as the profile has it
 * @property {string} [found] the place in the folder that the text is from
 * @property {Record<number, string>} [text] of the lines near those that have samples
 * @property {string} [problem] why it has no text; this and the next follow the file's name in a sentence
 * @property {string} [doubt] why the text may not be the one that ran
 */

/**
 * `other` is as in the rows: before, in a difference.
 * @typedef {{value: number, other: number}} Sums
 * @typedef {Sums & {lastRow: number}} LineSums a line counts once in each stack
 * @typedef {{file: SourceFile | undefined, lines: Map<number, LineSums>}} FileSums line 0 is "not known"
 * @typedef {{number: number, text: string, sums: Sums | undefined, followsGap: boolean}} ListedLine
 */

/** As EXCERPT_CONTEXT_LINES. */
const CONTEXT_LINES = 3;

/**
 * A difference has two of each file, and the later one has the text.
 * @param {Map<string | undefined, FileSums>} files
 * @param {Profile} profile
 * @param {number} place
 */
function sumsOf(files, profile, place) {
    /** @type {SourceFile | undefined} */
    const file = profile.data.files[profile.places[3 * place + 1] - 1];
    const line = profile.places[3 * place + 2];
    let ofFile = files.get(file?.path);
    if (!ofFile) files.set(file?.path, (ofFile = { file, lines: new Map() }));
    let sums = ofFile.lines.get(line);
    if (!sums) ofFile.lines.set(line, (sums = { value: 0, other: 0, lastRow: -1 }));
    return sums;
}

/**
 * A line has the time of all that it calls, so without recursion the lines add up to the function's total.
 * @param {Rows} rows
 * @param {Iterable<number>} chosen the rows to look at
 * @param {number} name
 * @returns {{files: FileSums[], whole: Sums, recurs: boolean}} the heaviest file first
 */
export function sumByLine(rows, chosen, name) {
    /** @type {Map<string | undefined, FileSums>} */
    const files = new Map();
    const whole = { value: 0, other: 0 };
    let recurs = false;
    for (const row of chosen) {
        let shown = rows.starts[row];
        while (shown < rows.starts[row + 1] && rows.frames[shown] >>> STYLE_BITS !== name) shown++;
        if (shown === rows.starts[row + 1]) continue;
        const { profile, stack } = rows.origins[row];
        let lineCount = 0;
        for (let at = profile.starts[stack]; at < profile.starts[stack + 1]; at++) {
            if (profile.frames[at] >>> STYLE_BITS !== name) continue;
            const sums = sumsOf(files, profile, profile.stackPlaces()[at]);
            if (sums.lastRow === row) continue;
            sums.lastRow = row;
            sums.value += rows.values[row];
            sums.other += rows.others[row];
            lineCount++;
        }
        recurs ||= lineCount > 1;
        whole.value += rows.values[row];
        whole.other += rows.others[row];
    }
    const weight = (/** @type {FileSums} */ { lines }) => [...lines.values()].reduce((sum, one) => sum + one.value, 0);
    return { files: [...files.values()].sort((a, b) => weight(b) - weight(a)), whole, recurs };
}

/**
 * The lines that have samples, and those around them if there is text, in order. What all are indented by is left out.
 * @param {Map<number, Sums>} lines
 * @param {Record<number, string>} [text]
 * @returns {ListedLine[]}
 */
export function listLines(lines, text) {
    const numbers = new Set(lines.keys());
    for (const number of lines.keys()) {
        for (let near = number - CONTEXT_LINES; number && near <= number + CONTEXT_LINES; near++) {
            if (text && near in text) numbers.add(near);
        }
    }
    const indents = [...numbers].map((number) => text?.[number]?.search(/\S/) ?? -1);
    const indent = Math.min(...indents.filter((column) => column >= 0));
    return [...numbers].sort((a, b) => a - b).map((number, i, all) => ({
        number,
        text: text?.[number]?.slice(indent) ?? "",
        sums: lines.get(number),
        followsGap: Boolean(text) && i > 0 && all[i - 1] < number - 1,
    }));
}
