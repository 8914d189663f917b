// An experiment: how far it is, each arm's figures, why trials failed, and the trials themselves.

import { address, runAddress } from "./data.js";
import { anchorOf, h, keyHints, onKeys, pager, section, setPlace, stepThrough, toast } from "./dom.js";
import { armTable, comparisonTable, plainTable } from "./figures.js";
import { VERDICTS, count, plural, stateBadge } from "./format.js";
import { refill } from "./redraw.js";
import { FAILURE_LINKS, taskGrid, trialList } from "./trials.js";
import { addressedView, chip, choice } from "./view.js";

const CAUSES_IN_SIGHT = 6;
const NOT_FILTERS = ["id", "baseline", "view", "sort", "page", "score"];
const TABLE_TITLES = { Score: "Scores", k: "Repeated trials", "Calls alone": "Shared replies" };

const titleOf = ({ header }) => TABLE_TITLES[header[1]] ?? header[1];

export function experimentPage(view, first) {
  const { change, draw } = addressedView("experiment", first, show);
  let failurePages;

  function show(data, query) {
    const hasTrials = data.done > 0;
    const [effort, ...tables] = data.tables;
    failurePages = data.failure_pages;
    refill(view, h(".wide.experiment",
      experimentHeading(data, change),
      hasTrials ? [
        section("Success rate, with 95% intervals", armTable(data), data.caveats.map((note) => h("p.muted.caveat", note))),
        section(`Difference from ${data.baseline}, paired by task`, data.comparisons.length > 0 && comparisonTable(data.comparisons)),
        section("Steps, tokens and cost", plainTable(effort)),
        section("Failures by cause", causeList(data, query, change)),
        section("Trials", filterBar(data, query, change),
          data.chosen === 0 ? h("p.empty", "No trial matches.") : data.tasks ? taskGrid(data, query) : trialList(data, query, change),
          pager(data, (page) => change({ page }).then(() => document.getElementById("trials").scrollIntoView()))),
        tables.map((table) => section(titleOf(table), plainTable(table))),
        section("Differences in score", data.comparison_tables.map(plainTable)),
      ] : h("p.empty", "No trial has ended yet.")));
  }

  async function visitFailure(by) {
    if (stepThrough(FAILURE_LINKS, by)) return;
    const page = failurePages[Number(by > 0)];
    if (!page) return toast(`There is no ${by > 0 ? "later" : "earlier"} failure.`);
    document.activeElement.blur();
    await change({ page });
    stepThrough(FAILURE_LINKS, by);
  }

  setPlace(first.name, h("span", first.name));
  draw();
  onKeys({ n: () => visitFailure(1), p: () => visitFailure(-1), "/": () => location.assign(address("/search", { in: first.id })) });
}

function experimentHeading(data, change) {
  const { state, done, total, unfinished } = data;
  const facts = [done < total ? `${count(done)} of ${plural(total, "trial")}` : plural(done, "trial"), data.benchmark && `benchmark ${data.benchmark}`, data.task_count > 0 && `${plural(data.task_count, "task")}${done < total ? " so far" : ""}`, plural(data.arms.length, "arm")];
  const baseline = data.arms.length > 1 && h("label", "Baseline ", choice("Baseline", data.arms.map(({ name }) => [name, name]), data.baseline, (name) => change({ baseline: name })));
  return h("header.heading",
    h("h1", data.name),
    h(".facts", state && stateBadge(state), done < total && h("progress", { value: done, max: total, "aria-label": "Progress" }),
      facts.filter(Boolean).map((fact) => h("span", fact)),
      h(".actions", h("a.button", { href: address("/search", { in: data.id }) }, "Search transcripts"), baseline)),
    done > 0 && h("nav.facts", { "aria-label": "Parts of this page" },
      [data.causes.length > 0 && "Failures by cause", "Trials", ...data.tables.slice(1).map(titleOf)].map((title) => title && h("a", { href: `#${anchorOf(title)}` }, title))),
    state === "interrupted" && h(".reason.interrupted", `Nothing is working on its last ${plural(total - done, "trial")}. The same qitos bench run command goes on from here.`),
    unfinished.length > 0 && h(".unfinished-trials", h("span.muted", state === "running" ? "Under way" : "Cut off"),
      unfinished.map((run) => h("a.member", { "data-key": run.id, href: runAddress(run.id) }, h(`span.dot.${run.outcome === "completed" ? "calm" : run.outcome}`), run.run_id, h("span.muted", plural(run.steps ?? 0, "step"))))));
}

