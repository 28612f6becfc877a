// Offers the users seen lately on the change stream.

import { follow } from "./api.js";
import { $, coalesced, complain, h } from "./dom.js";

const OFFERED = 24;
// A large deployment's whole stream is too much for a page.
const MOST_EVENTS = 5000;
const lastSeen = new Map();
let replay = true;
let stop = null;

export const linkTo = (user) => `#${new URLSearchParams({ user })}`;

const offer = coalesced(async () => {
  const users = [...lastSeen].sort((a, b) => b[1] - a[1]).slice(0, OFFERED).map(([user]) => user);
  $("#seen").replaceChildren(...users.map((value) => h("option", { value })));
  $("#recent .buttons").replaceChildren(...users.map((user) => h("button", { onclick: () => (location.hash = linkTo(user)) }, user)));
  $("#recent").hidden = !users.length;
});

/** Only while someone is choosing: a browser allows few connections to one server. */
export function watchUsers(wanted) {
  if (wanted === Boolean(stop)) return;
  stop?.();
  stop = null;
  if (!wanted) return;
  let events = 0;
  const note = ({ type, time, data: { user_id } }) => {
    if (type === "ebbing.user.erased") lastSeen.delete(user_id);
    else lastSeen.set(user_id, Date.parse(time));
    offer();
    if (++events < MOST_EVENTS) return;
    const goOnLive = replay;
    replay = false;
    watchUsers(false);
    watchUsers(goOnLive);
  };
  stop = follow({ from_start: replay }, note, (_, failure) => failure && complain(failure));
}
