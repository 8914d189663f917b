// The run page. It holds a window of steps, which grows as the reader scrolls.

import { linkTo, linkedPanel, linkedStep, panelKeys, stepCard } from "./card.js";
import { address, currentQuery, isExported, runSource } from "./data.js";
import { fill, h, keyHints, onKeys, setPlace } from "./dom.js";
import { finder } from "./find.js";
import { follow } from "./follow.js";
import { charts, markCharts, runDetails, runHeading } from "./overview.js";
import { refill } from "./redraw.js";
import { canVisitFailures, experimentCrumb, loadExpected, openFailure } from "./trial.js";

const WINDOW = 30;
const UNDER_THE_BAR = 90;

export async function runPage(view, run) {
  const source = runSource(run.id);
  const [heading, list, chartBox, details] = [h("div"), h(".transcript"), h("div"), h("div")];
  const earlier = h("button.load", { hidden: true, onclick: () => inTurn(loadEarlier) }, "Show earlier steps");
  const later = h("button.load", { hidden: true, onclick: () => inTurn(loadLater) }, "Show later steps");
  const main = h(".main", heading, earlier, list, later);
  const find = finder(source, main, async (step) => {
    if (step !== null) return go(() => step).then(() => card(step));
    scrollTo(0, 0);
    return heading;
  });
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

  /** The last step on the page is loaded again, since it may have gone on or gained a note. */
  async function loadLater() {
    const to = Math.min(end + WINDOW, run.step_count);
    for (const step of await source.steps(Math.max(end - 1, 0), to)) {
      if (card(step.step)) await card(step.step).update(step);
      else list.append(stepCard(step, run, source));
    }
    end = to;
    showEdges();
  }

  function select(step) {
    card(current)?.classList.remove("current");
    current = step;
    card(step)?.classList.add("current");
    linkTo(step, card(step));
    markCharts(step);
  }

  /** The keys act on the current step, so it is never one that has been scrolled out of sight. */
  function cardInSight() {
    const isInSight = (own) => own && own.getBoundingClientRect().bottom > UNDER_THE_BAR && own.getBoundingClientRect().top < innerHeight;
    const seen = isInSight(card(current)) ? card(current) : [...list.children].find(isInSight);
    if (seen && seen !== card(current)) select(Number(seen.dataset.step));
    return seen ?? list.firstElementChild;
  }

  const go = (wanted) => inTurn(async () => {
    const step = Math.max(Math.min(wanted(), run.step_count - 1), 0);
    if (step === end) await loadLater();
    else if (step === first - 1) await loadEarlier();
    else if (step < first || step > end) await loadAround(step);
    select(step);
    card(step)?.scrollIntoView({ block: step === 0 ? "nearest" : "start" });
  });

  const move = (by) => () => go(() => {
    if (scrollY > 0) cardInSight();
    return current + by;
  });

  function showRun() {
    refill(heading, runHeading(run, !isExported && run.step_count > 1 && h("a.button", { href: address("/replay", { id: run.id }) }, "Replay")));
    refill(details, runDetails(run));
  }

  async function showCharts() {
    fill(chartBox, charts(await source.chart()));
    markCharts(current);
  }

  async function catchUp() {
    const isAtBottom = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 40;
    const isReading = list.querySelector(".panel:not(:empty), details[open]");
    if (later.hidden) await inTurn(loadLater);
    for (const own of list.children) own.draw(); // a verdict or a finding may have come
    showRun();
    if (isAtBottom && !isReading) scrollTo(0, document.body.scrollHeight);
    await Promise.all([showCharts(), currentQuery().find && find.look()]);
  }

  setPlace(run.run_id, experimentCrumb(run), h("span", run.run_id));
  const hints = keyHints(["j k", "step"], ["g G", "first, last"], ["r", "request"], ["s", "state"], ["f", "fork"], ["/", "find"], canVisitFailures(run) && ["n p", "failure"]);
  fill(view, h(".run", main, h("aside", find.element, chartBox, details, run.step_count > 0 && hints)));
  showRun();
  const [linked, panel] = [linkedStep(), linkedPanel()];
  if (linked !== null) history.scrollRestoration = "manual";
  // The heading grows with the expected answer, which must not move a step that was linked to.
  await Promise.all([loadExpected(run).then(showRun), inTurn(() => loadAround(Math.min(linked ?? 0, Math.max(run.step_count - 1, 0))))]);

  onKeys({
    j: move(1), k: move(-1), ArrowRight: move(1), ArrowLeft: move(-1), g: () => go(() => 0), G: () => go(() => Infinity),
    n: () => openFailure(run, "next"), p: () => openFailure(run, "previous"), "/": find.focus,
    ...panelKeys(cardInSight),
  });
  addEventListener("hashchange", () => {
    const step = linkedStep();
    if (step !== null) go(() => step);
  });
  addEventListener("scrollend", () => (scrollY > 0 || current >= 0) && inTurn(cardInSight));
  for (const name of ["click", "panel"]) {
    list.addEventListener(name, (event) => {
      const own = event.composedPath().find((node) => node.matches?.(".step"));
      if (own) select(Number(own.dataset.step));
    });
  }
  if (linked !== null) await go(() => linked);
  if (panel) await card(current)?.toggle(panel);
  if (currentQuery().find) await find.look().then(() => find.reveal(card(current) ?? heading));
  new IntersectionObserver((seen) => seen.at(-1).isIntersecting && inTurn(loadLater), { rootMargin: "400px" }).observe(later);
  follow(run, catchUp);
  await showCharts();
}
