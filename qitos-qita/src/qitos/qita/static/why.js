// The result of `qitos why`: the chance of success from each step on, and the forks that won.

import { address, isExported, runAddress } from "./data.js";
import { h, svg } from "./dom.js";
import { count, isPresent, money, percent, plural } from "./format.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [880, 150, 44, 16, 20, 22];
const LABELLED_STEPS = 25;
const FORKS_IN_SIGHT = 3;

export function whyView({ why, id }) {
  if (!why) return null;
  if (why.problem) return h(".reason.damaged", why.problem);
  const forks = why.won.map((fork) => forkView(fork, id));
  return h("section.why", { "aria-label": "Why it failed" },
    h(".bar", h("b", "Why it failed"), h("span.muted", [plural(why.rollouts, "fork"), money(why.cost)].filter(Boolean).join(" · "))),
    h("p", why.summary),
    why.notes.map((note) => h("p.muted", note)),
    why.estimates.length > 0 && chanceChart(why),
    h(".forks",
      isPresent(why.step) && h(".fork", h("a.lost", { href: `#step-${why.step}` }, `Lost at step ${why.step}`), h("code.clipped", why.lost)),
      forks.slice(0, FORKS_IN_SIGHT)),
    forks.length > FORKS_IN_SIGHT && h("details", { "data-key": "forks" }, h("summary", `More of the ${count(why.won_count)} forks that won`), forks.slice(FORKS_IN_SIGHT)),
    why.estimates.length > 0 && h("details", { "data-key": "estimates" }, h("summary", "The estimates as a table"), estimateTable(why.estimates)));
}

function forkView({ id, step, did }, parent) {
  const isLinked = id && !isExported;
  return h(".fork", h(isLinked ? "a.won" : "span.won", { href: isLinked && runAddress(id, step) }, `Won from step ${step}`), h("code.clipped", did),
    isLinked && h("a", { href: address("/diff", { a: parent, b: id }) }, "compare"));
}

/** A fork at a step takes that step anew, so a step's harm is the fall from it to the next. */
function chanceChart({ estimates, step: decisive, between, steps }) {
  const last = Math.max(steps ?? 0, ...estimates.map(({ step }) => step), 1);
  const x = (step) => LEFT + 10 + ((WIDTH - LEFT - RIGHT - 20) * step) / last;
  const y = (chance) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - chance);
  const every = Math.ceil(last / LABELLED_STEPS);
  const points = estimates.toSorted((a, b) => a.step - b.step);
  const [from, to, label] = isPresent(decisive) ? [decisive, decisive + 1, `decisive step ${decisive}`] : [...between, "undecided"];
  return svg("svg.chances", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The chance of success of a fork at each step" },
    isPresent(to) && svg(`g.${isPresent(decisive) ? "bad" : "warn"}.band`,
      svg("rect", { x: x(from), width: Math.max(x(to) - x(from), 2), y: TOP, height: y(0) - TOP }),
      svg("text", { x: Math.min(Math.max((x(from) + x(to)) / 2, 100), WIDTH - 60), y: 12 }, label)),
    [0, 0.5, 1].map((chance) => [svg("line.tick", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(chance), y2: y(chance) }), svg("text", { x: 18, y: y(chance) + 4 }, `${100 * chance}%`)]),
    Array.from({ length: Math.floor(last / every) + 1 }, (_, n) => svg("text", { x: x(n * every), y: HEIGHT - 4 }, n ? n * every : "step 0")),
    svg("polyline", { points: points.map(({ step, estimate }) => `${x(step)},${y(estimate)}`).join(" ") }),
    points.map(({ step, estimate, interval, successes, rollouts }) => svg("g.estimate",
      svg("title", `Step ${step}: ${successes} of ${plural(rollouts, "fork")} won`),
      svg("line", { x1: x(step), x2: x(step), y1: y(interval[0]), y2: y(interval[1]) }),
      svg("circle", { cx: x(step), cy: y(estimate), r: 4 }))));
}

function estimateTable(estimates) {
  return h("table.plain",
    h("thead", h("tr", h("th", "Forked at"), ["Won", "Chance", "95% interval"].map((title) => h("th.right", title)))),
    h("tbody", estimates.map(({ step, successes, rollouts, estimate, interval }) => h("tr",
      h("td", h("a", { href: `#step-${step}` }, `step ${step}`)),
      [`${successes} of ${rollouts}`, percent(estimate), interval.map(percent).join(" to ")].map((text) => h("td.right", text))))));
}
