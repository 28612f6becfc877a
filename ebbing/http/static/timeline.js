// The memories, each with its curve, under the time slider.

import { lookAtAll } from "./api.js";
import { curve, retention } from "./curve.js";
import { details } from "./details.js";
import { $, coalesced, flags, h } from "./dom.js";
import { DAY, day, relative, stamp } from "./time.js";

const PAGE = 100;
const END_OF_TIME = "8999-01-01T00:00:00Z";
const STATUSES = ["active", "superseded", "evicted"];
const slider = $("#time");

export class Timeline {
  #rows = new Map();
  #wanted = PAGE;
  #more = false;
  #sought = null;
  #closed = false;
  #axis = null;

  /** `onMove` is told when the chosen moment changes. */
  constructor(user, onMove) {
    this.user = user;
    const moved = () => {
      this.#mark();
      onMove();
    };
    slider.value = 0;
    slider.oninput = moved;
    $("#now").onclick = () => {
      slider.value = 0;
      moved();
    };
    $("#span").onchange = () => {
      this.#draw();
      onMove();
    };
    $("#older").onclick = () => this.#extend(PAGE);
    $("#memories").replaceChildren();
    this.#draw();
  }

  close() {
    this.#closed = true;
  }

  /** The chosen moment, or null for now. */
  get at() {
    const { now, to } = this.#axis;
    return slider.valueAsNumber ? Math.round(now + ((to - now) * slider.valueAsNumber) / slider.max) : null;
  }

  refresh = coalesced(async () => {
    const user_id = this.user;
    const { memories, more } = await lookAtAll({ user_id, view: "list", status: STATUSES }, this.#wanted);
    // The evictor's dry run knows when each one ends under this deployment's profile.
    const filters = { since: memories.at(-1)?.created_at };
    const forecast = await lookAtAll({ user_id, view: "forecast", at: END_OF_TIME, filters });
    if (this.#closed) return;
    const ends = new Map(forecast.memories.map(({ id, valid_to }) => [id, valid_to]));
    this.#more = more;
    this.#keep(memories, (memory) => Date.parse(memory.valid_to ?? ends.get(memory.id)) || Infinity);
    this.#draw();
    if (this.#sought) this.reveal(this.#sought);
  });

  reveal = (id) => {
    const element = this.#rows.get(id)?.element;
    this.#sought = !element && this.#more ? id : null;
    if (this.#sought) this.#extend(this.#wanted);
    if (!element) return;
    element.open = true;
    element.firstChild.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
  };

  #extend(count) {
    this.#wanted += count;
    this.refresh();
  }

  /** A row that has not changed stays in place, with whatever is being typed in it. */
  #keep(memories, endOf) {
    const list = $("#memories");
    const rows = new Map();
    for (const memory of memories) {
      const old = this.#rows.get(memory.id);
      const same = old?.memory.seq === memory.seq && old.memory.status === memory.status;
      rows.set(memory.id, { memory, end: endOf(memory), element: same ? old.element : this.#row(memory, old?.element.open) });
    }
    for (const [id, { element }] of this.#rows) if (rows.get(id)?.element !== element) element.remove();
    [...rows.values()].forEach(({ element }, place) => {
      if (list.children[place] !== element) list.insertBefore(element, list.children[place] ?? null);
    });
    this.#rows = rows;
  }

  #row(memory, open) {
    const tags = h("div", { class: "tags" }, h("span", { class: "tag" }, memory.tier), flags(memory), h("span", { class: "state" }));
    const summary = h("summary", {}, h("div", {}, h("p", { class: "fact" }, memory.fact), tags), h("div"));
    const ontoggle = () => {
      element.querySelector(".more")?.remove();
      if (element.open) element.append(details(memory, this.reveal));
    };
    const element = h("details", { class: `memory ${memory.tier}`, ontoggle }, summary);
    element.open = open;
    return element;
  }

  #draw() {
    const births = [...this.#rows.values()].map(({ memory }) => Date.parse(memory.created_at));
    const now = Date.now();
    const reach = $("#span").value * DAY || Math.max(45 * DAY, 1.08 * (now - (births.at(-1) ?? now)));
    this.#axis = { from: now - reach, now, to: now + reach };
    const tick = (share) => h("span", {}, share ? day(now + share * reach) : "now");
    $("#ticks").replaceChildren(...[-1, -0.5, 0, 0.5, 1].map(tick));
    for (const { memory, end, element } of this.#rows.values()) {
      element.firstChild.lastChild.replaceChildren(curve(memory, end, this.#axis));
    }
    $("#older").hidden = !this.#more;
    this.#mark();
  }

  #mark() {
    const { at } = this;
    const { now } = this.#axis;
    const place = `${50 + (50 * slider.valueAsNumber) / slider.max}%`;
    let held = 0;
    for (const { memory, end, element } of this.#rows.values()) {
      const valid = at === null ? memory.status === "active" : Date.parse(memory.created_at) <= at && at < end;
      held += valid;
      element.classList.toggle("absent", !valid);
      element.querySelector(".state").textContent = valid ? standing(memory, end, at ?? now) : absence(memory, end, at ?? Infinity);
      for (const side of ["x1", "x2"]) element.querySelector(".cursor").setAttribute(side, place);
    }
    $("#count").textContent = `${held} of ${this.#more ? "the newest " : ""}${this.#rows.size} held`;
    const moment = at === null ? "Now" : `${Math.abs(at - now) < 2 * DAY ? stamp(at) : day(at)}, ${relative(at - now)}`;
    $("#moment").textContent = moment;
    slider.setAttribute("aria-valuetext", moment);
    $("#now").disabled = at === null;
  }
}

function standing(memory, end, at) {
  const ending = end === Infinity ? "never ends" : `ends ${relative(end - at)}`;
  return `${Math.round(100 * retention(memory, at))}% retained · ${ending}`;
}

function absence(memory, end, at) {
  if (at < Date.parse(memory.created_at)) return "not yet stated";
  const verb = memory.status === "active" ? "will end" : memory.status;
  return end === Infinity ? verb : `${verb} ${day(end)}`;
}
