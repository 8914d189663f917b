// An experiment: each arm's rate with its interval, the paired differences, and the task grid.

import { address, runAddress } from "./data.js";
import { fill, h, pager, section, setPlace, svg } from "./dom.js";
import { compact, count, isPresent, money, percent, plural } from "./format.js";

const points = (n) => `${n < 0 ? "−" : "+"}${Math.abs(100 * n).toFixed(1)}`;

export function experimentPage(view, data) {
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const open = (changes) => location.assign(address("/experiment", { ...query, page: null, ...changes }));
  const trials = data.arms.reduce((sum, arm) => sum + arm.trials, 0);
  const facts = [data.benchmark, plural(data.task_count, "task"), plural(data.arms.length, "arm"), plural(trials, "trial")];
  const baseline = data.arms.length > 1 && h("label", "Baseline ", h("select", { onchange: (event) => open({ baseline: event.target.value }) },
    data.arms.map(({ name }) => h("option", { value: name, selected: name === data.baseline }, name))));
  const chip = (label, n, flipped) => h("button.chip", { "aria-pressed": String(Boolean(query.flipped) === flipped), onclick: () => open({ flipped: flipped && 1 }) }, label, h("span.muted", count(n)));
  setPlace(data.name, h("span", data.name));
  fill(view, h(".wide.experiment",
    h("header.heading", h("h1", data.name), h(".facts", facts.filter(Boolean).map((fact) => h("span", fact)), h(".actions", baseline))),
    section("Success rate, with 95% intervals", data.arms.length > 0 && armTable(data.arms)),
    section(`Difference from ${data.baseline}, paired by task`, data.comparisons.length > 0 && comparisonTable(data.comparisons)),
    section("Tasks", data.task_count > 0 && [
      h(".toolbar", h(".filters", chip("All", data.task_count, false), data.flipped_count > 0 && chip("Flipped", data.flipped_count, true)),
        h(".legend", h("span.right-answer", "right"), h("span.wrong-answer", "wrong"), h("span.not-scored", "not scored"))),
      taskGrid(data),
      pager(data, (page) => open({ page })),
    ])));
}

const place = (value, [low, high]) => `${(100 * (value - low)) / (high - low)}%`;

function intervalPlot(value, interval, ticks, tone) {
  const x = (n) => place(n, [ticks[0], ticks.at(-1)]);
  return svg(`svg.interval.${tone}`, { role: "img", "aria-label": "Interval" },
    ticks.map((tick) => svg(`line.${tick === 0 && ticks[0] < 0 ? "zero" : "tick"}`, { x1: x(tick), x2: x(tick), y1: 0, y2: "100%" })),
    interval && svg("line.range", { x1: x(interval[0]), x2: x(interval[1]), y1: "50%", y2: "50%" }),
    isPresent(value) && svg("circle", { cx: x(value), cy: "50%", r: 4.5 }));
}

function axis(ticks, format) {
  return h("th.plot", svg("svg.axis", ticks.map((tick) => svg("text", { x: place(tick, [ticks[0], ticks.at(-1)]), y: 12 }, format(tick)))));
}

function armTable(arms) {
  const ticks = [0, 0.25, 0.5, 0.75, 1];
  const columns = [
    ["Steps", "mean_steps", (n) => n?.toFixed(1)], ["Tokens", "mean_tokens", compact], ["Total cost", "total_cost", money],
    ["Not scored", "errors", count], ["To run", "missing", count],
  ].filter(([, key]) => arms.some((arm) => arm[key]));
  return h("table.figures",
    h("thead", h("tr", h("th", "Arm"), axis(ticks, (n) => `${100 * n}%`), h("th", "Rate"), columns.map(([label]) => h("th.right", label)))),
    h("tbody", arms.map((arm) => h("tr",
      h("td", h("b", arm.name)),
      h("td.plot", intervalPlot(arm.success_rate, arm.ci95, ticks, "")),
      h("td", h("b", percent(arm.success_rate)), arm.ci95 && h("span.muted", ` ${arm.ci95.map(percent).join(" to ")}`)),
      columns.map(([, key, format]) => h("td.right", format(arm[key])))))));
}

function comparisonTable(comparisons) {
  const widest = Math.max(...comparisons.flatMap((c) => [c.difference, ...(c.ci95 ?? [])].map(Math.abs)));
  const reach = [0.1, 0.2, 0.4, 0.6, 0.8].find((n) => n >= widest) ?? 1;
  const ticks = [-reach, -reach / 2, 0, reach / 2, reach];
  const brief = (value) => (JSON.stringify(value) ?? "not set").replace(/^(.{60}).+/, "$1…");
  const setting = ([key, { a, b }]) => h(".fields", h("span.field", h("span.key", key), `${brief(a)} to ${brief(b)}`));
  return h("table.figures",
    h("thead", h("tr", h("th", "Arm"), axis(ticks, (n) => (n ? points(n).slice(0, -2) : "0")), h("th", "Points"), h("th.right", "Adjusted p"), h("th.right", "Tasks up, down"))),
    comparisons.map((c) => h("tbody",
      h("tr.joined",
        h("td", h("b", c.b)),
        h("td.plot", intervalPlot(c.difference, c.ci95, ticks, !c.significant ? "unsure" : c.difference > 0 ? "good" : "bad")),
        h("td", h("b", points(c.difference)), c.ci95 && h("span.muted", ` ${c.ci95.map(points).join(" to ")}`)),
        h("td.right", isPresent(c.p_adjusted) && (c.p_adjusted < 0.001 ? "<0.001" : c.p_adjusted.toFixed(3))),
        h("td.right", `${c.gained}, ${c.flipped - c.gained}`)),
      h("tr", h("td"), h("td.verdict", { colspan: 4 }, h("div", c.verdict, " ", h("span.muted", c.notes.join(" "))), Object.entries(c.config_diff ?? {}).map(setting))))));
}

function taskGrid({ arms, tasks, baseline }) {
  const trialMark = ({ success, run, epoch, why }) => {
    const [kind, word] = success === null ? ["not-scored", "not scored"] : success ? ["right-answer", "right"] : ["wrong-answer", "wrong"];
    return h(`${run ? "a" : "span"}.trial.${kind}`, { href: run && runAddress(run), title: [`Epoch ${epoch}`, word, why].filter(Boolean).join(", ") }, success === null ? "!" : success ? "✓" : "×");
  };
  const flipMark = ({ gain, a, b }) => {
    const href = a && b && address("/diff", { a, b });
    return h(`${href ? "a" : "span"}.flip.${gain ? "good" : "bad"}`, { href, title: `Compared with ${baseline}` }, gain ? "▲ better" : "▼ worse", href && ": diff");
  };
  return h(".scrolls", h("table.grid",
    h("thead", h("tr", h("th", "Task"), arms.map(({ name }) => h("th", name)))),
    h("tbody", tasks.map((task) => h("tr", h("td", task.id), task.cells.map((cell) => h("td", h(".trials", cell.trials.map(trialMark), cell.flip && flipMark(cell.flip)))))))));
}
