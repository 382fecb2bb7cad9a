// The viewer, kept in step with the query.

import { control } from "./elements.js";
import { without } from "./query.js";

/** @import { ProfileData } from "../../export/viewer/model.js" */
/** @import { Query, Range, State } from "./query.js" */

/** @typedef {{selection: ProfileData, baseline?: ProfileData}} Sides As the route /graph gives them. */

/**
 * What was found, which in rolled-up history is more than was asked for.
 * @param {ProfileData | undefined} data
 * @returns {Range | null}
 */
export function foundRange(data) {
    const [window] = data?.windows ?? [];
    return data && window ? [data.startMs, data.startMs + Math.round(window[1] * 1000)] : null;
}

/** @param {Sides} sides */
export function hasSamples({ selection, baseline }) {
    return [selection, baseline].some((data) => data?.sources.some(({ keys }) => keys.length > 0));
}

/**
 * Those that both sides have.
 * @param {Sides} sides
 * @param {string} event
 * @returns {string[]}
 */
function measuresOf({ selection, baseline = selection }, event) {
    const [own, other] = [selection, baseline].map((data) => data.events.find(({ name }) => name === event)?.measures);
    return own?.filter((measure) => other?.includes(measure)) ?? [];
}

export class Graph {
    /** @type {ReturnType<typeof hearth.mount> | null} */
    viewer = null;
    /** @type {Sides | null} */
    sides = null;
    event = "";

    /** @param {(view: State, isStep: boolean) => void} onChange */
    constructor(onChange) {
        this.onChange = onChange;
    }

    /**
     * What the viewer is told although the query does not say it.
     * @returns {State}
     */
    implied() {
        const { sides, event } = this;
        // Hosts may sample at different frequencies, and a scaled count is rounded much more than a time.
        const isTime = sides?.baseline && event === "cpu" && measuresOf(sides, event).includes("time");
        return isTime ? { event, measure: "time" } : { event };
    }

    /**
     * The viewer's state for a view. What the viewer would ignore is left out, since a download would be refused.
     * @param {State} view
     */
    stateOf(view) {
        const { sides } = this;
        if (!sides) return view;
        const isUnknown = (/** @type {string} */ key, /** @type {string} */ value) =>
            (key === "measure" && !measuresOf(sides, this.event).includes(value)) ||
            (key === "colors" && !Object.hasOwn(sides.selection.palettes, value));
        return { ...this.implied(), ...without(view, isUnknown) };
    }

    /** The viewer's state as the query has it. */
    view() {
        const implied = this.implied();
        return without(this.viewer?.state() ?? {}, (key, value) => implied[key] === value);
    }

    /** @param {Sides} sides @param {Query} query */
    mount(sides, query) {
        this.clear();
        this.sides = sides;
        this.event = query.event;
        this.viewer = hearth.mount(control("viewer"), sides.selection, {
            before: sides.baseline,
            state: this.stateOf(query.view),
            hosted: true,
            onChange: (_, how) => this.onChange(this.view(), !how?.transient && !how?.gradual),
        });
        // As in a downloaded page, for the console and for scripts.
        Object.assign(globalThis, { viewer: this.viewer });
    }

    /** @param {Query} query which differs from the mounted one in its view alone */
    show(query) {
        this.viewer?.show(this.stateOf(query.view));
    }

    clear() {
        this.viewer?.destroy();
        this.viewer = this.sides = null;
        Object.assign(globalThis, { viewer: null });
    }
}
