// The page of `kerntap window --html`: each series over the whole run, with the window shaded.

import { colourOf, theme } from "./canvas.js";
import { card, fill, make } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { Masthead } from "./masthead.js";
import { plot } from "./plots.js";
import { table } from "./table.js";

/**
 * A Chart.js plug-in.
 * @param {Span[]} spans in seconds
 */
function shading(spans) {
  return {
    id: "window",
    beforeDatasetsDraw(/** @type {Chart} */ { ctx, chartArea, scales }) {
      const band = new Path2D();
      for (const { from, to } of spans) {
        const left = Math.max(scales.x.getPixelForValue(from), chartArea.left);
        const right = Math.min(scales.x.getPixelForValue(to), chartArea.right);
        band.rect(left, chartArea.top, Math.max(right - left, 1), chartArea.bottom - chartArea.top);
      }
      ctx.save();
      ctx.fillStyle = theme.accent;
      ctx.globalAlpha = 0.18;
      ctx.fill(band);
      ctx.restore();
    },
  };
}

/**
 * @param {WindowResult} result
 * @param {WindowMetric} metric
 * @param {Maybe<number>[]} points
 */
function seriesCard({ window: chosen }, metric, points) {
  const data = Array.from({ length: points.length / 2 }, (_, i) => ({
    x: points[2 * i],
    y: points[2 * i + 1],
  }));
  const colour = colourOf(metric.name);
  const mean = [chosen.spans[0].from, chosen.spans[chosen.spans.length - 1].to].map((x) => ({
    x,
    y: metric.mean,
  }));
  const chart = plot("series", `${metric.name} over the run`, {
    type: "line",
    data: {
      datasets: [
        {
          label: "value",
          data,
          borderColor: colour,
          backgroundColor: colour,
          borderWidth: 1.5,
          pointRadius: data.length < 40 ? 2 : 0,
        },
        {
          label: "mean",
          data: mean,
          borderColor: theme.text,
          borderWidth: 1,
          borderDash: [4, 4],
          pointRadius: 0,
        },
      ],
    },
    options: {
      interaction: { mode: "nearest", axis: "x", intersect: false },
      scales: {
        x: {
          type: "linear",
          min: 0,
          max: chosen.run_seconds,
          ticks: {
            maxTicksLimit: 7,
            includeBounds: false,
            callback: (/** @type {number} */ s) => `${number(s)} s`,
          },
        },
        y: { ticks: { maxTicksLimit: 5 } },
      },
    },
    plugins: [shading(chosen.spans)],
  });
  const figures = make(
    "p",
    "",
    make("b", "", `${number(metric.mean)} ${metric.unit}`),
    make("span", "muted", ` mean · ${number(metric.min)} to ${number(metric.max)} · ${metric.file}`)
  );
  return card(metric.name, figures, chart);
}

/** @param {WindowMetric[]} metrics */
function metricsTable(metrics) {
  /** @type {import("./table.js").Column<WindowMetric>[]} */
  const columns = [
    { title: "Metric", value: (metric) => metric.name },
    { title: "File", value: (metric) => metric.file },
    { title: "Unit", value: (metric) => metric.unit },
    { title: "Mean", value: (metric) => metric.mean, figure: number },
    { title: "Least", value: (metric) => metric.min, figure: number },
    { title: "Median", value: (metric) => metric.p50, figure: number },
    { title: "95th", value: (metric) => metric.p95, figure: number },
    { title: "Greatest", value: (metric) => metric.max, figure: number },
    { title: "Samples", value: (metric) => metric.samples, figure: number },
    { title: "Missing", value: (metric) => metric.missing, figure: number },
  ];
  return table(columns, metrics, undefined, 30);
}

/**
 * @param {WindowResult} result
 * @param {Maybe<number>[][]} plots
 * @param {HTMLInputElement} filter
 */
function resultSection(result, plots, filter) {
  const { window: chosen, metrics } = result;
  const cards = metrics.map((metric, i) => seriesCard(result, metric, plots[i]));
  const statistics = make("div", "", metricsTable(metrics));
  filter.addEventListener("input", () => {
    const wanted = (/** @type {WindowMetric} */ { file, name }) =>
      `${file} ${name}`.toLowerCase().includes(filter.value.toLowerCase());
    metrics.forEach((metric, i) => (cards[i].hidden = !wanted(metric)));
    fill(statistics, metricsTable(metrics.filter(wanted)));
  });
  const about = `The window, shaded below, is ${duration(chosen.seconds * 1e9)} of ${duration(chosen.run_seconds * 1e9)}, in ${counted(chosen.spans.length, "span")}: ${chosen.source}.`;
  const tiles = [
    ...Object.entries(result.headline).map(([name, value]) => [name, number(value)]),
    ...Object.entries(result.benchmark),
  ].map(([name, value]) => make("div", "tile", make("span", "muted", name), make("b", "", value)));
  const remarks = [
    ...chosen.notes.map((text) => make("p", "muted", text)),
    ...result.warnings.map((text) => make("p", "warning", text)),
  ];
  return make(
    "div",
    "stack",
    card(result.input, make("p", "", about), make("div", "tiles", ...tiles), ...remarks),
    make("div", "gallery", ...cards),
    card("Over the window", statistics)
  );
}

/** @param {WindowData} data */
export function showWindow({ results, plots }) {
  const filter = make("input");
  filter.placeholder = "Filter metrics";
  const masthead = new Masthead(make("label", "search", filter));
  const count = results.reduce((sum, { metrics }) => sum + metrics.length, 0);
  masthead.show(
    results.map(({ input }) => input).join(", "),
    [counted(count, "series", "series")],
    []
  );
  const sections = results.map((result, i) => resultSection(result, plots[i], filter));
  document.body.append(masthead.element, make("main", "stack", ...sections));
}
