// Numbers and names as people read them. What was not measured is a dash.

const MISSING = "–";

/**
 * @param {number} value
 * @param {string[]} units each a thousand times the one before
 */
function scaled(value, units) {
  let place = 0;
  for (; Math.abs(value) >= 999.5 && place < units.length - 1; place++) value /= 1000;
  const size = Math.abs(value);
  const whole = size >= 99.95 || (place === 0 && Number.isInteger(value));
  return `${value.toFixed(whole ? 0 : size >= 9.995 ? 1 : 2)} ${units[place]}`;
}

/** @param {Maybe<number>} ns */
export function duration(ns) {
  return ns === null ? MISSING : scaled(ns, ["ns", "µs", "ms", "s"]);
}

/** @param {Maybe<number>} size */
export function bytes(size) {
  return size === null ? MISSING : scaled(size, ["B", "kB", "MB", "GB", "TB", "PB"]);
}

/** @param {number} value */
export function prefixed(value) {
  return scaled(value, ["", "k", "M", "G", "T", "P", "E"]);
}

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const fractions = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

/** @param {Maybe<number>} value */
export function number(value) {
  if (value === null) return MISSING;
  return (Math.abs(value) >= 1000 ? wholeNumbers : fractions).format(value);
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} many
 */
export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** @param {Maybe<number>} share from 0 to 1 */
export function percent(share) {
  if (share === null || !Number.isFinite(share)) return MISSING;
  return `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/**
 * A moment, with just the digits that tell apart moments `stepNs` from each other.
 * @param {number} ns
 * @param {number} stepNs
 * @param {number} [largestNs] chooses the unit
 */
export function moment(ns, stepNs, largestNs = ns) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(Math.abs(largestNs), 1)) / 3));
  const digits = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(stepNs, 1))));
  return `${(ns / 1000 ** power).toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * Spells out the characters that would be invisible or would reorder the text around them.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** @param {string} key such as "launch_bound" */
export function words(key) {
  return key.charAt(0).toUpperCase() + key.slice(1).replace(/_/g, " ");
}
