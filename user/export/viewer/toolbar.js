// The controls: view, search, measure, filters and switches.
import { el, fill } from "./dom.js";
import { STYLE } from "./names.js";
import { OR, WHERE, poolOf, toggled } from "./state.js";

/** @import { EventData, Labels } from "./model.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Change, State } from "./state.js" */

const MAX_FILTER_CHOICES = 2000;

/**
 * The values of each label. The process and the thread come first.
 * @param {Labels[]} labelSets
 */
function labelValues(labelSets) {
    /** @type {Map<string, Set<string>>} */
    const values = new Map(["process", "pid", "thread"].map((key) => [key, new Set()]));
    for (const [key, value = ""] of labelSets.flatMap((labels) => Object.entries(labels))) {
        values.set(key, (values.get(key) ?? new Set()).add(value));
    }
    values.delete("tid");
    if (values.get("pid")?.size === values.get("process")?.size) values.delete("pid");
    return values;
}

/**
 * Pools of several threads come before the single ones.
 * @param {string} key
 * @param {Set<string>} values
 */
function filterChoices(key, values) {
    const sorted = [...values].sort(new Intl.Collator("en", { numeric: true }).compare);
    const pools = key === "thread" ? sorted.map(poolOf).filter((pool, i, all) => pool === all[i - 1]) : [];
    return [...new Set(pools), ...sorted].slice(0, MAX_FILTER_CHOICES);
}

export class Toolbar {
    /** @type {Map<EventData, [string, string[]][]>} the filters' keys and choices */
    filters = new Map();
    /** @type {State | null} the state that the last keystroke in the search field led to */
    typed = null;
    /** @type {State} */
    state = {};

    /** @param {Change} change @param {boolean} offersFilters */
    constructor(change, offersFilters) {
        this.change = change;
        this.offersFilters = offersFilters;
        /** @type {HTMLInputElement} */
        this.input = el("input", {
            type: "search",
            placeholder: "Search names or a regex",
            "aria-label": "Search",
            spellcheck: "false",
            oninput: () => this.type(),
            onblur: () => (this.typed = null),
        });
        this.matched = el("output", { class: "matched" });
        this.views = el("div", { class: "group" });
        this.controls = el("div", { class: "controls" });
        const search = el("div", { class: "search" }, this.input, this.matched);
        this.element = el("div", { class: "toolbar" }, this.views, search, this.controls);
    }

    /** The first keystroke of a search is a step for Back, and those that follow it amend that step. */
    type() {
        const search = this.input.value;
        this.change({ search }, { transient: this.typed === this.state && search !== "" });
        this.typed = search ? this.state : null;
    }

    /** @param {Scene} scene */
    showSearch(scene) {
        const { state, matches } = scene;
        this.state = state;
        if (this.input.value !== (state.search ?? "")) this.input.value = state.search ?? "";
        this.input.setAttribute("aria-invalid", String(Boolean(matches?.isBadPattern)));
        const hasFigures = scene.showsGraph || scene.showsTable || matches?.isBadPattern;
        this.matched.value = matches && hasFigures ? matches.describe(scene.scope, Boolean(scene.model.before)) : "";
    }

    /** @param {Scene} scene */
    show(scene) {
        const { showsTable, showsGraph, stage, event } = scene;
        this.views.hidden = Boolean(stage);
        fill(this.views, [
            this.button("Graph", !showsTable, { view: "" }, "The flame graph (t)"),
            this.button("Table", showsTable, { view: "table" }, "Self and total, callers and callees (t)"),
        ]);
        const measures = event.measures.map((measure) =>
            this.button(measure, measure === scene.quantity.measure, { measure }, `Add up the ${measure} (m)`),
        );
        const filters = this.offersFilters ? this.filtersOf(scene) : [];
        fill(this.controls, [
            measures.length > 1 && el("div", { class: "group" }, ...measures),
            ...filters.map(([key, choices]) => this.filter(scene, key, choices)),
            ...(stage && !showsGraph ? [] : this.switches(scene)),
        ]);
    }

    /** @param {string} text @param {boolean} pressed @param {Record<string, string>} changes @param {string} title */
    button(text, pressed, changes, title) {
        const onclick = () => this.change(changes);
        return el("button", { "aria-pressed": String(pressed), "data-id": text, title, onclick }, text);
    }

    /** @param {Scene} scene */
    switches({ state, model, event, showsTable, stage }) {
        /** @param {string} key @param {string} text @param {string} title */
        const flag = (key, text, title) => this.button(text, Boolean(state[key]), toggled(state, key), title);
        const styles = model.after.styles | (model.before?.styles ?? 0);
        const native = (1 << STYLE.native) | (1 << STYLE.cpp);
        const hasThreads = model.data.labels.some((labels) => labels.thread ?? labels.tid);
        const isMixed = (styles & native) !== 0 && (styles & ~native & ~(1 << STYLE.marker)) !== 0;
        const hasKernel = (styles & (1 << STYLE.kernel)) !== 0;
        const hasWaits = event.parts.some(({ source }) => model.data.sources[source].canIdle);
        const canIdle = Boolean(stage) || (hasWaits && model.after.idle.includes(1));
        // One that is in force is shown even where it would not be offered.
        return [
            (canIdle || state.noidle) && flag("noidle", "Hide idle", "Hide waits for work (w)"),
            model.before && flag("normalize", "Normalize", "Scale the profile before to the total after"),
            (hasThreads || state.threads) && flag("threads", "Threads", "Split by thread (h)"),
            !showsTable && flag("reverse", "Reverse", "Merge from the innermost frame (r)"),
            !showsTable && !stage && flag("icicle", "Icicle", "Put the root on top (i)"),
            (hasKernel || state.nokernel) && flag("nokernel", "Hide kernel", "Hide kernel frames (k)"),
            (isMixed || state.nonative) && flag("nonative", "Hide native", "Hide native and C++ frames (v)"),
        ];
    }

    /**
     * A filter is offered where there is a choice, and wherever one is in force.
     * @param {Scene} scene
     */
    filtersOf({ model, event, state, stage }) {
        const labelSets = () => stage?.timeline.labelSets ?? model.labelSetsOf(event.name);
        const known = this.filters.get(event) ?? [...labelValues(labelSets())].map(
            ([key, values]) => /** @type {[string, string[]]} */ ([key, filterChoices(key, values)]),
        );
        this.filters.set(event, known);
        const offered = new Map(known.filter(([, choices]) => choices.length > 1));
        for (const [key, value] of Object.entries(state).filter(([name]) => name.startsWith(WHERE))) {
            const label = key.slice(WHERE.length);
            if (stage && !stage.timeline.labelKeys.has(label)) continue;
            offered.set(label, [...new Set(offered.get(label)).add(value)]);
        }
        return [...offered];
    }

    /** @param {Scene} scene @param {string} key @param {string[]} choices */
    filter(scene, key, choices) {
        const chosen = scene.state[WHERE + key];
        /** @type {HTMLSelectElement} */
        const select = el(
            "select",
            {
                "aria-label": key,
                "data-id": WHERE + key,
                class: Boolean(chosen) && "active",
                onchange: () => this.change({ [WHERE + key]: select.value }),
            },
            el("option", { value: "" }, `Any ${key}`),
            ...choices.map((value) => el("option", { value, selected: value === chosen }, value.replaceAll(OR, ", "))),
        );
        return select;
    }
}
