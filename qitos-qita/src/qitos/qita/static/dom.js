// Building elements. A string child becomes a text node, so trace text is never read as HTML.

const SVG = document.querySelector("svg").namespaceURI;

function build(element, classes, parts) {
  element.classList.add(...classes.filter(Boolean));
  const first = parts[0];
  const attributes = first && Object.getPrototypeOf(first) === Object.prototype ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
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
    if (child || child === 0) element.append(child);
  }
  return element;
}

/** A titled part of a page, or nothing if it would be empty. */
export function section(title, ...children) {
  const content = children.flat(Infinity).filter(Boolean);
  return content.length > 0 && h("section", h("h2", title), content);
}

export function pager({ page, pages }, go) {
  return pages > 1 && h("nav.pager",
    h("button", { disabled: page === 1, onclick: () => go(page - 1) }, "Previous"),
    h("span", `Page ${page} of ${pages}`),
    h("button", { disabled: page === pages, onclick: () => go(page + 1) }, "Next"));
}

export function setPlace(title, ...crumbs) {
  document.title = `${title} · qita`;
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
    const pressesControl = event.key === " " && event.target.matches("button, summary");
    if (isTyping || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      actions[event.key]();
    }
  });
}

export function keyHints(...hints) {
  return h(".keys", hints.map(([keys, what]) => h("span", keys.split(" ").map((key) => h("kbd", key)), what)));
}
