// Zoom and search inside an SVG flame graph (see svg.c). The view is kept in the URL's fragment.
import { formatShare } from "./format.js";
import { fitLabel } from "./labels.js";
import { compileSearch } from "./search.js";

/**
 * @typedef {object} SvgFrame
 * @property {Element} group
 * @property {Element} rect
 * @property {string} name
 * @property {number} level
 * @property {number} start
 * @property {number} width
 * @property {number} before the part of the width that is of the first input, in a difference
 */

const PADDING_PX = 3;
const picture = document.documentElement;
const byId = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
const numberOf = (/** @type {Element} */ element, /** @type {string} */ name) => Number(element.getAttribute(name));
const isSet = (/** @type {string} */ name) => byId("frames").hasAttribute(`data-${name}`);

/** @type {SvgFrame[]} */
const allFrames = Array.from(byId("frames").children, (group) => {
    const [level, start, width, before = 0] = (group.getAttribute("data-at") ?? "").split(" ").map(Number);
    const title = group.children[0].textContent ?? "";
    const name = /^(.*) \(\d/s.exec(title)?.[1] ?? title;
    return { group, rect: group.children[1], name, level, start, width, before };
});
const root = allFrames[0];
const characterPx = numberOf(byId("frames"), "data-character");
const marginPx = numberOf(root.rect, "x");
const frameHeightPx = numberOf(root.rect, "height") + 1;
const [fullWidthPx, heightPx] = ["width", "height"].map((name) => numberOf(picture, name));
/** What is drawn now. */
const shown = { zoom: root, search: "", widthPx: fullWidthPx };

/** The window, without its scroll bars. */
function windowSize() {
    const { width, height, scale } = visualViewport ?? { width: innerWidth, height: innerHeight, scale: 1 };
    return { width: Math.floor(width * scale), height: height * scale };
}

/** @param {string} name @param {number} widthPx */
function labelFor(name, widthPx) {
    const room = Math.floor((widthPx - 2 * PADDING_PX) / characterPx);
    if (room < 3 || frameHeightPx < 11) return "";
    return fitLabel(name, (text) => [...text].slice(0, room).join("").length);
}

/** @param {SvgFrame} frame @param {number} xPx @param {number} widthPx */
function place(frame, xPx, widthPx) {
    frame.rect.setAttribute("x", xPx.toFixed(2));
    frame.rect.setAttribute("width", (widthPx > 2 ? widthPx - 0.5 : widthPx).toFixed(2));
    const label = labelFor(frame.name, widthPx);
    let text = frame.group.children[2];
    if (!text && !label) return;
    text ??= frame.group.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "text"));
    text.setAttribute("x", (xPx + PADDING_PX).toFixed(2));
    text.setAttribute("y", String(numberOf(frame.rect, "y") + frameHeightPx / 2 + 3.5));
    text.textContent = label;
}

/** @param {SvgFrame} outer @param {SvgFrame} inner */
function holds(outer, inner) {
    return outer.level <= inner.level && outer.start <= inner.start && inner.start < outer.start + outer.width;
}

function placeFrames() {
    const { zoom } = shown;
    const graphPx = shown.widthPx - 2 * marginPx;
    const scale = graphPx / zoom.width;
    for (const frame of allFrames) {
        const isParent = frame !== zoom && holds(frame, zoom);
        const isInside = frame !== zoom && holds(zoom, frame);
        frame.group.classList.toggle("parent", isParent);
        frame.group.classList.toggle("hidden", !isParent && !isInside && frame !== zoom);
        if (isInside) place(frame, marginPx + (frame.start - zoom.start) * scale, frame.width * scale);
        else if (isParent || frame === zoom) place(frame, marginPx, graphPx);
    }
    byId("unzoom").classList.toggle("hidden", zoom === root);
}

/** @param {SvgFrame[]} matches depth first */
function describeMatches(matches) {
    const { zoom } = shown;
    let [width, before, coveredUntil] = [0, 0, 0];
    for (const match of matches) {
        const frame = holds(match, zoom) ? zoom : match;
        // One that starts before `coveredUntil` lies inside an earlier one.
        if (!holds(zoom, frame) || frame.start < coveredUntil) continue;
        width += frame.width;
        before += frame.before;
        coveredUntil = frame.start + frame.width;
    }
    if (width === 0) return `No match${isSet("incomplete") ? " is drawn" : ""}${zoom === root ? "" : " in the zoom"}`;
    const shares = [
        ...(isSet("difference") ? [formatShare(before, zoom.before)] : []),
        formatShare(width - before, zoom.width - zoom.before),
    ];
    const bound = isSet("incomplete") ? "at least " : "";
    return `Matched: ${bound}${shares.join(" → ")}${zoom === root ? "" : " of the zoom"}`;
}

