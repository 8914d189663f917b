// A step with its number, its link and its panels.

import { fill, h } from "./dom.js";
import { PANELS } from "./inspector.js";
import { stepBody, stepFacts, stepTone } from "./step.js";

export function stepCard(step, run, source) {
  const panel = h(".panel");
  const buttons = Object.entries(PANELS).filter(([, kind]) => kind.applies(step, run)).map(([name, kind]) =>
    h("button.quiet", { "data-panel": name, "aria-pressed": "false", title: `Key: ${kind.key}`, onclick: (event) => toggle(event.target, kind) }, kind.label));

  async function toggle(button, kind) {
    const opens = button.ariaPressed === "false";
    for (const other of buttons) other.ariaPressed = String(opens && other === button);
    const content = opens && (await kind.render(step, run, source));
    if (button.ariaPressed === String(opens)) fill(panel, content).scrollIntoView({ block: "nearest" });
  }

  const isInherited = step.step < run.first_step;
  return h(`article.step.${stepTone(step)}`, { "data-step": step.step, "data-finished": step.finished },
    h("a.number", { href: `#step-${step.step}`, title: "Link to this step" }, step.step),
    h(".content",
      stepBody(step, source, run.outcome === "running"),
      h(".meta", h("span", isInherited && "from the parent run · ", stepFacts(step)), h(".actions", buttons)),
      panel));
}

export function panelKeys(currentCard) {
  const open = (name) => () => currentCard()?.querySelector(`[data-panel=${name}]`)?.click();
  return Object.fromEntries(Object.entries(PANELS).map(([name, kind]) => [kind.key, open(name)]));
}

export function linkedStep() {
  const match = /^#step-(\d+)$/.exec(location.hash);
  return match && Number(match[1]);
}
