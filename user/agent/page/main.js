// The agent's page: turns a choice into requests, and their answers into timelines and a graph.

import { addRange, choiceFragment, rangeParameters, readChoice } from "./choice.js";
import { control, showFilter } from "./filter.js";
import { showTimelines, timelineExtent } from "./timeline.js";

/** @typedef {import("./choice.js").Choice} Choice */
/** @typedef {import("./choice.js").Range} Range */
/** @typedef {import("./timeline.js").Timeline} Timeline */

const RETRY_MS = 3000;

/** The viewer's switches that downloads follow, and the view option that each is. */
const SHARED_VIEW_OPTIONS = Object.entries({
    measure: "measure", threads: "threads", pids: "pids", reverse: "reverse", normalize: "normalize",
    icicle: "inverted", noidle: "hide-idle",
});

/**
 * @param {string} route
 * @param {URLSearchParams} parameters
 * @param {AbortSignal} signal
 */
async function ask(route, parameters, signal) {
    // A page opened as https://user:token@host/ may not fetch a URL that repeats the credentials.
    const response = await fetch(new URL(`${route}?${parameters}`, location.origin + location.pathname), { signal });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
}

/**
 * @param {Choice} choice
 * @param {Range | null} range
 */
function profileParameters(choice, range) {
    const parameters = rangeParameters(choice, range);
    parameters.set("event", choice.event);
    return parameters;
}

/** @param {Choice} choice */
function isComparing(choice) {
    return Boolean(choice.before && choice.range);
}

/** @param {Choice} choice */
function showDownloads(choice) {
    for (const link of control("downloads").querySelectorAll("a")) {
        const parameters = profileParameters(choice, choice.range);
        const isRecording = link.dataset.route === "pprof";
        if (choice.before && choice.range && !isRecording) addRange(parameters, "before-", choice.before);
        for (const [name, option] of isRecording ? [] : SHARED_VIEW_OPTIONS) {
            if (choice.view[name]) parameters.set(option, choice.view[name]);
        }
        link.href = `${link.dataset.route}?${parameters}`;
    }
}

/** @param {number} time */
function localTime(time) {
    return new Date(time - new Date(time).getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

/**
 * @param {Choice} choice
 * @param {Timeline} timeline
 */
function showControls(choice, timeline) {
    const [from, to] = choice.range ?? choice.zoom ?? timelineExtent(timeline);
    control("from").value = localTime(from);
    control("to").value = localTime(Math.ceil(to / 1000) * 1000);
    control("span").value = choice.zoom ? "zoomed" : choice.span;
    control("zoom").disabled = control("clear").disabled = !choice.range;
    control("compare").disabled = !choice.range && !choice.before;
    control("compare").setAttribute("aria-pressed", String(Boolean(choice.before)));
    showDownloads(choice);
}

/**
 * @param {string} text
 * @param {boolean} [isError]
 */
function showStatus(text, isError = false) {
    control("status").textContent = text;
    control("status").classList.toggle("agent-error", isError);
}

/**
 * @param {Choice} choice
 * @param {Timeline} timeline
 */
function advice(choice, timeline) {
    const [from, to] = choice.range ?? [0, Infinity];
    const values = timeline.events.find(({ name }) => name === choice.event)?.values ?? [];
    const hasGap = timeline.windows.some(([start, end], i) => start < to && end > from && values[i] === null);
    const gap = hasGap ? ` The event ${choice.event} was not recorded for all of this time.` : "";
    if (isComparing(choice)) return `Comparing the chosen range with the blue one: red grew, blue shrank.${gap}`;
    if (choice.before) return "Now drag over the range to compare with the blue one.";
    return `${choice.range ? "Compare makes this range the baseline." : "Drag on a timeline to choose a range."}${gap}`;
}

class Page {
    choice = readChoice();
    loading = new AbortController();
    /** @type {ReturnType<typeof hearth.mount> | null} */
    viewer = null;

    /** @param {Partial<Choice>} change */
    change(change) {
        const isOtherEvent = change.event && change.event !== this.choice.event;
        this.choice = { ...this.choice, ...(isOtherEvent ? { view: {} } : {}), ...change };
        history.pushState(null, "", choiceFragment(this.choice));
        this.load();
    }

    async load() {
        this.loading.abort();
        const { signal } = (this.loading = new AbortController());
        document.body.setAttribute("aria-busy", "true");
        showStatus("Loading…");
        try {
            await this.show(signal);
        } catch (error) {
            if (signal.aborted) return;
            this.closeViewer();
            showStatus(error instanceof Error ? error.message : String(error), true);
        }
        document.body.setAttribute("aria-busy", "false");
    }

    /** @param {AbortSignal} signal */
    async show(signal) {
        const choice = this.choice;
        /** @type {[Timeline, Record<string, string[]>]} */
        const [timeline, labels] = await Promise.all([
            ask("timeline", rangeParameters(choice, null), signal),
            ask("labels", rangeParameters({ ...choice, where: [] }, null), signal),
        ]);
        if (!timeline.events.some(({ name }) => name === choice.event))
            choice.event = timeline.events[0]?.name ?? choice.event;
        control("host").textContent = labels.host?.join(", ") ?? "";
        showFilter(labels, choice.where, (where) => this.change({ where }));
        showTimelines(control("timelines"), timeline, choice, (change) => this.change(change));
        showControls(choice, timeline);
        if (timeline.windows.length === 0) {
            this.closeViewer();
            showStatus("Nothing is stored for this time.");
            if (!choice.zoom) setTimeout(() => signal.aborted || this.load(), RETRY_MS);
            return;
        }
        await this.showGraph(signal);
        showStatus(advice(choice, timeline));
    }

    /** @param {AbortSignal} signal */
    async showGraph(signal) {
        const choice = this.choice;
        const [data, before] = await Promise.all([
            ask("data", profileParameters(choice, choice.range ?? choice.before), signal),
            isComparing(choice) ? ask("data", profileParameters(choice, choice.before), signal) : undefined,
        ]);
        this.closeViewer();
        this.viewer = hearth.mount(control("viewer"), data, {
            before,
            state: { event: choice.event, ...choice.view },
            title: false,
            timeStrip: false,
            onChange: (view) => {
                this.choice.view = view;
                history.replaceState(null, "", choiceFragment(this.choice));
                showDownloads(this.choice);
            },
        });
    }

    closeViewer() {
        this.viewer?.destroy();
        this.viewer = null;
    }

    listen() {
        control("span").onchange = () => this.change({ span: control("span").value, zoom: null });
        control("refresh").onclick = () => this.load();
        control("zoom").onclick = () => this.change({ zoom: this.choice.range, range: null });
        control("clear").onclick = () => this.change({ range: null });
        control("compare").onclick = () => {
            const { range, before } = this.choice;
            this.change(before ? { before: null } : { before: range, range: null });
        };
        control("range").onsubmit = (event) => {
            event.preventDefault();
            const [from, to] = ["from", "to"].map((id) => new Date(control(id).value).getTime());
            if (from < to) this.change({ zoom: [2 * from - to, 2 * to - from], range: [from, to] });
            else showStatus("The range must start before it ends.", true);
        };
        window.onpopstate = () => {
            this.choice = readChoice();
            this.load();
        };
    }
}

const page = new Page();
page.listen();
page.load();
