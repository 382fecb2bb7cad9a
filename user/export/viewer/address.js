// Keeps the state in the URL's fragment, with a step of the history for each change.
import { afterPaint } from "./dom.js";
import { withChanges } from "./state.js";

/** @import { ChangeOptions, State } from "./state.js" */

/** A gesture is over after this long. Browsers ignore a page that changes its address for every turn of a wheel. */
const GESTURE_PAUSE_MS = 250;

export class Address {
    /** @type {{state: State, timer: number} | null} the latest state of a gesture, which is not written yet */
    gesture = null;
    /** Counts the times that the reader has gone elsewhere, after which a write that is still waiting is void. */
    visits = 0;
    /** The history's entry that is shown. Its number is kept as the entry's state. */
    entry = { number: 0, hash: "" };

    /** @param {State} defaults */
    constructor(defaults) {
        this.defaults = defaults;
    }

    read() {
        clearTimeout(this.gesture?.timer);
        this.gesture = null;
        this.visits++;
        return withChanges(this.defaults, Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
    }

    /**
     * Only what differs from the defaults is written.
     * @param {State} state
     */
    fragmentOf(state) {
        const fragment = new URLSearchParams();
        for (const key of Object.keys({ ...this.defaults, ...state }).sort()) {
            if (state[key] !== this.defaults[key]) fragment.set(key, state[key] ?? "");
        }
        return String(fragment);
    }

    /** @param {State} state @param {ChangeOptions} options */
    follow(state, { transient = false, gradual = false }) {
        if (gradual) {
            clearTimeout(this.gesture?.timer);
            this.gesture = { state, timer: setTimeout(() => this.endGesture(), GESTURE_PAUSE_MS) };
            return;
        }
        this.endGesture();
        this.write(state, transient);
    }

    endGesture() {
        if (!this.gesture) return;
        clearTimeout(this.gesture.timer);
        this.write(this.gesture.state, false);
        this.gesture = null;
    }

    /** @param {State} state @param {boolean} replaces */
    write(state, replaces) {
        // A new address sets the browser to work, which would hold up the picture.
        const { visits } = this;
        afterPaint(() => {
            const fragment = this.fragmentOf(state);
            if (visits !== this.visits) return;
            const isNew = fragment !== location.hash.slice(1);
            const isStep = isNew && !replaces;
            const number = (history.state ?? this.entry.number + 1) + Number(isStep);
            try {
                if (isNew) history[isStep ? "pushState" : "replaceState"](number, "", `#${fragment}`);
                else if (history.state === null) history.replaceState(number, "");
            } catch {
                // A sandboxed frame has no address to keep the view in, and works without.
            }
            this.entry = { number, hash: location.hash };
        });
    }

    /** A search that is typed again ends up equal to the entry before it, which cannot be taken out of the history. */
    passEmptyStep() {
        const { number, hash } = this.entry;
        this.entry = { number: history.state ?? number, hash: location.hash };
        if (hash === location.hash && this.entry.number !== number) history.go(Math.sign(this.entry.number - number));
    }
}
