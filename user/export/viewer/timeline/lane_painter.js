// Paints the lanes. A column of pixels may hold thousands of slices, so it is split among the states by their time
// in it; over that go the slices that must be seen however thin they are, the captions, and the waker's arrow.
import { prepareCanvas, themeColor } from "../dom.js";
import { shortName } from "../format.js";
import { KIND, KIND_NAMES } from "./slice.js";
import { overlapUs, ticksOf } from "./span.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Slice } from "./slice.js" */
/** @import { Stage } from "./stage.js" */

export const LINE_HEIGHT_PX = 20;
export const TICK_GAP_PX = 100;
const PROMINENT_PX = 3;
/** With more, a lane of many thin waits would seem to do nothing but wait. */
const PROMINENT_IN_LANE = 3;
const PROMINENT_OF_LIST = 5;
const PROMINENT_FROM_PX = 0.5;
const BAND_MARGIN_PX = 2;
const BAND_PX = LINE_HEIGHT_PX - 2 * BAND_MARGIN_PX;
const CAPTION_FROM_PX = 40;
const CAPTION_COLOR = "#16161a";
const HATCH_PERIOD_PX = 5;
const UNMATCHED_ALPHA = 60;
const HATCH_ALPHA = 110;
/** A column's sums: the time in each kind, and then of that, what is merged and what the search does not match. */
const [MERGED_SUM, UNMATCHED_SUM, SUMS] = [0, 1, 2].map((i) => KIND_NAMES.length + i);

export class LanePainter {
    /** @type {Uint8Array | null} by stack */
    matches = null;
    /** @type {string[]} by kind */
    colors = [];
    widthPx = 0;
    spare = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

    /** @param {HTMLCanvasElement} canvas @param {Stage} stage */
    constructor(canvas, stage) {
        this.canvas = canvas;
        this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
        this.stage = stage;
    }

    /** @param {number} us */
    xOf(us) {
        const [from, to] = this.stage.span;
        return ((us - from) / (to - from)) * this.widthPx;
    }

    /**
     * Where a slice is drawn, within a little more than the canvas.
     * @param {Slice} slice
     */
    boundsOf({ span }) {
        const [left, right] = span.map((us) => Math.min(Math.max(this.xOf(us), -4), this.widthPx + 4));
        const width = Math.max(right - left, PROMINENT_PX);
        return { x: (left + right - width) / 2, width };
    }

    /**
     * The slices that are never thinner than PROMINENT_PX: the first in the list of the longest waits, and the
     * lane's own longest on the screen.
     * @param {Lane} lane
     */
    prominentIn(lane) {
        const { span, longest } = this.stage;
        const leastUs = (PROMINENT_FROM_PX * (span[1] - span[0])) / this.widthPx;
        const own = [];
        for (let i = lane.firstEndingAfter(span[0]); i < lane.count && lane.starts[i] < span[1]; i++) {
            if (lane.waitUs(i) >= leastUs && lane.kinds[i] !== KIND.runnable) own.push(i);
        }
        const widest = own.sort((a, b) => lane.waitUs(b) - lane.waitUs(a)).slice(0, PROMINENT_IN_LANE);
        const listed = longest.slice(0, PROMINENT_OF_LIST).map(({ slices }) => slices[0])
            .filter((slice) => slice.lane === lane && overlapUs(slice.span, span) > 0);
        return [...widest.map((index) => lane.slice(index)), ...listed];
    }

