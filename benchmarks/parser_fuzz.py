"""Coverage-guided fuzzing of the parsers. Needs atheris, which is not a project dependency.

    python benchmarks/parser_fuzz.py -max_total_time=300

The corpus starts from the labelled cases, and the formats' own tokens are the dictionary. Every
input goes to every parser, with and without tools, and must give a valid decision made of JSON
data. It is then used as an argument value, which every protocol must write and read back
unchanged. Any other outcome stops the run and leaves a crash file in the current folder.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qitos.kit.parser", "qitos.kit.protocol"]):
    from qitos.core.action import Action
    from qitos.core.decision import Decision
    from qitos.core.tool import ToolSpec
    from qitos.kit import protocol

CASES = Path(__file__).parent.parent / "tests" / "parsers" / "cases" / "parser_cases.jsonl"
PROTOCOLS = [getattr(protocol, name)() for name in protocol.__all__]
PARSERS = [each.parser() for each in PROTOCOLS]
SCHEMA = {"properties": {"x": {"type": "string"}, "y": {"type": "array"}}, "required": ["x"]}
TOOLS = {"tools": {"f": ToolSpec("f", parameters=SCHEMA), "search": ToolSpec("search")}}
SEEDS = (
    '<tool_call>{"name": "f", "arguments": {"x": "a"}}</tool_call>',
    "<tool_call>\n<function=f>\n<parameter=x>\na\n</parameter>\n</function>\n</tool_call>",
    '<|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{"x": 1}<|tool_call_end|>',
    '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"x":"a"}<|call|>',
    "analysisHm.assistantfinalsix",
    '<|tool_call>call:f{x:<|"|>a<|"|>,y:[2]}<tool_call|>call:f{x:a}',
    '<invoke name="f"><y><item>1</item></y></invoke>'.replace("<", "]<]minimax[>[<"),
    '{"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}], "mode": "wait"}',
    '<action><name>f</name><args><arg name="x" encoding="json">null</arg></args></action>',
    "Action: f\nAction Input: x='a', y=[1]\nAction: f[a]\nAction: [f(1), f()]",
)
TOKENS = r"""<think> </think> ``` \" ''' <![CDATA[ ]]> &amp; &#x \u \x C:\ null Action: Final
Observation: "action": "name": "args": </parameter> </keystrokes> <!-- /* assistantfinal"""


def check(data):
    text = data.decode("utf-8", "ignore")
    for parser in PARSERS:
        for context in (None, TOOLS):
            decision = parser.parse(text, context)
            decision.validate()
            assert decision.mode == "wait" or "parser_error" not in decision.meta
            json.dumps([action.to_dict() for action in decision.actions], allow_nan=False)
    for each, parser in zip(PROTOCOLS, PARSERS, strict=True):
        call = Action("send_terminal_keys", {"keystrokes": text, "duration_sec": 1})
        decision = parser.parse(each.write(Decision.act([call])))
        if "levels deep" not in decision.meta.get("parser_error", ""):
            assert [action.args["keystrokes"] for action in decision.actions] == [text], each.id


def main():
    cases = [json.loads(line)["output"] for line in CASES.read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        corpus, dictionary = Path(folder, "corpus"), Path(folder, "tokens")
        corpus.mkdir()
        for index, seed in enumerate([*cases, *SEEDS]):
            (corpus / str(index)).write_text(seed, "utf-8")
        dictionary.write_text("\n".join(map(json.dumps, TOKENS.split())))
        atheris.Setup([*sys.argv, f"-dict={dictionary}", "-timeout=5", str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
