// The elements of page.html.

/**
 * @param {string} id
 * @returns {HTMLInputElement} Or another element; the page uses only what they have in common.
 */
export function control(id) {
    return /** @type {HTMLInputElement} */ (document.getElementById(`agent-${id}`));
}

/**
 * Unlike `disabled`, this leaves the focus on a button that has just done all that it can.
 * @param {string} id
 * @param {boolean} isEnabled
 */
export function enable(id, isEnabled) {
    control(id).setAttribute("aria-disabled", String(!isEnabled));
}

/**
 * The second click of a double click is not a second press.
 * @param {string} id
 * @param {() => void} act
 */
export function onPress(id, act) {
    control(id).onclick = (click) => {
        if (click.detail < 2 && control(id).getAttribute("aria-disabled") !== "true") act();
    };
}

/**
 * Leaves a list alone if it has these options already, since replacing them closes it.
 * @param {HTMLElement} list
 * @param {HTMLOptionElement[]} options
 */
export function setOptions(list, options) {
    const { children } = list;
    if (options.length !== children.length || options.some((option, i) => !option.isEqualNode(children[i]))) {
        list.replaceChildren(...options);
    }
}
