// The first findings of `hearth explain`, each a link to the view that bears it out.
import { el, fill } from "./dom.js";
import { patternOfName } from "./names.js";
import { OR, WHERE, withChanges } from "./state.js";
import { addressOfName } from "./zoom.js";

/** @import { State } from "./state.js" */

/**
 * As export/findings.c writes them.
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} text
 * @property {{event: string, measure: string | null, where: string[], frame: string | null}} evidence
 */

/** @typedef {{findings: Finding[], all_clear: string | null, caveat: string | null}} Explanation */

/**
 * @typedef {object} FindingLinks
 * @property {(finding: Finding) => string} href
 * @property {(finding: Finding) => void} follow
 */

/** More would push the graph off the first screen. */
const FINDINGS_AT_FIRST = 2;

/**
 * The viewer's state for a finding. Of the present one it keeps only what hides no frame and no sample.
 * @param {Finding} finding
 * @param {State} present
 * @returns {State}
 */
export function stateOfFinding({ evidence: { event, measure, where, frame } }, { theme, icicle, colors }) {
    const [zoom, search] = frame ? [addressOfName(frame), patternOfName(frame)] : ["", ""];
    const state = withChanges({}, { theme, icicle, colors, event, measure: measure ?? "", zoom, search });
    for (const condition of where) {
        const [label, ...value] = condition.split("=");
        const key = WHERE + label;
        const unescaped = value.join("=").replace(/(\\*)\1\\\*/g, "$1*");
        state[key] = (state[key] ? state[key] + OR : "") + unescaped;
    }
    return state;
}

export class Findings {
    isOpen = false;

    /** @param {Explanation} explanation @param {FindingLinks} links */
    constructor(explanation, links) {
        this.explanation = explanation;
        this.links = links;
        this.element = el("section", { class: "findings", "aria-label": "Findings" });
        this.scope = "";
    }

    /** @param {string} scope what the findings are of, if the graph shows something else */
    show(scope) {
        this.scope = scope;
        const { findings, all_clear: allClear, caveat } = this.explanation;
        this.element.classList.toggle("open", this.isOpen);
        this.element.classList.toggle("clear", findings.length === 0);
        const shown = this.isOpen ? findings : findings.slice(0, FINDINGS_AT_FIRST);
        const onclick = () => {
            this.isOpen = !this.isOpen;
            this.show(this.scope);
        };
        const attributes = { "data-id": "findings", "aria-expanded": String(this.isOpen), onclick };
        const hidden = findings.length - shown.length;
        const more = this.isOpen ? "Less" : hidden ? `${hidden} more` : "More";
        fill(this.element, [
            el(
                "ol",
                {},
                ...shown.map((finding, i) => el("li", {}, this.link(finding, i))),
                allClear && el("li", { title: allClear }, allClear),
                this.isOpen && caveat && el("li", { class: "note" }, caveat),
            ),
            el(
                "div",
                {},
                (findings.length > 0 || caveat) && el("button", attributes, more),
                scope && el("p", { class: "note" }, scope),
            ),
        ]);
    }

    /** @param {Finding} finding @param {number} number */
    link(finding, number) {
        const onclick = (/** @type {MouseEvent} */ event) => {
            if (event.ctrlKey || event.metaKey || event.shiftKey) return;
            event.preventDefault();
            this.links.follow(finding);
        };
        const { kind, text } = finding;
        const attributes = { href: this.links.href(finding), "data-id": `finding-${number}`, title: text, onclick };
        return el("a", attributes, el("b", {}, kind), el("span", {}, text));
    }
}
