// The agent's page: turns a query into requests, and their answers into timelines and a graph.

import { addRange, queryFragment, rangeParameters, readQuery } from "./query.js";
import { control, showFilter } from "./filter.js";
import { QueryFindings } from "./findings.js";
import { showTimelines, timelineExtent } from "./timeline.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./query.js").Range} Range */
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
 * @param {Query} query
 * @param {Range | null} range
 */
function profileParameters(query, range) {
    const parameters = rangeParameters(query, range);
    parameters.set("event", query.event);
    return parameters;
}

/** @param {Query} query */
function isComparing(query) {
    return Boolean(query.before && query.range);
}

/** @param {Query} query */
function showDownloads(query) {
    for (const link of control("downloads").querySelectorAll("a")) {
        const parameters = profileParameters(query, query.range);
        const isRecording = link.dataset.route === "pprof";
        if (query.before && query.range && !isRecording) addRange(parameters, "before-", query.before);
        for (const [name, option] of isRecording ? [] : SHARED_VIEW_OPTIONS) {
            if (query.view[name]) parameters.set(option, query.view[name]);
        }
        link.href = `${link.dataset.route}?${parameters}`;
    }
}

/** @param {number} time */
function localTime(time) {
    return new Date(time - new Date(time).getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

/**
 * @param {Query} query
 * @param {Timeline} timeline
 */
function showControls(query, timeline) {
    const [from, to] = query.range ?? query.zoom ?? timelineExtent(timeline);
    control("from").value = localTime(from);
    control("to").value = localTime(Math.ceil(to / 1000) * 1000);
    control("look-back").value = query.zoom ? "zoomed" : query.lookBack;
    control("zoom").disabled = control("clear").disabled = !query.range;
    control("compare").disabled = !query.range && !query.before;
    control("compare").setAttribute("aria-pressed", String(Boolean(query.before)));
    showDownloads(query);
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
 * @param {Query} query
 * @param {Timeline} timeline
 */
function advice(query, timeline) {
    const [from, to] = query.range ?? [0, Infinity];
    const values = timeline.events.find(({ name }) => name === query.event)?.values ?? [];
    const hasGap = timeline.windows.some(([start, end], i) => start < to && end > from && values[i] === null);
    const gap = hasGap ? ` The event ${query.event} was not recorded for all of this time.` : "";
    if (isComparing(query)) return `Comparing the chosen range with the blue one: red grew, blue shrank.${gap}`;
    if (query.before) return "Now drag over the range to compare with the blue one.";
    return `${query.range ? "Compare makes this range the baseline." : "Drag on a timeline to choose a range."}${gap}`;
}

class Page {
    query = readQuery();
    loading = new AbortController();
    /** @type {ReturnType<typeof hearth.mount> | null} */
    viewer = null;
    findings = new QueryFindings(control("findings"), this.query, (query) => this.followFinding(query));

    /** @param {Partial<Query>} change */
    change(change) {
        const isOtherEvent = change.event && change.event !== this.query.event;
        this.goTo({ ...this.query, ...(isOtherEvent ? { view: {} } : {}), ...change });
    }

    /**
     * The finding's frame is at the foot of the graph, which the timelines may have pushed out of the window.
     * @param {Query} query
     */
    async followFinding(query) {
        await this.goTo(query);
        if (this.query === query) control("viewer").scrollIntoView({ block: "end" });
    }

    /** @param {Query} query */
    goTo(query) {
        this.query = query;
        history.pushState(null, "", queryFragment(this.query));
        return this.load();
    }

    async load() {
        this.loading.abort();
        const { signal } = (this.loading = new AbortController());
        document.body.setAttribute("aria-busy", "true");
        showStatus("Loading…");
        this.findings.keepOnlyIfOf(this.query);
        try {
            await this.show(signal);
        } catch (error) {
            if (signal.aborted) return;
            this.closeViewer();
            this.findings.clear();
            showStatus(error instanceof Error ? error.message : String(error), true);
        }
        document.body.setAttribute("aria-busy", "false");
    }

    /** @param {AbortSignal} signal */
    async show(signal) {
        const query = this.query;
        /** @type {[Timeline, Record<string, string[]>]} */
        const [timeline, labels] = await Promise.all([
            ask("timeline", rangeParameters(query, null), signal),
            ask("labels", rangeParameters({ ...query, where: [] }, null), signal),
        ]);
        if (!timeline.events.some(({ name }) => name === query.event))
            query.event = timeline.events[0]?.name ?? query.event;
        control("host").textContent = labels.host?.join(", ") ?? "";
        showFilter(labels, query.where, (where) => this.change({ where }));
        showTimelines(control("timelines"), timeline, query, (change) => this.change(change));
        showControls(query, timeline);
        if (timeline.windows.length === 0) {
            this.closeViewer();
            this.findings.clear();
            showStatus("Nothing is stored for this time.");
            if (!query.zoom) setTimeout(() => signal.aborted || this.load(), RETRY_MS);
            return;
        }
        await this.showGraph(signal);
        showStatus(advice(query, timeline));
        await this.findings.load(query, (parameters) => ask("explain", parameters, signal), signal);
    }

    /** @param {AbortSignal} signal */
    async showGraph(signal) {
        const query = this.query;
        const [data, before] = await Promise.all([
            ask("data", profileParameters(query, query.range ?? query.before), signal),
            isComparing(query) ? ask("data", profileParameters(query, query.before), signal) : undefined,
        ]);
        this.closeViewer();
        this.viewer = hearth.mount(control("viewer"), data, {
            before,
            state: { event: query.event, ...query.view },
            title: false,
            timeStrip: false,
            onChange: (view) => {
                this.query.view = view;
                history.replaceState(null, "", queryFragment(this.query));
                showDownloads(this.query);
                this.findings.show(this.query);
            },
        });
    }

    closeViewer() {
        this.viewer?.destroy();
        this.viewer = null;
    }

    listen() {
        control("look-back").onchange = () => this.change({ lookBack: control("look-back").value, zoom: null });
        control("refresh").onclick = () => this.load();
        control("zoom").onclick = () => this.change({ zoom: this.query.range, range: null });
        control("clear").onclick = () => this.change({ range: null });
        control("compare").onclick = () => {
            const { range, before } = this.query;
            this.change(before ? { before: null } : { before: range, range: null });
        };
        control("range").onsubmit = (event) => {
            event.preventDefault();
            const [from, to] = ["from", "to"].map((id) => new Date(control(id).value).getTime());
            if (from < to) this.change({ zoom: [2 * from - to, 2 * to - from], range: [from, to] });
            else showStatus("The range must start before it ends.", true);
        };
        window.onpopstate = () => {
            this.query = readQuery();
            this.load();
        };
    }
}

const page = new Page();
page.listen();
page.load();
