// The search of all the transcripts below a folder.

import { address, currentQuery, runAddress } from "./data.js";
import { fill, h, onKeys, pager, setPlace, stepThrough } from "./dom.js";
import { plural, runBadge } from "./format.js";
import { addressedView } from "./view.js";

export function hitView({ step, where, before, match, after }) {
  return [h("span.place", step === null ? where : `step ${step} ${where}`), h("span.snippet", before, h("mark", match), after)];
}

export function searchPage(view, first) {
  const input = h("input", { type: "search", "aria-label": "Search transcripts", autocomplete: "off", placeholder: "A phrase in any task, thought, tool call, result or answer", onkeydown: (event) => event.key === "Enter" && submit() });
  const results = h("div");
  const { change, draw } = addressedView("search", first, show, { isLive: false });
  const submit = () => change({ q: input.value });

  function show(data) {
    const open = (run, step) => runAddress(run.id, step ?? undefined, { find: data.q });
    input.value = data.q;
    fill(results,
      data.q.trim() && h("p.muted.found", { role: "status" }, data.total ? `${plural(data.total, "run")} in ${data.place} ${data.total === 1 ? "has" : "have"} it.` : `No run in ${data.place} has it.`),
      data.unread_count > 0 && h("details.found", h("summary", `${plural(data.unread_count, "damaged run")} could not be searched.`),
        data.unread.map(({ id, problem }) => h("p.muted", `${id}: ${problem}`))),
      data.runs.map((run) => h(".match",
        h(".who", runBadge(run), h("a.clipped", { href: open(run) }, run.task || run.id), h("span.sub", run.id)),
        run.hits.map((hit) => h("a.hit", { href: open(run, hit.step) }, hitView(hit))),
        run.has_more && h("a.hit", { href: open(run) }, h("span.place"), "More in this run"))),
      pager(data, (page) => change({ page }).then(() => scrollTo(0, 0))));
  }

  const { in: folder } = currentQuery();
  setPlace(`Search in ${first.place}`, h(folder ? "a" : "span", { href: folder && address("/experiment", { id: folder }) }, first.place), h("span", "Search"));
  fill(view, h(".wide", h(".toolbar", input, h("button.primary", { onclick: submit }, "Search")), results));
  draw();
  if (!first.q) input.focus();
  onKeys({ "/": () => input.select(), j: () => stepThrough("a.hit", 1), k: () => stepThrough("a.hit", -1) });
}
