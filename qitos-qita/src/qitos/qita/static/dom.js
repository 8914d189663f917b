// Building elements. A string child becomes a text node, so trace text is never read as HTML.

import { colouredPieces, uncoloured } from "./colours.js";

const SVG = document.querySelector("svg").namespaceURI;

function build(element, classes, parts) {
  element.classList.add(...classes.filter(Boolean));
  const first = parts[0];
  const attributes = first && Object.getPrototypeOf(first) === Object.prototype ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, name === "title" ? uncoloured(String(value)) : value);
  }
  return fill(element, parts);
}

/** h("a.button", {href}, "text", child, [more]). Children that are null, false or "" are left out. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, parts);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string" && child.includes("\x1b")) {
      for (const [text, classes] of colouredPieces(child)) element.append(classes.length > 0 ? colouredSpan(text, classes) : text);
    } else if (child || child === 0) element.append(child);
  }
  return element;
}

const colouredSpan = (text, classes) => Object.assign(document.createElement("span"), { className: classes.join(" "), textContent: text });

export const anchorOf = (title) => title.toLowerCase().replace(/\W+/g, "-");

/** A titled part of a page, or nothing if it would be empty. */
export function section(title, ...children) {
  const content = children.flat(Infinity).filter(Boolean);
  return content.length > 0 && h("section", { id: anchorOf(title), "data-key": title }, h("h2", title), content);
}

export function pager({ page, pages }, go) {
  return pages > 1 && h("nav.pager",
    h("button", { "data-page": page, disabled: page === 1, onclick: () => go(page - 1) }, "Previous"),
    h("span", `Page ${page} of ${pages}`),
    h("button", { "data-page": page, disabled: page >= pages, onclick: () => go(page + 1) }, "Next"));
}

export function setPlace(title, ...crumbs) {
  document.title = `${uncoloured(title)} · qita`;
  fill(document.getElementById("crumbs"), crumbs);
}

let toastTimer;

export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 4000);
}

export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=range], [type=checkbox]), select");
    if (isTyping && event.key === "Escape") {
      event.preventDefault();
      event.target.blur();
    }
    const pressesControl = event.key === " " && event.target.matches("button, summary");
    if (isTyping || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      actions[event.key]();
    }
  });
}

/** Moves the focus to the next or previous such link, and returns it if there is one. */
export function stepThrough(selector, by) {
  const links = [...document.querySelectorAll(selector)];
  const from = document.activeElement;
  const way = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = links.filter((link) => from === document.body || from.compareDocumentPosition(link) & way);
  const next = beyond.at(by > 0 ? 0 : -1);
  next?.focus({ preventScroll: true, focusVisible: true });
  next?.scrollIntoView({ block: "center" });
  return next;
}

export function keyHints(...hints) {
  return h(".keys", hints.filter(Boolean).map(([keys, what]) => h("span", keys.split(" ").map((key) => h("kbd", key)), what)));
}
