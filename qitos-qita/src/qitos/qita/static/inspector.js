// What lies behind a step: the exact requests, the state change, and how to fork there.

import { fill, h, toast } from "./dom.js";
import { asText, compact, duration, plural } from "./format.js";
import { imageView, textBlock, valueView } from "./values.js";

const OPEN_MESSAGES = 2;
const LISTED_MESSAGES = 200;

export const PANELS = {
  request: { label: "Request", key: "r", applies: (step) => step.model_calls.length > 0, render: requestPanel },
  state: { label: "State", key: "s", applies: (step) => step.changes_state, render: statePanel },
  fork: { label: "Fork", key: "f", applies: (_, run) => Boolean(run.fork_command), render: forkPanel },
};

function copyButton(label, text) {
  const copy = () => navigator.clipboard.writeText(text()).then(() => toast("Copied."), () => toast("The browser refused to copy."));
  return h("button.small", { onclick: copy }, label);
}

async function requestPanel(step, _, source) {
  const pool = await source.inspection(step.step);
  return step.model_calls.map((call) => requestView(call, pool, source));
}

function requestView(call, pool, source) {
  const missing = { role: "missing", content: "This message is not in the trace." };
  const ids = call.messages.flatMap(([first, end]) => Array.from({ length: end - first }, (_, n) => first + n));
  const messages = ids.map((id) => pool.messages[id] ?? missing);
  const options = pool.options[call.options] ?? {};
  const facts = [
    call.phase !== "decide" && call.phase,
    plural(messages.length, "message"),
    call.usage.prompt_tokens && `${compact(call.usage.prompt_tokens)} tokens${call.usage.estimated ? " (estimated)" : ""}`,
    duration(call.seconds),
  ];
  const rows = (first) => messages.slice(first).map((m, n) => messageView(m, first + n >= messages.length - OPEN_MESSAGES, source));
  const skipped = Math.max(messages.length - LISTED_MESSAGES, 0);
  const list = h("div", skipped > 0 && h("button.more", { onclick: () => fill(list, rows(0)) }, `Show ${plural(skipped, "earlier message")}`), rows(skipped));
  const { text, ...rest } = call.reply ?? {};
  return h(".request",
    h(".bar", h("b", call.model), h("span.muted", facts.filter(Boolean).join(" · ")),
      copyButton("Copy JSON", () => JSON.stringify({ messages, ...options }, null, 2))),
    Object.entries(options).map(([name, value]) => messageView({ role: name, content: asText(value) }, false, source)),
    list,
    call.reply && messageView({ role: "reply", content: text, ...rest }, true, source),
    call.error && messageView({ role: "error", content: call.error }, true, source));
}

function messageView({ role, content, ...rest }, isOpen, source) {
  const parts = Array.isArray(content) ? content : content ? [{ type: "text", text: content }] : [];
  const preview = asText(parts.find((part) => part.type === "text")?.text ?? rest.tool_calls ?? "");
  const body = () => [
    parts.map((part) => part.type === "image_url"
      ? imageView(asText(part.image_url?.url), source)
      : textBlock(asText(part.type === "text" ? part.text : part), { lines: 40 })),
    valueView(rest),
  ];
  const holder = h(".content", isOpen && body());
  const reveal = () => holder.hasChildNodes() || fill(holder, body());
  return h("details.message", { open: isOpen, ontoggle: reveal, "data-role": asText(role) },
    h("summary", h("span.role", asText(role)), h("span.preview", preview.slice(0, 200))), holder);
}

async function statePanel(step, _, source) {
  const changes = (await source.inspection(step.step)).changes[step.step] ?? [];
  const side = (change, name, kind, sign) =>
    name in change && !(change.verb === "splice" && change[name].length === 0) &&
    h(`.line.${kind}`, h("span", sign), textBlock(asText(change[name]), { lines: 12 }));
  return changes.map((change) => h(".change",
    h(".bar", h("b", change.path || "state"), change.verb === "append" && h("span.muted", "appended")),
    h(".edit", side(change, "before", "removed", "-"), side(change, "after", "added", "+"))));
}

function forkPanel(step, run) {
  const command = `${run.fork_command} --step ${step.step}`;
  return [
    h(".bar", h("code", command), copyButton("Copy", () => command)),
    h("p.hint", "Keeps the steps before this one and goes on live. ",
      run.config ? ["Add ", h("code", "--set key=value"), " to change a setting."]
        : ["This agent was built in Python, so add ", h("code", "--agent module:attr"), "."]),
  ];
}
