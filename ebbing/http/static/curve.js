// A memory's forgetting curve: retention is exp(-λ × days since it was last stated or recalled).

import { svg } from "./dom.js";
import { DAY, stamp } from "./time.js";

const STEPS = 24;
const RENEWALS = ["stated", "corrected", "restored"];

/** The moments at which its clock restarted, oldest first. */
export function renewals(memory) {
  return [
    ...memory.history.filter((entry) => RENEWALS.includes(entry.kind)),
    ...memory.recalled_at.map((at) => ({ kind: "recalled", at })),
  ]
    .map(({ kind, at }) => ({ kind, at: Date.parse(at) }))
    .sort((a, b) => a.at - b.at);
}

/** The stretches over which it only fades. None covers the time between an eviction and a return. */
function stretches(memory, end) {
  const starts = [Date.parse(memory.created_at), ...renewals(memory).map(({ at }) => at)];
  const evictions = memory.history.filter(({ kind }) => kind === "evicted").map(({ at }) => Date.parse(at));
  return starts.map((start, i) => [start, Math.min(starts[i + 1] ?? end, end, ...evictions.filter((at) => at > start))]);
}

const fade = (memory, since, at) => Math.exp((-memory.decay_lambda * Math.max(at - since, 0)) / DAY);

export function retention(memory, at) {
  const since = renewals(memory).findLast((renewal) => renewal.at <= at)?.at ?? Date.parse(memory.created_at);
  return fade(memory, since, at);
}

/** Runs of [moment, retention] between two moments; a run ends only where the memory was gone. */
function runs(memory, end, from, to) {
  const found = [];
  for (const [start, stop] of stretches(memory, end)) {
    const [first, last] = [Math.max(start, from), Math.min(stop, to)];
    if (first >= last) continue;
    const moments = Array.from({ length: STEPS }, (_, i) => first + ((last - first) * i) / STEPS).concat(last);
    if (found.at(-1)?.at(-1)[0] !== first) found.push([]);
    found.at(-1).push(...moments.map((at) => [at, fade(memory, start, at)]));
  }
  return found;
}

/** `end` is when it stopped being valid, or will if left alone. */
export function curve(memory, end, { from, now, to }) {
  const x = (at) => ((100 * (at - from)) / (to - from)).toFixed(3);
  const y = (share) => (100 - 90 * share).toFixed(2);
  const shown = (at) => from <= at && at <= to;
  const upright = (kind, at, top) => svg("line", { class: kind, x1: `${x(at)}%`, x2: `${x(at)}%`, y1: `${top}%`, y2: "100%" });
  const shapes = (kind, start, stop) =>
    runs(memory, end, start, stop).map((run) => {
      const line = `M${run.map(([at, share]) => `${x(at)} ${y(share)}`).join("L")}`;
      return [svg("path", { class: `area ${kind}`, d: `${line}V100H${x(run[0][0])}Z` }), svg("path", { class: kind, d: line })];
    });
  const dot = ({ kind, at }) =>
    svg("circle", { class: kind, cx: `${x(at)}%`, cy: `${y(1)}%`, r: 3 }, svg("title", {}, `${kind} ${stamp(at)}`));
  return svg(
    "svg",
    { class: "curve", role: "img", "aria-label": "Forgetting curve" },
    svg("line", { x1: 0, x2: "100%", y1: "100%", y2: "100%" }),
    upright("today", now, 0),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes("behind", from, now), shapes("ahead", now, to)),
    shown(end) && upright("ends", end, y(retention(memory, end))),
    svg("line", { class: "cursor", y1: "-20%", y2: "120%" }),
    renewals(memory).filter(({ at }) => shown(at)).map(dot),
  );
}
