// An experiment's figures. Their text comes from the server, as the command line prints it.

import { h, svg } from "./dom.js";
import { isPresent } from "./format.js";

const TOLD_IN_FULL = 2;
const NAMES = ["Arm", "A", "B", "Score", "Stop reasons"];

const place = (value, ticks) => `${(100 * (value - ticks[0])) / (ticks.at(-1) - ticks[0])}%`;
const cellOf = (tag, title, text) => h(`${tag}.${NAMES.includes(title) ? "name" : "right"}`, text);

function intervalPlot(value, interval, ticks, tone) {
  const x = (n) => place(n, ticks);
  return svg(`svg.interval.${tone}`, { role: "img", "aria-label": "Interval" },
    ticks.map((tick) => svg(`line.${tick === 0 && ticks[0] < 0 ? "zero" : "tick"}`, { x1: x(tick), x2: x(tick), y1: 0, y2: "100%" })),
    interval && svg("line.range", { x1: x(interval[0]), x2: x(interval[1]), y1: "50%", y2: "50%" }),
    isPresent(value) && svg("circle", { cx: x(value), cy: "50%", r: 4.5 }));
}

function axis(ticks, format) {
  return h("th.plot", svg("svg.axis", ticks.map((tick) => svg("text", { x: place(tick, ticks), y: 12 }, format(tick)))));
}

export function plainTable({ header, rows }) {
  return h(".scrolls", { tabindex: 0 }, h("table.plain",
    h("thead", h("tr", header.map((title) => cellOf("th", title, title)))),
    h("tbody", rows.map((row) => h("tr", row.map((text, n) => cellOf("td", header[n], text)))))));
}

export const stopMark = (arm) => arm.stopped_early && h("span.tag", { title: arm.stopped_early }, "stopped early");

export function armTable({ arms, success: { header, rows } }) {
  const ticks = [0, 0.25, 0.5, 0.75, 1];
  const cells = (tag, row) => row.slice(1).map((text, n) => h(`${tag}.right.${header[n + 1].includes("interval") ? "bounds" : ""}`, tag === "td" && ["Success", "Mean score"].includes(header[n + 1]) ? h("b", text) : text));
  return h("table.figures",
    h("thead", h("tr", h("th.name", "Arm"), axis(ticks, (n) => `${100 * n}%`), cells("th", header))),
    h("tbody", arms.map((arm, n) => h("tr", { "data-key": arm.name },
      h("td.name", h("b", arm.name), stopMark(arm)),
      h("td.plot", intervalPlot(arm.success_rate, arm.ci95, ticks, "")),
      cells("td", rows[n])))));
}

export function comparisonTable(comparisons) {
  const widest = Math.max(...comparisons.flatMap((c) => [c.difference, ...c.ci95].map(Math.abs)));
  const reach = [0.1, 0.2, 0.4, 0.6, 0.8].find((n) => n >= widest) ?? 1;
  const ticks = [-reach, -reach / 2, 0, reach / 2, reach];
  const setting = ([key, a, b]) => h(".fields", h("span.field", h("span.key", key), `${a} to ${b}`));
  const told = comparisons.map((c) => h(".verdict", { "data-key": c.b }, h("div", c.verdict, " ", h("span.muted", c.notes.join(" "))), c.settings.map(setting)));
  return [
    h("table.figures",
      h("thead", h("tr", h("th.name", "Arm"), axis(ticks, (n) => `${n > 0 ? "+" : ""}${Math.round(100 * n)}`),
        h("th.right", "Points"), h("th.right.bounds", "95% interval"), h("th.right", comparisons.length > 1 ? "Corrected p" : "p"), h("th.right.bounds", "Tasks up, down"))),
      h("tbody", comparisons.map((c) => h("tr", { "data-key": c.b },
        h("td.name", h("b", c.b)),
        h("td.plot", intervalPlot(c.difference, c.ci95, ticks, !c.significant ? "unsure" : c.difference > 0 ? "good" : "bad")),
        h("td.right", h("b", c.points)), h("td.right.bounds", c.interval), h("td.right", c.p), h("td.right", `${c.gained}, ${c.lost}`))))),
    h("details.told", { open: comparisons.length <= TOLD_IN_FULL }, h("summary", "In words, with what differs in each config"), told),
  ];
}
