// What a search matches, in the page and in an SVG.

/**
 * A name matches if it holds the text as it was typed, so that `Shop$Ledger.post` can be pasted, or if the text as a
 * regular expression matches it. Case counts only if the text has a capital that is not an escape, as `\S` is.
 * @param {string} text
 * @returns {{isPattern: boolean, test: (name: string) => boolean}}
 */
export function compileSearch(text) {
    const ignoresCase = !/\p{Lu}/u.test(text.replace(/\\(x\w\w|u\w{4}|.)/g, ""));
    const literal = escapePattern(text);
    const flags = ignoresCase ? "i" : "";
    const asTyped = new RegExp(literal, flags);
    try {
        const pattern = new RegExp(text, flags);
        return { isPattern: true, test: (name) => pattern.test(name) || asTyped.test(name) };
    } catch {
        return { isPattern: false, test: (name) => asTyped.test(name) };
    }
}

/** @param {string} text as a regular expression that matches it */
export function escapePattern(text) {
    return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