    /** @param {Stage} stage @param {{widthPx: number, heightPx: number, scrollPx: number}} pane */
    paint(stage, { widthPx, heightPx, scrollPx }) {
        Object.assign(this, { stage, widthPx });
        const context = prepareCanvas(this.canvas, widthPx, heightPx);
        if (widthPx < 1) return;
        this.colors = KIND_NAMES.map((name) => themeColor(this.canvas, `--${name}`).trim());
        context.fillStyle = themeColor(this.canvas, "--grid");
        for (const { us } of ticksOf(stage.span, (TICK_GAP_PX * (stage.span[1] - stage.span[0])) / widthPx)) {
            context.fillRect(Math.round(this.xOf(us)), 0, 1, heightPx);
        }
        context.translate(0, -scrollPx);
        context.font = `11px ${themeColor(this.canvas, "font-family")}`;
        context.textBaseline = "middle";
        const end = Math.min(Math.ceil((scrollPx + heightPx) / LINE_HEIGHT_PX), stage.lines.length);
        for (let line = Math.floor(scrollPx / LINE_HEIGHT_PX); line < end; line++) {
            const { lane } = stage.lines[line];
            if (lane) this.paintLane(lane, line * LINE_HEIGHT_PX + BAND_MARGIN_PX);
        }
        if (stage.slice) this.paintChoice(stage.slice);
    }

    /** @param {Lane} lane @param {number} y */
    paintLane(lane, y) {
        const { context, stage } = this;
        this.paintColumns(this.sumColumns(lane), y);
        for (const slice of this.prominentIn(lane)) {
            const { x, width } = this.boundsOf(slice);
            if (width > PROMINENT_PX || !lane.isMatch(slice.index, this.matches)) continue;
            context.fillStyle = this.colors[slice.kind];
            context.fillRect(Math.round(x), y, width, BAND_PX);
        }
        const leastUs = (CAPTION_FROM_PX * (stage.span[1] - stage.span[0])) / this.widthPx;
        for (let i = lane.firstEndingAfter(stage.span[0]); i < lane.count && lane.starts[i] < stage.span[1]; i++) {
            if (lane.ends[i] - lane.starts[i] < leastUs) continue;
            const slice = lane.slice(i);
            this.paintCaption(slice, y);
            i = slice.lastIndex;
        }
        if (!stage.stretch || !stage.stretchLanes.has(lane)) return;
        const [left, right] = stage.stretch.map((us) => Math.min(Math.max(this.xOf(us), -2), this.widthPx + 2));
        context.fillStyle = themeColor(this.canvas, "--stretch");
        context.fillRect(left, y - BAND_MARGIN_PX, Math.max(right - left, 1), LINE_HEIGHT_PX);
        context.fillStyle = themeColor(this.canvas, "--text");
        for (const x of [left, right]) context.fillRect(Math.round(x) - 1, y - BAND_MARGIN_PX, 1, LINE_HEIGHT_PX);
    }

    /** @param {Lane} lane */
    sumColumns(lane) {
        const [from, to] = this.stage.span;
        const columns = Math.max(Math.round(this.widthPx * devicePixelRatio), 1);
        const scale = columns / (to - from);
        const sums = new Float32Array(columns * SUMS);
        for (let i = lane.firstEndingAfter(from); i < lane.count && lane.starts[i] < to; i++) {
            const left = Math.max((lane.starts[i] - from) * scale, 0);
            const right = Math.min((lane.ends[i] - from) * scale, columns);
            const shares = lane.sharesOf(i);
            const isMatch = lane.isMatch(i, this.matches);
            for (let column = Math.floor(left); column < right; column++) {
                const part = Math.min(right, column + 1) - Math.max(left, column);
                const at = column * SUMS;
                if (!isMatch) sums[at + UNMATCHED_SUM] += part;
                if (shares) shares.forEach((share, kind) => (sums[at + kind] += part * share));
                sums[at + (shares ? MERGED_SUM : lane.kinds[i])] += part;
            }
        }
        return sums;
    }

