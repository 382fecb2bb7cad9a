// Puts the viewer together: one state, and parts that each show the scene that it gives.
import { Address } from "./address.js";
import { showLegend, showStatus, showSummary, showTabs, titleBlock } from "./chrome.js";
import { showCoverage } from "./coverage.js";
import { el, fill, themeColor } from "./dom.js";
import { Findings, stateOfFinding } from "./findings.js";
import { Graph } from "./graph.js";
import { handleKey, helpDialog } from "./keys.js";
import { LinesPane } from "./lines/pane.js";
import { Model } from "./model.js";
import { Scene } from "./scene.js";
import { WHERE, differOnlyIn, withChanges } from "./state.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { TimelineTab, timelineLegend, timelineSummary } from "./timeline/tab.js";
import { Toolbar } from "./toolbar.js";

/** @import { Explanation, Finding } from "./findings.js" */
/** @import { ProfileData } from "./model.js" */
/** @import { Change, ChangeOptions, State } from "./state.js" */

/**
 * @typedef {object} MountOptions
 * @property {ProfileData} [before] makes it a comparison
 * @property {Explanation} [explanation] of the data
 * @property {State} [state] as an earlier viewer's `state()` gave it
 * @property {(state: State, how: ChangeOptions) => void} [onChange] after each step of the reader's
 * @property {boolean} [fragment] keep the state in the URL's fragment
 * @property {boolean} [hosted] in a page that has its own title, and chooses the event, the labels and the time
 */

export class Viewer {
    /** @type {TimelineTab | null} made when it is first shown */
    timeline = null;

    /** @param {Element} parent @param {ProfileData} data @param {MountOptions} options */
    constructor(parent, data, options) {
        this.options = options;
        const defaults = withChanges(data.defaults, options.state ?? {});
        this.address = new Address(defaults);
        const model = new Model(data, options.before);
        this.scene = new Scene(model, options.fragment ? this.address.read() : defaults);
        /** @type {Change} */
        this.change = (changes, how) => this.goTo(withChanges(this.scene.state, changes), how);
        const stateOf = (/** @type {Finding} */ finding) => stateOfFinding(finding, this.scene.state);
        this.findings = options.explanation && new Findings(options.explanation, {
            href: (finding) => `#${this.address.fragmentOf(stateOf(finding))}`,
            follow: (finding) => this.goTo(stateOf(finding)),
        });

        this.tabs = el("nav", { role: "tablist", "aria-label": "Events" });
        this.summary = el("div", { class: "summary" });
        this.status = el("div", { class: "status", role: "status" });
        this.legend = el("div", { class: "legend" });
        this.coverage = el("div", { class: "coverage" });
        this.help = helpDialog(model.hasTimeline);
        this.toolbar = new Toolbar(this.change, !options.hosted);
        this.graph = new Graph(this.scene, this.change, (node) => showStatus(this.status, this.scene, node));
        this.table = new Table(this.change);
        this.lines = new LinesPane();
        this.flames = el("div", { class: "flames" }, this.graph.element, this.graph.unzoom);
        this.main = el("main", {}, this.coverage, this.flames, this.table.element, this.lines.element);
        const hasStrip = !options.hosted && !model.before && data.windows.length > 1;
        this.strip = hasStrip && model.after.seconds > 0 ? new Strip(this.scene, this.change) : null;
        this.element = parent.appendChild(this.assemble());
        this.render();
        if (options.fragment) this.address.write(this.scene.state, true);
        this.listening = this.listen();
    }

    assemble() {
        const theme = el("button", { title: "Light or dark (d)", onclick: () => this.switchTheme() }, "Theme");
        const keys = el("button", { title: "Keys (?)", onclick: () => this.help.showModal() }, "Keys");
        const { hosted } = this.options;
        return el(
            "div",
            { class: hosted ? "hearth hosted" : "hearth" },
            !hosted && el("header", {}, titleBlock(this.scene), theme, keys),
            this.findings?.element,
            !hosted && el("div", { class: "events" }, this.tabs, this.summary),
            this.toolbar.element,
            this.strip?.element,
            hosted && el("div", { class: "figures" }, this.summary, this.coverage),
            this.main,
            el("footer", {}, this.status, this.legend),
            this.help,
        );
    }

