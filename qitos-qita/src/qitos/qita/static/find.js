// The search of one run: a box, its hits, and the phrase marked in the steps on the page.

import { uncoloured } from "./colours.js";
import { currentQuery, setQuery } from "./data.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { refill } from "./redraw.js";
import { hitView } from "./search.js";

const TYPING_MILLISECONDS = 200;

const phrasePattern = (phrase) => new RegExp(phrase.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+"), "giu");

/** `go(step)` brings a step into view and gives its card, or the heading for no step. */
export function finder(source, transcript, go) {
  const input = h("input", { type: "search", "aria-label": "Find in this run", autocomplete: "off", placeholder: "Find in this run", value: currentQuery().find, oninput: typed, onkeydown: pressed });
  const list = h("div");
  let [found, at, phrase, timer] = [{ hits: [] }, -1, "", null];

  function typed() {
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_MILLISECONDS);
  }

  async function pressed(event) {
    if (event.key !== "Enter") return;
    clearTimeout(timer);
    if (phrase !== input.value) await look();
    const { length } = found.hits;
    if (length > 0) await visit(event.shiftKey ? (Math.max(at, 0) + length - 1) % length : (at + 1) % length);
  }

  async function look() {
    const wanted = input.value;
    const fresh = wanted.trim() ? (await source.hits(wanted)) ?? hitsIn(await source.steps(0, Infinity), wanted) : { hits: [] };
    if (wanted !== input.value) return;
    if (wanted !== phrase) at = -1;
    [found, phrase] = [fresh, wanted];
    setQuery({ find: phrase });
    showHits();
    mark();
  }

  function showHits() {
    const { hits, has_more: hasMore } = found;
    const total = `${count(hits.length)}${hasMore ? "+" : ""} ${hits.length === 1 ? "match" : "matches"}`;
    refill(list, phrase.trim() && h("p.muted", { role: "status" }, at < 0 ? total : `${at + 1} of ${total}`),
      h(".hits", hits.map((hit, n) => h("button.hit", { "aria-current": n === at && "true", onclick: () => visit(n) }, hitView({ ...hit, before: hit.before.replace(/^.+(.{14})$/su, "…$1") })))));
  }

  async function visit(n) {
    at = n;
    showHits();
    const holder = list.querySelector(".hits");
    holder.scrollTop = holder.children[n].offsetTop - holder.clientHeight / 2;
    reveal(await go(found.hits[n].step));
  }

  /** Open whatever hides the phrase. */
  function reveal(card) {
    if (!card || !phrase.trim()) return;
    for (const more of card.querySelectorAll(".more")) if (phrasePattern(phrase).test(more.whole?.() ?? "")) more.click();
    const ranges = rangesIn(card, phrase);
    for (const range of ranges) range.startContainer.parentElement.closest("details")?.setAttribute("open", "");
    const box = ranges[0]?.getBoundingClientRect();
    if (box?.bottom > innerHeight) scrollBy(0, box.top - innerHeight / 2);
  }

  const mark = () => CSS.highlights?.set("found", new Highlight(...(phrase.trim() ? rangesIn(transcript, phrase) : [])));
  new MutationObserver(() => phrase && mark()).observe(transcript, { childList: true, subtree: true });
  return { element: h("section.finder", input, list), focus: () => input.select(), look, reveal };
}

function rangesIn(element, phrase) {
  const [ranges, pattern] = [[], phrasePattern(phrase)];
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const match of texts.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(texts.currentNode, match.index);
      range.setEnd(texts.currentNode, match.index + match[0].length);
      ranges.push(range);
    }
  }
  return ranges;
}

/** An exported page has no server to ask, but it has all its steps. */
function hitsIn(steps, phrase) {
  const texts = (value) => (value && typeof value === "object" ? Object.values(value).flatMap(texts) : [uncoloured(String(value ?? ""))]);
  const named = (value) => (value && typeof value === "object" ? Object.entries(value).flatMap(([name, own]) => (typeof own === "object" ? named(own) : Array.isArray(value) ? [] : `${name} ${own}`)) : []);
  const places = (step) => [
    ["thought", step.thought],
    ...step.calls.flatMap((call) => [["call", [call.name, call.args, named(call.args)]], ["result", [call.result, call.error, named(call.result)]]]),
    ["answer", step.answer], ["greeting", step.turns.map((turn) => turn.opening ? turn.agent : "")], ["user", step.turns.map((turn) => turn.user)], ["critic", step.critics], ["note", step.notes.map((note) => [note.text, note.detail])],
  ];
  const hit = (step, [where, value]) => {
    const match = texts(value).map((text) => phrasePattern(phrase).exec(text)).find(Boolean);
    const end = match?.index + match?.[0].length;
    return match && { step: step.step, where, before: match.input.slice(0, match.index).slice(-70), match: match[0], after: match.input.slice(end, end + 70) };
  };
  return { hits: steps.flatMap((step) => places(step).map((place) => hit(step, place))).filter(Boolean) };
}
