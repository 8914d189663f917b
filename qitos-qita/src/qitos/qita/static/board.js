// The list of runs.

import { address, currentQuery, runAddress, setQuery } from "./data.js";
import { fill, h, onKeys, pager, setPlace, stepThrough } from "./dom.js";
import { VERDICTS, compact, count, duration, isPresent, moment, money, plural, runBadge, stateBadge, whyItEnded } from "./format.js";
import { refill } from "./redraw.js";
import { addressedView, chip, choice, sortHeading } from "./view.js";

const NUMBER_COLUMNS = [
  ["steps", "Steps", count],
  ["tokens", "Tokens", compact],
  ["cost", "Cost", money],
  ["seconds", "Time", duration],
  ["started_at", "Started", moment],
];

export function boardPage(view, first) {
  const [experiments, filters, results, tray] = [h("div"), h(".filters"), h("div"), h(".tray")];
  const search = h("input", { type: "search", placeholder: "Filter by task, answer, error or run id", "aria-label": "Search", autocomplete: "off", oninput: () => change({ search: search.value }, { isTyping: true }) });
  const deeper = h("a.button", "Search transcripts");
  const { change, draw } = addressedView("runs", first, show);
  const picked = () => [currentQuery().a, currentQuery().b].filter(Boolean);

  function pick(id, isPicked) {
    const [a, b] = isPicked ? [...picked(), id].slice(-2) : picked().filter((other) => other !== id);
    setQuery({ a, b });
    draw();
  }

  function table(data, query) {
    const columns = NUMBER_COLUMNS.filter(([key]) => data.runs.some((run) => isPresent(run[key])));
    const heading = (key, label, isNumber) => sortHeading(key, label, isNumber, query.sort || "-started_at", change);
    const row = (run) => h("tr", { "data-key": run.id },
      h("td", h("input", { type: "checkbox", autocomplete: "off", checked: picked().includes(run.id), "aria-label": `Pick ${run.run_id}`, onchange: (event) => pick(run.id, event.target.checked) })),
      h("td", runBadge(run), (run.outcome === "stopped" || (run.verdict && run.outcome !== "completed")) && h(".sub", run.stop_reason)),
      taskCell(run),
      h("td", h(".clipped", run.model), h(".sub.clipped", run.agent)),
      columns.map(([key, , format]) => h("td.right", format(run[key]))));
    return h("table.runs",
      h("thead", h("tr", h("th", { "aria-label": "Pick" }), heading("outcome", "Outcome"), heading("task", "Task"), heading("model", "Model"), columns.map(([key, label]) => heading(key, label, true)))),
      h("tbody", data.runs.map(row)));
  }

  function show(data, query) {
    const only = (label, n, changes, dot) => chip(label, count(n), (query.outcome ?? "") === (changes.outcome ?? "") && (query.verdict ?? "") === (changes.verdict ?? ""),
      () => change({ outcome: null, verdict: null, ...changes }), dot);
    const verdicts = Object.entries(VERDICTS).filter(([verdict]) => data.verdicts[verdict]);
    const [a, b] = picked();
    if (document.activeElement !== search) search.value = query.search ?? "";
    deeper.href = address("/search", { q: query.search });
    refill(filters,
      only("All", Object.values(data.outcomes).reduce((sum, n) => sum + n, 0), {}),
      verdicts.map(([verdict, { word, tone }]) => only(word, data.verdicts[verdict], { verdict }, tone)),
      Object.entries(data.outcomes).map(([outcome, n]) => only(outcome, n, { outcome }, outcome === "completed" && verdicts.length > 0 ? "calm" : outcome)),
      data.models.length > 1 && choice("Model", [["", "All models"], ...data.models.map((model) => [model, model])], query.model, (model) => change({ model })));
    refill(experiments, data.experiments.length > 0 && h(".experiments", h("h2", "Experiments"), data.experiments.map((id) => experimentLink(id, data))));
    refill(results,
      data.progress && h("p.indexing", h("progress", { value: data.progress[0], max: data.progress[1] || 1 }), `Indexing: ${count(data.progress[0])} of ${plural(data.progress[1], "run")}`),
      data.runs.length > 0 && table(data, query),
      data.runs.length === 0 && !data.progress && h("p.empty", data.indexed
        ? ["No run matches. ", query.search && h("a", { href: deeper.href }, "Look inside the transcripts.")]
        : `There are no runs in ${data.logdir} yet. They will appear here as they start.`),
      pager(data, (page) => change({ page })));
    refill(tray, a && !b && h("span", "Pick one more run to compare."), b && [h("span", "2 runs picked"), h("a.button.primary", { href: address("/diff", { a, b }) }, "Compare")]);
  }

  setPlace(first.logdir, h("span", first.logdir));
  fill(view, h(".wide", experiments, h(".toolbar", search, deeper), h(".toolbar", filters), results, tray));
  draw();
  onKeys({ "/": () => search.focus(), j: () => stepThrough(".task > a", 1), k: () => stepThrough(".task > a", -1) });
}

function experimentLink(id, { logdir, experiment_progress: progress }) {
  const { state, done, total } = Object.hasOwn(progress, id) ? progress[id] : { state: "damaged" };
  return h(".listed", { "data-key": id }, h("a.button", { href: address("/experiment", { id }) }, id === "." ? logdir : id),
    state && state !== "finished" && [stateBadge(state), total > 0 && h("span.muted", `${count(done)} of ${count(total)}`)]);
}

function taskCell(run) {
  const ending = run.outcome === "stopped" ? "" : whyItEnded(run) || run.final_result;
  const parent = run.parent && [run.relation === "turn" ? "next turn of " : `${run.relation} of `,
    run.parent_id ? h("a", { href: runAddress(run.parent_id) }, run.parent) : run.parent];
  return h("td.task",
    h("a.clipped", { href: runAddress(run.id), title: run.task }, run.task || run.run_id),
    h(".sub", h("span.id", run.id === "." ? run.run_id : run.id), parent && h("span", parent), ending && h(`span.${run.outcome === "completed" ? "" : "problem"}`, ending)));
}
