// What lies behind a step: the exact requests, the state change, and how to fork there.

import { fill, h, toast } from "./dom.js";
import { asText, compact, duration, isPresent, plural } from "./format.js";
import { imageView, inlineText, textBlock, valueView } from "./values.js";

const OPEN_MESSAGES = 2;
const LISTED_MESSAGES = 200;

export const PANELS = {
  request: { label: "Request", key: "r", applies: (step) => callsOf(step).length > 0, render: requestPanel },
  state: { label: "State", key: "s", applies: (step) => step.changes_state, render: statePanel },
  fork: { label: "Fork", key: "f", applies: (_, run) => Boolean(run.fork_command), render: forkPanel },
};

function copyButton(label, text) {
  // The item is made during the click, as browsers ask, and is filled once any images are read.
  const item = () => new ClipboardItem({ "text/plain": Promise.resolve(text()).then((ready) => new Blob([ready], { type: "text/plain" })) });
  const copy = () => navigator.clipboard.write([item()]).then(() => toast("Copied."), (error) => toast(`Not copied: ${error.message}`));
  return h("button.small", { onclick: copy }, label);
}

const callsOf = (step) => [...step.model_calls, ...step.user_calls];

async function requestPanel(step, _, source) {
  const pool = await source.inspection(step.step);
  return callsOf(step).map((call, n) => requestView(call, pool, pool.sent[step.step][n], source));
}

/** The model puts its own system prompt at the start of the first system message. */
function withSystemPrompt(messages, prompt) {
  if (!prompt) return messages;
  const [first, ...rest] = messages;
  if (first?.role !== "system") return [{ role: "system", content: prompt }, ...messages];
  const own = Array.isArray(first.content) ? first.content.map((part) => part.text ?? "").join("\n") : first.content ?? "";
  return [{ ...first, content: `${prompt}\n\n${own}` }, ...rest];
}

/** A message, call or tool, with each tool under the name that the server was given. */
function aliased(item, aliases) {
  if (item.tool_calls) return { ...item, tool_calls: item.tool_calls.map((call) => aliased(call, aliases)) };
  if (item.function) return { ...item, function: aliased(item.function, aliases) };
  return aliases.has(item.name) ? { ...item, name: aliases.get(item.name) } : item;
}

/** The trace keeps an image in a file of its own, and the request had it inside. */
async function withImages(message, source) {
  const inline = async (part) => {
    const url = part.type === "image_url" && source.image(asText(part.image_url?.url));
    return url ? { ...part, image_url: { ...part.image_url, url: url.startsWith("data:") ? url : await dataUrl(url) } } : part;
  };
  return Array.isArray(message.content) ? { ...message, content: await Promise.all(message.content.map(inline)) } : message;
}

async function dataUrl(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  const reader = new FileReader();
  reader.readAsDataURL(await response.blob());
  return new Promise((resolve, reject) => Object.assign(reader, { onload: () => resolve(reader.result), onerror: reject }));
}

function requestView(call, pool, sent, source) {
  const missing = { role: "missing", content: "This message is not in the trace." };
  const ids = call.messages.flatMap(([first, end]) => Array.from({ length: end - first }, (_, n) => first + n));
  const withoutBookkeeping = (message) => Object.fromEntries(Object.entries(message).filter(([key]) => !key.startsWith("_")));
  const aliases = new Map(Object.entries(call.reply?.tool_aliases ?? {}).map(([alias, name]) => [name, alias]));
  const messages = withSystemPrompt(ids.map((id) => aliased(withoutBookkeeping(pool.messages[id] ?? missing), aliases)), sent.system_prompt);
  const tools = pool.options[call.options]?.tools?.map((tool) => aliased(tool, aliases));
  const request = async () => ({ ...sent.fields, messages: await Promise.all(messages.map((message) => withImages(message, source))), tools });
  const facts = [
    call.phase !== "decide" && (["user", "opening"].includes(call.phase) ? "the simulated user" : call.phase),
    plural(messages.length, "message"),
    call.usage.prompt_tokens && `${compact(call.usage.prompt_tokens)} tokens${call.usage.estimated ? " (estimated)" : ""}`,
    duration(call.seconds),
  ];
  const rows = (first) => messages.slice(first).map((m, n) => messageView(m, first + n >= messages.length - OPEN_MESSAGES, source));
  const skipped = Math.max(messages.length - LISTED_MESSAGES, 0);
  const list = h("div", skipped > 0 && h("button.more", { onclick: (event) => fill(event.target.parentElement, rows(0)) }, `Show ${plural(skipped, "earlier message")}`), rows(skipped));
  const { text, ...rest } = call.reply ?? {};
  return h(".request",
    h(".bar", h("b", call.model), h("span.muted", facts.filter(Boolean).join(" · ")),
      copyButton("Copy JSON", async () => JSON.stringify(await request(), null, 2))),
    sent.note && h("p.hint", sent.note),
    Object.keys(sent.fields).length > 0 && messageView({ role: "settings", content: inlineText(sent.fields) ?? asText(sent.fields) }, false, source),
    tools && messageView({ role: "tools", content: asText(tools) }, false, source),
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
  const reveal = ({ target: { lastElementChild: holder } }) => holder.hasChildNodes() || fill(holder, body());
  return h("details.message", { open: isOpen, ontoggle: reveal, "data-role": asText(role) },
    h("summary", h("span.role", asText(role)), h("span.preview", preview.slice(0, 200))), h(".content", isOpen && body()));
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
  const isChild = isPresent(run.fork_step);
  const command = `${run.fork_command} --step ${isChild ? run.fork_step : step.step}`;
  return [
    h(".bar", h("code", command), copyButton("Copy", () => command)),
    h("p.hint", isChild
      ? `A child agent cannot be forked by itself. This forks the topmost run at step ${run.fork_step}, which starts this agent anew. `
      : "Keeps the steps before this one and goes on live. ",
    run.fork_needs_agent ? ["The agent was built in Python, so add ", h("code", "--agent module:attr"), "."]
      : ["Add ", h("code", "--set key=value"), " to change a setting."]),
  ];
}
