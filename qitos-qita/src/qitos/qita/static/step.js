// One step of a transcript.

import { runAddress } from "./data.js";
import { h } from "./dom.js";
import { VERDICTS, asText, compact, duration, firstLine, fixed, isPresent, money, outcomeBadge } from "./format.js";
import { diffBlock, fields, imageView, inlineText, isRecord, prose, textBlock, valueView } from "./values.js";

const OUTPUTS = ["content", "stdout", "stderr"];

const hasRemark = (critic) => critic.action !== "continue" || critic.reason;
const verdictOf = ({ action, score }) => asText(action) + (typeof score === "number" ? `, score ${Number(fixed(score, 2))}` : "");

export function stepBody(step, source, run) {
  const isLive = run.outcome === "running";
  const turns = (isOpening) => step.turns.filter((turn) => Boolean(turn.opening) === isOpening).map(turnView);
  const asked = step.model_calls.findLast((call) => call.phase === "decide");
  const reasoning = asked?.reply?.extra?.reasoning_content ?? asked?.reply?.extra?.reasoning;
  const notes = (early) => step.notes.filter((note) => note.early === early).map(noteView);
  const shots = (names) => names.length > 0 && h(".shots", names.map((name) => imageView(name, source)));
  return h(".body",
    run.why?.step === step.step && noteView({ label: "Decisive step", text: "After it, the run could no longer be saved.", tone: "bad" }),
    turns(true),
    run.user && step.step === 0 && !step.turns[0]?.opening && run.task && said("user", "User", run.task),
    notes(true),
    shots(step.images_before),
    reasoning && h("details.note", h("summary", h("b", "Reasoning")), prose(asText(reasoning), 40)),
    step.thought && prose(step.thought),
    step.parser_error && unreadableView(step.parser_error, asked?.reply),
    step.repairs.length > 0 &&
      noteView({ label: "Parser repair", text: step.repairs.join(", "), tone: "warn", detail: asked?.reply?.text }),
    step.calls.map((call) => callView(call, isLive)),
    step.children.length > 0 && h(".children", step.children.map(childView)),
    step.mode === "final" && !step.turns.some((turn) => !turn.opening) && answerView(step, run),
    step.mode === "wait" && !step.parser_error && !step.thought && h("p.muted", "Waited."),
    shots(step.images),
    step.critics.filter(hasRemark).map(criticView),
    turns(false),
    notes(false),
    !step.finished && h("p.muted.unfinished", isLive ? "In progress…" : "The run ended during this step."));
}

export function stepFacts(step) {
  const costs = step.model_calls.filter((call) => call.usage.priced).map((call) => call.usage.cost);
  return [
    step.context_tokens && `${compact(step.context_tokens)} context`,
    step.model_calls.length > 1 && `${step.model_calls.length} model calls`,
    step.model_calls.some((call) => call.usage.shared_calls) && "shared reply",
    duration(step.seconds),
    costs.length > 0 && money(costs.reduce((a, b) => a + b)),
    ...step.critics.filter((critic) => !hasRemark(critic)).map((critic) => `${critic.critic_name}: ${verdictOf(critic)}`),
  ].filter(Boolean).join(" · ");
}

export function stepTone(step, run) {
  const isBad = run.why?.step === step.step || step.parser_error || step.calls.some((call) => call.error || call.result?.returncode) || step.notes.some((n) => n.tone === "bad");
  if (isBad) return "bad";
  if (step.critics.some((critic) => critic.action !== "continue")) return "warn";
  return step.mode === "final" && step.turns.every((turn) => turn.opening) ? answerTone(step, run) : "";
}

/** Green means right, so a trial's last answer has the colour of its verdict. */
function answerTone(step, run) {
  if (!run.trial) return "good";
  return run.verdict && step.step === run.step_count - 1 ? VERDICTS[run.verdict].tone : "calm";
}

const said = (who, label, text) => h(`.said-by.${who}`, h(".label", label), prose(asText(text), 24));

function turnView({ agent, user, ended, opening }) {
  return h(".turn", agent && said("agent", opening ? "Agent, a fixed greeting" : "Agent", agent), said("user", ended ? "User, ending the conversation" : "User", user));
}

function noteView({ label, text, tone, detail }) {
  const line = [h("b", label), text && h("span", text)];
  if (!isPresent(detail)) return h(`.note.${tone}`, h(".summary", line));
  return h(`details.note.${tone}`, h("summary", line), valueView(detail));
}

function unreadableView(problem, reply) {
  const text = reply?.text || (reply?.tool_calls && asText(reply.tool_calls));
  return h(".call.failed",
    h(".head", h("b", "Unreadable reply")),
    text && h(".result", textBlock(text)),
    h(".error", prose(problem)));
}

function callView(call, isLive) {
  const isNotInEdit = (key) => !call.edit?.arguments.includes(key);
  const args = fields(isRecord(call.args) ? call.args : { args: call.args }, isNotInEdit);
  const isBrief = call.finished && !call.error && !isRecord(call.result) && inlineText(call.result)?.length <= 40;
  const result = call.finished && !isBrief ? [resultView(call)].flat(Infinity).filter(Boolean) : [];
  const code = isRecord(call.result) && call.result.returncode;
  return h(`.call.${call.error ? "failed" : ""}`,
    h(".head",
      h("b", call.name),
      h(".fields", args.short, isBrief && h("span.field.returned", h("span.key", "returned"), inlineText(call.result) || '""')),
      Boolean(code) && h("span.exit", `exit ${asText(code)}`),
      call.seconds >= 0.05 && h("span.took", duration(call.seconds)),
      !call.finished && h("span.took", !call.started ? "not run" : isLive ? "running…" : "outcome unknown")),
    args.blocks.length > 0 && h(".arguments", args.blocks),
    call.edit && diffBlock(call.edit.lines),
    result.length > 0 && h(".result", result),
    call.error && h(".error", textBlock(call.error)));
}

/** The result without what the card already tells. The next step's request has it whole. */
function resultView({ result, args, edit, error }) {
  if (!isRecord(result)) return !(error && result === null) && valueView(result);
  const isNews = (key, value) =>
    !(key === "status" && ["success", "error"].includes(value)) &&
    !(key === "error" || key === "returncode" || (edit && key === "snippet")) &&
    !(value === "" || value === null || value?.type === "image_url" || (["truncated", "has_more"].includes(key) && !value)) &&
    !(isRecord(args) && JSON.stringify(args[key]) === JSON.stringify(value));
  return valueView(result, isNews, (key) => OUTPUTS.includes(key));
}

function answerView(step, run) {
  const isWithdrawn = step.critics.some((critic) => critic.action === "retry");
  return h(`.answer.${isWithdrawn ? "withdrawn" : answerTone(step, run)}`,
    h(".label", isWithdrawn ? "Answer, withdrawn" : "Answer"),
    prose(asText(step.answer), 24));
}

function criticView(critic) {
  const { critic_name: name, action, reason, score, ...patches } = critic;
  return noteView({
    label: asText(name ?? "Critic"),
    text: verdictOf(critic) + (reason ? `: ${asText(reason)}` : ""),
    tone: action === "continue" ? "calm" : action === "stop" ? "bad" : "warn",
    detail: Object.keys(patches).length > 0 ? patches : null,
  });
}

function childView(child) {
  return h(child.id ? "a.child" : ".child", { href: child.id && runAddress(child.id) },
    h(".who", h("b", asText(child.agent)), h("span", firstLine(child.task)), child.outcome && outcomeBadge(child.outcome)),
    isPresent(child.error ?? child.final_result) && h(".said", asText(child.error ?? child.final_result)));
}
