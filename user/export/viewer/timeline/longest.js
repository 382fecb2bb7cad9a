// The longest waits that are not idle. Those in one place make one entry, so that a thread that sleeps every
// second cannot crowd out a single stall. A pause stands for the waits that it caused, and a wait of unknown
// length is left out: those that the recording cuts are mostly for work that never came.

/** @import { Lane } from "./lanes.js" */
/** @import { Slice } from "./slice.js" */

/**
 * @typedef {object} WaitPlace
 * @property {Slice[]} slices the longest, longest first
 * @property {number} count of all of them
 */

const LISTED_PLACES = 30;
const SLICES_OF_PLACE = 100;

/**
 * @param {Lane[]} lanes
 * @returns {WaitPlace[]} that with the longest wait first
 */
export function longestWaits(lanes) {
    /** @type {Map<number, WaitPlace>} */
    const places = new Map();
    for (const lane of lanes) {
        for (let index = 0; index < lane.count; index++) {
            if (!lane.waitUs(index)) continue;
            const slice = lane.slice(index);
            if (slice.isCut() || slice.pause()) continue;
            const key = lane.placeKey(index);
            const place = places.get(key) ?? { slices: [], count: 0 };
            if (place.count++ === 0) places.set(key, place);
            const { slices } = place;
            const { lengthUs } = slice;
            if (slices.length === SLICES_OF_PLACE && lengthUs <= slices[SLICES_OF_PLACE - 1].lengthUs) continue;
            slices.splice(slices.findLastIndex((other) => other.lengthUs >= lengthUs) + 1, 0, slice);
            slices.length = Math.min(slices.length, SLICES_OF_PLACE);
        }
    }
    return [...places.values()].sort((a, b) => b.slices[0].lengthUs - a.slices[0].lengthUs).slice(0, LISTED_PLACES);
}
