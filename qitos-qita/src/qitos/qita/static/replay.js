// Playback: one step at a time, with a scrubber.

import { linkTo, linkedPanel, linkedStep, panelKeys, stepCard } from "./card.js";
import { currentQuery, runAddress, runSource, setQuery } from "./data.js";
import { fill, h, keyHints, onKeys, setPlace } from "./dom.js";
import { follow } from "./follow.js";
import { charts, markCharts, runDetails, runHeading } from "./overview.js";
import { refill } from "./redraw.js";
import { loadExpected } from "./trial.js";

const STEP_MILLISECONDS = 1200;
const TRAIL = 2;

export async function replayPage(view, run) {
  const source = runSource(run.id);
  const [heading, stage, chartBox, details, position] = [h("div"), h(".transcript.stage"), h("div"), h("div"), h("span.position")];
  const scrubber = h("input", { type: "range", autocomplete: "off", min: 0, value: 0, "aria-label": "Step", oninput: () => show(scrubber.valueAsNumber) });
  const play = h("button.primary", { onclick: toggle }, "Play");
  const speed = h("select", { "aria-label": "Speed", autocomplete: "off", onchange: () => setQuery({ speed: speed.value }) },
    [0.5, 1, 2, 4, 8].map((n) => h("option", { value: n, selected: n === Number(currentQuery().speed ?? 1) }, `${n}×`)));
  const last = () => Math.max(run.step_count - 1, 0);
  let [current, timer] = [0, null];

  async function show(wanted) {
    const step = (current = Math.max(Math.min(wanted, last()), 0));
    scrubber.max = last();
    scrubber.value = step;
    fill(position, `Step ${step} of ${last()}`);
    markCharts(step);
    const steps = await source.steps(Math.max(step - TRAIL, 0), step + 1);
    if (step !== current) return;
    // A card that stays on the stage keeps its open panel.
    fill(stage, steps.map((shown) => cardOf(shown.step) ?? stepCard(shown, run, source)));
    for (const card of stage.children) card.classList.toggle("current", card === stage.lastElementChild);
    linkTo(step, stage.lastElementChild);
    stage.lastElementChild?.scrollIntoView({ block: "nearest" });
    await updateCards(steps);
  }

  const cardOf = (step) => stage.querySelector(`[data-step="${step}"]`);
  const updateCards = (steps) => Promise.all(steps.map((step) => cardOf(step.step)?.update(step)));

  async function catchUp() {
    scrubber.max = last();
    fill(position, `Step ${current} of ${last()}`);
    showRun();
    await (stage.hasChildNodes() ? updateCards(await source.steps(current, current + 1)) : show(current));
    await showCharts();
  }

  async function showCharts() {
    fill(chartBox, charts(await source.chart()));
    markCharts(current);
  }

  function showRun() {
    refill(heading, runHeading(run, h("a.button", { href: runAddress(run.id) }, "Transcript")));
    refill(details, runDetails(run));
  }

  function pause() {
    clearTimeout(timer);
    timer = null;
    fill(play, "Play");
  }

  function schedule() {
    timer = setTimeout(() => {
      show(current + 1);
      if (current < last() || run.outcome === "running") schedule();
      else pause();
    }, STEP_MILLISECONDS / speed.value);
  }

  function toggle() {
    if (timer !== null) return pause();
    if (current === last() && run.outcome !== "running") show(0);
    fill(play, "Pause");
    schedule();
  }

  const [next, previous] = [() => show(current + 1), () => show(current - 1)];
  setPlace(`Replay of ${run.run_id}`, h("a", { href: runAddress(run.id) }, run.run_id), h("span", "Replay"));
  fill(view, h(".run",
    h(".main", heading, h(".player", play, scrubber, position, speed), stage),
    h("aside", chartBox, details, keyHints(["space", "play"], ["j k", "step"], ["r", "request"]))));
  showRun();
  onKeys({ " ": toggle, j: next, k: previous, ArrowRight: next, ArrowLeft: previous, ...panelKeys(() => stage.lastElementChild) });
  addEventListener("hashchange", () => show(linkedStep() ?? 0));
  stage.addEventListener("panel", () => linkTo(current, stage.lastElementChild));
  history.scrollRestoration = "manual";
  const panel = linkedPanel();
  await loadExpected(run).then(showRun);
  await show(linkedStep() ?? 0);
  if (panel) await stage.lastElementChild?.toggle(panel);
  follow(run, catchUp);
  await showCharts();
}
