// Time per rank of a parallel job.

import { card, make } from "./dom.js";
import { duration } from "./format.js";
import { table } from "./table.js";

const FIRST_ROWS = 16;

/**
 * @param {string} title
 * @param {(rank: RankTime) => Maybe<number>} value
 */
function time(title, value) {
  return { title, value, figure: duration };
}

/** @param {Summary} summary */
export function ranks(summary) {
  const measured = summary.ranks.filter((rank) => rank.dispatches !== null);
  measured.sort((a, b) => Number(b.straggling !== null) - Number(a.straggling !== null));
  /** @type {import("./table.js").Column<RankTime>[]} */
  const columns = [
    { title: "Rank", value: (rank) => rank.rank, figure: String },
    time("Time", (rank) => rank.duration_ns),
    time("GPU busy", (rank) => rank.busy_ns),
    time("Communication", (rank) => rank.communication_ns),
    time("Waiting", (rank) => rank.waiting_ns),
    {
      title: "Host",
      value: ({ host, state, straggling, merged }) =>
        [host, straggling && "straggler", state !== "ok" && state, merged === 0 && "not drawn"]
          .filter(Boolean)
          .join(", "),
    },
  ];
  const merged = measured.filter((rank) => rank.merged !== 0).length;
  const cover = `The rest of this page covers ${merged} of the ${measured.length} ranks.`;
  return (
    measured.length > 0 &&
    card(
      "Ranks",
      merged < measured.length && make("p", "muted", `${cover} Name files to choose others.`),
      make("div", "ranks", table(columns, measured, undefined, FIRST_ROWS))
    )
  );
}
