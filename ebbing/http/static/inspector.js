import { answer } from "./answer.js";
import { follow, look, say } from "./api.js";
import { $, action, coalesced, complain } from "./dom.js";
import { showChange } from "./feed.js";
import { Timeline } from "./timeline.js";
import { linkTo, watchUsers } from "./users.js";

const REDRAW_MS = 60_000;
let timeline = null;
let question = null;
let stopFollowing = null;

const ask = coalesced(async () => {
  if (question === null) return;
  const asked = timeline;
  const policy = $("#ask select").value || null;
  const at = asked.at === null ? null : new Date(asked.at).toISOString();
  const reply = await look({ user_id: asked.user, q: question, policy, at });
  if (asked === timeline) $("#answer").replaceChildren(...answer(reply, at, asked.reveal));
});

function refresh() {
  if (!timeline || document.hidden) return;
  timeline.refresh();
  ask();
}

function showLink(live, failure) {
  $("#live").textContent = live ? "live" : "reconnecting";
  $("#live").classList.toggle("on", live);
  if (failure) complain(failure);
  if (!live) return;
  $("#problem").hidden = true;
  refresh(); // only now, so that no change falls between the listing and the stream
}

const offerUsers = () => watchUsers(!document.hidden && (!timeline || document.activeElement === $("#user")));

function connect() {
  stopFollowing?.();
  offerUsers();
  if (!timeline || document.hidden) return;
  const changed = (change) => {
    showChange(change);
    refresh();
  };
  stopFollowing = follow({ user_id: timeline.user }, changed, showLink);
}

function open() {
  const user = new URLSearchParams(location.hash.slice(1)).get("user");
  timeline?.close();
  timeline = user ? new Timeline(user, ask) : null;
  question = null;
  $("#user").value = user ?? "";
  $("#user").blur();
  $("#welcome").hidden = Boolean(user);
  $("main").hidden = !user;
  $("#feed").replaceChildren();
  $("#answer").replaceChildren();
  $("#live").textContent = "connecting";
  connect();
}

$("#pick").onsubmit = action(() => (location.hash = linkTo($("#user").value)));
$("#say form").onsubmit = action(async () => {
  const input = $("#say input");
  const content = input.value;
  await say({ user_id: timeline.user, session_id: "inspector", content });
  if (input.value === content) input.value = "";
});
$("#ask form").onsubmit = action(() => {
  question = $("#ask input").value;
  ask();
});
$("#ask select").onchange = ask;
$("#problem button").onclick = () => ($("#problem").hidden = true);
$("#user").onfocus = $("#user").onblur = offerUsers;
document.addEventListener("visibilitychange", connect);
addEventListener("hashchange", open);
setInterval(refresh, REDRAW_MS);
open();
