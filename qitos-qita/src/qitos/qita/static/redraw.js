// Drawing a part of a page again, without undoing what the reader has opened, typed or focused.

import { fill } from "./dom.js";

const HANDLERS = ["onclick", "onchange", "oninput", "ontoggle"];
const lastDrawn = new WeakMap();

/** Like `fill`, but it changes only what differs from the last time. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(false), children);
  const before = lastDrawn.get(element);
  lastDrawn.set(element, fresh.cloneNode(true));
  if (before) mergeChildren(element, before, fresh);
  else element.replaceChildren(...fresh.childNodes);
  return element;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

/** `live` is on the page, and was drawn as `before`. */
function mergeChildren(live, before, fresh) {
  const unused = Map.groupBy([...before.childNodes].map((node, n) => [live.childNodes[n], node]), ([, node]) => identity(node));
  const wanted = [...fresh.childNodes].map((node) => {
    const pair = unused.get(identity(node))?.shift();
    return pair ? merged(...pair, node) : node;
  });
  const kept = new Set(wanted);
  for (const node of [...live.childNodes]) if (!kept.has(node)) node.remove();
  wanted.forEach((node, n) => live.childNodes[n] === node || live.insertBefore(node, live.childNodes[n] ?? null));
}

function merged(live, before, fresh) {
  if (before.isEqualNode(fresh)) return live;
  if (!(fresh instanceof Element) || live.childNodes.length !== before.childNodes.length) return fresh;
  for (const name of new Set([...before.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === before.getAttribute(name)) continue;
    if (value === null) live.removeAttribute(name);
    else live.setAttribute(name, value);
    // Once the reader has used a control, its attribute no longer decides what it shows.
    if (name === "selected" || name === "checked") live[name] = value !== null;
    if (name === "value" && live.matches("input:not(:focus)")) live.value = value ?? "";
  }
  for (const name of HANDLERS) live[name] = fresh[name];
  mergeChildren(live, before, fresh);
  return live;
}
