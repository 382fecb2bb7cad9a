// Reads the numbers that export/viewer_text.c packs into strings.

const DIGITS = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"].forEach((character, digit) => {
    DIGITS[character.charCodeAt(0)] = digit;
});

/** @param {string} text */
export function unpack(text) {
    const numbers = new Uint32Array(text.length);
    let count = 0;
    for (let i = 0, number = 0, shift = 0; i < text.length; i++) {
        const digit = DIGITS[text.charCodeAt(i)];
        number |= (digit & 31) << shift;
        shift += 5;
        if (digit >= 32) continue;
        numbers[count++] = number;
        number = shift = 0;
    }
    return numbers.subarray(0, count);
}

/**
 * For numbers of up to 53 bits.
 * @param {string} text
 * @returns {() => number} gives the next each time
 */
export function unpacker(text) {
    let at = 0;
    return () => {
        for (let number = 0, factor = 1; ; factor *= 32) {
            const digit = DIGITS[text.charCodeAt(at++)] ?? 0;
            number += (digit & 31) * factor;
            if (digit < 32) return number;
        }
    };
}
