// Paints frames on the graph's canvas. Each call into a canvas is dear and a picture has thousands of frames, so a
// level's colours are set in one line of pixels, which is then stretched, and labels are measured from a table.
import { prepareCanvas } from "./dom.js";
import { fitLabel } from "./labels.js";

const LABEL_COLOR = "#16161a";
const LABEL_PADDING_PX = 4;
const LABEL_MIN_WIDTH_PX = 24;
const LABEL_MIN_HEIGHT_PX = 12;
/** A narrower frame has no gap after it. */
const GAP_MIN_WIDTH_PX = 4;

export class Painter {
    /** @type {{name: string, x: number, line: number, roomPx: number}[]} */
    labels = [];
    /** By UTF-16 unit; 0 until it is measured. */
    characterPx = new Float32Array(1 << 16);
    lines = new ImageData(1, 1);
    pixels = new DataView(this.lines.data.buffer);
    spare = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
    widthPx = 0;
    ratio = 1;

    /** @param {HTMLCanvasElement} canvas @param {number} frameHeightPx */
    constructor(canvas, frameHeightPx) {
        this.canvas = canvas;
        this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
        this.frameHeightPx = frameHeightPx;
    }

    /**
     * Starts a picture whose lines are numbered from the top.
     * @param {number} widthPx
     * @param {number} lineCount
     */
    begin(widthPx, lineCount) {
        this.widthPx = widthPx;
        this.ratio = devicePixelRatio;
        this.labels = [];
        const width = Math.max(Math.round(widthPx * this.ratio), 1);
        if (width === this.lines.width && lineCount === this.lines.height) {
            this.lines.data.fill(0);
            return;
        }
        this.lines = new ImageData(width, lineCount);
        this.pixels = new DataView(this.lines.data.buffer);
        Object.assign(this.spare.canvas, { width, height: lineCount });
    }

    /**
     * A frame gets at least one pixel, which it may take from one that was added before.
     * @param {number} line
     * @param {number} x
     * @param {number} widthPx
     * @param {number} color
     * @param {string} name
     */
    add(line, x, widthPx, color, name) {
        const { pixels, ratio, lines: { width } } = this;
        const left = Math.min(Math.round(x * ratio), width - 1);
        const gap = widthPx >= GAP_MIN_WIDTH_PX ? Math.round(ratio) : 0;
        const right = Math.min(Math.max(Math.round((x + widthPx) * ratio) - gap, left + 1), width);
        for (let at = line * width + left; at < line * width + right; at++) pixels.setInt32(4 * at, (color << 8) | 255);
        if (widthPx >= LABEL_MIN_WIDTH_PX) this.labels.push({ name, x, line, roomPx: widthPx - 2 * LABEL_PADDING_PX });
    }

    /**
     * @param {number} topPx where the first line begins, at or above the canvas's top
     * @param {number} heightPx of the canvas
     * @param {string} fontFamily
     */
    finish(topPx, heightPx, fontFamily) {
        const { lines, ratio, frameHeightPx } = this;
        const context = prepareCanvas(this.canvas, this.widthPx, heightPx);
        this.spare.putImageData(lines, 0, 0);
        context.imageSmoothingEnabled = false;
        const snap = (/** @type {number} */ px) => Math.round(px * ratio) / ratio;
        for (let line = 0; line < lines.height; line++) {
            const y = snap(topPx + line * frameHeightPx);
            const bandPx = snap(Math.max(frameHeightPx - 1, 1));
            context.drawImage(this.spare.canvas, 0, line, lines.width, 1, 0, y, lines.width / ratio, bandPx);
        }
        if (frameHeightPx < LABEL_MIN_HEIGHT_PX) return;
        context.font = `12px ${fontFamily}`;
        context.fontKerning = "none";
        context.textBaseline = "middle";
        context.fillStyle = LABEL_COLOR;
        for (const { name, x, line, roomPx } of this.labels) {
            const label = fitLabel(name, (text) => this.lengthWithin(text, roomPx));
            if (label) context.fillText(label, Math.round(x) + LABEL_PADDING_PX, topPx + (line + 0.5) * frameHeightPx);
        }
    }

    /**
     * How many UTF-16 units of the text fit.
     * @param {string} text
     * @param {number} roomPx
     */
    lengthWithin(text, roomPx) {
        for (let length = 0; length < text.length; length++) {
            roomPx -= this.unitWidth(text.charCodeAt(length));
            if (roomPx < 0) return length;
        }
        return text.length;
    }

    /**
     * Of a surrogate pair, the first half stands for all of it, so that a label is not cut between the two.
     * @param {number} unit
     */
    unitWidth(unit) {
        if ((unit & 0xfc00) === 0xdc00) return 0;
        const isPair = (unit & 0xfc00) === 0xd800;
        this.characterPx[unit] ||= this.context.measureText(isPair ? "MM" : String.fromCharCode(unit)).width;
        return this.characterPx[unit];
    }
}
