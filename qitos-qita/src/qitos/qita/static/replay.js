// Playback: one step at a time, with a scrubber.

import { linkedStep, panelKeys, stepCard } from "./card.js";
import { api, poll, runAddress, runSource } from "./data.js";
import { fill, h, keyHints, onKeys, setPlace } from "./dom.js";
import { charts, markCharts, runDetails, runHeading } from "./overview.js";

const STEP_MILLISECONDS = 1200;
const TRAIL = 2;

export async function replayPage(view, run) {
  const source = runSource(run.id);
  const [heading, stage, chartBox, position] = [h("div"), h(".transcript.stage"), h("div"), h("span.position")];
  const scrubber = h("input", { type: "range", min: 0, value: 0, "aria-label": "Step", oninput: () => show(scrubber.valueAsNumber) });
  const play = h("button.primary", { onclick: toggle }, "Play");
  const speed = h("select", { "aria-label": "Speed" }, [0.5, 1, 2, 4, 8].map((n) => h("option", { value: n, selected: n === 1 }, `${n}×`)));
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
    history.replaceState(null, "", `#step-${step}`);
    fill(stage, steps.map((shown) => stepCard(shown, run, source)));
    stage.lastElementChild?.classList.add("current");
    stage.lastElementChild?.scrollIntoView({ block: "nearest" });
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

  const showHeading = () => fill(heading, runHeading(run, h("a.button", { href: runAddress(run.id) }, "Transcript")));
  const [next, previous] = [() => show(current + 1), () => show(current - 1)];
  setPlace(`Replay of ${run.run_id}`, h("a", { href: runAddress(run.id) }, run.run_id), h("span", "Replay"));
  fill(view, h(".run",
    h(".main", heading, h(".player", play, scrubber, position, speed), stage),
    h("aside", chartBox, runDetails(run), keyHints(["space", "play"], ["j k", "step"], ["r", "request"]))));
  showHeading();
  onKeys({ " ": toggle, j: next, k: previous, ArrowRight: next, ArrowLeft: previous, ...panelKeys(() => stage.lastElementChild) });
  addEventListener("hashchange", () => show(linkedStep() ?? 0));
  if (run.outcome === "running") {
    poll(async () => {
      Object.assign(run, await api("run", { id: run.id }));
      scrubber.max = last();
      showHeading();
      return run.outcome === "running";
    });
  }
  await show(linkedStep() ?? 0);
  fill(chartBox, charts(await source.chart()));
  markCharts(current);
}
