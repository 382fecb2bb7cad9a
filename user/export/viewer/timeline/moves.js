// What the keyboard does on the timeline. Each gives a change of state.
import { shiftSpan } from "./span.js";

/** @import { State } from "../state.js" */
/** @import { Stage } from "./stage.js" */

const PAN_SHARE = 0.2;

/** @param {Stage} stage @param {number} step 1 or -1, as in the next three */
export function panStep(stage, step) {
    return stage.show(shiftSpan(stage.span, step * Math.ceil(PAN_SHARE * (stage.span[1] - stage.span[0]))));
}

/**
 * To the next lane that has a slice at the time of the chosen one, or with none chosen, on the screen.
 * @param {Stage} stage
 * @param {number} step
 * @returns {State}
 */
export function laneStep(stage, step) {
    const { slice, lines } = stage;
    for (let line = slice ? stage.lineOf(slice.lane) + step : 0; lines[line]; line += slice ? step : 1) {
        const found = !lines[line].isEcho && lines[line].lane?.longestIn(slice?.span ?? stage.span);
        if (found) return stage.choose(found);
    }
    return {};
}

/** @param {Stage} stage @param {number} step @returns {State} */
export function sliceStep(stage, step) {
    if (!stage.slice) return laneStep(stage, 1);
    const { lane, index, lastIndex } = stage.slice;
    const next = step > 0 ? lastIndex + 1 : index - 1;
    return next >= 0 && next < lane.count ? stage.choose(lane.slice(next)) : {};
}

/** @param {Stage} stage @param {number} step @returns {State} */
export function longestStep(stage, step) {
    const at = stage.longest.findIndex(({ slices }) => slices.some(({ id }) => id === stage.slice?.id));
    const place = stage.longest.at(at < 0 ? 0 : (at + step) % stage.longest.length);
    return place ? stage.zoomTo(place.slices[0]) : {};
}

/** @param {Stage} stage @returns {State} */
export function wakerStep(stage) {
    const waking = stage.slice?.wakerSlice();
    return waking ? stage.choose(waking) : {};
}

/**
 * The flame graph of the chosen slice, or else of all that is on the screen.
 * @param {Stage} stage
 */
export function stretchStep(stage) {
    return stage.chooseStretch(stage.slice?.span ?? stage.span, stage.slice ? [stage.slice.lane] : []);
}
