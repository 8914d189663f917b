// A page whose whole state is its address, so that a link, a reload and Back all show the same.

import { address, api, currentQuery, poll } from "./data.js";
import { h, toast } from "./dom.js";

/** Calls `show(data, query)` now and after each change. `data` is what `/api/NAME` gives. */
export function addressedView(name, data, show, { isLive = true } = {}) {
  let [shown, latest] = [null, 0];

  function draw() {
    const state = JSON.stringify([data, location.search]);
    if (state !== shown) show(data, currentQuery());
    shown = state;
  }

  async function update() {
    const ticket = ++latest;
    const fresh = await api(name, currentQuery());
    if (ticket !== latest) return;
    data = fresh;
    draw();
  }

  /** While a word is typed, each letter replaces the history's last entry. */
  async function change(changes, { isTyping = false } = {}) {
    const before = location.href;
    history[isTyping ? "replaceState" : "pushState"](null, "", address(location.pathname, { ...currentQuery(), page: null, ...changes }));
    await update().catch((error) => {
      history.replaceState(null, "", before);
      toast(error.message);
    });
  }

  addEventListener("popstate", update);
  if (isLive) poll(update);
  return { change, draw };
}

export const chip = (label, n, isPressed, onclick, dot) =>
  h("button.chip", { "data-key": label, "aria-pressed": String(isPressed), onclick }, dot && h(`span.dot.${dot}`), h("span.label", label), h("span.muted", n));

/** `options` are pairs of a value and its label. A value that only the address has is added. */
export function choice(label, options, value = "", onchange) {
  const all = options.some(([own]) => own === value) ? options : [...options, [value, value]];
  // Without `autocomplete`, Back would bring the control's last value to a page drawn for another.
  return h("select", { "data-key": label, "aria-label": label, autocomplete: "off", onchange: (event) => onchange(event.target.value) },
    all.map(([own, text]) => h("option", { "data-key": own, value: own, selected: own === value }, text)));
}

export function sortHeading(key, label, isNumber, sort, change) {
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  const descends = order ? order === "ascending" : isNumber;
  return h(`th.${isNumber ? "right" : ""}`, { "data-key": key, "aria-sort": order },
    h("button", { "data-descends": descends, onclick: () => change({ sort: descends ? `-${key}` : key }) }, label));
}
