// The findings for the page's range and filter. They are asked for after the graph, which they must not hold up.

import { queryFragment } from "./address.js";
import { NO_BASELINE, isComparing, replacing, shownRange, without } from "./query.js";
import { rangeParameters } from "./requests.js";

/** @import { Finding } from "../../export/viewer/findings.js" */
/** @import { Query } from "./query.js" */
/** @import { Server } from "./server.js" */

/** @param {Query} query */
export function explainParameters(query) {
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
    const state = hearth.stateOfFinding({ ...finding, evidence: { ...finding.evidence, where: [] } }, query.view);
    const view = without(state, (key) => key === "event");
    const range = query.range ?? query.before;
    return { ...query, ...NO_BASELINE, event, where: replacing(query.where, where), range, view };
}

export class QueryFindings {
    /** @type {InstanceType<typeof hearth.Findings> | null} */
    findings = null;
    /** The parameters that they were asked for with. */
    subject = "";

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
        if (String(explainParameters(query)) !== this.subject || query.by) this.clear();
    }

    /** @param {Server} server @param {AbortSignal} signal */
    async load(server, signal) {
        if (this.findings) return;
        try {
            const parameters = explainParameters(this.query);
            const { body } = await server.ask("explain", parameters, signal);
            this.subject = String(parameters);
            this.findings = new hearth.Findings(body, {
                href: (finding) => queryFragment(queryOfFinding(this.query, finding)),
                follow: (finding) => this.goTo(queryOfFinding(this.query, finding)),
            });
            this.parent.replaceChildren(this.findings.element);
            this.show(this.query);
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
        this.findings?.show(isComparing(query) ? "of the selection" : "");
    }
}
