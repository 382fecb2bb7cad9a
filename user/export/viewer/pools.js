// `lock` and `wakeup` name a second thread within the stack. Each thread of a pool would get a sliver of its own, too
// thin for any name, so they share one frame unless the graph is split by thread.
import { DIVIDER, STYLE, STYLE_BITS, STYLE_MASK } from "./names.js";
import { poolOf } from "./state.js";

/** @import { Names } from "./names.js" */

/** As in profile/model/lock_wait.h: how far past the divider the thread is, and the pool of such a frame. */
const SECOND_THREADS = new Map([
    ["lock", { offset: 1, pool: poolOf }],
    ["wakeup", { offset: 2, pool: (/** @type {string} */ text) => text.replace(/^(\[thread .*?)\d+\]$/, "$1*]") }],
]);

/**
 * Changes the frames. A thread keeps its name if no other of its pool occurs.
 * @param {Uint32Array} frames of rows
 * @param {string} event
 * @param {Names} names
 */
export function joinPools(frames, event, names) {
    const second = SECOND_THREADS.get(event);
    if (!second) return;
    const divider = names.numbers.get(DIVIDER);
    /** @type {Map<number, number[]>} where each thread's frame is */
    const threads = new Map();
    frames.forEach((frame, i) => {
        const at = i + second.offset;
        if (frame >>> STYLE_BITS !== divider || (frames[at] & STYLE_MASK) !== STYLE.marker) return;
        if (!threads.get(frames[at])?.push(at)) threads.set(frames[at], [at]);
    });
    /** @type {Map<string, number[][]>} */
    const pools = new Map();
    for (const [frame, places] of threads) {
        const pool = second.pool(names.texts[frame >>> STYLE_BITS]);
        if (!pools.get(pool)?.push(places)) pools.set(pool, [places]);
    }
    for (const [pool, members] of pools) {
        if (members.length < 2) continue;
        const frame = names.frame(pool, STYLE.marker);
        for (const at of members.flat()) frames[at] = frame;
    }
}
