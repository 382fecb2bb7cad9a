// The table of self and total, beside the callers and callees of a chosen frame.
import { showCalls } from "./calls.js";
import { PAGE_ROWS, mainColumns, tableBody } from "./columns.js";
import { el, fill } from "./dom.js";
import { sumByName } from "./totals.js";

/** @import { Scene } from "./scene.js" */
/** @import { Change } from "./state.js" */
/** @import { NameTotals } from "./totals.js" */

export class Table {
    /** @type {NameTotals[]} */
    allTotals = [];
    /** @type {Scene | null} */
    scene = null;
    limit = PAGE_ROWS;

    /** @param {Change} change */
    constructor(change) {
        this.change = change;
        this.frames = el("div", { class: "frames" });
        this.calls = el("aside", { class: "calls" });
        this.element = el("div", { class: "tables" }, this.frames, this.calls);
    }

    /** @param {Scene} scene */
    show(scene) {
        const { numbers, texts } = scene.model.names;
        if (scene.scope !== this.scene?.scope) {
            this.allTotals = sumByName(scene.rows, scene.tableRows(), texts.length);
            this.limit = PAGE_ROWS;
        }
        this.scene = scene;
        const { scrollTop } = this.frames;
        this.showFrames(scene);
        this.frames.scrollTop = scrollTop;
        const hadFocus = this.calls.contains(document.activeElement);
        const chosen = this.allTotals.find(({ name }) => name === numbers.get(scene.state.frame));
        showCalls(this.calls, scene, chosen, this.change);
        // The caller or callee that was chosen has left the lists.
        if (hadFocus && !this.calls.contains(document.activeElement)) this.focusList(this.lists()[1].length ? 1 : 0);
    }

    /** @param {string} key @param {string} heading @param {string} sort a column's key; "-" before it reverses */
    heading(key, heading, sort) {
        const isSorted = sort.replace("-", "") === key;
        const direction = (sort === key) === (key === "name") ? "ascending" : "descending";
        const onclick = () => this.change({ sort: sort === key ? `-${key}` : key });
        const button = el("button", { "data-id": `sort-${key}`, onclick }, heading);
        return el("th", { class: key === "name" && "name", "aria-sort": isSorted && direction }, button);
    }

    /** @param {Scene} scene */
    showFrames(scene) {
        const { texts } = scene.model.names;
        const columns = mainColumns(scene);
        const sort = scene.state.sort ?? columns[0].key;
        const { order } = columns.find(({ key }) => key === sort.replace("-", "")) ?? { order: null };
        const shown = this.allTotals.filter((totals) => !scene.matches || scene.matches.names[totals.name]);
        shown.sort(
            (a, b) => (order && (order(b) - order(a) || b.total - a.total)) || (texts[a.name] < texts[b.name] ? -1 : 1),
        );
        if (sort.startsWith("-")) shown.reverse();
        const headings = [...columns, { key: "name", heading: "Frame" }];
        const showMore = () => {
            this.limit *= 5;
            this.show(scene);
        };
        fill(this.frames, [
            el(
                "table",
                {},
                el("thead", {}, el("tr", {}, ...headings.map(({ key, heading }) => this.heading(key, heading, sort)))),
                tableBody(scene, shown.slice(0, this.limit), columns, this.change),
            ),
            shown.length === 0 && el("p", { class: "empty" }, scene.matches ? "No frame matches." : "No samples here."),
            shown.length > this.limit &&
                el("button", { class: "more", "data-id": "more", onclick: showMore }, `Show more of ${shown.length}`),
        ]);
    }

    /** For when another pane has taken some of its height. */
    revealChosen() {
        this.frames.querySelector(".chosen button")?.scrollIntoView({ block: "nearest" });
    }

    /** The buttons of the rows, in the table of frames and beside it. */
    lists() {
        return [this.frames, this.calls].map(
            (pane) => /** @type {HTMLElement[]} */ ([...pane.querySelectorAll("td.name button, .more")]),
        );
    }

    /**
     * Moves the focus through its list. From outside the lists, it goes to the chosen row, or else the first.
     * @param {number} step
     */
    moveFocus(step) {
        const active = /** @type {HTMLElement} */ (document.activeElement);
        const list = this.lists().find((buttons) => buttons.includes(active));
        if (list) list[Math.min(Math.max(list.indexOf(active) + step, 0), list.length - 1)].focus();
        else this.focusList(0);
    }

    /** @param {number} index 0 for the frames, 1 for the callers and callees */
    focusList(index) {
        this.lists()[index].find((button) => button.tabIndex === 0)?.focus();
    }
}
