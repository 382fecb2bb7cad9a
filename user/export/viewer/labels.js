// Shortens a frame's name so that its method is the last part to go, as export/svg_label.c does.
import { shortName } from "./format.js";

/**
 * `java.util.`, `HashMap.`, `put` and `(Object, Object):12`. A name with no such parts is all `method`.
 * @param {string} name
 */
export function splitName(name) {
    const short = shortName(name);
    let start = 0;
    let end = 0;
    for (let depth = 0; end < short.length; end++) {
        const character = short[end];
        if (depth === 0 && end > start && character === "(") break;
        if ("(<[".includes(character)) depth++;
        else if (")>]".includes(character)) depth--;
        const separates = character === "." || character === "#" || (character === ":" && short[end - 1] === ":");
        if (depth === 0 && separates && /\D/.test(short[end + 1] ?? "")) start = end + 1;
    }
    const prefix = name.slice(0, name.length - short.length);
    return { prefix, owner: short.slice(0, start), method: short.slice(start, end), rest: short.slice(end) };
}

/**
 * In little room, `java.util.HashMap.resize` says more as `HashMap.resize` or `Has…resize` than as `java.util…`.
 * @param {string} name
 * @param {(text: string) => number} lengthWithin how many of a text's UTF-16 units fit
 */
export function fitLabel(name, lengthWithin) {
    if (lengthWithin(name) === name.length) return name;
    const { owner, method, rest } = splitName(name);
    const short = owner + method + rest;
    if (lengthWithin(short) === short.length) return short;
    /** @param {string} text @param {string} tail @param {number} least */
    const cut = (text, tail, least) => {
        const length = lengthWithin(tail + text) - tail.length;
        return length >= least ? text.slice(0, length) + tail : "";
    };
    return cut(short, "…", owner.length + method.length) || cut(owner, `…${method}`, 0) || cut(method + rest, "…", 2);
}
