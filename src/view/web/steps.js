// The typical step beside the slowest ones.

import { card, make } from "./dom.js";
import { counted, duration, number, words } from "./format.js";
import { CAUSE_COLOURS, plot } from "./plots.js";
import { table } from "./table.js";

/**
 * @param {Steps} steps
 * @param {Step} step
 */
export function stepLabel(steps, step) {
  return step === steps.typical ? "Typical step" : `Step ${step.number}`;
}

/**
 * @param {Steps} steps
 * @param {Reveal} reveal
 */
export function stepsPanel(steps, reveal) {
  const shown = [steps.typical, ...steps.slowest];
  const labelOf = (/** @type {Step} */ step) => stepLabel(steps, step);
  const show = (/** @type {Step} */ step) => step.place && reveal(step.place, labelOf(step));
  const datasets = Object.entries(CAUSE_COLOURS).map(([cause, colour]) => ({
    label: cause === "busy" ? words(cause) : `Idle: ${words(cause).toLowerCase()}`,
    data: shown.map((step) => (cause === "busy" ? step.busy_ns : step.idle_ns[cause])),
    backgroundColor: colour,
    maxBarThickness: 26,
  }));
  const bars = plot("bars", "The time of the typical and the slowest steps, by cause", {
    type: "bar",
    data: {
      labels: shown.map(labelOf),
      datasets: datasets.filter(({ data }) => data.some(Boolean)),
    },
    options: {
      indexAxis: "y",
      scales: {
        x: { stacked: true, ticks: { callback: duration } },
        y: { stacked: true, grid: { display: false } },
      },
      plugins: {
        legend: { display: true, position: "bottom", labels: { boxWidth: 10, boxHeight: 10 } },
        tooltip: {
          callbacks: { label: (/** @type {{ raw: number }} */ item) => duration(item.raw) },
        },
      },
      onClick: (/** @type {unknown} */ _, /** @type {{ index: number }[]} */ [hit]) =>
        hit && show(shown[hit.index]),
    },
  });
  const about =
    `${counted(steps.count, "step")}, found from ${steps.source}: ${number(steps.warm_up_count)} of warm-up and ` +
    `${number(steps.slow_count)} slow. Eight in ten take from ${duration(steps.low_ns)} to ${duration(steps.high_ns)}.`;
  /** @type {import("./table.js").Column<Step>[]} */
  const columns = [
    {
      title: "Step",
      value: (step) => step.number,
      show: (step) => [labelOf(step), step.difference].filter(Boolean).join(": "),
    },
    { title: "Time", value: (step) => step.duration_ns, figure: duration },
    { title: "Busy", value: (step) => step.busy_ns, figure: duration },
    { title: "Dispatches", value: (step) => step.dispatches, figure: number },
  ];
  return make(
    "div",
    "halves wrap",
    card("Steps", make("p", "", about), table(columns, shown, show)),
    card("Where their time went", bars)
  );
}