function causeList({ causes, verdicts }, query, change) {
  const failures = (verdicts.wrong ?? 0) + (verdicts.error ?? 0);
  const cause = ([key, label, n]) => h("button.cause", {
    "data-key": key, "aria-pressed": String(query.cause === key),
    onclick: () => change(query.cause === key ? { cause: null } : { cause: key, verdict: null, view: "list" }),
  }, h("b", count(n)), h("progress", { value: n, max: failures, "aria-hidden": "true" }), h("span.clipped", label));
  const rest = causes.slice(CAUSES_IN_SIGHT);
  return [causes.slice(0, CAUSES_IN_SIGHT).map(cause), rest.length > 0 && h("details.told", h("summary", plural(rest.length, "rarer cause")), rest.map(cause))];
}

function filterBar(data, query, change) {
  const select = (key, label, options) => choice(label, options, query[key], (value) => change({ [key]: value }));
  const among = (key, label, values) => select(key, label, [["", `${label}: any`], ...values.map((value) => [value, `${label}: ${value}`])]);
  const typed = (key, label, more) => h("input.typed", { "data-key": key, "aria-label": label, placeholder: label, autocomplete: "off", value: query[key], onchange: (event) => change({ [key]: event.target.value }), ...more });
  const only = (label, n, verdict, dot) => chip(label, count(n), (query.verdict ?? "") === verdict, () => change({ verdict }), dot);
  const layout = (name, label) => h("button", { "aria-pressed": String((query.view || "grid") === name), onclick: () => change({ view: name === "grid" ? null : name }) }, label);
  const sorts = [["verdict"], ["score"], ...data.score_names.map((name) => [`score.${name}`, name]), ["arm"], ["stop", "stop reason"], ["steps"], ["tokens"], ["cost"], ["seconds", "time"], ...data.fields.map(([name]) => [`meta.${name}`, name])];
  const filters = Object.keys(query).filter((key) => !NOT_FILTERS.includes(key));
  const hasScores = data.is_graded || data.score_names.length > 0 || query.min || query.max;
  const isShared = data.tasks?.some((task) => task.cells.some((cell) => cell.trials.some((trial) => trial.shared)));
  return [
    h(".toolbar",
      h(".filters", only("All", data.done, ""),
        Object.entries(VERDICTS).map(([verdict, { word, tone }]) => data.verdicts[verdict] > 0 && only(word, data.verdicts[verdict], verdict, tone)),
        data.flipped_count > 0 && chip("Flipped", plural(data.flipped_count, "task"), "flipped" in query, () => change({ flipped: "flipped" in query ? null : 1 }))),
      h(".filters", keyHints(["n p", "next, previous failure"]), layout("grid", "Grid"), layout("list", "List"))),
    h(".toolbar", h(".filters",
      data.arms.length > 1 && among("arm", "Arm", data.arms.map(({ name }) => name)),
      among("stop", "Stop reason", Object.keys(data.stops)),
      data.fields.map(([name, values]) => (values ? among(`meta.${name}`, name, values) : typed(`meta.${name}`, name))),
      data.score_names.length > 0 && select("score", "Which score", [["", "Main score"], ...data.score_names.map((name) => [name, name])]),
      hasScores && [typed("min", "Score from", { type: "number", step: "any" }), typed("max", "Score up to", { type: "number", step: "any" })],
      select("sort", "Sort", [["", "Sort: task"], ...sorts.flatMap(([key, label = key]) => [[key, `Sort: ${label} ↑`], [`-${key}`, `Sort: ${label} ↓`]])]))),
    h(".toolbar.muted",
      h("span", { role: "status" }, filters.length > 0 && [`${count(data.chosen)} of ${plural(data.done, "trial")} `, query.cause && `with the cause “${query.cause}” `,
        h("button.more", { onclick: () => change(Object.fromEntries(filters.map((key) => [key, null]))), "data-filters": filters.join() }, "Clear filters")]),
      data.tasks && h(".key-to-marks", h("span", "✓ right"), h("span", "× wrong"), h("span", "! not scored"), data.arms.length > 1 && h("span", "▲▼ better or worse than the baseline, with a diff"), isShared && h("span.shared", "shared replies"))),
  ];
}
