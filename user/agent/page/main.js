// The page of `hearth agent` and `hearth serve`: turns a query into requests, and their answers into timelines,
// and a graph or a list.

import { advice, showDownloads, showNotices, showStatus, showTabs, showTimes, whyNothing } from "./controls.js";
import { CostList, costsParameters } from "./costs.js";
import { Filter, control } from "./filter.js";
import { QueryFindings } from "./findings.js";
import { NO_BASELINE, hasRest, isComparing, queryFragment, rangeParameters, readQuery } from "./query.js";
import { shownParameters, wholeRange } from "./query.js";
import { Refusal, Server } from "./server.js";
import { showSides } from "./sides.js";
import { showTimelines } from "./timeline.js";
import { sentence } from "./words.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./timeline.js").Timeline} Timeline */
/** @typedef {import("../../export/viewer/model.js").ProfileData} ProfileData */

const FIRST_RETRY_MS = 3000;
const LONGEST_RETRY_MS = 60000;
/** Windows end just after a whole second, and the shortest has its middle longer ago than this. */
const LATE_END_MS = 40;

class Page {
    query = readQuery();
    server = new Server();
    isFleet = false;
    loading = new AbortController();
    retryMs = FIRST_RETRY_MS;
    /** @type {ReturnType<typeof hearth.mount> | null} */
    viewer = null;
    filter = new Filter(() => this.query, (change) => this.change(change));
    findings = new QueryFindings(control("findings"), this.query, (query) => this.followFinding(query));

