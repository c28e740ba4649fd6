// Colours, fonts and text for whatever draws on a canvas. The theme comes from styles.css.

import { printable } from "./format.js";

const NAME_COLOURS = [
  "#7aa2f7",
  "#f7a26c",
  "#6fd3c0",
  "#c79bf5",
  "#a5d66f",
  "#f58aa3",
  "#72c8f2",
  "#eccb6c",
  "#9fa8f7",
  "#e99483",
  "#82d69d",
  "#e9a0dc",
  "#5fb7d4",
  "#cdd673",
  "#b5a1e0",
  "#e3b07d",
];

/** @type {Map<string, string>} */
const colours = new Map();
/** @type {Set<string>} */
const takenThisRound = new Set();

/**
 * A name keeps its colour throughout a page, and tends to on other pages. No colour comes again
 * until all have been used. Overloads, which tables tell apart as "name #2", share one.
 * @param {string} name
 */
export function colourOf(name) {
  const text = name.replace(/ #\d+$/, "").slice(0, 200);
  let colour = colours.get(text);
  if (colour) return colour;
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  if (takenThisRound.size === NAME_COLOURS.length) takenThisRound.clear();
  for (hash >>>= 12; !colour || takenThisRound.has(colour); hash++) {
    colour = NAME_COLOURS[hash % NAME_COLOURS.length];
  }
  takenThisRound.add(colour);
  colours.set(text, colour);
  return colour;
}

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const value = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  return {
    back: value("back"),
    panel: value("panel"),
    line: value("line"),
    text: value("text"),
    muted: value("muted"),
    accent: value("accent"),
    warning: value("warning"),
    family: value("family"),
    onColour: "#11151d",
  };
}

export const theme = readTheme();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  Object.assign(theme, readTheme());
  dispatchEvent(new Event("resize"));
});

/**
 * Clears a canvas and sizes it to its box, in CSS pixels on any screen.
 * @param {HTMLCanvasElement} canvas
 */
export function prepare(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  pen.font = `11px ${theme.family}`;
  // Without ligatures, which some fonts use to turn "128x8" into "128×8".
  Object.assign(pen, { textBaseline: "middle", textRendering: "optimizeSpeed" });
  return pen;
}

/**
 * Writes as much of the text as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeFitted(pen, text, x, y, room) {
  if (room < 26) return;
  let shown = printable(text.slice(0, room / 3));
  const width = pen.measureText(shown).width;
  if (width > room) shown = `${shown.slice(0, (shown.length * (room - 9)) / width)}…`;
  pen.fillText(shown, x, y, room);
}

/**
 * Fills a box, with round corners and a gap after it where it is wide enough for them.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
export function fillBox(pen, x, y, width, height) {
  if (width < 9) {
    pen.fillRect(x, y, Math.max(width - 0.5, 1), height);
    return;
  }
  const right = x + width - 1;
  pen.beginPath();
  pen.moveTo(x + 3, y);
  pen.arcTo(right, y, right, y + height, 3);
  pen.arcTo(right, y + height, x, y + height, 3);
  pen.arcTo(x, y + height, x, y, 3);
  pen.arcTo(x, y, right, y, 3);
  pen.fill();
}