function markMatches() {
    const { isPattern, test } = compileSearch(shown.search);
    const matches = allFrames.filter((frame) =>
        frame.group.classList.toggle("match", shown.search !== "" && frame !== root && test(frame.name)),
    );
    const verdict = isPattern || matches.length ? describeMatches(matches) : "Bad pattern";
    byId("matched").textContent = shown.search && verdict;
    byId("search").textContent = shown.search ? "Reset search" : "Search";
}

/** Keeps the heading and the footing in the window, however far a deep graph is scrolled. */
function pinMargins() {
    const { width, height } = windowSize();
    byId("heading").setAttribute("transform", `translate(${scrollX} ${scrollY})`);
    byId("buttons").setAttribute("transform", `translate(${Math.min(width, shown.widthPx) - fullWidthPx} 0)`);
    byId("footing").setAttribute("transform", `translate(${scrollX} ${Math.min(scrollY + height - heightPx, 0)})`);
}

function fitWindow() {
    const widthPx = isSet("fits") ? Math.min(Math.max(windowSize().width, fullWidthPx / 2), fullWidthPx) : fullWidthPx;
    if (widthPx !== shown.widthPx) {
        shown.widthPx = widthPx;
        picture.setAttribute("width", String(widthPx));
        picture.setAttribute("viewBox", `0 0 ${widthPx} ${heightPx}`);
        placeFrames();
    }
    pinMargins();
}

/** Puts the zoomed frame where the root is when the graph is scrolled to it. */
function scrollToZoom() {
    const rootScrollPx = isSet("inverted") ? 0 : heightPx - windowSize().height;
    const levels = Math.max(shown.zoom.level - 2, 0);
    scrollTo(0, rootScrollPx + (isSet("inverted") ? levels : -levels) * frameHeightPx);
    pinMargins();
}

/** @param {SvgFrame} zoom @param {string} search */
function show(zoom, search) {
    const hasMoved = zoom !== shown.zoom;
    Object.assign(shown, { zoom, search });
    if (hasMoved) placeFrames();
    markMatches();
}

/** @param {SvgFrame} frame */
const addressOf = (frame) => `${frame.level}-${frame.start}`;

/**
 * A step for Back.
 * @param {SvgFrame} zoom
 * @param {string} search
 */
function go(zoom, search) {
    if (zoom === shown.zoom && search === shown.search) return;
    const fragment = new URLSearchParams();
    if (zoom !== root) fragment.set("zoom", addressOf(zoom));
    if (search) fragment.set("search", search);
    const zoomsOut = zoom.level < shown.zoom.level;
    show(zoom, search);
    if (zoomsOut) scrollToZoom();
    if (location.protocol !== "data:") history.pushState(null, "", `#${fragment}`);
}

function followFragment() {
    const fragment = new URLSearchParams(location.hash.slice(1));
    show(allFrames.find((frame) => addressOf(frame) === fragment.get("zoom")) ?? root, fragment.get("search") ?? "");
    scrollToZoom();
}

function askForSearch() {
    go(shown.zoom, prompt("Search for a name or a regular expression", shown.search) ?? shown.search);
}

const groupOf = (/** @type {Event} */ event) => /** @type {Element} */ (event.target).closest("g");

byId("frames").addEventListener("click", (event) => {
    const group = groupOf(event);
    go(allFrames.find((frame) => frame.group === group) ?? root, shown.search);
});
byId("frames").addEventListener("mouseover", (event) => {
    byId("details").textContent = groupOf(event)?.children[0].textContent ?? "";
});
byId("frames").addEventListener("mouseout", () => byId("details").replaceChildren());
byId("unzoom").addEventListener("click", () => go(root, shown.search));
byId("search").addEventListener("click", () => (shown.search ? go(shown.zoom, "") : askForSearch()));
byId("search").classList.remove("hidden");
addEventListener("keydown", (event) => {
    if (event.key === "Escape") go(root, "");
    if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
        event.preventDefault();
        askForSearch();
    }
});
addEventListener("hashchange", followFragment);
addEventListener("scroll", pinMargins);
addEventListener("resize", fitWindow);
addEventListener("load", () => {
    fitWindow();
    followFragment();
});
