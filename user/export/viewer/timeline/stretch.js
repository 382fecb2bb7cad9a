// The rows of the flame graph of a stretch of the timeline: where the chosen threads' time in it went.
import { STYLE } from "../names.js";
import { layOutFrames, rootFrames } from "../rows.js";
import { KIND, KIND_NAMES } from "./slice.js";
import { overlapUs } from "./span.js";

/** @import { EventData, Model } from "../model.js" */
/** @import { Group, Rows } from "../rows.js" */
/** @import { State } from "../state.js" */
/** @import { Lane } from "./lanes.js" */
/** @import { Span } from "./span.js" */
/** @import { Stage } from "./stage.js" */

/** @type {EventData} */
export const STRETCH_EVENT = {
    name: "", title: "", unit: "", measure: "time", measures: ["time"], palette: "java", decimals: 0, weighted: false,
    lost: 0, whole: 1, named: 1, parts: [],
};

/**
 * A thread's running time is exact, and is shared out among its CPU samples in the stretch.
 * @param {Lane} lane
 * @param {Span} stretch
 * @param {(kind: number, stack: number, us: number) => void} add
 */
function addTimeOf(lane, stretch, add) {
    let runningUs = 0;
    for (let i = lane.firstEndingAfter(stretch[0]); i < lane.count && lane.starts[i] < stretch[1]; i++) {
        const us = overlapUs([lane.starts[i], lane.ends[i]], stretch);
        const shares = lane.sharesOf(i);
        if (shares) {
            runningUs += us * shares[KIND.running];
            for (const kind of [KIND.runnable, KIND.lost, KIND.merged]) add(kind, -1, us * shares[kind]);
        } else if (lane.kinds[i] === KIND.running) {
            runningUs += us;
        } else {
            add(lane.kinds[i], lane.stacks[i], us);
        }
    }
    const samples = lane.samplesIn(stretch);
    const count = [...samples.values()].reduce((a, b) => a + b, 0);
    for (const [stack, share] of samples) add(KIND.running, stack, (runningUs * share) / count);
    if (!count) add(KIND.running, -1, runningUs);
}

/** @param {number} kind @param {number} stack */
function lastFrameName(kind, stack) {
    if (kind === KIND.merged) return "[merged waits]";
    return kind === KIND.running && stack < 0 ? "[running, not sampled]" : `[${KIND_NAMES[kind]}]`;
}

/**
 * Threads that a pause stopped have that time in their own lanes, so the pauses count only when chosen alone.
 * @param {Model} model
 * @param {Stage} stage
 * @param {State} state
 * @returns {Rows}
 */
export function stretchRows({ after: profile, names }, { stretch, stretchLanes }, state) {
    /** @type {Map<string, Group>} */
    const groups = new Map();
    const threads = [...stretchLanes].filter((lane) => !lane.isPauses);
    for (const lane of stretch ? (threads.length ? threads : stretchLanes) : []) {
        const roots = rootFrames(lane.labels, state, names);
        const prefix = String(roots);
        addTimeOf(lane, /** @type {Span} */ (stretch), (kind, stack, us) => {
            const isIdle = kind === KIND.idle || (lane.isIdle && kind === KIND.blocked);
            if (us <= 0 || (state.noidle && isIdle)) return;
            const key = `${prefix} ${kind} ${stack}`;
            let group = groups.get(key);
            if (!group) {
                const last = names.frame(lastFrameName(kind, stack), STYLE.marker);
                groups.set(key, (group = { profile, stack, roots, last, value: 0, other: 0 }));
            }
            group.value += us * 1000;
        });
    }
    const values = Float64Array.from(groups.values(), ({ value }) => value);
    return {
        count: groups.size,
        ...layOutFrames([...groups.values()], state, names),
        values,
        widths: values,
        others: new Float64Array(groups.size),
        otherTotal: 0,
        idle: new Uint8Array(groups.size),
        windows: new Float64Array(),
        series: [],
        hasGrowth: false,
    };
}
