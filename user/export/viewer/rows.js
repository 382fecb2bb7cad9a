// Turns samples into rows: the stacks that the state asks for, outermost frame first, each with its value.
import { growthMarks, lastWindows, steadyGrowth } from "./growth.js";
import { STYLE, STYLE_MASK } from "./names.js";
import { normalized } from "./normalize.js";
import { joinPools } from "./pools.js";
import { passesFilters } from "./state.js";

/** @import { EventData, Labels, Measure, Model, Profile } from "./model.js" */
/** @import { Names } from "./names.js" */
/** @import { State } from "./state.js" */

/**
 * Row `i` is `frames[starts[i]]` up to `frames[starts[i + 1]]`. Several rows may hold the same stack.
 * @typedef {object} Rows
 * @property {number} count
 * @property {number} depth of the longest
 * @property {Uint32Array} frames
 * @property {Uint32Array} starts
 * @property {Group[]} origins what each row was made of
 * @property {Float64Array} values
 * @property {Float64Array} others the values before, the instructions of cpi, or what a level has gained steadily
 * @property {number} otherTotal before it was normalized
 * @property {Float64Array} widths
 * @property {Uint8Array} idle 1 for a wait for work
 * @property {Float64Array} windows the sum in each window, whether in the chosen range or not
 * @property {Float32Array[]} series of a level outside a comparison: each row in each window
 * @property {boolean} hasGrowth whether `others` is steady growth
 */

/**
 * The samples of one stack under the same root frames.
 * @typedef {object} Group
 * @property {Profile} profile
 * @property {number} stack -1 for none
 * @property {number[]} roots
 * @property {number} last
 * @property {number} value
 * @property {number} other
 * @property {boolean} [isIdle]
 * @property {Float32Array} [series]
 */

/** @param {Labels} labels @param {State} state @param {Names} names */
export function rootFrames({ process, pid, thread, tid }, state, names) {
    const texts = [
        state.pids && pid ? `${process ?? "[unknown]"}-${pid}` : process,
        state.threads && (thread ?? (tid && `[thread ${tid}]`)),
    ];
    return texts.flatMap((text) => (text ? [names.frame(text, STYLE.root)] : []));
}

/**
 * For each label set its root frames and a number that equal ones share; null if it is filtered out.
 * @param {Profile} profile
 * @param {State} state
 * @param {Names} names
 */
function rootsByLabels(profile, state, names) {
    /** @type {Map<string, {number: number, frames: number[]}>} */
    const distinct = new Map();
    return profile.data.labels.map((labels) => {
        if (!passesFilters(labels, state)) return null;
        const frames = rootFrames(labels, state, names);
        const roots = distinct.get(String(frames)) ?? { number: distinct.size, frames };
        distinct.set(String(frames), roots);
        return roots;
    });
}

/**
 * A window is in the range if its middle is, as with `--from` and `--to`.
 * @param {[number, number]} window
 * @param {State} state
 */
export function isInRange([offset, length], state) {
    const middle = offset + length / 2;
    return middle >= Number(state.from ?? 0) && middle < Number(state.to ?? Infinity);
}

/**
 * @param {Model} model
 * @param {Profile} profile
 * @param {{event: EventData, measure: Measure, state: State}} shown
 * @param {Group[]} groups gains this profile's
 */
