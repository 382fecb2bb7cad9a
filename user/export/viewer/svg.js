// Zoom and search inside an SVG flame graph (see svg.c). The view is kept in the URL's fragment.
"use strict";
{
    /**
     * @typedef {object} SvgFrame
     * @property {Element} group
     * @property {Element} rect
     * @property {string} name
     * @property {number} level
     * @property {number} start
     * @property {number} width
     */

    const PADDING_PX = 3;
    const byId = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
    const characterPx = Number(byId("frames").getAttribute("data-character"));

    /** @type {SvgFrame[]} */
    const frames = Array.from(byId("frames").children, (group) => {
        const [level, start, width] = (group.getAttribute("data-at") ?? "").split(" ").map(Number);
        const title = group.children[0].textContent ?? "";
        const name = /^(.*) \(\d/s.exec(title)?.[1] ?? title;
        return { group, rect: group.children[1], name, level, start, width };
    });
    const root = frames[0];
    const leftPx = Number(root.rect.getAttribute("x"));
    const graphPx = Number(document.documentElement.getAttribute("width")) - 2 * leftPx;
    const frameHeightPx = Number(root.rect.getAttribute("height")) + 1;
    let zoomed = root;
    let pattern = "";

    /** @param {string} name @param {number} widthPx */
    const fitLabel = (name, widthPx) => {
        const room = Math.floor((widthPx - 2 * PADDING_PX) / characterPx);
        if (room < 3 || frameHeightPx < 11) return "";
        if (name.length <= room) return name;
        const short = name.replace(/^(?:[a-z][a-z0-9_]*[./])+(?=[A-Z])/, "");
        return short.length <= room ? short : `${short.slice(0, room - 1)}…`;
    };

    /** @param {SvgFrame} frame @param {number} xPx @param {number} widthPx */
    const place = (frame, xPx, widthPx) => {
        frame.rect.setAttribute("x", xPx.toFixed(2));
        frame.rect.setAttribute("width", (widthPx > 2 ? widthPx - 0.5 : widthPx).toFixed(2));
        const label = fitLabel(frame.name, widthPx);
        let text = frame.group.children[2];
        if (!text && !label) return;
        text ??= frame.group.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "text"));
        text.setAttribute("x", (xPx + PADDING_PX).toFixed(2));
        text.setAttribute("y", String(Number(frame.rect.getAttribute("y")) + frameHeightPx / 2 + 3.5));
        text.textContent = label;
    };

    /** @param {SvgFrame} outer @param {SvgFrame} inner */
    const holds = (outer, inner) =>
        outer.level <= inner.level && outer.start <= inner.start && inner.start < outer.start + outer.width;

    /** @param {SvgFrame} target */
    const zoom = (target) => {
        if (target === zoomed) return;
        zoomed = target;
        const scale = graphPx / target.width;
        for (const frame of frames) {
            const isParent = frame !== target && holds(frame, target);
            const isInside = holds(target, frame);
            frame.group.classList.toggle("parent", isParent);
            frame.group.classList.toggle("hidden", !isParent && !isInside);
            if (isParent) place(frame, leftPx, graphPx);
            if (isInside) place(frame, leftPx + (frame.start - target.start) * scale, frame.width * scale);
        }
        byId("unzoom").classList.toggle("hidden", target === root);
    };

    /** @param {string} text */
    const search = (text) => {
        pattern = text;
        let regex = null;
        try {
            regex = text ? new RegExp(text, /[A-Z]/.test(text) ? "" : "i") : null;
        } catch {
            // Said below.
        }
        // Frames come depth first, so a match that starts before `coveredUntil` lies inside an earlier one.
        let matched = 0;
        let coveredUntil = 0;
        for (const frame of frames) {
            const matches = frame !== root && Boolean(regex?.test(frame.name));
            frame.group.classList.toggle("match", matches);
            if (matches && frame.start >= coveredUntil) {
                matched += frame.width;
                coveredUntil = frame.start + frame.width;
            }
        }
        const share = `Matched: ${((100 * matched) / (root.width || 1)).toFixed(2)}%`;
        byId("matched").textContent = regex ? share : text && "Not a regular expression";
        byId("search").textContent = text ? "Reset search" : "Search";
    };

    /** @param {SvgFrame} target @param {string} text */
    const go = (target, text) => {
        const fragment = new URLSearchParams();
        if (target !== root) fragment.set("zoom", `${target.level}-${target.start}`);
        if (text) fragment.set("search", text);
        zoom(target);
        search(text);
        if (location.protocol !== "data:") history.replaceState(null, "", `#${fragment}`);
    };

    const followFragment = () => {
        const fragment = new URLSearchParams(location.hash.slice(1));
        zoom(frames.find((frame) => `${frame.level}-${frame.start}` === fragment.get("zoom")) ?? root);
        search(fragment.get("search") ?? "");
    };

    const askForPattern = () => go(zoomed, prompt("Search for a regular expression", pattern) ?? pattern);
    const groupOf = (/** @type {Event} */ event) => /** @type {Element} */ (event.target).closest("g");

    byId("frames").addEventListener("click", (event) => {
        const group = groupOf(event);
        go(frames.find((frame) => frame.group === group) ?? root, pattern);
    });
    byId("frames").addEventListener("mouseover", (event) => {
        byId("details").textContent = groupOf(event)?.children[0].textContent ?? "";
    });
    byId("frames").addEventListener("mouseout", () => byId("details").replaceChildren());
    byId("unzoom").addEventListener("click", () => go(root, pattern));
    byId("search").addEventListener("click", () => (pattern ? go(zoomed, "") : askForPattern()));
    byId("search").classList.remove("hidden");
    addEventListener("keydown", (event) => {
        if (event.key === "Escape") go(root, "");
        if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
            event.preventDefault();
            askForPattern();
        }
    });
    addEventListener("hashchange", followFragment);
    followFragment();
}
