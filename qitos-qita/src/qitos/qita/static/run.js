// The run page. It holds a window of steps, which grows as the reader scrolls.

import { linkedStep, panelKeys, stepCard } from "./card.js";
import { address, api, isExported, poll, runSource } from "./data.js";
import { fill, h, keyHints, onKeys, setPlace } from "./dom.js";
import { charts, markCharts, runDetails, runHeading } from "./overview.js";

const WINDOW = 30;

export async function runPage(view, run) {
  const source = runSource(run.id);
  const [heading, list, chartBox, details] = [h("div"), h(".transcript"), h("div"), h("div")];
  const earlier = h("button.load", { hidden: true, onclick: () => inTurn(loadEarlier) }, "Show earlier steps");
  const later = h("button.load", { hidden: true, onclick: () => inTurn(loadLater) }, "Show later steps");
  let [first, end, current] = [0, 0, -1];
  let pending = Promise.resolve();

  // Loads must not overlap, or a step could be added twice. A failure is reported by its caller.
  const inTurn = (task) => (pending = pending.then(task, task));
  const card = (step) => list.querySelector(`[data-step="${step}"]`);
  const cards = async (from, to) => (await source.steps(from, to)).map((step) => stepCard(step, run, source));

  function showEdges() {
    earlier.hidden = first === 0;
    later.hidden = end >= run.step_count;
    card(current)?.classList.add("current");
  }

  async function loadAround(step) {
    first = step < WINDOW ? 0 : step - 5;
    end = Math.min(first + WINDOW, run.step_count);
    fill(list, await cards(first, first + WINDOW));
    showEdges();
  }

  async function loadEarlier() {
    const from = Math.max(first - WINDOW, 0);
    list.prepend(...(await cards(from, first)));
    first = from;
    showEdges();
  }

  async function loadLater() {
    const unfinished = list.querySelector(":scope > .step:not([data-finished]):last-child");
    const from = unfinished ? Number(unfinished.dataset.step) : end;
    const to = Math.min(from + WINDOW, run.step_count);
    for (const fresh of await cards(from, to)) {
      const old = card(fresh.dataset.step);
      if (!old) list.append(fresh);
      else if (old.querySelector(".body").textContent !== fresh.querySelector(".body").textContent) old.replaceWith(fresh);
    }
    end = to;
    showEdges();
  }

  function select(step) {
    card(current)?.classList.remove("current");
    current = step;
    card(step)?.classList.add("current");
    history.replaceState(null, "", `#step-${step}`);
    markCharts(step);
  }

  const go = (wanted) => inTurn(async () => {
    const step = Math.max(Math.min(wanted(), run.step_count - 1), 0);
    if (step === end) await loadLater();
    else if (step === first - 1) await loadEarlier();
    else if (step < first || step > end) await loadAround(step);
    select(step);
    card(step)?.scrollIntoView({ block: step === 0 ? "nearest" : "start" });
  });

  function showRun() {
    fill(heading, runHeading(run, !isExported && run.step_count > 1 && h("a.button", { href: address("/replay", { id: run.id }) }, "Replay")));
    fill(details, runDetails(run));
  }

  async function showCharts() {
    fill(chartBox, charts(await source.chart()));
    markCharts(current);
  }

  async function follow() {
    const isAtBottom = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 40;
    const [hadAll, before] = [end >= run.step_count, JSON.stringify(run)];
    Object.assign(run, await api("run", { id: run.id }));
    if (hadAll) await inTurn(loadLater);
    if (JSON.stringify(run) !== before) {
      showRun();
      await showCharts();
    }
    if (isAtBottom) scrollTo(0, document.body.scrollHeight);
    return run.outcome === "running";
  }

  setPlace(run.run_id, h("span", run.run_id));
  const hints = keyHints(["j k", "step"], ["g G", "first, last"], ["r", "request"], ["s", "state"], ["f", "fork"]);
  fill(view, h(".run", h(".main", heading, earlier, list, later), h("aside", chartBox, details, run.step_count > 0 && hints)));
  showRun();
  await inTurn(() => loadAround(Math.min(linkedStep() ?? 0, Math.max(run.step_count - 1, 0))));
  if (linkedStep() !== null) await go(linkedStep);

  const [next, previous] = [() => go(() => current + 1), () => go(() => current - 1)];
  onKeys({
    j: next, k: previous, ArrowRight: next, ArrowLeft: previous, g: () => go(() => 0), G: () => go(() => Infinity),
    ...panelKeys(() => card(current) ?? list.firstElementChild),
  });
  addEventListener("hashchange", () => {
    const step = linkedStep();
    if (step !== null) go(() => step);
  });
  list.addEventListener("click", (event) => {
    const clicked = event.target.closest(".step");
    if (clicked) select(Number(clicked.dataset.step));
  });
  new IntersectionObserver((seen) => seen.at(-1).isIntersecting && inTurn(loadLater), { rootMargin: "400px" }).observe(later);
  if (run.outcome === "running" && !isExported) poll(follow);
  await showCharts();
}
