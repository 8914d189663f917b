// Two runs side by side: how they ended, how they were set up, and where they part.

import { runAddress, runSource } from "./data.js";
import { fill, h, section, setPlace } from "./dom.js";
import { asText, count, isPresent, plural, runBadge } from "./format.js";
import { stepBody, stepFacts } from "./step.js";
import { diffBlock, inlineText, textBlock } from "./values.js";

const PAIRS = 15;
const sixDigits = (n) => Number(n.toPrecision(6)); // as `qita diff` prints them
const NUMBER_FORMATS = { seconds: (n) => `${sixDigits(n)} s`, cost: (n) => `$${sixDigits(n)}` };
const SUMMARY_LABELS = { final_result: "result", seconds: "time" };
const ALWAYS_SHOWN = ["stop_reason", "final_result", "steps", "events", "tokens", "seconds", "cost"];
const PARTINGS = {
  action: "they act differently",
  answer: "they answer differently",
  result: "the same call gives another result",
  user: "the simulated user replies differently",
  critic: "the critics disagree",
  thought: "only the wording differs",
  length: "one run has ended",
};

const pairRow = (label, a, b, kind = "") => h(`.pair.${kind}`, h(".label", label), h(".side", a), h(".side", b));

export async function diffPage(view, diff) {
  const runHead = (side) => h(".contender", h("span.letter", side.toUpperCase()),
    h("a.clipped", { href: runAddress(diff[side].id) }, diff[side].run_id), runBadge(diff[side]));
  const { only_a: onlyA, only_b: onlyB, changed, reordered } = diff.tools;
  const transcripts = h(".aligned");
  const setup = [
    diff.config.map(differenceRow),
    diff.prompt.map(differenceRow),
    onlyA.length + onlyB.length > 0 && pairRow("tools that the other lacks", h("pre", onlyA.join(", ") || "–"), h("pre", onlyB.join(", ") || "–"), "setting"),
    toolChanges(changed).map(differenceRow),
    reordered && pairRow("order of tools", h("pre", diff.a.tools.join(", ")), h("pre", diff.b.tools.join(", ")), "setting"),
  ].flat().filter(Boolean);
  const parting = diff.divergence;
  setPlace("Diff", h("span", "Diff"));
  fill(view, h(".wide.diff",
    h("h1", parting ? [`The runs part at step ${parting.step_id}: ${PARTINGS[parting.kind]}. `, h("a.button", { href: "#parting" }, "Go there")] : "The two runs took the same steps."),
    pairRow("", runHead("a"), runHead("b"), "heads"),
    section("Outcome", (diff.a.trial?.score || diff.b.trial?.score) && pairRow("score", diff.a.trial?.score ?? "–", diff.b.trial?.score ?? "–"), Object.entries(diff.summary).map(summaryRow)),
    section("Setup", setup.length > 0 ? setup : h("p.muted", "Their config, prompt and tools are the same.")),
    Math.max(diff.a.step_count, diff.b.step_count) > 0 && section("Transcripts", transcripts)));
  await alignTranscripts(transcripts, diff);
}

function summaryRow([key, { a, b }]) {
  if (!(ALWAYS_SHOWN.includes(key) ? isPresent(a) || isPresent(b) : key !== "outcome" && (a || b))) return null;
  const format = NUMBER_FORMATS[key] ?? count;
  const cell = (value) => (typeof value === "number" ? format(value) : textBlock(value ?? "–", { lines: 3, selector: "p.prose" }));
  const change = typeof a === "number" && typeof b === "number" && format(a) !== format(b) && h("span.delta", `${b > a ? "+" : "−"}${format(Math.abs(b - a))}`);
  return pairRow(SUMMARY_LABELS[key] ?? key.replaceAll("_", " "), cell(a), [cell(b), change], a === b ? "equal" : "");
}

/** The same change to several tools is told once. */
function toolChanges(changed) {
  const groups = Map.groupBy(changed, ({ key, a, b }) => JSON.stringify([key.slice(key.indexOf(".")), a, b]));
  return [...groups.values()].map(([item, ...others]) => {
    const names = [item, ...others].map(({ key }) => key.split(".")[0]).join(", ");
    return { ...item, key: `${item.key.slice(item.key.indexOf(".") + 1)} of ${names}` };
  });
}

function settingText(value) {
  return inlineText(value) ?? (Array.isArray(value) ? value.map((item) => JSON.stringify(item)).join("\n") : asText(value));
}

function differenceRow(item) {
  if (item.lines) return h(".pair.setting", h(".label", item.key), h(".both", diffBlock(item.lines, 8)));
  const cell = (side) => (side in item ? textBlock(settingText(item[side]), { lines: 4 }) : h("span.muted", "not set"));
  return pairRow(item.key, cell("a"), cell("b"), "setting");
}

async function alignTranscripts(box, diff) {
  const sides = [diff.a, diff.b].map((run) => ({ run, source: runSource(run.id) }));
  const total = Math.max(diff.a.step_count, diff.b.step_count);
  const parting = diff.divergence?.step_id ?? total;

  async function pairs(first, end) {
    const loaded = await Promise.all(sides.map(({ source }) => source.steps(first, end)));
    return Array.from({ length: end - first }, (_, offset) => {
      const n = first + offset;
      const [a, b] = sides.map(({ run, source }, side) => {
        const step = loaded[side].find((found) => found.step === n);
        if (!step) return n === run.step_count && h("p.muted", `Ended: ${run.stop_reason ?? run.outcome}`);
        return [stepBody(step, source, run), h("a.meta", { href: runAddress(run.id, n), title: "Open this step" }, stepFacts(step))];
      });
      const row = pairRow([`Step ${n}`, n === parting && h("b", "They part here")], a, b, n < parting ? "shared" : n === parting ? "parting" : "");
      if (n === parting) row.id = "parting";
      return row;
    });
  }

  /** A button that stands for the steps from `first` to `end`, and gives way to some of them. */
  function folded(first, end, isBefore) {
    const [from, to] = isBefore ? [Math.max(end - PAIRS, first), end] : [first, Math.min(first + PAIRS, end)];
    const unfold = async () => {
      button.disabled = true;
      const rows = [folded(first, from, true), await pairs(from, to), folded(to, end, false)];
      button.replaceWith(...rows.flat().filter(Boolean));
    };
    const button = h("button.load", { onclick: unfold }, `Show ${plural(end - first, isBefore ? "shared step" : "more step")}`);
    return end > first && button;
  }

  const first = Math.max(parting - 1, 0);
  const end = Math.min(first + PAIRS, total);
  fill(box, folded(0, first, true), await pairs(first, end), folded(end, total, false));
}
