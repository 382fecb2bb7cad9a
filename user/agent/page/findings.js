// The findings for the page's range and filter. They are asked for after the graph, which they must not hold up.

import { NO_BASELINE, isComparing, queryFragment, rangeParameters, replacing, shownRange } from "./query.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("../../export/viewer/findings.js").Finding} Finding */

/** @param {Query} query */
function explainParameters(query) {
    return rangeParameters(query.where, shownRange(query));
}

/**
 * The finding's labels become the page's filter, which downloads follow. Values of one key add up, so the finding's
 * replace the page's.
 * @param {Query} query
 * @param {Finding} finding
 * @returns {Query}
 */
function queryOfFinding(query, finding) {
    const { event, where } = finding.evidence;
    const view = hearth.stateOfFinding({ ...finding, evidence: { ...finding.evidence, where: [] } }, query.view);
    const range = query.range ?? query.before;
    return { ...query, ...NO_BASELINE, event, where: replacing(query.where, where), range, view };
}

export class QueryFindings {
    /** @type {InstanceType<typeof hearth.Findings> | null} */
    findings = null;

    /** @param {HTMLElement} parent @param {Query} query @param {(query: Query) => void} goTo */
    constructor(parent, query, goTo) {
        this.parent = parent;
        this.query = query;
        this.goTo = goTo;
    }

    clear() {
        this.findings = null;
        this.parent.replaceChildren();
    }

    /** @param {Query} query which is about to be loaded */
    keepOnlyIfOf(query) {
        const isSame = String(explainParameters(query)) === String(explainParameters(this.query));
        if (!isSame || query.by) this.clear();
    }

    /**
     * @param {Query} query
     * @param {(parameters: URLSearchParams) => Promise<any>} ask
     * @param {AbortSignal} signal
     */
    async load(query, ask, signal) {
        try {
            this.findings = new hearth.Findings(await ask(explainParameters(query)), {
                href: (finding) => queryFragment(queryOfFinding(this.query, finding)),
                follow: (finding) => this.goTo(queryOfFinding(this.query, finding)),
            });
            this.parent.replaceChildren(this.findings.element);
            this.show(query);
        } catch (error) {
            if (signal.aborted) throw error;
            this.clear();
            const cause = error instanceof Error ? error.message : error;
            this.parent.append(hearth.el("p", { class: "note" }, `The findings could not be had: ${cause}`));
        }
    }

    /** @param {Query} query */
    show(query) {
        this.query = query;
        const isNarrowed = Object.keys(query.view).some((key) => key.startsWith("where."));
        const scope = isComparing(query) ? "of the selection" : "";
        this.findings?.show(isNarrowed ? "without the graph's filter" : scope);
    }
}
