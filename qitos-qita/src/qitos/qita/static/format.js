// Numbers, times and outcomes in words. A missing value gives "".

import { h } from "./dom.js";

const STOPS = {
  max_steps: "It used all its steps without an answer.",
  budget_steps: "It used all its steps without an answer.",
  budget_time: "It ran out of time without an answer.",
  budget_tokens: "It ran out of tokens without an answer.",
  budget_cost: "It reached its cost limit without an answer.",
  critic_stop: "A critic stopped it.",
  stagnation: "It stopped making progress.",
  approval_required: "It is waiting for an approval. Resume it to answer.",
  cancelled_immediate: "It was cancelled.",
};

export const VERDICTS = {
  right: { word: "Right", tone: "right-answer", sign: "✓" },
  wrong: { word: "Wrong", tone: "wrong-answer", sign: "×" },
  error: { word: "Not scored", tone: "not-scored", sign: "!" },
  pending: { word: "No verdict yet", tone: "calm" },
};

/** Rounds as Python does, and so as the command line does: an exact half goes to the even digit. */
export function fixed(n, digits) {
  const [, kept, rest] = new RegExp(`^(.*\\.\\d{${digits}})(\\d+)$`).exec(n.toFixed(digits + 60)) ?? [];
  return /^50*$/.test(rest) && kept.at(-1) % 2 === 0 ? kept : n.toFixed(digits);
}

const ifKnown = (format) => (value) => (typeof value === "number" ? format(value) : "");

export const count = ifKnown((n) => n.toLocaleString("en-US"));
export const compact = ifKnown((n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 }).replace("K", "k"));
export const money = ifKnown((n) => `$${n > 0 && n < 0.00005 ? Number(n.toPrecision(2)).toLocaleString("en-US", { maximumFractionDigits: 12 }) : fixed(n, 4)}`);
export const percent = ifKnown((n) => `${fixed(100 * n, 1)}%`);
export const duration = ifKnown((s) => {
  if (s < 0.001) return "<1 ms";
  if (s < 1) return `${Math.round(s * 1000)} ms`;
  if (s < 60) return `${fixed(s, 1)} s`;
  const minutes = Math.floor(s / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(s % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
});

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
/** JSON would spell a terminal's escape character out, and its colour code would show as text. */
export const asText = (value, indent = 2) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "").replace(/\\(?:\\|u001b)/g, (found) => (found.length > 2 ? "\x1b" : found));
export const firstLine = (text) => asText(text ?? "").trim().split("\n")[0];
export const isPresent = (value) => value !== null && value !== undefined;

export function moment(iso) {
  const date = new Date(iso ?? NaN);
  if (Number.isNaN(date.getTime())) return "";
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString(undefined, { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hour12: false });
}

export const outcomeBadge = (outcome) => h(`span.outcome.${outcome}`, outcome);
export const verdictBadge = (verdict) => h(`span.outcome.worded.${VERDICTS[verdict].tone}`, VERDICTS[verdict].word);
export const stateBadge = (state) => h(`span.outcome.${state}`, { role: "status" }, state);
/** For a trial, what counts is whether it was right. */
export const runBadge = (run) => (run.verdict ? verdictBadge(run.verdict) : outcomeBadge(run.outcome));

/** Why a run has no answer, or "" if it has one or is still going. */
export function whyItEnded(run) {
  if (run.outcome === "completed" || run.outcome === "running") return "";
  if (!run.problem && !run.stop_reason) return "Its process ended before the run did.";
  return run.problem || run.error || (Object.hasOwn(STOPS, run.stop_reason) ? STOPS[run.stop_reason] : run.stop_reason);
}
