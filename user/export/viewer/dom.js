// Builds elements. Text always becomes a text node, so that no name can turn into markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An attribute such as `onclick` takes a function; false and undefined are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function el(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") element.addEventListener(name.slice(2), value);
        else if (value === true) element.setAttribute(name, "");
        else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
    }
    fill(element, children);
    return element;
}

/**
 * Replaces the children. If the focus was on one with a `data-id`, it moves to its successor.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, children) {
    const active = document.activeElement;
    const focused = parent.contains(active) ? active?.getAttribute("data-id") : null;
    parent.replaceChildren();
    for (const child of children) if (child) parent.append(child);
    const successor = focused && parent.querySelector(`[data-id="${CSS.escape(focused)}"]`);
    if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Clears a canvas and gives it a size, with one unit to a CSS pixel.
 * @param {HTMLCanvasElement} canvas
 * @param {number} widthPx
 * @param {number} heightPx
 */
export function prepareCanvas(canvas, widthPx, heightPx) {
    const width = Math.round(widthPx * devicePixelRatio);
    const height = Math.round(heightPx * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.style.width = `${widthPx}px`;
    canvas.style.height = `${heightPx}px`;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, widthPx, heightPx);
    return context;
}

/** @param {Element} element @param {string} name such as "--accent" */
export function themeColor(element, name) {
    return getComputedStyle(element).getPropertyValue(name);
}

/** @param {HTMLElement} tooltip @param {MouseEvent} pointer */
export function placeTooltip(tooltip, { clientX, clientY }) {
    const fitsBelow = clientY + 20 + tooltip.offsetHeight < innerHeight;
    const leftPx = Math.min(clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
    tooltip.style.left = `${Math.max(leftPx, 0)}px`;
    tooltip.style.top = `${clientY + (fitsBelow ? 20 : -12 - tooltip.offsetHeight)}px`;
}

/** @param {() => void} act */
export function afterPaint(act) {
    requestAnimationFrame(() => setTimeout(act));
}
