// An experiment's trials, as a grid of tasks by arms or as a list.

import { address, runAddress } from "./data.js";
import { h } from "./dom.js";
import { stopMark } from "./figures.js";
import { VERDICTS, count, duration, firstLine, isPresent, verdictBadge } from "./format.js";
import { sortHeading } from "./view.js";

export const FAILURE_LINKS = "a.failure";

/** The trial's page is told the filters, so that its next failure is the next one here. */
function trialAddress(run, { id, page, ...among }) {
  return runAddress(run, undefined, { among: String(new URLSearchParams(among)) });
}

/** An arm's name is never cut short, since arms may differ only at the end. It breaks where its settings meet. */
const breakable = (name) => name.split(/(?<=[,=/.])(?!\d)/).map((part) => [part, h("wbr")]);

export function taskGrid({ arms, tasks, baseline }, query) {
  const trialMark = ({ verdict, run, epoch, stop, score, shared, is_chosen: isChosen }) => {
    const { word, tone, sign } = VERDICTS[verdict];
    const classes = [tone, !isChosen && "unchosen", isChosen && verdict !== "right" && "failure", shared && "shared"].filter(Boolean).join(".");
    const title = [`Epoch ${epoch}`, word, score && `score ${score}`, stop, shared].filter(Boolean).join(", ");
    return h(`${run ? "a" : "span"}.trial.${classes}`, { href: run && trialAddress(run, query), title, "aria-label": title }, sign, score && h("small", score));
  };
  const flipMark = ({ gain, a, b }) => {
    const href = a && b && address("/diff", { a, b });
    const title = `${gain ? "better" : "worse"} than ${baseline}${href ? ": diff" : ""}`;
    return h(`${href ? "a" : "span"}.flip.${gain ? "good" : "bad"}`, { href, title, "aria-label": title }, gain ? "▲" : "▼");
  };
  const cell = ({ trials, flip }, n) => h("td", h(".trials", trials.map(trialMark), flip && flipMark(flip),
    trials.length === 0 && arms[n].stopped_early && h("span.muted", { title: "Not run: the arm was stopped early" }, "–")));
  const heading = (arm) => h(`th.${arm.name === baseline ? "baseline" : ""}`, breakable(arm.name), stopMark(arm));
  return h(`.${arms.length > 12 ? "scrolls" : "fits"}`, h(`table.grid.${arms.length > 4 ? "many" : ""}`,
    h("thead", h("tr", h("th", "Task"), arms.map(heading))),
    h("tbody", tasks.map((task) => h("tr", { "data-key": task.id }, h("td", { title: task.id }, task.id), task.cells.map(cell))))));
}

export function trialList(data, query, change) {
  const { trials } = data;
  const heading = (key, label, isNumber) => sortHeading(key, label, isNumber, query.sort || "task", change);
  const costs = ({ costs: { agent, ...others } }) => [agent, Object.entries(others).map(([payer, cost]) => h(".sub", `${payer} ${cost}`))];
  const numbers = [
    ["score", "Score", (trial) => trial.score],
    ...data.score_names.map((name) => [`score.${name}`, name, (trial) => Object.hasOwn(trial.scores, name) && trial.scores[name]]),
    ["steps", "Steps", (trial) => count(trial.steps)],
    ["tokens", "Tokens", (trial) => count(trial.tokens)],
    trials.some((trial) => Object.keys(trial.costs).length > 0) && ["cost", "Cost", costs],
    ["seconds", "Time", (trial) => duration(trial.seconds)],
  ].filter(Boolean);
  const about = (trial) => [`epoch ${trial.epoch}`, ...data.fields.map(([name], n) => `${name} ${trial.fields[n]}`)].join(" · ");
  const row = (trial) => h("tr", { "data-key": JSON.stringify([trial.arm, trial.task, trial.epoch]) },
    h("td", verdictBadge(trial.verdict), h(".sub", trial.stop)),
    h("td", h(`${trial.run ? "a" : "span"}.clipped.${trial.verdict === "right" ? "" : "failure"}`, { href: trial.run && trialAddress(trial.run, query) }, trial.task), h(".sub.clipped", { title: about(trial) }, about(trial))),
    h("td", h(".arm", breakable(trial.arm)), h(".sub", trial.shared)),
    h("td.task", h(".clipped", isPresent(trial.answer) && firstLine(trial.answer)), h(".sub", { title: trial.reason }, firstLine(trial.reason))),
    numbers.map(([, , cell]) => h("td.right", cell(trial))));
  return h(".scrolls", h("table.runs.listing",
    h("thead", h("tr", heading("verdict", "Verdict"), heading("task", "Task"), heading("arm", "Arm"), h("th", "Answer and reason"), numbers.map(([key, label]) => heading(key, label, true)))),
    h("tbody", trials.map(row))));
}
