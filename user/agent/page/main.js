// The page of `hearth agent` and `hearth serve`. A control never changes what is shown, only the query; the page then
// writes that to the address, loads what it needs, and shows it in every part.

import { Address, queryFragment, readQuery } from "./address.js";
import { CostList, costsParameters } from "./costs.js";
import { showDownloads } from "./downloads.js";
import { control, onPress } from "./elements.js";
import { listenForEventKeys, showEvents } from "./events.js";
import { Filter } from "./filter.js";
import { QueryFindings, explainParameters } from "./findings.js";
import { Graph, foundRange, hasSamples } from "./graph.js";
import { Loader } from "./loader.js";
import { around, changed, isOpenEnded, overlaps, pinned, timelineRange, wholeRange } from "./query.js";
import { RangeControls } from "./range.js";
import { graphParameters, rangeParameters } from "./requests.js";
import { Refusal, Server } from "./server.js";
import { showSides } from "./sides.js";
import { describeShown, lacksEvent, showMessage, showNotices, showStatus, whyNothing } from "./status.js";
import { showTabs } from "./tabs.js";
import { Track } from "./timeline.js";
import { sentence } from "./words.js";

/** @import { Change, Query, Range, Source } from "./query.js" */
/** @import { Timeline } from "./windows.js" */

/** @typedef {{found: Range | null, hasAny: boolean}} Outcome */

class Page {
    query = readQuery();
    /** @type {Source} */
    source = { fleet: false, latest: 0, now: 0 };
    /** @type {Timeline | null} */
    timeline = null;
    /** @type {CostList | null} */
    list = null;
    /** @type {Range | null} from the first window of what is shown to the last */
    found = null;
    /** Whether the query is one that the reader has moved on to the newest window, and the address lacks yet. */
    isRenewed = false;

    /** @type {Change} */
    change = (change) => this.goTo(changed(this.query, change));
    address = new Address((query) => this.enter(query));
    server = new Server();
    loader = new Loader((signal) => this.load(signal), (refusal, signal) => this.fail(refusal, signal));
    filter = new Filter(() => this.query, this.change);
    times = new RangeControls(() => this.query, this.change, (change) => this.renew(change));
    track = new Track(this.change);
    graph = new Graph((view, isStep) => this.record({ ...this.query, view }, isStep));
    findings = new QueryFindings(control("findings"), this.query, (query) => this.goTo(query));

    /**
     * Queries for which this is the same need the same answers.
     * @param {Query} query
     */
    subjectOf(query) {
        return queryFragment({ ...query, view: {}, list: {} }) + graphParameters(query, this.source.fleet);
    }

    /** @param {Query} query */
    goTo(query) {
        this.address.write(query, true);
        this.enter(query);
    }

    /** @param {Query} query which the address has already */
    enter(query) {
        const isSame = this.subjectOf(query) === this.subjectOf(this.query);
        this.isRenewed = false;
        this.query = query;
        if (isSame && !this.loader.isBusy) {
            this.graph.show(query);
            this.list?.show(query);
        } else {
            if (!isSame) this.times.dropEdits();
            this.loader.start();
        }
        this.showControls();
    }

    /** @param {Query} query which the viewer or the list shows already @param {boolean} isStep for Back */
    record(query, isStep) {
        const isLoaded = this.subjectOf(query) === this.subjectOf(this.query);
        this.address.write(query, isStep);
        this.query = query;
        if (isLoaded) this.showLinks();
        else this.loader.start();
    }

    /** @param {Partial<Query>} change */
    renew(change) {
        this.server.forget();
        this.times.dropEdits();
        this.isRenewed = true;
        this.query = { ...this.query, ...change, until: null };
        this.loader.start();
    }

    showControls() {
        const { query, timeline, source } = this;
        this.filter.show(query);
        this.times.show(query, timeline);
        showTabs(query, this.filter.keys(), source.fleet, this.change);
        showSides(query, this.change, this.loader.isBusy ? null : this.graph.sides, source.fleet);
        control("time").hidden = !timeline;
        if (timeline) {
            showEvents(query, timeline, this.change);
            this.track.show(query, timeline, this.loader.isBusy ? null : this.found, source.fleet);
        }
        this.showLinks();
    }

    showLinks() {
        const { query, graph } = this;
        const view = graph.viewer ? graph.stateOf(query.view) : this.list && {};
        showDownloads(query, this.loader.isBusy ? null : view);
        this.findings.show(query);
    }

