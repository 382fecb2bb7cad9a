// Asks the routes. The page's times are all fixed, so each route's last answer is kept until the page is refreshed.

/** Longer than hearth waits for a work slot and for ClickHouse together. */
const PATIENCE_MS = 75000;
/** Not 504: ClickHouse may still be at work on that query, and more of them would pile up. */
const MAY_PASS = new Set([500, 502, 503]);

/** @typedef {{body: any, notices: string[]}} Answer */

export class Refusal extends Error {
    /** @param {string} message @param {boolean} mayPass whether to ask again @param {string[]} notices */
    constructor(message, mayPass, notices) {
        super(message);
        this.mayPass = mayPass;
        this.notices = notices;
    }
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
async function fetchAnswer(path, signal) {
    const patience = new AbortController();
    const giveUp = () => patience.abort();
    const timer = setTimeout(giveUp, PATIENCE_MS);
    signal.addEventListener("abort", giveUp);
    try {
        // A page opened as https://user:token@host/ may not fetch a URL that repeats the credentials.
        const response = await fetch(new URL(path, location.origin + location.pathname), { signal: patience.signal });
        const notices = JSON.parse(response.headers.get("Hearth-Notices") ?? "[]");
        if (!response.ok) throw new Refusal((await response.text()).trim(), MAY_PASS.has(response.status), notices);
        return { body: await response.json(), notices };
    } catch (error) {
        if (error instanceof Refusal) throw error;
        throw new Refusal("hearth does not answer: it is down, or out of reach", true, []);
    } finally {
        clearTimeout(timer);
        signal.removeEventListener("abort", giveUp);
    }
}

export class Server {
    /** @type {Map<string, {path: string, signal: AbortSignal, answer: Promise<Answer>, hasCome: boolean}>} by route */
    kept = new Map();

    /**
     * @param {string} route
     * @param {URLSearchParams} parameters
     * @param {AbortSignal} signal
     */
    async ask(route, parameters, signal) {
        const answer = await this.askAhead(route, parameters, signal);
        signal.throwIfAborted();
        return answer;
    }

    /**
     * Sets the server to work. A failure is left to the `ask` that follows.
     * @param {string} route
     * @param {URLSearchParams} parameters
     * @param {AbortSignal} signal
     */
    askAhead(route, parameters, signal) {
        signal.throwIfAborted();
        const path = `${route}?${parameters}`;
        const kept = this.kept.get(route);
        if (kept?.path === path && (kept.hasCome || kept.signal === signal)) return kept.answer;
        const asked = { path, signal, answer: fetchAnswer(path, signal), hasCome: false };
        asked.answer.then(() => (asked.hasCome = true), () => {});
        this.kept.set(route, asked);
        return asked.answer;
    }

    forget() {
        this.kept.clear();
    }
}