    /**
     * The kinds lie on each other, running at the bottom. A thread that was at work at all gets a pixel for it.
     * @param {Float32Array} sums
     * @param {number} y
     */
    paintColumns(sums, y) {
        const ratio = devicePixelRatio;
        const image = new ImageData(sums.length / SUMS, Math.round(BAND_PX * ratio));
        const { width, height } = image;
        const pixels = new DataView(image.data.buffer);
        const colors = this.colors.map((color) => parseInt(color.slice(1), 16) << 8);
        const period = Math.round(HATCH_PERIOD_PX * ratio);
        for (let column = 0, at = 0; column < width; column++, at += SUMS) {
            let all = 0;
            for (let kind = 0; kind < colors.length; kind++) all += sums[at + kind];
            const isHatched = sums[at + MERGED_SUM] > all / 2;
            const alpha = sums[at + UNMATCHED_SUM] > all * 0.999 ? UNMATCHED_ALPHA : 255;
            for (let kind = 0, below = 0, row = 0; kind < colors.length && row < height; kind++) {
                if (!sums[at + kind]) continue;
                below += sums[at + kind];
                const least = kind === KIND.running ? 1 : 0;
                const top = Math.min(Math.max(Math.round((below / all) * height), least), height);
                for (; row < top; row++) {
                    const isStripe = isHatched && (column + period * height - row) % period < 2 * ratio;
                    const color = colors[kind] | (isStripe ? (alpha * HATCH_ALPHA) >> 8 : alpha);
                    pixels.setInt32(4 * ((height - 1 - row) * width + column), color);
                }
            }
        }
        Object.assign(this.spare.canvas, { width, height });
        this.spare.putImageData(image, 0, 0);
        this.context.drawImage(this.spare.canvas, 0, Math.round(y * ratio) / ratio, width / ratio, height / ratio);
    }

    /** @param {Slice} slice @param {number} y */
    paintCaption(slice, y) {
        const { context } = this;
        const isPlain = slice.kind === KIND.merged || slice.kind === KIND.idle;
        if (isPlain || !slice.lane.isMatch(slice.index, this.matches)) return;
        const { x, width } = this.boundsOf(slice);
        const left = Math.max(x, 0) + 4;
        const place = shortName(slice.place());
        const fits = (/** @type {string} */ text) => left + context.measureText(text).width < x + width - 2;
        const length = slice.lengthText();
        // The slice before may be of the same kind, with too little between the two to be seen.
        context.clearRect(Math.round(x) - 1, y, 1, BAND_PX - 1);
        context.fillStyle = CAPTION_COLOR;
        context.fillText([`${place}  ${length}`.trim(), length].find(fits) ?? "", left, y + BAND_PX / 2 + 0.5);
    }

    /** Where the arrow from the chosen slice's waker is, from the top of the first line. */
    arrow() {
        const { slice } = this.stage;
        if (!slice?.waker || slice.waker === slice.lane) return null;
        const [from, to] = [slice.waker, slice.lane].map((lane) => (this.stage.lineOf(lane) + 0.5) * LINE_HEIGHT_PX);
        return { x: this.xOf(slice.span[1]), fromY: from, toY: to + (Math.sign(from - to) * BAND_PX) / 2 };
    }

    /** @param {Slice} slice */
    paintChoice(slice) {
        const { context } = this;
        const { x, width } = this.boundsOf(slice);
        context.strokeStyle = context.fillStyle = themeColor(this.canvas, "--text");
        context.lineWidth = 2;
        context.strokeRect(x - 1, this.stage.lineOf(slice.lane) * LINE_HEIGHT_PX + 1, width + 2, LINE_HEIGHT_PX - 2);
        const arrow = this.arrow();
        if (!arrow || arrow.x < -8 || arrow.x > this.widthPx + 8) return;
        const baseY = arrow.toY + 7 * Math.sign(arrow.fromY - arrow.toY);
        context.fillRect(arrow.x - 0.75, arrow.fromY, 1.5, baseY - arrow.fromY);
        context.beginPath();
        context.arc(arrow.x, arrow.fromY, 3.5, 0, 2 * Math.PI);
        context.moveTo(arrow.x, arrow.toY);
        context.lineTo(arrow.x - 4.5, baseY);
        context.lineTo(arrow.x + 4.5, baseY);
        context.fill();
    }
}