    /** @param {AbortSignal} signal */
    async load(signal) {
        this.findings.keepOnlyIfOf(this.query);
        await this.pin(signal);
        if (!wholeRange(this.query)) throw new Refusal("nothing is stored yet", true, []);
        // A store's timeline is quick, and may show that there is nothing to ask for.
        if (this.source.fleet) this.server.askAhead(...this.mainRequest(), signal);
        const timeline = await this.loadTimeline(signal);
        const { query, source } = this;
        const isUnrecorded = !source.fleet && lacksEvent(query, timeline);
        if (isUnrecorded) this.clearShown([]);
        /** @type {Outcome} */
        const { found, hasAny } = isUnrecorded
            ? { found: null, hasAny: false }
            : await (query.by ? this.loadList(signal) : this.loadGraph(signal));
        this.found = found;
        this.loader.haveShown();
        this.showControls();
        showStatus(hasAny ? describeShown(query, timeline, found) : "");
        if (isUnrecorded) showMessage(`The event ${query.event} was not recorded then.`);
        else showMessage(hasAny ? "" : whyNothing(query, Boolean(found) || (source.fleet && query.where.length > 0)));
        if (!hasAny) this.findings.clear();
        await this.loadLabels(signal);
        if (hasAny && !query.by) await this.findings.load(this.server, signal);
    }

    /**
     * Makes the address one that shows the same later on, with its range on its timeline.
     * @param {AbortSignal} signal
     */
    async pin(signal) {
        if (isOpenEnded(this.query, this.source)) {
            this.server.forget();
            this.source = (await this.server.ask("source", new URLSearchParams(), signal)).body;
            this.times.skewMs = this.source.now - Date.now();
        }
        const query = pinned(this.query, this.source);
        const marked = query.range ?? (this.query.until || this.isRenewed ? null : query.before);
        if (marked && !overlaps(marked, wholeRange(query))) {
            if (this.isRenewed) query.range = null;
            else query.zoom = around(marked);
        }
        this.query = pinned(query, this.source);
        this.address.write(this.query, this.isRenewed);
        this.isRenewed = false;
    }

    /** @param {AbortSignal} signal */
    async loadTimeline(signal) {
        const parameters = rangeParameters(this.query.where, timelineRange(this.query));
        /** @type {{body: Timeline}} */
        const { body: timeline } = await this.server.ask("timeline", parameters, signal);
        const names = timeline.events.map(({ name }) => name);
        // The usual event is no choice of the reader's.
        if (this.query.event === "cpu" && !this.timeline && names.length > 0 && !names.includes("cpu")) {
            this.query = { ...this.query, event: names[0] };
            this.address.write(this.query, false);
        }
        this.timeline = timeline;
        this.showControls();
        return timeline;
    }

    /** @returns {[string, URLSearchParams]} */
    mainRequest() {
        const { query, source } = this;
        return query.by ? ["costs", costsParameters(query)] : ["graph", graphParameters(query, source.fleet)];
    }

    /** @param {AbortSignal} signal @returns {Promise<Outcome>} */
    async loadList(signal) {
        const { body: costs, notices } = await this.server.ask(...this.mainRequest(), signal);
        this.clearShown(notices);
        if (costs.rows.length > 0) {
            this.list = new CostList(control("costs"), costs, this.query, (list, isStep) => {
                this.record({ ...this.query, list }, isStep);
            });
        }
        return { found: costs.range, hasAny: Boolean(this.list) };
    }

    /** @param {AbortSignal} signal @returns {Promise<Outcome>} */
    async loadGraph(signal) {
        const { body: sides, notices } = await this.server.ask(...this.mainRequest(), signal);
        this.clearShown(notices);
        if (hasSamples(sides)) {
            // The server works on the findings while the browser builds the tree.
            this.server.askAhead("explain", explainParameters(this.query), signal);
            this.graph.mount(sides, this.query);
            this.record({ ...this.query, view: this.graph.view() }, false);
        }
        return { found: foundRange(sides.selection), hasAny: hasSamples(sides) };
    }

    /**
     * Nothing that is shown needs them, so they come after it.
     * @param {AbortSignal} signal
     */
    async loadLabels(signal) {
        try {
            const { body } = await this.server.ask("labels", rangeParameters([], timelineRange(this.query)), signal);
            control("host").textContent = this.source.fleet ? "fleet" : (body.host?.join(", ") ?? "");
            this.filter.offer(body);
            showTabs(this.query, this.filter.keys(), this.source.fleet, this.change);
        } catch (error) {
            if (signal.aborted || !(error instanceof Refusal)) return;
            control("notices").append(hearth.el("li", {}, sentence(`the labels could not be had: ${error.message}`)));
        }
    }

    /** @param {Refusal} refusal @param {AbortSignal} signal */
    async fail(refusal, signal) {
        this.clearShown(refusal.notices);
        this.findings.clear();
        this.showControls();
        // A label is the way out of an answer that is too large.
        if (refusal.mayPass) this.server.forget();
        else await this.loadLabels(signal);
    }

    /** @param {string[]} notices of what is shown next */
    clearShown(notices) {
        this.graph.clear();
        this.list = this.found = null;
        control("costs").replaceChildren();
        showMessage("");
        showNotices(notices);
    }
}

const page = new Page();
listenForEventKeys();
onPress("retry", () => page.loader.start());
page.loader.start();
page.showControls();
