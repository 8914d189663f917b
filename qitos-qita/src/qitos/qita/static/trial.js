// The verdict on a run that was a trial of an experiment, and the way to the other failures.

import { address, api, currentQuery, isExported, runAddress } from "./data.js";
import { h, toast } from "./dom.js";
import { VERDICTS, asText, isPresent } from "./format.js";
import { prose } from "./values.js";

/** `run.key` is what `/api/expected` gave. */
export function verdictView(run) {
  const { trial, verdict, key } = run;
  if (!verdict || verdict === "pending") return null;
  const scores = Object.entries(trial.scores ?? {}).map(([name, score]) => `${name} ${score}`);
  const reasons = Object.entries(trial.reasons ?? {});
  const rows = [
    ["Error", trial.error && prose(trial.error, 6)],
    ["Answer", run.final_result !== null ? prose(run.final_result, 4) : h("span.muted", "None was given.")],
    ["Expected", isPresent(key?.expected) ? prose(key.expected, 4) : key?.problem && h("span.muted", `Not known. ${key.problem}`)],
    ...reasons.map(([name, reason]) => [reasons.length > 1 ? `Reason of ${name}` : "Reason", prose(reason, 6)]),
    ["Reason", verdict === "wrong" && reasons.length === 0 && trial.scorer && h("span.muted", `The scorer ${asText(trial.scorer)} did not accept the answer, and said no more.`)],
    ["Scores", scores.join(" · ")],
  ].filter(([, value]) => value);
  return h(`section.judged.${VERDICTS[verdict].tone}`, { "aria-label": "Verdict" },
    h(".bar", h("b", VERDICTS[verdict].word), trial.score && h("span", `score ${trial.score}`),
      trial.arm && h("span.muted.clipped", `task ${trial.task} · arm ${trial.arm} · epoch ${trial.epoch}`),
      canVisitFailures(run) && h(".actions",
        h("button.small", { title: "Key: p", onclick: () => openFailure(run, "previous") }, "Previous failure"),
        h("button.small", { title: "Key: n", onclick: () => openFailure(run, "next") }, "Next failure"))),
    h("dl", rows.map(([name, value]) => [h("dt", { "data-key": name }, name), h("dd", { "data-key": name }, value)])));
}

export const canVisitFailures = (run) => !isExported && Boolean(run.trial?.arm && run.trial.id);

/** `among` is the query of the experiment's page that the reader came from. */
export async function openFailure(run, way) {
  if (!canVisitFailures(run)) return;
  const { among } = currentQuery();
  const id = (await api("failures", { id: run.id, among }))[way];
  if (id) location.assign(runAddress(id, undefined, { among }));
  else toast(`There is no ${way === "next" ? "later" : "earlier"} failure.`);
}

export function experimentCrumb({ trial }) {
  const among = Object.fromEntries(new URLSearchParams(currentQuery().among));
  return trial?.experiment && (trial.id && !isExported ? h("a", { href: address("/experiment", { id: trial.id, ...among }) }, trial.experiment) : h("span", trial.experiment));
}

export async function loadExpected(run) {
  if (!isExported && run.trial?.arm) run.key = await api("expected", { id: run.id });
}
