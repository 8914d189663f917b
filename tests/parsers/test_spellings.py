"""Every kind of trouble in ``parser_cases.jsonl``, spelled in other ways and for every parser."""

import json
import random
import re
from pathlib import Path

import pytest

from qitos.core.tool import ToolSpec
from qitos.plugins import create

CASES = Path(__file__).parent / "cases"
REFUSED = None


def spec(name, required=(), **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return ToolSpec(name, parameters=schema)


TOOLS = {
    tool.name: tool
    for tool in (
        spec("f", ["x"], x="string", n="integer"),
        spec("g", x="string"),
        spec("tag", labels="array", owner="object"),
        spec("util.ping"),
    )
}
F = [("f", {"x": "a"})]
FG = [*F, ("g", {"x": "b"})]


def outcome(parser, text, tools=None):
    """The calls as a list, the answer as it is, or ``REFUSED``."""
    decision = create("parser", parser).parse(text, tools and {"tools": tools})
    decision.validate()
    if decision.mode == "wait":
        assert decision.meta["parser_error"].endswith(".")
        return REFUSED
    return [(a.name, a.args) for a in decision.actions] or decision.final_answer


def f(value):
    return [("f", {"x": value})]


def keys(*commands):
    pairs = (c if isinstance(c, tuple) else (c, 1.0) for c in commands)
    return [("send_terminal_keys", {"keystrokes": k, "duration_sec": s}) for k, s in pairs]


def read_cases(name):
    return [json.loads(line) for line in (CASES / name).read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", read_cases("parser_cases.jsonl"), ids=lambda case: case["id"])
def test_labelled_cases(case):
    expect = case["expect"]
    calls = [(call["name"], call["args"]) for call in expect.get("actions", ())]
    assert outcome(case["parser"], case["output"]) == (calls or expect.get("answer"))


def test_a_small_models_replies_act_only_where_it_wrote_a_call():
    for case in read_cases("small_model_outputs.jsonl"):
        wrote_call = case["few_shot"] and any(w in case["output"] for w in ("Action:", '"name"'))
        assert isinstance(outcome(case["protocol"], case["output"]), list) == wrote_call


# For each parser: a call to make, one that must never run, and what the first one means.
FORMATS = {
    "react": ('Thought: go\nAction: f(x="a")', 'Action: g(x="b")', F),
    "json": ('{"action": {"name": "f", "args": {"x": "a"}}}', '{"action": "g", "args": {}}', F),
    "xml": (
        '<response mode="act"><action name="f"><x>a</x></action></response>',
        '<response><action name="g"><x>b</x></action></response>',
        F,
    ),
    "minimax": (
        '<minimax:tool_call><invoke name="f"><parameter name="x">a</parameter></invoke>'
        "</minimax:tool_call>",
        '<minimax:tool_call><invoke name="g"></invoke></minimax:tool_call>',
        F,
    ),
    "native": (
        '<tool_call>\n{"name": "f", "arguments": {"x": "a"}}\n</tool_call>',
        '<tool_call>{"name": "g", "arguments": {}}</tool_call>',
        F,
    ),
    "terminus-json": (
        '{"analysis": "", "plan": "", "commands": [{"keystrokes": "ls\\n"}]}',
        '{"commands": [{"keystrokes": "rm x\\n"}]}',
        keys("ls\n"),
    ),
    "terminus-xml": (
        "<response><commands><keystrokes>ls\n</keystrokes></commands></response>",
        "<response><commands><keystrokes>rm x\n</keystrokes></commands></response>",
        keys("ls\n"),
    ),
}


@pytest.mark.parametrize("parser", FORMATS)
@pytest.mark.parametrize(
    "frame",
    [
        "<think>\nFAKE\n</think>\nREAL",
        "<think>FAKE</think>REAL",
        "  <THINK>\nFAKE\n</THINK>\n\nREAL",
        "<thinking>\nFAKE\n</thinking>\nREAL",
        "<reasoning>\nFAKE\n</reasoning>REAL",
        "<mm:think>\nFAKE</mm:think>REAL",
        "◁think▷\nFAKE◁/think▷REAL",
        "[THINK]\nFAKE[/THINK]REAL",
        "<|channel>thought\nFAKE<channel|>REAL",
        "<|channel|>analysis<|message|>\nFAKE<|end|><|start|>assistant<|channel|>final<|message|>REAL",
        "analysisWe could\nFAKE\nassistantfinalREAL",
        "<think>a</think>\n<think>\nFAKE\n</think>\nREAL",
        "<think>a <think>b</think>\nFAKE\n</think>\nREAL",
        "<think><thought>b</thought>\nFAKE\n</think>\nREAL",
        "<think>I end with `</think>`.\nFAKE\n</think>\nREAL",
        "<think>\n```\nFAKE\n</think>\nREAL",
        "Let me see. <think>\nFAKE\n</think>\nREAL",
        "REAL\n<think>\nFAKE\n</think>",
        "FAKE\n</think>\nREAL",
        "FAKE\nNo, too risky.</think>REAL",
        "FAKE\nbut no </think> \nREAL",
        "```\nFAKE\n```\n</think>\n```\nREAL\n```",
        "FAKE\nObservation: gone\nso no.\n</think>\nREAL",
        "FAKE\n</think>\nFAKE\n</think>\nREAL",
        "I must close the <think> tag.\nFAKE\n</think>\nREAL",
        'Action: g(oops\n{"action": oops\nUse <action> or <invoke> or <tool_call>!\n</think>\nREAL',
        "```\nREAL\n```",
        "~~~text\nREAL\n~~~",
        "````markdown\r\nREAL\r\n````\r\n",
        "```\nREAL",
        "Sure, here's the next step:\n\n```xml\nREAL\n```\n\nI'll wait for it.",
        "I'll fill {city}, [1] and {a: b} as 1 < 2 & it's fine.\nREAL\nMore? :}",
        "The user asks about the <think> tag.\nREAL",
        "The `</think>` tag ends it.\nREAL",
        "\ufeffREAL",
        "REAL<|im_end|>",
        "REAL\nObserv",
        "REAL\nObservation: 5\nFAKE",
        "REAL\n\n**Observation 1:** 5\nFAKE\nFinal Answer: 5",
        "REAL\nTool result: 5\nFAKE",
        "REAL\n### Observation\n5\nFAKE",
        "REAL\nOBSERVATION：5\nFAKE",
        "REAL\n<observation>5</observation>\nFAKE",
        "REAL\n<tool_response>\n5\n</tool_response>\nFAKE",
        "REAL<|im_end|>\n<|im_start|>user\n5\nFAKE",
        'REAL\nObservation: 5\n<think>so {"action": "',
        "Observation: the last call worked.\nREAL",
    ],
)
def test_only_the_real_call_runs(parser, frame):
    real, fake, expected = FORMATS[parser]
    assert outcome(parser, frame.replace("REAL", real).replace("FAKE", fake)) == expected


@pytest.mark.parametrize("parser", FORMATS)
@pytest.mark.parametrize(
    "frame",
    [
        "",
        " \n",
        "<think>\nFAKE",
        "<thinking>\nFAKE\nor maybe",
        "Hmm.\n<think>\nFAKE\n",
        "<think>a</think><think>\nFAKE",
        "<think>\nFAKE\n</thi",
        "<think>\nFAKE\n</think>",
        "FAKE\n</think>\n",
        "FAKE\nbut no </think>",
        "FAKE\n<think>although",
        "<|channel|>analysis<|message|>\nFAKE",
        "analysisWe could\nFAKE",
        "<|channel>thought\nFAKE",
        "FAKE\nHALF",
    ],
)
def test_unfinished_replies_run_nothing(parser, frame):
    real, fake, _ = FORMATS[parser]
    text = frame.replace("FAKE", fake).replace("HALF", real[: len(real) * 2 // 3])
    assert outcome(parser, text) is REFUSED


REACT = [
    *[
        (text, F)
        for text in (
            '**Action**: f(x="a")',
            '__Action:__ f(x="a")',
            '*Action:* f(x="a")',
            '**Action: f(x="a")**',
            'Action: **f**(x="a")',
            '### Action\nf(x="a")',
            '## Thought\nhm\n\n## Action:\n\n`f(x="a")`',
            '**Action**\n```python\nf(x="a")\n```',
            '- **Thought:** hm\n- **Action:** f(x="a")',
            '1. Thought: hm\n2. Action: f(x="a")',
            '> Action: f(x="a")',
            '[Action] f(x="a")',
            '**Thought:** hm **Action:** f(x="a")',
            'Final Answer: N/A\nAction: f(x="a")',
            '`Action: f(x="a")`',
            'Action: ```f(x="a")```',
            'Action: ```python\nf(\n    x="a",  # the key\n)\n```',
            'ACTION : f (x = "a").',
            'action 1:f(x: "a")',
            "Tool: f(x='a')",
            'Call: functions.f(x="a")',
            "**Action：** f（x=“a”）",
            'Thought: hm\rAction: f(x="a")\r',
            'Thought: I need it. Action: f(x="a")',
            'Thought: Not this. Action: g(x="b")\nAction: f(x="a")',
            'Thought: The form is\n```\nAction: g(x="b")\n```\nAction: f(x="a")',
            'Thought: Either\n- Action: g(x="b")\n- Action: f(x="c")\nAction: f(x="a")',
            'Thought: Later:\n```\nFinal Answer: 5\n```\nAction: f(x="a")',
            'Action: f({"x": "a"})',
            'Action: f {"x": "a"}',
            'Action: f\n```json\n{"x": "a"}\n```',
            'Action: {"name": "f", "arguments": {"x": "a"}}',
            'Action:\n```json\n{"action": "f", "action_input": {"x": "a"}}\n```',
            'Action: `f`\r\nAction Input: `{"x": "a"}`\r\n',
            '**Action:** f\n\n**Action Input:**\n```json\n{\n  "x": "a"\n}\n```',
            "Tool: f\nTool Input: {'x': 'a',}",
            'Action: "f"\nArguments: {"x": "a"}\nObservation: 1',
            'Action: f, Action Input: {"x": "a"}',
            'Action: f\nAction Input: x="a"',
            'Action: f()\nAction Input: {"x": "a"}',
            'Action: f\nAction Input: "{\\"x\\": \\"a\\"}"',
            'Action: f(x="a")  # then (maybe) more',
            'Action: f(x="a") and then I wait',
            'Action: f(x="a")\nprint(result)',
            'Action: f(x="a") Observation: 5\nAction: g(x="b")',
            'Action: f(x="a")\nFinal Answer: probably 5',
            'Action: f(x="a")\nFinal Answer:',
        )
    ],
    *[
        (text, FG)
        for text in (
            'Action 1: f(x="a")\nAction 2: g(x="b")',
            'Action: f(x="a"); g(x="b")',
            'Action: [f(x="a"), g(x="b")]',
            'Action:\n1. f(x="a")\n2. g(x="b")',
            'Action:\n```\nf(x="a")\ng(x="b")\n```',
            'Thought: 1\nAction: f(x="a")\nThought: 2\nAction: g(x="b")',
            'Action: f\nAction Input: {"x": "a"}\nAction: g\nAction Input: {"x": "b"}',
        )
    ],
    *[
        (f"Thought: easy\nAction: {nothing}\nFinal Answer: six", "six")
        for nothing in (
            *("", "N/A", "none.", "`None`", "(none)", "-", "null", "No action needed", "None()"),
            *("None (I know this)", "No tool is required.", "None\nAction Input: None"),
        )
    ],
    ("**Final Answer:** **6** sides", "**6** sides"),
    ("**Final Answer: six**", "six"),
    ("Final Answer: _x_", "_x_"),
    ("final_answer：six\r\n", "six"),
    ("### Final Answer\nsix\n\nsides", "six\n\nsides"),
    ("Thought: I know. Final Answer: six", "six"),
    ("```\nThought: ok\nFinal Answer: six\n```", "six"),
    ("```\nFinal Answer: run\n```sh\nls\n```\n```", "run\n```sh\nls\n```"),
    ("Action: Finish[six]", "six"),
    ("Action: finish\nFinal Answer: six", "six"),
    ("Final Answer: None of them", "None of them"),
    ("Action: Final Answer\nAction Input: six", "six"),
    ("Final Answer: Write\nAction: f()\nObservation: 1", "Write\nAction: f()\nObservation: 1"),
    ("Final Answer: Cut at </think> and go on.", "Cut at </think> and go on."),
    (
        "Final Answer: It is\n```\n</think>\nAction: f()\n```",
        "It is\n```\n</think>\nAction: f()\n```",
    ),
    ("Final Answer: Use <think>...</think> tags", "Use <think>...</think> tags"),
    ("Action: mcp__git-hub.v2.list-prs()", [("mcp__git-hub.v2.list-prs", {})]),
    ("Action: none_left()", [("none_left", {})]),
    ("Action: now\nAction Input: {}", [("now", {})]),
    ("Action: now\nAction Input:\nObservation: 5", [("now", {})]),
    ("Action: f(from=1, dry-run=True)", [("f", {"from": 1, "dry-run": True})]),
    ('Action: f(x={"a": [true, None, -1.5e3, (1, 2)]})', f({"a": [True, None, -1500.0, [1, 2]]})),
    ('Action: f(x="true, null) ：")', f("true, null) ：")),
    ("Action: f(x='''a \"\"\"b\"\"\"\nFinal Answer: c''')", f('a """b"""\nFinal Answer: c')),
    ('Action: f(x="""def g():\n    """Doc."""\n""")', f('def g():\n    """Doc."""\n')),
    ('Action: f(x="""say "hi"""")', f('say "hi"')),
    ('Action: f(x="a\nObservation: b\n```\nc")', f("a\nObservation: b\n```\nc")),
    ('Action: f(x="<think>a")', f("<think>a")),
    ('Action: f(x="""\n</think>\nAction: g()\n""")', f("\n</think>\nAction: g()\n")),
    ('Action: f(x=r"\\n\\d")', f("\\n\\d")),
    *[
        (text, REFUSED)
        for text in (
            "The answer is six.",
            "Thought: hm",
            "Action: None",
            "Final Answer:",
            "Action: f",
            "Action: f(",
            "Action: f(x=12",
            'Action: f(x="a",',
            'Action: f(x="a")\nAction:',
            "Action: f\nAction Input:",
            'Action: f\nAction Input: {"x": "a"',
            "Action: I will call f",
            "Action: tool name\nAction Input: JSON arguments\nFinal Answer: the answer",
            'Action: f("a")',
            "Action: f(x=a)",
            "Action: f(x=1+1)",
            "Action: f(x=007)",
            "Action: f(x=1e999)",
            'Action: f(x=f"{a}")',
            'Action: f(x=open("secret").read())',
            'Action: f(x="a", x="b")',
            'Action: f(x="say "hi"")',
            'Action: f(x="s.strip(")")',
            'Action: f(x="a").g()',
            'Action: f(x="a"), n=2)',
            'Action: f(x="""a\n</think>\nAction: g()\n',
            "Thought: Careful. Action: g() would be unwise.",
            "<tool_call><function=f><parameter=x>\nAction: g()\n</parameter></function>",
        )
    ],
]

JSON = [
    *[
        (text, F)
        for text in (
            '{"name": "f", "arguments": {"x": "a"}}',
            '{"tool": "f", "tool_input": {"x": "a"}}',
            '{"thought": "t", "tool_name": "f", "parameters": {"x": "a"}}',
            '{"Thought": "t", "Action": "f", "Action Input": "{\'x\': \'a\'}"}',
            '{"action": {"tool": "f", "input": {"x": "a"}}}',
            '{"action": {"name": "f"}, "args": {"x": "a"}}',
            '{"action": {"name": "f", "x": "a"}}',
            '{"action": {"f": {"x": "a"}}}',
            '{"action": "f(x=\'a\')"}',
            '{"": "tool", "name": "f", "args": {"x": "a"}}',
            '{"action": "tool_call", "name": "f", "args": {"x": "a"}}',
            '{"type": "tool_use", "id": "1", "name": "f", "input": {"x": "a"}}',
            '{"function_call": {"name": "f", "arguments": "{\\"x\\": \\"a\\"}"}}',
            '{"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"x": "a"}}}]}',
            '{"response": {"action": {"name": "f", "args": {"x": "a"}}}}',
            '<tool_call>{"name": "f", "arguments": {"x": "a"}}</tool_call>',
            '{action: {name: "f", /* why */ args: {x: "a",},}, // done\n}',
            "{“action”: {“name”: “f”, “args”: {“x”: “a”}}}",
            '{"thought": "t"\n "action": {"name": "f", "args": {"x": "a"}}}',
            '{"action": {"name": "f", "args": {"x": "a"}}, "actions": [], "final_answer": ""}',
            '{"action": {"name": "f", "args": {"x": "a"}}, "final_answer": "probably 5"}',
            '{"action": {"name": "f", "args": {"x": "a"}}}\n{"final_answer": "5"}',
            '{"action": "f", "args": {"x": "a"}}\n{"rows": 5}\n{"action": "g"}',
            'It holds {"debug": true}.\n{"action": "f", "args": {"x": "a"}}',
            'Use {"action": {...}} so:\n{"action": "f", "args": {"x": "a"}}',
            'Not {"action": "g"} but:\n{"action": "f", "args": {"x": "a"}}',
            'Sure: {"action": "f", "args": {"x": "a"}} Hope that helps :{',
            '```json {"action": "f", "args": {"x": "a"}}```',
        )
    ],
    *[
        (text, FG)
        for text in (
            '[{"name": "f", "args": {"x": "a"}}, {"name": "g", "args": {"x": "b"}}]',
            '{"action": [{"name": "f", "args": {"x": "a"}}, {"name": "g", "args": {"x": "b"}}]}',
            '{"action": "f", "args": {"x": "a"}}\n{"action": "g", "args": {"x": "b"}}',
        )
    ],
    *[
        ('{"action": {"name": "now"' + args + "}}", [("now", {})])
        for args in ("", ', "args": ""', ', "args": []', ', "args": "{}"', ', "args": "null"')
    ],
    *[
        ('{"action": ' + nothing + ', "final_answer": "six"}', "six")
        for nothing in ("null", '""', "{}", "[]", '"None"', '{"name": "", "args": {}}', "false")
    ],
    ('{"action": "Final Answer", "action_input": "six"}', "six"),
    ('{"mode": "final", "action": {"name": "f"}, "finalAnswer": "six"}', "six"),
    ('{"answer": 0}', 0),
    ('{"action": "respond", "final_answer": "six"}', "six"),
    ('In JS {name: a} works.\n{"answer": "six"}\nUse {"key": value} later.', "six"),
    ('```python\nd = {"action": "g"}\n```\n{"answer": "six"}', "six"),
    ('Maybe {"action": "g\n</think>\n{answer: 6}', 6),
    ('{"action": "now"}\nThe tool returned 5.\n{"action": "g"}', [("now", {})]),
    ('{"action": {"name": "f", "args": {"x": "a"}}}, "n": 2}}', REFUSED),
    ('{"final_answer": "use {\\"action\\": \\"g\\"} </think>"}', 'use {"action": "g"} </think>'),
    ("{'final_answer': \"it's\", 'ok': True}", "it's"),
    ('{"final_answer": "a\r\n```\r\nb,]"}', "a\r\n```\r\nb,]"),
    ('{"final_answer": "\\ud83c\\udf27 \\u00e9 \\/ http://a"}', "🌧 é / http://a"),
    ('{"action": {"name": "f", "args": {"x": "{\\"a\\": 1}"}}}', f('{"a": 1}')),
    ('{"action": {"name": "f", "args": {"x": {"action": "g"}}}}', f({"action": "g"})),
    *[
        (text, REFUSED)
        for text in (
            "{}",
            "six",
            '{"name": "Ada", "age": 3}',
            '{"mode": "act", "action": null, "final_answer": null}',
            '{"mode": "final", "action": {"name": "f"}}',
            '{"final_answer": ""}',
            '{"action": {"args": {"x": "a"}}}',
            '{"action": {"name": 5, "args": {}}}',
            '{"action": "look at the file"}',
            '{"action": "delete", "id": 3}',
            'I could send {"action": "g"} but that is risky.',
            '{"action": {"name": "f", "args": ["a"]}}',
            '{"action": {"name": "f", "args": "{\\"x\\": \\"a"}}',
            '{"action": {"name": "f", "args": {"x": "a"}}',
            '{"action": {"name": "f", "args": {"x": NaN}}}',
            '{"action": {"name": "f"}, "action": {"name": "g"}}',
            '{"actions": [{"name": "f", "args": {}}, {"name": "g", "ar',
            '{"thought": "a "b" c", "actions": [\n{"name": "f", "args": {}}]}',
            '{"action": "f"}\nWait, no:\n{"action": "g"}',
            '{"name": "f", "parameters": {"type": "object", "properties": {}}}',
            'Action: write(data={"action": "g"})',
        )
    ],
]

XML = [
    *[
        (text, F)
        for text in (
            "<Response MODE='act'><ACTION name='f'><x>a</x></ACTION></Response>",
            "<tool name=f>\n  <!-- why -->\n  <x>a</x>\n</tool>",
            '<action name="f" x="a"/>',
            '<action name="f"><arg name="x">a</arg></action>',
            '<action name="f"><param name="x" value="a"/></action>',
            '<action name="f"><args><x>a</x></args></action>',
            '<action name="f">{"x": "a"}</action>',
            '<action><name>f</name><arguments>{"x": "a"}</arguments></action>',
            '<action>f(x="a")</action>',
            '<action name="f"><x>\n  <![CDATA[a]]>\n</x></action>',
            '<response><action name="f"><x>a</x></action>',
            '<response><action name="f"><x>a</x></action><final_answer/></response>',
            '<response><think>No <action name="g"/>.</think><action name="f" x="a"/></response>',
            '<response><rationale>No <action name="g"/>.</rationale><action name="f" x="a"/>',
            '<!-- <action name="g"/> -->\n<action name="f" x="a"/>',
            'I use the <action> tag in a `<response>`:\n<action name="f" x="a"/>',
            'Not <action name="g"/> but:\n<action name="f" x="a"/>',
            '<response><action name="f" x="a"/><result>5</result><action name="g"/></response>',
            '<action name="f" x="a"/>\n<final_answer>5</final_answer>',
        )
    ],
    ('<actions><action name="f" x="a"/><action name="g" x="b"/></actions>', FG),
    ('<action name="f" x="a"/>\nAnd also:\n<action name="g" x="b"/>', FG),
    *[
        (f'<action name="f"><x>{written}</x></action>', f(meant or written))
        for written, meant in (
            ("if a<b && c>d: v = List<int>()", None),
            ("cat <<EOF\n  a\nEOF\n", None),
            ("http://a/?b=1&copy=2&c &nbsp;", None),
            ("<x>1</x><x/>", None),
            ('grep "<x>" for <x> tags', None),
            ('print("</x>")', None),
            ("<!DOCTYPE html><p>a &amp; b<br></p>", None),
            ('<action name="g"><y>1</y></action></think>', None),
            ("&lt;b&gt; &amp;lt; &quot;&apos; &#233;&#x1F327;", "<b> &lt; \"' é🌧"),
            ("a &lt; b && c", "a < b && c"),
            ("<![CDATA[ </x>]]]]><![CDATA[> ]]>", " </x>]]> "),
            ("a <![CDATA[&amp;]]> &amp;", "a &amp; &"),
        )
    ],
    ("<answer>\n  1 &lt; 2\n</answer> Anything else?", "1 < 2"),
    ('<final_answer>Write <action name="g"/>.</final_answer>', 'Write <action name="g"/>.'),
    ('<response mode="final"><think>hm</think>six</response>', "six"),
    ("<response><action>None</action><final>six</final></response>", "six"),
    ("<action>none</action><final>six</final>", "six"),
    ('Maybe <action name="g"><x>b\n</think>\n<final>six</final>', "six"),
    ('<action name="g"><x>b\n</think>\n<action name="f"/>', REFUSED),
    ('<response><action name=""/><final>six</final></response>', "six"),
    *[
        (text, REFUSED)
        for text in (
            '<response mode="act"><think>hm</think></response>',
            '<action name="f">',
            '<action name="f"><x>a</x>',
            '<action name="f"><x>a</action>',
            '<action name="f"><x><![CDATA[a</x></action>',
            '<action name="f"><x>a</action><action name="g"><x>b</x></action>',
            '<action name="f"/><action name="g',
            '<action name="f"/><act',
            "<action><x>a</x></action>",
            "<final_answer>si",
            'Perhaps <action name="g"/> is too early.',
            '<!DOCTYPE r [<!ENTITY e SYSTEM "secret.txt">]><action name="f"><x>&e;</x></action>',
        )
    ],
]

M3 = "]<]minimax[>["
INVOKE = '<invoke name="f"><parameter name="x">{}</parameter></invoke>'
KIMI = "<|tool_call_begin|>functions.{}:0<|tool_call_argument_begin|>{}<|tool_call_end|>"
NATIVE = [
    *[
        (text, F)
        for text in (
            "<invoke name=f><parameter name='x'>a</parameter></invoke>",
            "<minimax:tool_call>\r\n" + INVOKE.format("a"),
            INVOKE.format("a") + "</minimax:tool_call>",
            '<minimax:tool_call><invoke name="f"><parameter name="x">a</parameter>'
            "</minimax:tool_call>",
            "<function_calls>" + INVOKE.format("a") + "</function_calls>",
            '<tool_call><invoke name="f"><x>a</x></invoke></tool_call>'.replace("<", M3 + "<"),
            "I will use <tool_call> now.\n" + INVOKE.format("a"),
            '<tool_call>{"arguments": "{\\"x\\": \\"a\\"}", "name": "f"}',
            '<tool_call>\n```json\n{"name": "f", "parameters": {"x": "a"}}\n```\n</tool_call>',
            "<tool_call>\n<function=f>\n<parameter=x>\na\n</parameter>\n</function>\n</tool_call>",
            "<function=f><parameter=x>a</parameter></function>",
            '<function=f>{"x": "a"}</function>',
            "<|tool_calls_section_begin|>" + KIMI.format("f", '{"x": "a"}'),
            "<|tool_call_section_begin|> " + KIMI.format("f", ' {"x": "a"} '),
            '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"x":"a"}<|call|>',
            '<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{"x":"a"}',
            ' to=functions.f<|channel|>commentary<|message|>{"x":"a"}',
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>analysis "
            'to=functions.f code<|message|>{"x":"a"}',
            'commentary to=functions.f json{"x":"a"}',
            'analysisWe call f.assistantcommentary to=functions.f json{"x":"a"}',
            'commentary to=functions.f json{"x":"a"}functions.f to=assistantcommentary5'
            "assistantfinal5",
            '<|tool_call>call:f{x:<|"|>a<|"|>}<tool_call|><|tool_response>',
            "call:f{x:a}",
        )
    ],
    ('<tool_call>[{"name": "f", "args": {"x": "a"}}, {"name": "g", "args": {"x": "b"}}]', FG),
    (KIMI.format("f", '{"x": "a"}') + KIMI.format("g", '{"x": "b"}'), FG),
    (INVOKE.format("a") + '\nAlso:\n<invoke name="g"><x>b</x></invoke>', FG),
    ("call:f{x:a}call:g{x:b}", FG),
    (KIMI.format("util.ping", ""), [("util.ping", {})]),
    ('<invoke name="util.ping"/>', [("util.ping", {})]),
    *[
        (INVOKE.format(value), f(value))
        for value in ("", "\n\ta\r\n ", "&amp; <b>", "5", "</invoke></think>", INVOKE.format("b"))
    ],
    ("<function=f>\n<parameter=x>\n\n  a\n\n</parameter>\n</function>", f("\n  a\n")),
    (
        '<invoke name="f"><x><item>1</item><item>2</item></x></invoke>'.replace("<", M3 + "<"),
        f(["1", "2"]),
    ),
    (f'{M3}<invoke name="f">{M3}<x></x><b>{M3}</x>{M3}</invoke>', f("</x><b>")),
    ('<|tool_call>call:f{x:[<|"|>a\\n,"}<|"|>,{n:2}]}<tool_call|>', f(['a\\n,"}', {"n": 2}])),
    ("<|tool_call>call:f{n:2,x:true}<tool_call|>", [("f", {"n": 2, "x": True})]),
    ("<think>hm</think>\n\nsix", "six"),
    (
        "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>six<|return|>",
        "six",
    ),
    ("analysisHm.assistantfinalsix", "six"),
    ("<|channel>thought\nHm<channel|>six", "six"),
    *[
        (text, text)
        for text in (
            "analysis shows that 1 < 2 <",
            "Result: 5\nOutput: 6",
            'Write `<tool_call>{"name": "f", "arguments": {}}</tool_call>` to call it.',
            'I could send <tool_call>{"name": "f", "arguments": {}}</tool_call> but I will not.',
            "Qwen wraps calls in `<tool_call>` and </tool_call> tags.",
            "It writes <think>...</think> first.",
            "It writes:\n```\n<think>\nhm\n</think>\n```",
            "Write `" + INVOKE.format("a") + "` to call it.",
            "A call looks like this:\n```xml\n" + INVOKE.format("a") + "\n```\nThat is all.",
            '{"name": "Ada", "arguments": {"x": 1}}',
        )
    ],
    *[
        (text, REFUSED)
        for text in (
            "Checking.\n<minimax:tool_call>",
            "Checking.\n<minimax:tool_c",
            "<minimax:tool_call></minimax:tool_call>",
            '<invoke name="f"><parameter name="x">a</parameter>',
            '<invoke name="f"><parameter name="x">a<parameter name="n">1</parameter></invoke>',
            "<invoke><parameter name='x'>a</parameter></invoke>",
            INVOKE.format("a") + "<inv",
            INVOKE.format("a</parameter></invoke> b"),
            '<tool_call>{"name": "f", "arguments": {"x": "a"}</tool_call>',
            "<tool_call>f</tool_call>",
            "<|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>",
            "commentary to=functions.f json",
            '<|tool_call>call:f{x:<|"|>a}',
            "call:f{x:a, b,n:1}",
            "[TOOL_CALLS]f[ARGS]{}",
        )
    ],
]

TERMINUS_JSON = [
    ("{'commands': [{'keystrokes': 'ls\\n', 'duration': '2s'},],}", keys(("ls\n", 2.0))),
    ('{"commands": {"keystrokes": "", "duration": 600}}', keys(("", 60.0))),
    ('{"commands": [{"keystrokes": " ", "duration": 0}]}', keys((" ", 0.0))),
    ('{"commands": [{"keystrokes": "q", "duration": "soon"}]}', keys("q")),
    ('{"commands": [{"keystrokes": "grep \'\\d\\.x\' a\\n"}]}', keys("grep '\\d\\.x' a\n")),
    ('{"commands": [{"keystrokes": "find -exec rm {} \\;\\n"}]}', keys("find -exec rm {} \\;\n")),
    ('{"commands": "[{\\"keystrokes\\": \\"q\\"}]", "task_complete": "true"}', keys("q")),
    ('{"analysis": "Done.", "commands": [], "task_complete": "True"}', "Done."),
    ('{"analysis": "Done.", "task_complete": true}', "Done."),
    ('{"analysis": "Hm.", "task_complete": "false"}', REFUSED),
    ('{"commands": [{"keystrokes": "a"}, {"duration": 1}]}', REFUSED),
    ('{"commands": [{"keystrokes": "a"}, {"keys', REFUSED),
    ('{"commands": [{"keystrokes": "echo "a"\\n"}]}', REFUSED),
]

COMMANDS = "<response><analysis>{}</analysis><commands>{}</commands>"
TERMINUS_XML = [
    *[
        (COMMANDS.format("", f"<keystrokes>{typed}</keystrokes>"), keys(typed))
        for typed in ("", "echo &amp; &lt;\n", "echo '</response></think>'\n", "cat <<E\n<a>\nE\n")
    ],
    (COMMANDS.format("Not <keystrokes>rm</keystrokes>", "<keystrokes>q</keystrokes>"), keys("q")),
    (COMMANDS.format("", "<keystrokes duration='99'/>"), keys(("", 60.0))),
    (COMMANDS.format("", "<keystrokes><![CDATA[a<b\n]]></keystrokes>"), keys("a<b\n")),
    (
        COMMANDS.format("", "<keystrokes>q</keystrokes>") + "<task_complete>true</task_complete>",
        keys("q"),
    ),
    (COMMANDS.format("", "<keystrokes>q</keystrokes>") + "</resp", keys("q")),
    (COMMANDS.format("Done.", "") + "<task_complete> True </task_complete>", "Done."),
    ("<terminus><commands><keystrokes>q</keystrokes></commands></terminus>", keys("q")),
    ("<plan>p</plan>\n<commands><keystrokes>q</keystrokes></commands>", keys("q")),
    (COMMANDS.format("", "<keystrokes>q</keystrokes>") + "<task_complete>tr", REFUSED),
    (COMMANDS.format("", "<keystrokes>a<keystrokes>b</keystrokes>"), REFUSED),
    ("<response><commands><keystrokes>q</keystrokes>", REFUSED),
    ("<response><analysis>Hm.</analysis></response>", REFUSED),
]
SPELLINGS = {
    "react": REACT,
    "json": JSON,
    "xml": XML,
    "minimax": NATIVE,
    "native": NATIVE,
    "terminus-json": TERMINUS_JSON,
    "terminus-xml": TERMINUS_XML,
}


@pytest.mark.parametrize(
    ("parser", "text", "expected"),
    [(parser, *case) for parser, cases in SPELLINGS.items() for case in cases],
)
def test_other_spellings(parser, text, expected):
    assert outcome(parser, text) == expected


@pytest.mark.parametrize("parser", ["react", "json", "xml", "native"])
def test_no_prefix_of_a_sloppy_call_has_other_arguments(parser):
    for text, expected in SPELLINGS[parser]:
        if expected == F and "g" not in re.findall(r"\w+", text) and "f()" not in text:
            found = [outcome(parser, text[:length]) for length in range(len(text))]
            assert all(calls == F for calls in found if isinstance(calls, list)), text


@pytest.mark.parametrize("name", SPELLINGS)
def test_spliced_spellings_never_crash_a_parser(name):
    rng, parser = random.Random(0), create("parser", name)
    samples = [re.findall(r"\w+|.", text, re.S) for text, _ in SPELLINGS[name]]
    for _ in range(2000):
        tokens, donor = list(rng.choice(samples)), rng.choice(samples)
        at, start = rng.randrange(len(tokens)), rng.randrange(len(donor))
        tokens[at : at + rng.randrange(3)] = donor[start : start + rng.randrange(8)]
        decision = parser.parse("".join(tokens), rng.choice([None, {"tools": TOOLS}]))
        decision.validate()
        assert all(action.name and isinstance(action.args, dict) for action in decision.actions)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"C:\temp\new\report.txt", None),
        (r"D:\new", None),
        (r"Z:\tools\bin", None),
        (r"C:\Users\José\t\a.txt", None),
        (r"logs\today\run.txt", None),
        (r"src\.git\refs", None),
        (r"copy C:\temp\new.txt D:\tmp", None),
        (r"echo \$HOME\ngrep \d\ncat a\n", "echo \\$HOME\ngrep \\d\ncat a\n"),
        (r"c:\users\bob\tasks", None),
        (r"C:\Program Files (x86)\new app\run.exe", None),
        ("C:\\Users\\dana\\", None),
        (r"\\server\share\notes.txt", None),
        (r"src\utils\new.py", None),
        (r".\test.ps1", None),
        (r"%APPDATA%\Code\tmp", None),
        (r"type C:\temp\notes.txt", None),
        (r"dir C:\Users\*.txt", None),
        (r"\bfoo\d+\.txt\b", None),
        (r"C:\\temp\\new", r"C:\temp\new"),
        (r"cd C:\Users\tom\n", "cd C:\\Users\\tom\n"),
        (r"import re\nre.compile('\d')\n", "import re\nre.compile('\\d')\n"),
        (r"class C:\n\tpass", "class C:\n\tpass"),
        (r"Q:\nwhy\nA:\nbecause", "Q:\nwhy\nA:\nbecause"),
        (r"a.txt\nb.txt", "a.txt\nb.txt"),
        (r"\x1b[0m", "\x1b[0m"),
    ],
)
def test_backslashes_mean_what_the_model_meant(written, meant):
    assert outcome("react", f'Action: f(x="{written}")') == f(meant or written)
    assert outcome("json", f'{{"action": "f", "args": {{"x": "{written}"}}}}') == f(
        meant or written
    )


@pytest.mark.parametrize(
    ("parser", "text", "expected"),
    [
        ("react", 'Action: f("a", 2)', [("f", {"x": "a", "n": 2})]),
        ("react", "Action: f[a]", F),
        ("react", "Action: f\nAction Input: http://a/?b=1\nObservation:", f("http://a/?b=1")),
        ("react", "Action: f\nAction Input: two\nlines", REFUSED),
        ("react", "Action: tag\nAction Input: a", REFUSED),
        ("react", "Action: util.ping", [("util.ping", {})]),
        ("react", "Action: g", REFUSED),
        ("json", '{"action": "f", "action_input": "a"}', F),
        ("json", '{"action": "f", "x": "a"}', F),
        ("json", '{"action": {"name": "f", "args": {"x": "a"}, "n": 2}}', REFUSED),
        ("xml", '<action name="f">a</action>', F),
        (
            "xml",
            '<action name="tag"><labels><i>a</i></labels><owner><id>1</id></owner></action>',
            [("tag", {"labels": ["a"], "owner": {"id": "1"}})],
        ),
        ("native", '{"name": "f", "arguments": {"x": "a"}}', F),
        ("native", 'On it.\n```json\n{"name": "f", "parameters": {"x": "a"}}\n```', F),
        ("native", '{"name": "util_ping", "arguments": {}}', [("util.ping", {})]),
        ("native", '{"name": "f", "arguments": {"x": "a', REFUSED),
        ("native", '{"name": "f", "size": 3}', '{"name": "f", "size": 3}'),
        (
            "native",
            'Send {"name": "f", "args": {}} to it.',
            'Send {"name": "f", "args": {}} to it.',
        ),
        ("native", '<tool_call>{"name": "f<|channel|>commentary", "args": {"x": "a"}}', F),
        ("native", 'commentary to=functions.fjson{"x": "a"}', F),
        ("native", "call:f{x:a, b,n:2}", [("f", {"x": "a, b", "n": 2})]),
        ("native", "call:f{x:a,other:2}", REFUSED),
    ],
)
def test_known_tools_settle_what_the_text_leaves_open(parser, text, expected):
    assert outcome(parser, text, TOOLS) == expected
