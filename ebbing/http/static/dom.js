// Elements are built from nodes and strings only, so no text is ever read as markup.

export const $ = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function complain(error) {
  $("#problem span").textContent = error.message;
  $("#problem").hidden = false;
}

/** A handler that shows its failure, and whose button cannot be pressed twice meanwhile. */
export const action = (work) => async (event) => {
  event.preventDefault();
  const button = event.submitter ?? event.currentTarget;
  button.disabled = true;
  $("#problem").hidden = true;
  try {
    await work();
  } catch (error) {
    complain(error);
  } finally {
    button.disabled = false;
  }
};

/** Calls made during a run become one more run, so answers never arrive out of order. */
export function coalesced(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await work().catch(complain);
      await new Promise((resolve) => setTimeout(resolve, 80));
    }
    running = false;
  };
}

export const flags = (memory) => ["safety", "pinned"].map((flag) => memory[flag] && h("span", { class: `tag ${flag}` }, flag));
