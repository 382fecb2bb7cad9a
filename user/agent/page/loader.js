// Runs one load at a time, says when it is slow or has failed, and tries again while the cause may pass.

import { control } from "./elements.js";
import { Refusal } from "./server.js";
import { showMessage, showStatus } from "./status.js";
import { sentence } from "./words.js";

const FIRST_RETRY_MS = 2000;
const LONGEST_RETRY_MS = 30000;
/** From then on the page says for how long it has waited. */
const SLOW_SECONDS = 4;

export class Loader {
    /** Until what was asked for is shown, or the reason why it cannot be. */
    isBusy = false;
    running = new AbortController();
    retryMs = FIRST_RETRY_MS;
    ticker = 0;

    /**
     * @param {(signal: AbortSignal) => Promise<void>} load
     * @param {(refusal: Refusal, signal: AbortSignal) => Promise<void>} fail
     */
    constructor(load, fail) {
        this.load = load;
        this.fail = fail;
    }

    /** @param {boolean} [isRetry] so the last failure stays in sight */
    async start(isRetry = false) {
        this.running.abort();
        const { signal } = (this.running = new AbortController());
        this.beBusy(isRetry);
        try {
            await this.load(signal);
            this.retryMs = FIRST_RETRY_MS;
        } catch (error) {
            if (signal.aborted) return;
            await this.refuse(error instanceof Refusal ? error : new Refusal(String(error), false, []), signal);
        }
        if (!signal.aborted) document.body.setAttribute("aria-busy", "false");
    }

    /** @param {boolean} isRetry */
    beBusy(isRetry) {
        this.isBusy = true;
        for (const element of [document.body, control("shown")]) element.setAttribute("aria-busy", "true");
        if (!isRetry) {
            showMessage("");
            showStatus("Loading…");
        }
        let seconds = 0;
        clearInterval(this.ticker);
        this.ticker = setInterval(() => {
            if (++seconds < SLOW_SECONDS) return;
            showMessage("hearth has not answered yet. It may have much to read, or be hung.");
            showStatus(`Waiting for ${seconds} s…`);
        }, 1000);
    }

    /** The load may go on, for what can come later. */
    haveShown() {
        this.isBusy = false;
        clearInterval(this.ticker);
        control("shown").setAttribute("aria-busy", "false");
    }

    /** @param {Refusal} refusal @param {AbortSignal} signal */
    refuse(refusal, signal) {
        this.haveShown();
        const failing = this.fail(refusal, signal);
        showStatus("");
        if (refusal.mayPass) {
            showMessage(`${sentence(refusal.message)} The page keeps trying.`, "passing");
            setTimeout(() => signal.aborted || this.start(true), this.retryMs);
            this.retryMs = Math.min(2 * this.retryMs, LONGEST_RETRY_MS);
        } else {
            showMessage(sentence(refusal.message), "refused");
        }
        return failing;
    }
}
