"""What every parser must do."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import pytest

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.protocol import PromptProtocol
from qitos.core.tool import ToolSpec
from qitos.plugins import create
from qitos.testing._base import Conformance, assert_is_data

_NOTE = Action("save_note", {"text": 'He said "naïve",\n  then left.'})
_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
NOTE_SPEC = ToolSpec(_NOTE.name, "Save a note.", _SCHEMA)
_ODD_REPLIES = (
    *("", " \n\t", "Hello.", "\x00\x1b[2J\ufeff", "\ud83d", "答案：😀", "null", "[]", "{}", "42"),
    *('{"name": null, "args": 3}', '{"": {"": [', "{'a': 1,}", '"\\u12', "<a b=", "</a>", "<!--"),
    *("Action:", "Action: f(", "Action: f(x=1", "Final Answer:", "<think>", "```", "```json\n```"),
    *(unit * 2000 for unit in ("[", "{", '{"a":', "(", "<a>", "\\", '"', "9" * 3, "Action: ")),
)


class ParserConformance(Conformance):
    """Holds a parser to ``BaseParser``'s rules, on odd text and on its protocol's own replies."""

    kind = "parser"
    replies: Sequence[str] = ()
    """Good replies in the parser's format. Needed only if it names no protocol."""

    def test_any_text_gives_a_valid_decision(self) -> None:
        parser = self.make()
        for text in (*_ODD_REPLIES, *self._good_replies(parser)):
            for context in (None, {}, _context()):
                _read(parser, text, context)

    def test_an_empty_reply_runs_nothing(self) -> None:
        decision = _read(self.make(), "", _context())
        assert not decision.actions, f"An empty reply gave the actions {decision.actions}."

    def test_it_keeps_no_state(self) -> None:
        parser, context = self.make(), _context()
        texts = [*self._good_replies(parser), *_ODD_REPLIES]
        first = {text: copy.deepcopy(_read(parser, text, context)) for text in texts}
        for text in reversed(texts):
            _read(parser, text, context).meta["changed"] = "as the engine may"
            assert _read(parser, text, context) == first[text], f"{text!r:.80} read another way."
        assert context == _context(), "The parser changed its context."

    def test_it_reads_good_replies(self) -> None:
        parser = self.make()
        if not self._good_replies(parser):
            pytest.skip("It names no protocol, so its format is unknown.")
        for text in self.replies:
            problem = _read(parser, text, _context()).meta.get("parser_error")
            assert not problem, f"{text!r:.200} was refused: {problem}"
        assert_reads_back(parser, _written_by_protocol(parser))

    def test_a_reply_that_is_cut_off_runs_no_other_call(self) -> None:
        parser = self.make()
        for text in self._good_replies(parser):
            whole = _calls(_read(parser, text, _context()))
            for end in range(len(text)):
                # Half a name, or a call with no arguments yet, is refused by the tool's schema.
                cut = [call for call in _calls(_read(parser, text[:end], _context())) if call[1]]
                assert all(call in whole for call in cut), f"{text[:end]!r} would run {cut}."

    def _good_replies(self, parser: Any) -> list[str]:
        return [*self.replies, *_written_by_protocol(parser)]


def _context() -> dict[str, Any]:
    return {"tools": {_NOTE.name: copy.deepcopy(NOTE_SPEC)}, "family": None}


def _written_by_protocol(parser: Any) -> dict[str, Decision[Any]]:
    if getattr(parser, "protocol", None) is None:
        return {}
    return written_by(create("protocol", parser.protocol))


def assert_reads_back(parser: Any, written: dict[str, Decision[Any]]) -> None:
    for text, meant in written.items():
        got = _read(parser, text, _context())
        assert _gist(got) == _gist(meant), (
            f"A parser must read what its protocol writes, and {text!r} was read as {got}."
        )


def written_by(protocol: PromptProtocol) -> dict[str, Decision[Any]]:
    answer: Decision[Any] = Decision.final("It is 42.")
    call = Decision.act([_NOTE], "I will save it.")
    text = protocol.write(answer)
    assert isinstance(text, str), f"write must give the text of a reply, not {text!r:.80}."
    written = {text: answer}
    try:
        return written | {protocol.write(call): call}
    except ValueError:  # a protocol for one fixed tool, such as a terminal
        return written


def _calls(decision: Decision[Any]) -> list[tuple[str, dict[str, Any]]]:
    return [(action.name, action.args) for action in map(Action.of, decision.actions)]


def _gist(decision: Decision[Any]) -> tuple[Any, ...]:
    return decision.mode, decision.final_answer, _calls(decision)


def _read(parser: Any, text: str, context: Any) -> Decision[Any]:
    """Parse ``text``, and check the decision against the contract."""
    where = f"On {text!r:.80}"
    try:
        decision = parser.parse(text, context)
        assert isinstance(decision, Decision), f"it gave a {type(decision).__name__}"
        decision.validate()
        calls = _calls(decision)
    except Exception as error:
        raise AssertionError(f"{where} there was no valid Decision: {error!r:.200}") from error
    meta = decision.meta
    assert_is_data([meta, calls], f"{where}, the decision")
    if problem := meta.get("parser_error"):
        assert isinstance(problem, str), f"{where} parser_error was not a sentence."
        assert decision.mode == "wait" and not calls, f"{where} an error came without a wait."
    assert problem or not meta.get("no_decision"), f"{where} no_decision came without an error."
    assert decision.mode == "final" or not meta.get("prose"), f"{where} prose was not final."
    return decision
