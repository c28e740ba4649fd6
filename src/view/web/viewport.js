// The stretch of time on the screen, and how it maps to pixels.

/** The width of the lanes' labels, left of the time axis. */
export const GUTTER = 190;
const SHORTEST_NS = 50;

/**
 * A span with a margin on each side. report.c draws its close-ups with the same one.
 * @param {Span} span
 */
export function padded({ from, to }) {
  const margin = to > from ? (to - from) / 20 : 1000;
  return { from: from - margin, to: to + margin };
}

export class Viewport {
  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
    /** All the capture's time. */
    this.whole = { from: 0, to: 1 };
    this.from = 0;
    this.to = 1;
    /** Of the time axis, in pixels. */
    this.width = 1;
  }

  get span() {
    return this.to - this.from;
  }

  /** @param {number} ns */
  xOf(ns) {
    return GUTTER + ((ns - this.from) / this.span) * this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + ((x - GUTTER) / this.width) * this.span;
  }

  /**
   * Shows a span, as nearly as the capture's bounds allow.
   * @param {Span} wanted
   */
  show(wanted) {
    const bounds = padded(this.whole);
    const span = Math.min(Math.max(wanted.to - wanted.from, SHORTEST_NS), bounds.to - bounds.from);
    const from = (wanted.from + wanted.to - span) / 2;
    this.from = Math.max(bounds.from, Math.min(from, bounds.to - span));
    this.to = this.from + span;
    this.changed();
  }

  showWhole() {
    const margin = (this.whole.to - this.whole.from) / 200 || 1000;
    this.show({ from: this.whole.from - margin, to: this.whole.to + margin });
  }

  /** @param {number} pixels */
  pan(pixels) {
    const ns = (pixels / this.width) * this.span;
    this.show({ from: this.from + ns, to: this.to + ns });
  }

  /**
   * @param {number} factor under 1 zooms in
   * @param {number} x stays in its place
   */
  zoom(factor, x) {
    const ns = this.timeAt(x);
    const allowed = Math.max(factor, SHORTEST_NS / this.span);
    this.show({ from: ns - (ns - this.from) * allowed, to: ns + (this.to - ns) * allowed });
  }

  /**
   * Grows with a capture that is being written. A view of all of it, or of its end, stays so.
   * @param {Span} whole
   * @param {boolean} first
   */
  setWhole(whole, first) {
    const old = this.whole;
    const grown = whole.to - old.to;
    this.whole = whole;
    if (first || (this.from <= old.from && this.to >= old.to)) this.showWhole();
    else if (this.to >= old.to) this.show({ from: this.from + grown, to: this.to + grown });
    else this.show(this);
  }
}

/**
 * Round times at least 100 pixels apart, counted from `zero`.
 * @param {Span} span
 * @param {number} width
 * @param {number} zero
 */
export function ticks({ from, to }, width, zero) {
  const least = Math.max(((to - from) / width) * 100, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((times) => times * power >= least) || 10);
  const first = Math.ceil(Math.max(from - zero, 0) / step);
  const count = Math.floor((to - zero) / step) - first + 1;
  return {
    step,
    times: Array.from({ length: Math.min(count, 100) }, (_, i) => (first + i) * step),
  };
}
