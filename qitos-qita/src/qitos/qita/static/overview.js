// What stands around a transcript: the heading, and the column with chart, agents and setup.

import { address, isExported, runAddress } from "./data.js";
import { h, section, svg } from "./dom.js";
import { asText, compact, count, duration, firstLine, isPresent, moment, money, plural, runBadge, whyItEnded } from "./format.js";
import { verdictView } from "./trial.js";
import { prose, textBlock } from "./values.js";
import { whyView } from "./why.js";

const TITLE_CHARS = 180;
const SHORT_RUN = 6;
const RELATIONS = { fork: "Fork of", turn: "Next turn of", child: "Started by" };
const MARKS = { error: "an error", retry: "a critic objected", compaction: "compacted" };

export function runHeading(run, ...actions) {
  const facts = [
    isPresent(run.steps) && plural(run.steps, "step"),
    run.tokens > 0 && `${compact(run.tokens)} tokens`,
    money(run.cost),
    duration(run.seconds),
    moment(run.started_at),
  ];
  const reason = whyItEnded(run);
  const last = run.step_count - 1;
  const isAnswerInSight = run.user || (run.ends_with_answer && run.step_count <= SHORT_RUN);
  const verdict = verdictView(run);
  const [title, ...rest] = (run.task || run.run_id).trim().split("\n");
  const isLong = title.length > TITLE_CHARS;
  const more = (isLong ? [title, ...rest] : rest).join("\n").trim();
  return h("header.heading",
    h("h1", isLong ? `${title.slice(0, TITLE_CHARS)}…` : title),
    more && h(".brief", prose(more, 3)),
    h(".facts", runBadge(run), facts.filter(Boolean).map((fact) => h("span", fact)), lineage(run), h(".actions", actions)),
    reason && h(`.reason.${run.outcome}`,
      run.stop_reason && h("code", run.stop_reason), prose(reason, 4),
      last > 0 && h("a", { href: `#step-${last}` }, "Last step")),
    run.traceback && h("details.traceback", { open: true }, h("summary", "Traceback"), textBlock(asText(run.traceback), { lines: 14, fromEnd: true })),
    verdict,
    whyView(run),
    run.final_result && !verdict && !isAnswerInSight && h(".reason.answer", h("span.label", "Result"), prose(run.final_result, 3)));
}

function lineage(run) {
  if (!run.parent) return null;
  const own = run.tree.findIndex((node) => node.id === run.id);
  const above = run.tree.findLast((node, n) => n < own && node.depth < run.tree[own].depth);
  const id = above?.id ?? run.parent_id;
  const name = above?.agent ?? run.parent;
  const step = Number.isInteger(run.parent_step) ? run.parent_step : undefined;
  return h("span",
    `${Object.hasOwn(RELATIONS, run.relation) ? RELATIONS[run.relation] : "From"} `,
    id ? h("a", { href: runAddress(id, step) }, name) : name,
    step !== undefined && ` at step ${step}`,
    id && !above && !isExported && [" · ", h("a", { href: address("/diff", { a: id, b: run.id }) }, "compare")]);
}

export function charts(bars) {
  return bars.length > 1 && [barChart("Context", bars, "tokens", (n) => `${compact(n)} tokens`), barChart("Time", bars, "seconds", duration)];
}

function barChart(title, bars, key, format) {
  const peak = Math.max(...bars.map((bar) => bar[key]));
  const width = 300 / bars.length;
  const gap = width > 4 ? Math.min(width * 0.22, 6) : 0;
  const barView = (bar, n) => {
    const height = Math.max((44 * bar[key]) / peak, 1.5);
    const steps = bar.step === bar.last ? `Step ${bar.step}` : `Steps ${bar.step} to ${bar.last}`;
    return svg(`a.${bar.mark ?? ""}`, { href: `#step-${bar.step}`, "data-first": bar.step, "data-last": bar.last, tabindex: -1 },
      svg("title", [`${steps}: ${format(bar[key])}`, MARKS[bar.mark]].filter(Boolean).join(", ")),
      svg("rect.slot", { x: n * width, y: 0, width, height: 48 }),
      svg("rect.value", { x: n * width + gap / 2, y: 48 - height, width: width - gap, height }));
  };
  return peak > 0 && h("section.chart",
    h("h2", title, h("span", `peak ${format(peak)}`)),
    svg("svg", { viewBox: "0 0 300 48", preserveAspectRatio: "none", role: "group", "aria-label": `${title} by step` }, bars.map(barView)),
    key === "seconds" && h(".legend", Object.keys(MARKS).filter((mark) => bars.some((bar) => bar.mark === mark)).map((mark) => h(`span.${mark}`, mark))));
}

export function markCharts(step) {
  for (const bar of document.querySelectorAll(".chart a")) {
    bar.classList.toggle("current", Number(bar.dataset.first) <= step && step <= Number(bar.dataset.last));
  }
}

export function runDetails(run) {
  const member = (node, name, note) => h(`a.member.${node.id === run.id ? "current" : ""}`, { "data-key": node.id, href: runAddress(node.id), title: node.task },
    Array.from({ length: node.depth ?? 0 }, () => h("i")), h(`span.dot.${node.outcome}`, { title: node.outcome }), h("b", name), h("span.muted", note));
  const limits = Object.entries(run.budget ?? {}).filter(([, limit]) => isPresent(limit));
  const setup = [
    ["Agent", run.agent],
    ["Model", run.model],
    ["Protocol", run.protocol],
    ["Limits", limits.map(([name, limit]) => `${count(limit)} ${name.replace(/^max_(runtime_)?/, "")}`).join(", ")],
    ["Tool calls", run.tool_calls > 0 && count(run.tool_calls) + (run.tool_errors ? `, ${count(run.tool_errors)} failed` : "")],
    ["Parser", [run.parser_errors && plural(run.parser_errors, "error"), run.parser_repairs && plural(run.parser_repairs, "repair")].filter(Boolean).join(", ")],
    ["User", run.user && [run.user.model, isPresent(run.user.turns) && plural(run.user.turns, "turn"), money(run.user.cost)].filter(Boolean).join(", ")],
    ["Judge", run.trial?.costs?.judge?.replace(/\d/, "$$$&")],
    ["Sharing", run.trial?.shared],
    ["Format", run.is_legacy && "QitOS 0.6"],
  ].filter(([, value]) => value);
  return [
    section("Agents", run.tree.map((node) => member(node, node.agent, firstLine(node.task)))),
    section("Continued in", (run.descendants ?? []).map((node) => member(node, node.relation, node.run_id))),
    section("Setup",
      setup.length > 0 && h("dl", setup.map(([name, value]) => [h("dt", name), h("dd", asText(value))])),
      run.tools.length > 0 && h("details", { "data-key": "tools" }, h("summary", plural(run.tools.length, "tool")), h("p.names", run.tools.join(", "))),
      run.user?.persona && h("details", { "data-key": "persona" }, h("summary", "The user's persona"), textBlock(asText(run.user.persona), { lines: 30 })),
      run.trial?.metadata && h("details", { "data-key": "metadata" }, h("summary", "The task's metadata"), textBlock(asText(run.trial.metadata), { lines: 30 })),
      run.config && h("details", { "data-key": "config" }, h("summary", "Config"), textBlock(asText(run.config), { lines: 30 }))),
  ];
}