    listen() {
        const controller = new AbortController();
        const { signal } = controller;
        document.addEventListener("keydown", (event) => handleKey(this, event), { signal });
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.render(), { signal });
        if (this.options.fragment) {
            addEventListener("hashchange", () => this.followAddress(), { signal });
            addEventListener("popstate", () => this.address.passEmptyStep(), { signal });
        }
        const observer = new ResizeObserver(() => {
            this.graph.resize();
            if (this.scene.stage) this.timeline?.chart.paint();
            else this.strip?.show(this.scene);
        });
        observer.observe(this.graph.element);
        observer.observe(this.main);
        signal.addEventListener("abort", () => observer.disconnect());
        return controller;
    }

    /** What the address asks for in vain, such as a zoom to a frame that is not there, is taken out of it. */
    followAddress() {
        this.show(this.address.read());
        this.address.write(this.scene.state, true);
    }

    /** @param {State} state @param {ChangeOptions} [how] */
    goTo(state, how = {}) {
        const old = this.scene.state;
        this.show(state);
        if (differOnlyIn(old, this.scene.state, [])) return;
        if (this.options.fragment) this.address.follow(this.scene.state, how);
        this.options.onChange?.(this.state(), how);
    }

    /**
     * Shows a whole state, as Back does: it is no new step.
     * @param {State} state
     */
    show(state) {
        const old = this.scene;
        this.scene = new Scene(old.model, state, old);
        if (differOnlyIn(old.state, this.scene.state, ["zoom", "search", "shown", "slice"])) this.renderPicture();
        else this.render();
    }

    render() {
        const { scene } = this;
        if (scene.state.theme) document.documentElement.dataset.theme = scene.state.theme;
        else if (this.options.fragment) delete document.documentElement.dataset.theme;
        showTabs(this.tabs, scene, this.change);
        const { from, to } = scene.state;
        const isNarrowed = from || to || Object.keys(scene.state).some((key) => key.startsWith(WHERE));
        this.findings?.show(isNarrowed ? "of the whole page" : "");
        if (scene.stage) {
            fill(this.summary, timelineSummary(scene.stage));
            fill(this.legend, timelineLegend(scene.stage));
        } else {
            showSummary(this.summary, scene);
            showLegend(this.legend, scene);
        }
        this.toolbar.show(scene);
        this.arrangePanes();
        this.renderPicture();
    }

    arrangePanes() {
        const { stage, showsGraph, showsTable } = this.scene;
        if (stage && !this.timeline) {
            this.timeline = new TimelineTab(stage, this.change);
            this.main.prepend(this.timeline.element);
        }
        this.main.classList.toggle("with-timeline", Boolean(stage));
        if (this.timeline) this.timeline.element.hidden = !stage;
        if (this.strip) this.strip.element.hidden = Boolean(stage);
        this.flames.hidden = this.graph.element.hidden = !showsGraph;
        this.table.element.hidden = !showsTable;
        if (!showsGraph) this.graph.hide();
    }

    /** All that a zoom or a search changes. */
    renderPicture() {
        const { scene } = this;
        this.toolbar.showSearch(scene);
        showCoverage(this.coverage, scene, this.change);
        if (scene.stage) this.timeline?.show(scene, scene.stage);
        else this.strip?.show(scene);
        if (scene.showsTable) this.table.show(scene);
        if (this.lines.show(scene)) this.table.revealChosen();
        if (scene.showsGraph) this.graph.show(scene);
        else showStatus(this.status, scene, null);
    }

    switchTheme() {
        this.change({ theme: themeColor(this.element, "color-scheme") === "dark" ? "light" : "dark" });
    }

    focusSearch() {
        this.toolbar.input.focus();
        this.toolbar.input.select();
    }

    state() {
        return { ...this.scene.state };
    }

    destroy() {
        this.listening.abort();
        this.element.remove();
    }
}

/**
 * Shows a profile in `parent`, which must be in the document.
 * @param {Element} parent
 * @param {ProfileData} data
 * @param {MountOptions} [options]
 */
export function mount(parent, data, options = {}) {
    return new Viewer(parent, data, options);
}

/** Fills the page that html.c writes. */
export function mountPage() {
    const read = (/** @type {string} */ id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
    document.body.classList.add("hearth-page");
    const [before, explanation] = ["before", "findings"].map((id) => read(id) ?? undefined);
    return mount(document.body, read("profile"), { before, explanation, fragment: true });
}
