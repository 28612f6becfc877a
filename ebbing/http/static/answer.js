// A query's results, with the parts of each score.

import { flags, h } from "./dom.js";
import { stamp } from "./time.js";

const PARTS = [
  ["similarity", "similarity", "Cosine between the query and the memory"],
  ["keyword_score", "keywords", "BM25, as a share of the best match"],
  ["relevance", "relevance", "How well it matches, before forgetting"],
  ["decay_score", "retention", "1 when fresh, falling towards 0"],
];

function part(value, label, title) {
  const bar = h("dd", {}, value.toFixed(2));
  bar.style.setProperty("--share", `${100 * Math.max(value, 0)}%`);
  return h("div", { title }, h("dt", {}, label), bar);
}

function result(memory, reveal) {
  const fact = h("button", { class: "link", onclick: () => reveal(memory.id) }, h("span", { class: "fact" }, memory.fact));
  const leads = !memory.matched && (memory.safety || memory.pinned);
  return h(
    "li",
    { class: `result ${memory.tier}` },
    h("header", {}, fact, flags(memory), !leads && h("b", { title: "Score" }, memory.score.toFixed(2))),
    leads
      ? h("p", { class: "soft" }, "In the context whatever the query.")
      : h("dl", { class: "parts" }, PARTS.map(([field, label, title]) => part(memory[field], label, title))),
  );
}

export function answer({ memories, context }, at, reveal) {
  if (!memories.length) return [h("p", { class: "soft" }, "No memory matches at this moment.")];
  return [
    h("ol", {}, memories.map((memory) => result(memory, reveal))),
    at && h("p", { class: "soft" }, `As of ${stamp(Date.parse(at))}. Away from now, a score's retention counts statements, not recalls.`),
    h("details", {}, h("summary", { class: "soft" }, "The context an agent gets"), h("pre", {}, context)),
  ].filter(Boolean);
}