    /** @param {Partial<Query>} change */
    change(change) {
        const isOtherEvent = change.event && change.event !== this.query.event;
        const query = { ...this.query, ...(isOtherEvent ? { view: {} } : {}), ...change };
        this.goTo({ ...query, rest: hasRest(query.where, query.rest) ? query.rest : "" });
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

    /** @param {Partial<Query>} change which needs nothing loaded, and is no step for Back */
    amend(change) {
        Object.assign(this.query, change);
        history.replaceState(null, "", queryFragment(this.query));
        showDownloads(this.query);
    }

    /** Goes on to the newest window. */
    refresh() {
        this.server.forget();
        this.query.until = null;
        this.load();
    }

    /** @param {AbortSignal} signal @param {number} delayMs */
    retry(signal, delayMs) {
        this.server.forget();
        setTimeout(() => signal.aborted || this.load(), delayMs);
    }

    async load() {
        this.loading.abort();
        const { signal } = (this.loading = new AbortController());
        for (const element of [document.body, control("shown")]) element.setAttribute("aria-busy", "true");
        showStatus("Loading…");
        this.findings.keepOnlyIfOf(this.query);
        try {
            await this.show(signal);
            this.retryMs = FIRST_RETRY_MS;
        } catch (error) {
            if (signal.aborted) return;
            await this.showFailure(error, signal);
        }
        if (signal.aborted) return;
        for (const element of [document.body, control("shown")]) element.setAttribute("aria-busy", "false");
    }

    /** @param {unknown} error @param {AbortSignal} signal */
    async showFailure(error, signal) {
        const refusal = error instanceof Refusal ? error : new Refusal(String(error), false, []);
        this.clearShown();
        this.findings.clear();
        showNotices(refusal.notices);
        showStatus(`${sentence(refusal.message)}${refusal.mayPass ? " The page keeps trying." : ""}`, true);
        // A label is the way out of an answer that is too large.
        if (!refusal.mayPass) return this.offerLabels(signal);
        this.retry(signal, this.retryMs);
        this.retryMs = Math.min(2 * this.retryMs, LONGEST_RETRY_MS);
    }

    /**
     * Fills in what the address leaves open, so that it shows the same later on.
     * @param {AbortSignal} signal
     */
    async settle(signal) {
        const { body: source } = await this.server.ask("source", new URLSearchParams(), signal);
        const newest = Math.ceil((Math.min(source.latest, source.now) - LATE_END_MS) / 1000) * 1000;
        this.isFleet = source.fleet;
        if (source.fleet) control("host").textContent = "fleet";
        this.amend({
            until: this.query.until ?? (source.latest ? newest : null),
            by: this.query.by ?? (source.fleet ? "service" : ""),
        });
    }

    /** @param {AbortSignal} signal */
    async show(signal) {
        await this.settle(signal);
        const query = this.query;
        this.filter.show(query);
        this.showTabs();
        this.showSides();
        const timeline = await this.showTimelines(signal);
        if (timeline.windows.length === 0 && query.where.length === 0) {
            this.clearShown();
            this.findings.clear();
            showNotices([]);
            showStatus("Nothing is stored for this time.");
            if (!wholeRange(query)) this.retry(signal, FIRST_RETRY_MS);
            return;
        }
        const hasAny = await (query.by ? this.showList(signal) : this.showGraph(signal));
        control("shown").setAttribute("aria-busy", "false");
        showStatus(hasAny ? advice(query, timeline) : whyNothing(query, timeline));
        await this.offerLabels(signal);
        if (hasAny && !query.by) await this.showFindings(signal);
    }

    /** @param {AbortSignal} signal */
    async showTimelines(signal) {
        const query = this.query;
        const parameters = rangeParameters(query.where, wholeRange(query));
        /** @type {{body: Timeline}} */
        const { body: timeline } = await this.server.ask("timeline", parameters, signal);
        if (timeline.events.length > 0 && !timeline.events.some(({ name }) => name === query.event)) {
            this.amend({ event: timeline.events[0].name });
        }
        showTimelines(control("timelines"), timeline, query, (change) => this.change(change));
        showTimes(query, timeline);
        return timeline;
    }

    /**
     * Nothing that is shown needs them, so they come after it.
     * @param {AbortSignal} signal
     */
    async offerLabels(signal) {
        try {
            const { body } = await this.server.ask("labels", rangeParameters([], wholeRange(this.query)), signal);
            if (!this.isFleet) control("host").textContent = body.host?.join(", ") ?? "";
            this.filter.offer(body);
            this.showTabs();
        } catch (error) {
            if (signal.aborted || !(error instanceof Refusal)) return;
            control("notices").append(hearth.el("li", {}, sentence(`the labels could not be had: ${error.message}`)));
        }
    }

    showTabs() {
        showTabs(this.query, this.filter.keys(), this.isFleet, (by) => this.change({ by, list: {} }));
    }

    /** @param {ProfileData[]} [data] */
    showSides(data) {
        control("sides").hidden = !isComparing(this.query);
        showSides(control("sides"), this.query, () => this.change(NO_BASELINE), data);
    }

    /** @param {AbortSignal} signal */
    async showList(signal) {
        const { body: costs, notices } = await this.server.ask("costs", costsParameters(this.query), signal);
        this.clearShown();
        showNotices(notices);
        if (costs.rows.length > 0) new CostList(control("costs"), costs, this.query, (list) => this.amend({ list }));
        return costs.rows.length > 0;
    }

    /** @param {AbortSignal} signal */
    async showGraph(signal) {
        const query = this.query;
        const { body, notices } = await this.server.ask("graph", shownParameters(query), signal);
        /** @type {{selection: ProfileData, baseline?: ProfileData}} */
        const { selection, baseline } = body;
        this.clearShown();
        showNotices(notices);
        if (selection.windows.length === 0 && !baseline) return false;
        if (baseline) this.showSides([selection, baseline]);
        // Hosts may sample at different frequencies, and a scaled count is rounded much more than a time.
        const hasTime = (/** @type {ProfileData} */ data) => data.events.some(
            ({ name, measures }) => name === "cpu" && measures.includes("time"),
        );
        if (baseline && query.event === "cpu" && [selection, baseline].every(hasTime)) {
            this.amend({ view: { measure: "time", ...query.view } });
        }
        this.viewer = hearth.mount(control("viewer"), selection, {
            before: baseline,
            state: { event: query.event, ...query.view },
            hosted: true,
            onChange: (view) => {
                this.amend({ view });
                this.findings.show(this.query);
            },
        });
        return true;
    }

    /** @param {AbortSignal} signal */
    showFindings(signal) {
        const ask = async (/** @type {URLSearchParams} */ parameters) =>
            (await this.server.ask("explain", parameters, signal)).body;
        return this.findings.load(this.query, ask, signal);
    }

    clearShown() {
        this.viewer?.destroy();
        this.viewer = null;
        control("costs").replaceChildren();
    }

    listen() {
        control("look-back").onchange = () => {
            this.server.forget();
            this.change({ lookBack: control("look-back").value, until: null, zoom: null });
        };
        control("refresh").onclick = () => this.refresh();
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
