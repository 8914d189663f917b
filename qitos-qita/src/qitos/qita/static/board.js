// The list of runs. Its filters live in the address, so a view can be linked to.

import { address, api, poll, runAddress } from "./data.js";
import { fill, h, onKeys, pager, setPlace } from "./dom.js";
import { compact, count, duration, isPresent, moment, money, outcomeBadge, plural, whyItEnded } from "./format.js";

const NUMBER_COLUMNS = [
  ["steps", "Steps", count],
  ["tokens", "Tokens", compact],
  ["cost", "Cost", money],
  ["seconds", "Time", duration],
  ["started_at", "Started", moment],
];

export function boardPage(view, data) {
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const [experiments, filters, results, tray] = [h("div"), h(".filters"), h("div"), h(".tray")];
  const search = h("input", { type: "search", placeholder: "Search tasks, answers, errors and run ids", "aria-label": "Search", value: query.search, oninput: () => change({ search: search.value }) });
  let [picked, latest] = [[], 0];

  async function update() {
    const ticket = ++latest;
    const fresh = await api("runs", query);
    if (ticket === latest && JSON.stringify(fresh) !== JSON.stringify(data)) show((data = fresh));
  }

  async function change(changes) {
    Object.assign(query, { page: null }, changes);
    history.replaceState(null, "", address("/", query));
    await update();
    show();
  }

  function pick(id, isPicked) {
    picked = isPicked ? [...picked, id].slice(-2) : picked.filter((other) => other !== id);
    for (const box of results.querySelectorAll("input")) box.checked = picked.includes(box.value);
    fill(tray, picked.length === 1 && h("span", "Pick one more run to compare."),
      picked.length === 2 && [h("span", "2 runs picked"), h("a.button.primary", { href: address("/diff", { a: picked[0], b: picked[1] }) }, "Compare")]);
  }

  function heading(key, label, isNumber) {
    const sort = query.sort || "-started_at";
    const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
    const descends = order ? order === "ascending" : isNumber;
    return h(`th.${isNumber ? "right" : ""}`, { "aria-sort": order }, h("button", { onclick: () => change({ sort: descends ? `-${key}` : key }) }, label));
  }

  function table() {
    const columns = NUMBER_COLUMNS.filter(([key]) => data.runs.some((run) => isPresent(run[key])));
    const row = (run) => h("tr",
      h("td", h("input", { type: "checkbox", value: run.id, checked: picked.includes(run.id), "aria-label": `Pick ${run.run_id}`, onchange: (event) => pick(run.id, event.target.checked) })),
      h("td", outcomeBadge(run.outcome), run.outcome === "stopped" && h(".sub", run.stop_reason)),
      taskCell(run),
      h("td", h(".clipped", run.model), h(".sub.clipped", run.agent)),
      columns.map(([key, , format]) => h("td.right", format(run[key]))));
    return h("table.runs",
      h("thead", h("tr", h("th", { "aria-label": "Pick" }), heading("outcome", "Outcome"), heading("task", "Task"), heading("model", "Model"), columns.map(([key, label]) => heading(key, label, true)))),
      h("tbody", data.runs.map(row)));
  }

  function show() {
    const chip = (outcome, label, n) => h("button.chip", { "aria-pressed": String((query.outcome ?? "") === outcome), onclick: () => change({ outcome }) },
      outcome && h(`span.dot.${outcome}`), label, h("span.muted", count(n)));
    const option = (model) => h("option", { value: model, selected: model === query.model }, model || "All models");
    fill(filters,
      chip("", "All", Object.values(data.outcomes).reduce((a, b) => a + b, 0)),
      Object.entries(data.outcomes).map(([outcome, n]) => chip(outcome, outcome, n)),
      data.models.length > 1 && h("select", { "aria-label": "Model", onchange: (event) => change({ model: event.target.value }) }, ["", ...data.models].map(option)));
    fill(experiments, data.experiments.length > 0 && h(".experiments", h("h2", "Experiments"),
      data.experiments.map((id) => h("a.button", { href: address("/experiment", { id }) }, id === "." ? data.logdir : id))));
    fill(results,
      data.progress && h("p.indexing", h("progress", { value: data.progress[0], max: data.progress[1] || 1 }), `Indexing: ${count(data.progress[0])} of ${plural(data.progress[1], "run")}`),
      data.runs.length > 0 && table(),
      data.runs.length === 0 && !data.progress && h("p.empty", data.indexed ? "No run matches." : `There are no runs in ${data.logdir} yet. They will appear here as they start.`),
      pager(data, (page) => change({ page })));
  }

  setPlace(data.logdir, h("span", data.logdir));
  fill(view, h(".wide", experiments, h(".toolbar", search, filters), results, tray));
  show();
  onKeys({ "/": () => search.focus() });
  poll(update);
}

function taskCell(run) {
  const ending = run.outcome === "stopped" ? "" : whyItEnded(run) || run.final_result;
  const parent = run.parent && [run.relation === "turn" ? "next turn of " : `${run.relation} of `,
    run.parent_id ? h("a", { href: runAddress(run.parent_id) }, run.parent) : run.parent];
  return h("td.task",
    h("a.clipped", { href: runAddress(run.id), title: run.task }, run.task || run.run_id),
    h(".sub", h("span.id", run.id === "." ? run.run_id : run.id), parent && h("span", parent), ending && h(`span.${run.outcome === "completed" ? "" : "problem"}`, ending)));
}
