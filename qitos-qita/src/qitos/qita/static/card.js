// A step with its number, its link and its panels.

import { currentQuery, setQuery } from "./data.js";
import { fill, h } from "./dom.js";
import { PANELS } from "./inspector.js";
import { refill } from "./redraw.js";
import { stepBody, stepFacts, stepTone } from "./step.js";

/** The card has `draw()` and `update(step)`, which leave an open panel open, and `toggle(name)`. */
export function stepCard(step, run, source) {
  const card = h("article.step", { "data-step": step.step });
  const [shown, panel] = [h("div"), h(".panel")];
  let [open, tone] = [null, ""];

  function draw() {
    const button = ([name, kind]) => h("button.quiet", { "data-key": name, "aria-pressed": String(open === name), title: `Key: ${kind.key}`, onclick: () => toggle(name) }, kind.label);
    if (tone) card.classList.remove(tone);
    if ((tone = stepTone(step, run))) card.classList.add(tone);
    card.toggleAttribute("data-finished", step.finished);
    refill(shown,
      stepBody(step, source, run),
      h(".meta", h("span", step.step < run.first_step && "from the parent run · ", stepFacts(step)),
        h(".actions", Object.entries(PANELS).filter(([, kind]) => kind.applies(step, run)).map(button))));
  }

  async function drawPanel() {
    const name = open;
    const content = name && (await PANELS[name].render(step, run, source));
    if (name === open) refill(panel, name && h("div", { "data-key": name }, content));
  }

  async function toggle(name) {
    if (!Object.hasOwn(PANELS, name) || !PANELS[name].applies(step, run)) return;
    card.open = open = open === name ? null : name;
    draw();
    card.dispatchEvent(new Event("panel", { bubbles: true }));
    await drawPanel();
    // The step's own top stays in sight, so that the keys still mean this step.
    const [top, bottom] = [card.getBoundingClientRect().top, panel.getBoundingClientRect().bottom];
    if (open && bottom > innerHeight) scrollBy(0, Math.max(Math.min(bottom - innerHeight + 24, top - 110), panel.getBoundingClientRect().top - innerHeight / 2, 0));
  }

  async function update(fresh) {
    const hasChanged = JSON.stringify(fresh) !== JSON.stringify(step);
    step = fresh;
    draw();
    if (open && hasChanged) await drawPanel();
  }

  draw();
  fill(card, h("a.number", { href: `#step-${step.step}`, title: "Link to this step" }, step.step), h(".content", shown, panel));
  return Object.assign(card, { draw, update, toggle, open });
}

export function panelKeys(currentCard) {
  return Object.fromEntries(Object.entries(PANELS).map(([name, kind]) => [kind.key, () => currentCard()?.toggle(name)]));
}

/** The address names the current step, and its panel if one is open. */
export function linkTo(step, card) {
  setQuery({ panel: card?.open }, `#step-${step}`);
}

export function linkedStep() {
  const match = /^#step-(\d+)$/.exec(location.hash);
  return match && Number(match[1]);
}

export const linkedPanel = () => currentQuery().panel;
