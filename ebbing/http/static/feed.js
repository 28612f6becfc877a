// The change events of the chosen user, newest first.

import { $, h } from "./dom.js";
import { clock } from "./time.js";

const KEPT = 100;

export function showChange({ type, subject, time, data }) {
  const feed = $("#feed");
  const verb = type.split(".").at(-1);
  // What is forgotten leaves the page too.
  if (verb === "erased") feed.replaceChildren();
  if (verb === "forgotten") for (const line of [...feed.children]) if (line.dataset.subject === subject) line.remove();
  const text = data.memory?.fact ?? (verb === "applied" ? `turn ${data.turn_id.slice(0, 8)}` : data.reason);
  feed.prepend(
    h(
      "li",
      { class: verb, "data-subject": subject, title: `${type}, seq ${data.seq}: ${data.reason}` },
      h("span", { class: "tag" }, verb),
      h("span", { class: "fact" }, text),
      h("time", { class: "soft" }, clock(Date.parse(time))),
    ),
  );
  feed.children[KEPT]?.remove();
}
