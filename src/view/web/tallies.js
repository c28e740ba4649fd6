// Kernels, copies, calls and regions by name. A row leads to the longest of them on the timeline.

import { card } from "./dom.js";
import { bytes, duration, number } from "./format.js";
import { nameCell, shareCell, table } from "./table.js";

/** @typedef {import("./table.js").Column<Tally>} Column */

/** @type {("kernels" | "copies" | "calls" | "regions")[]} */
export const TALLIES = ["kernels", "copies", "calls", "regions"];

/** @param {Tally} tally */
const labelOf = (tally) => tally.short_name || "(no name)";

/**
 * @param {Tally[]} tallies
 * @returns {Column[]}
 */
function mainColumns(tallies) {
  const whole = tallies.reduce((sum, tally) => sum + (tally.total_ns || 0), 0);
  return [
    { title: "Name", value: labelOf, show: (tally) => nameCell(labelOf(tally), tally.name) },
    {
      title: "Share",
      value: ({ total_ns: total }) => (total === null ? null : total / whole),
      figure: shareCell,
    },
    { title: "Time", value: (tally) => tally.total_ns, figure: duration },
  ];
}

/**
 * @param {Reveal} reveal
 * @returns {(tally: Tally) => void}
 */
function showLongest(reveal) {
  return (tally) => {
    const start = tally.longest_start_ns;
    if (start === null || tally.max_ns === null) return;
    reveal(
      { start_ns: start, end_ns: start + tally.max_ns },
      `Longest ${labelOf(tally).slice(0, 60)}`
    );
  };
}

/**
 * @param {Tally[]} tallies
 * @param {Reveal} reveal
 * @param {number} [firstRows]
 */
export function tallyTable(tallies, reveal, firstRows) {
  const columns = mainColumns(tallies);
  columns.push(
    { title: "Count", value: (tally) => tally.count, figure: number },
    { title: "Mean", value: (tally) => tally.mean_ns, figure: duration },
    { title: "Shortest", value: (tally) => tally.min_ns, figure: duration },
    { title: "Longest", value: (tally) => tally.max_ns, figure: duration }
  );
  if (tallies.some((tally) => tally.bytes))
    columns.push({ title: "Size", value: (tally) => tally.bytes || null, figure: bytes });
  if (tallies.some((tally) => tally.kind))
    columns.push({ title: "Kind", value: (tally) => tally.kind });
  return table(columns, tallies, showLongest(reveal), firstRows);
}

/**
 * The top of the first table that has rows.
 * @param {Summary} summary
 * @param {Reveal} reveal
 */
export function heaviest(summary, reveal) {
  const kind = TALLIES.find((name) => summary[name].length);
  return (
    kind &&
    card(
      `Top ${kind}`,
      table(mainColumns(summary[kind]), summary[kind].slice(0, 8), showLongest(reveal))
    )
  );
}
