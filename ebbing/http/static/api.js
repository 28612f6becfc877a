// Ids and text travel in bodies: a browser would rewrite an id such as ".." in a path.

import { $ } from "./dom.js";

const KEY = "ebbing.key";
const RETRY_MS = 2000;
let unlocking = null;

function askForKey() {
  const dialog = $("#unlock");
  const form = dialog.querySelector("form");
  dialog.querySelector(".refused").hidden = !sessionStorage.getItem(KEY);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => dialog.open || (unlocking && dialog.showModal());
    form.onsubmit = (event) => {
      event.preventDefault();
      // A header is bytes, and the server compares UTF-8.
      sessionStorage.setItem(KEY, String.fromCharCode(...new TextEncoder().encode(form.elements[0].value.trim())));
      form.reset();
      unlocking = null;
      dialog.close();
      resolve();
    };
  });
}

async function call(path, options) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    const body = await response.json().catch(() => null);
    if (response.status !== 401) throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
    if (key === sessionStorage.getItem(KEY)) await (unlocking ??= askForKey());
  }
}

const post = async (path, body) => (await call(path, { method: "POST", body: JSON.stringify(body) })).json();

/** Every query of this page goes through here, so looking never reinforces. */
export const look = (query) => post("queries", { ...query, reinforce: false });
export const request = async (fields) => (await post("requests", fields)).result;
export const say = (turn) => post("turns?wait=true", { ...turn, role: "user" });

export async function lookAtAll(query, most = Infinity) {
  const memories = [];
  let cursor;
  do {
    const page = await look({ ...query, cursor, top_n: Math.min(1000, most - memories.length) });
    memories.push(...page.memories);
    cursor = page.next_cursor;
  } while (cursor && memories.length < most);
  return { memories, more: Boolean(cursor) };
}

async function readEvents(response, onChange) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (pending + part.value).split("\n");
    pending = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) onChange(JSON.parse(line.slice(5)));
  }
}

/** Follows the change stream, through outages, until the returned function is called. EventSource cannot send a key. */
export function follow(parameters, onChange, onState = () => {}) {
  const control = new AbortController();
  const { signal } = control;
  (async () => {
    while (!signal.aborted) {
      const failure = await call(`changes?${new URLSearchParams(parameters)}`, { signal })
        .then((response) => {
          onState(true);
          return readEvents(response, (change) => signal.aborted || onChange(change));
        })
        .catch((error) => error);
      if (!signal.aborted) onState(false, failure);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  })();
  return () => control.abort();
}
