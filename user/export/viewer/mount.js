// Puts the viewer together: one state, and parts that each show the scene that it gives.
import { showLegend, showStatus, showSummary, showTabs, titleBlock } from "./chrome.js";
import { afterPaint, el, themeColor } from "./dom.js";
import { Graph } from "./graph.js";
import { handleKey, helpDialog } from "./keys.js";
import { Model } from "./model.js";
import { Scene } from "./scene.js";
import { differOnlyIn, stateFromFragment, stateToFragment, withChanges } from "./state.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { Toolbar } from "./toolbar.js";

/** @import { ProfileData } from "./model.js" */
/** @import { Change, State } from "./state.js" */

/**
 * @typedef {object} MountOptions
 * @property {ProfileData} [before] makes it a comparison
 * @property {State} [state] as an earlier viewer's `state()` gave it
 * @property {(state: State) => void} [onChange]
 * @property {boolean} [fragment] keep the state in the URL's fragment
 * @property {boolean} [timeStrip] false for a page that has its own
 * @property {boolean} [title] likewise
 */

export class Viewer {
    /** @param {Element} parent @param {ProfileData} data @param {MountOptions} options */
    constructor(parent, data, options) {
        this.options = options;
        this.defaults = withChanges(data.defaults, options.state ?? {});
        const model = new Model(data, options.before);
        this.scene = new Scene(model, options.fragment ? stateFromFragment(this.defaults) : this.defaults);
        /** @type {Change} */
        this.change = (changes, { transient = false } = {}) => {
            const state = withChanges(this.scene.state, changes);
            // A new address sets the browser to work, which would hold up the picture.
            if (options.fragment) afterPaint(() => stateToFragment(state, this.defaults, transient));
            this.enter(state);
        };

        this.tabs = el("nav", { role: "tablist", "aria-label": "Events" });
        this.summary = el("div", { class: "summary" });
        this.status = el("div", { class: "status", role: "status" });
        this.legend = el("div", { class: "legend" });
        this.help = helpDialog();
        this.toolbar = new Toolbar(this.change);
        this.graph = new Graph(this.scene, this.change, (node) => showStatus(this.status, this.scene, node));
        this.table = new Table(this.change);
        const hasStrip = options.timeStrip !== false && !model.before && data.windows.length > 1;
        this.strip = hasStrip && model.after.seconds > 0 ? new Strip(this.scene, this.change) : null;
        this.element = parent.appendChild(this.assemble());
        this.render();
        this.listening = this.listen();
    }

    assemble() {
        const theme = el("button", { title: "Light or dark (d)", onclick: () => this.switchTheme() }, "Theme");
        const keys = el("button", { title: "Keys (?)", onclick: () => this.help.showModal() }, "Keys");
        return el(
            "div",
            { class: "hearth" },
            this.options.title !== false && el("header", {}, titleBlock(this.scene), theme, keys),
            el("div", { class: "events" }, this.tabs, this.summary),
            this.toolbar.element,
            this.strip?.element,
            el("main", {}, this.graph.element, this.table.element),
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
            addEventListener("hashchange", () => this.enter(stateFromFragment(this.defaults)), { signal });
        }
        const observer = new ResizeObserver(() => {
            this.graph.resize();
            this.strip?.show(this.scene);
        });
        observer.observe(this.graph.element);
        observer.observe(this.element);
        signal.addEventListener("abort", () => observer.disconnect());
        return controller;
    }

    /** @param {State} state */
    enter(state) {
        const old = this.scene;
        this.scene = new Scene(old.model, state, old);
        if (differOnlyIn(old.state, state, ["zoom", "search"])) this.renderPicture();
        else this.render();
        this.options.onChange?.(this.state());
    }

    render() {
        const { scene } = this;
        if (scene.state.theme) document.documentElement.dataset.theme = scene.state.theme;
        else if (this.options.fragment) delete document.documentElement.dataset.theme;
        showTabs(this.tabs, scene, this.change);
        showSummary(this.summary, scene);
        showLegend(this.legend, scene);
        this.toolbar.show(scene);
        this.graph.element.hidden = scene.showsTable;
        this.table.element.hidden = !scene.showsTable;
        if (scene.showsTable) this.graph.hide();
        this.renderPicture();
    }

    /** All that a zoom or a search changes. */
    renderPicture() {
        const { scene } = this;
        this.toolbar.showSearchAndZoom(scene);
        this.strip?.show(scene);
        if (scene.showsTable) showStatus(this.status, scene, null);
        (scene.showsTable ? this.table : this.graph).show(scene);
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
    return mount(document.body, read("profile"), { before: read("before") ?? undefined, fragment: true });
}
