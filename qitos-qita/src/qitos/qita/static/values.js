// Text, JSON values, diffs and images, cut short until the reader asks for all.

import { uncoloured } from "./colours.js";
import { fill, h } from "./dom.js";
import { asText, count } from "./format.js";

const INLINE_CHARS = 90;
const CHARS_PER_LINE = 100;

export const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);

function expandable(selector, render, shortened, whole, label) {
  const expand = ({ currentTarget: button }) => {
    const hadFocus = button.matches(":focus");
    const box = fill(button.parentElement, render(whole));
    if (hadFocus) Object.assign(box, { tabIndex: -1 }).focus({ preventScroll: true });
  };
  const more = label && Object.assign(h("button.more", { onclick: expand }, label), { whole: () => uncoloured([whole].flat().join("\n")) });
  return h(selector, render(shortened), more);
}

/** `fromEnd` keeps the last lines, where a command's verdict usually is. */
export function textBlock(text, { lines: limit = 8, selector = "pre", fromEnd = false } = {}) {
  const lines = text.replace(/\n$/, "").split("\n");
  const isTall = lines.length > limit + 2;
  const kept = (isTall ? (fromEnd ? ["…", ...lines.slice(-limit)] : lines.slice(0, limit)) : lines).join("\n");
  const isWide = kept.length > (limit + 2) * CHARS_PER_LINE;
  const label = isWide ? `Show all ${count(text.length)} characters` : isTall && `Show all ${count(lines.length)} lines`;
  const shortened = !isWide ? kept : fromEnd ? `…${kept.slice(-limit * CHARS_PER_LINE)}` : `${kept.slice(0, limit * CHARS_PER_LINE)}…`;
  return expandable(".block", (shown) => h(selector, shown), shortened, text, label);
}

export const prose = (text, lines = 12) => textBlock(text, { lines, selector: "p.prose" });

export function diffBlock(lines, limit = 16) {
  const kinds = { "+": "added", "-": "removed", " ": "same" };
  const render = (shown) => shown.map((line) => h(`.line.${kinds[line[0]]}`, h("span", line[0]), h("span", line.slice(1))));
  const isTall = lines.length > limit + 2;
  const start = isTall ? Math.max(lines.findIndex((line) => line[0] !== " ") - 3, 0) : 0;
  const shortened = isTall ? lines.slice(start, start + limit) : lines;
  return expandable(".block.edit", render, shortened, lines, isTall && `Show all ${count(lines.length)} lines`);
}

export function inlineText(value) {
  const text = asText(value, 0);
  return text.length <= INLINE_CHARS && !text.includes("\n") ? text : null;
}

/** Splits a mapping into short fields, which share a line, and long ones, which get a block each. */
export function fields(record, isShown = () => true, isLong = () => false) {
  const short = [];
  const long = [];
  const entries = Object.entries(record).filter(([key, value]) => isShown(key, value));
  for (const [key, value] of entries) {
    const text = isLong(key) ? null : inlineText(value);
    if (text !== null) short.push(h("span.field", h("span.key", key), text));
    else long.push([key, value]);
  }
  const blocks = long.map(([key, value]) => {
    const isObvious = long.length === 1 && ["content", "stdout"].includes(key);
    return h(".named", !isObvious && h(".key", key), textBlock(asText(value), { fromEnd: key.startsWith("std") }));
  });
  return { short, blocks };
}

export function valueView(value, isShown, isLong) {
  if (!isRecord(value)) return textBlock(inlineText(value) ?? asText(value));
  const { short, blocks } = fields(value, isShown, isLong);
  return [blocks, short.length > 0 && h(".fields", short)];
}

export function imageView(name, source) {
  const src = source.image(name);
  if (!src) return h("p.muted", `An image that is not in the trace: ${name.slice(0, 200)}`);
  const toggle = (event) => event.currentTarget.classList.toggle("large");
  // Its box has a fixed size, or each image would move the steps below it as it loads.
  return h("button.shot", { onclick: toggle, title: "Enlarge or shrink" }, h("img", { src, alt: "Screenshot", loading: "lazy" }));
}
