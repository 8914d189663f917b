"""Plays a recorded tau-airline conversation through the engine, a run for each user turn."""

from qitos import function_tool
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel
from support.http import completion


def up_to_last_reply(conversation):
    messages = conversation["traj"]
    return messages[: max(i for i, m in enumerate(messages) if m["role"] == "assistant") + 1]


def essentials(message):
    calls = message.get("tool_calls") or ()
    calls = [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in calls]
    return message["role"], message.get("content"), message.get("tool_call_id"), calls


def recorded_server(conversations, mismatches):
    """Answers as GPT-4o did. The model's name is the conversation's number."""

    def answer(request):
        body = request.json
        recorded = conversations[int(body["model"])]["traj"]
        sent, reply = body["messages"], recorded[len(body["messages"])]
        if list(map(essentials, sent)) != list(map(essentials, recorded[: len(sent)])):
            mismatches.append((body["model"], len(sent)))
        return completion(reply["content"], tool_calls=reply.get("tool_calls"))

    return answer


def build_agent(conversation, number, url):
    results = iter([m["content"] for m in conversation["traj"] if m["role"] == "tool"])
    names = sorted({m["name"] for m in conversation["traj"] if m["role"] == "tool"})
    tools = [function_tool(name)(lambda **arguments: next(results)) for name in names]
    llm = OpenAICompatibleModel(str(number), base_url=url)
    return ReActAgent(conversation["traj"][0]["content"], llm=llm, toolset=tools)


def play(agent, conversation, logdir):
    """The run directories, one for each turn."""
    turns = []
    for message in up_to_last_reply(conversation)[1:]:
        if message["role"] == "user":
            turns.append([message["content"], 0])
        turns[-1][1] += message["role"] == "assistant"
    result, run_dirs = None, []
    for task, steps in turns:
        result = agent.run(task, steps, True, continue_from=result, trace_logdir=logdir)
        assert result.step_count == steps and not result.error, result.error
        run_dirs.append(result.run_dir)
    return run_dirs
