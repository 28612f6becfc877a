// What an opened memory shows: its source, its versions, its history, and what can be done to it.

import { look, request } from "./api.js";
import { action, complain, h } from "./dom.js";
import { stamp } from "./time.js";

const heading = (text) => h("h3", {}, text);

function source({ quote }) {
  return [heading("Source"), quote ? h("blockquote", {}, quote) : h("p", {}, "Stored or corrected directly, so there is no quote.")];
}

function notes(memory) {
  const known = Object.entries({
    category: memory.category,
    importance: String(memory.importance),
    λ: `${Number(memory.decay_lambda.toPrecision(2))} a day`,
    dated: memory.event_date,
    about: memory.entities.join(", "),
    source: memory.source,
    speaker: memory.speaker,
    session: memory.session_id,
    turn: memory.source_turn_ids.at(-1),
    id: memory.id,
  }).filter(([, value]) => value);
  return h("p", { class: "soft notes" }, known.map(([name, value]) => h("span", {}, `${name} `, h("b", {}, value))));
}

function history(memory) {
  const entries = [...memory.history, ...memory.recalled_at.map((at) => ({ kind: "recalled", at }))];
  entries.sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  const told = ({ kind, reason, previous }) =>
    previous ? `${kind}, from “${previous}”` : reason?.startsWith(kind) ? reason : [kind, reason].filter(Boolean).join(": ");
  const line = (entry) => h("li", {}, h("time", {}, stamp(Date.parse(entry.at))), h("span", {}, told(entry)));
  return [heading("History"), h("ol", {}, entries.map(line))];
}

async function versions(memory, reveal) {
  const { memories } = await look({ user_id: memory.user_id, view: "history", memory_id: memory.id });
  const links = (title, ids) => {
    const found = memories.filter(({ id }) => ids.includes(id));
    const link = ({ id, fact }) => h("button", { class: "link", onclick: () => reveal(id) }, fact);
    return found.length ? [heading(title), ...found.map(link)] : [];
  };
  return [...links("It superseded", memory.supersedes), ...links("Superseded by", [memory.superseded_by])];
}

function actions(memory) {
  const bar = h("div", { class: "actions" });
  const send = (op, fields) => request({ op, user_id: memory.user_id, memory_id: memory.id, ...fields });
  const button = (label, work, kind = "") => h("button", { type: "button", class: kind, onclick: action(work) }, label);
  const correct = () => {
    const input = h("input", { "aria-label": "New wording", value: memory.fact, maxlength: 2000, required: "" });
    const save = action(() => send("correct", { fact: input.value }));
    bar.replaceChildren(h("form", { class: "inline", onsubmit: save }, input, h("button", { class: "primary" }, "Save")), button("Cancel", offer));
    input.focus();
  };
  const forget = () => {
    const label = memory.supersedes.length ? "Forget it and its earlier versions for good" : "Forget it for good";
    bar.replaceChildren(button("Keep it", offer), button(label, () => send("forget"), "danger"));
    bar.firstChild.focus();
  };
  function offer() {
    const offered = {
      active: [button(memory.pinned ? "Unpin" : "Pin", () => send("pin", { pinned: !memory.pinned })), button("Correct", correct)],
      evicted: [button("Restore", () => send("restore"))],
      superseded: [],
    };
    bar.replaceChildren(...offered[memory.status], button("Forget", forget, "danger"));
  }
  offer();
  return bar;
}

export function details(memory, reveal) {
  const origin = h("div", {}, source(memory));
  if (memory.supersedes.length || memory.superseded_by) {
    versions(memory, reveal).then((links) => origin.append(...links), complain);
  }
  return h("div", { class: "more" }, origin, h("div", {}, history(memory), notes(memory)), actions(memory));
}
