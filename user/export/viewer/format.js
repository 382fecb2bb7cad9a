// Figures as text, as figures.c writes them.

/**
 * @typedef {object} Quantity
 * @property {string} measure count, time (in nanoseconds) or bytes
 * @property {string} [unit] what a count counts
 * @property {string} [countName] replaces any unit; time is then in microseconds
 */

/** @type {Record<string, [number, string][]>} */
const SCALES = {
    time: [[1e9, "s"], [1e6, "ms"], [1e3, "us"], [1, "ns"]],
    bytes: [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};
const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });

/**
 * As printf does: an exact half goes to the even digit, where `toFixed` takes it away from zero.
 * @param {number} value
 * @param {number} decimals
 */
export function formatFixed(value, decimals) {
    const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
    return (isHalf ? (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals : value).toFixed(decimals);
}

/**
 * "12,345", "1.25 s" or "48.0 MiB".
 * @param {number} value
 * @param {Quantity} quantity
 */
export function formatBare(value, { measure }) {
    const scales = SCALES[measure];
    if (!scales || value === 0) return GROUPED.format(value);
    const [factor, suffix] = scales.find(([size]) => Math.abs(value) >= size) ?? scales[scales.length - 1];
    const scaled = Math.abs(value / factor);
    const decimals = factor === 1 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
    return `${formatFixed(value / factor, decimals)} ${suffix}`;
}

/**
 * The same with a count's unit.
 * @param {number} value
 * @param {Quantity} quantity
 */
export function formatValue(value, quantity) {
    const { measure, unit, countName } = quantity;
    if (countName) return `${GROUPED.format(measure === "time" ? Math.round(value / 1e3) : value)} ${countName}`;
    if (measure !== "count" || !unit) return formatBare(value, quantity);
    return `${formatBare(value, quantity)} ${value === 1 ? unit.replace(/(?<=ch|ss)es$|s$/, "") : unit}`;
}

/** @param {number} count */
export function formatCount(count) {
    return GROUPED.format(count);
}

/** @param {number} change @param {Quantity} quantity */
export function formatChange(change, quantity) {
    return (change > 0 ? "+" : "") + formatBare(change, quantity);
}

/** @param {number} part @param {number} whole */
export function formatShare(part, whole) {
    return `${formatFixed(whole ? (100 * part) / whole : 0, 2)}%`;
}

/**
 * `HashMap.resize` for `java.util.HashMap.resize`.
 * @param {string} name
 */
export function shortName(name) {
    return name.replace(/^(?:[a-z][a-z0-9_]*[./])+(?=[A-Z])/, "");
}

/** @param {number} seconds */
export function formatSeconds(seconds) {
    if (seconds >= 7200) return `${Number((seconds / 3600).toFixed(1))} h`;
    if (seconds >= 300) return `${Number((seconds / 60).toFixed(1))} min`;
    return `${Number(seconds.toFixed(seconds < 10 ? 2 : 1))} s`;
}