function addGroups(model, profile, { event, measure, state }, groups) {
    const roots = rootsByLabels(profile, state, model.names);
    const inRange = profile.data.windows.map((window) => Boolean(model.before) || isInRange(window, state));
    const windows = new Float64Array(inRange.length);
    const counted = event.level ? lastWindows(profile.data, inRange) : inRange;
    const keepsSeries = event.level && !model.before;
    const own = profile.event(event.name);
    const scale = measure === "count" ? 10 ** (own?.decimals ?? 0) : 1;
    for (const part of own?.parts ?? []) {
        if (part.divisor && model.before) continue;
        const values = profile.data.sources[part.source][measure] ?? [];
        const keys = profile.keys[part.source];
        const { canIdle } = profile.data.sources[part.source];
        const last = part.last ? model.names.frame(part.last, STYLE.marker) : -1;
        /** @type {Map<number, Group>} */
        const known = new Map();
        for (let i = 0; i < values.length; i++) {
            const stack = keys[3 * i];
            const root = roots[keys[3 * i + 1]];
            const window = keys[3 * i + 2];
            const isIdle = canIdle && profile.isIdle(stack, keys[3 * i + 1]);
            if (!root || values[i] <= 0 || (isIdle && state.noidle)) continue;
            if (!part.divisor) windows[window] += values[i] / scale;
            if (counted[window] === false && !keepsSeries) continue;
            const key = 2 * (root.number * profile.data.stackCount + stack) + Number(isIdle);
            let group = known.get(key);
            if (!group) {
                group = { profile, stack, roots: root.frames, last, value: 0, other: 0, isIdle };
                known.set(key, group);
                groups.push(group);
            }
            if (keepsSeries) (group.series ??= new Float32Array(inRange.length))[window] += values[i] / scale;
            if (counted[window] === false) continue;
            if (part.divisor || profile === model.before) group.other += values[i] / scale;
            else group.value += values[i] / scale;
        }
    }
    const marks = keepsSeries ? growthMarks(profile.data, inRange) : null;
    for (const group of groups) {
        if (marks && group.series) group.other = Math.min(steadyGrowth(group.series, marks), group.value);
    }
    return { windows, hasGrowth: Boolean(marks) };
}

/**
 * Returns where the next frame goes.
 * @param {Uint32Array} source
 * @param {number} from
 * @param {number} end
 * @param {Uint32Array} target
 * @param {number} to
 * @param {number} hidden a bit for each style to leave out
 */
function copyShown(source, from, end, target, to, hidden) {
    for (; from < end; from++) if (!(hidden & (1 << (source[from] & STYLE_MASK)))) target[to++] = source[from];
    return to;
}

/** @param {Group[]} groups @param {State} state @param {Names} names */
export function layOutFrames(groups, state, names) {
    const hidden =
        (state.nokernel ? 1 << STYLE.kernel : 0) | (state.nonative ? (1 << STYLE.native) | (1 << STYLE.cpp) : 0);
    const filler = names.frame(hidden ? "[hidden]" : "[unknown]", STYLE.marker);
    let bound = 0;
    for (const { profile, stack } of groups) bound += profile.starts[stack + 1] - (profile.starts[stack] ?? 0) + 3;
    const frames = new Uint32Array(bound);
    const starts = new Uint32Array(groups.length + 1);
    let to = 0;
    let depth = 0;
    groups.forEach(({ profile, stack, roots, last }, row) => {
        for (const root of roots) frames[to++] = root;
        to = copyShown(profile.frames, profile.starts[stack] ?? 0, profile.starts[stack + 1], frames, to, hidden);
        if (last >= 0) frames[to++] = last;
        if (to === starts[row]) frames[to++] = filler;
        starts[row + 1] = to;
        depth = Math.max(depth, to - starts[row]);
    });
    return { frames, starts, depth, origins: groups };
}

/**
 * @param {Model} model
 * @param {{event: EventData, measure: Measure, state: State}} shown
 * @returns {Rows}
 */
export function buildRows(model, shown) {
    /** @type {Group[]} */
    const groups = [];
    const [{ windows, hasGrowth }] = model.profiles.map((profile) => addGroups(model, profile, shown, groups));
    const values = new Float64Array(groups.length);
    const idle = new Uint8Array(groups.length);
    let others = new Float64Array(groups.length);
    groups.forEach((group, row) => {
        values[row] = group.value;
        others[row] = group.other;
        idle[row] = Number(group.isIdle);
    });
    const { event, measure, state } = shown;
    const otherTotal = others.reduce((a, b) => a + b, 0);
    const layout = layOutFrames(groups, state, model.names);
    if (model.before && state.normalize) {
        const decimals = model.profiles.map((profile) => profile.event(event.name)?.decimals ?? 0);
        const steps = measure === "count" ? 10 ** Math.max(...decimals) : 1;
        others = normalized({ ...layout, values, others }, model.names.texts, steps);
    }
    const widths = model.before ? values.map((value, row) => value + others[row]) : values;
    if (!state.threads) joinPools(layout.frames, event.name, model.names);
    const series = groups.flatMap((group) => group.series ?? []);
    return { count: groups.length, ...layout, values, others, otherTotal, widths, idle, windows, series, hasGrowth };
}
