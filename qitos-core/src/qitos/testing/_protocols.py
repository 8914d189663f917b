"""What every protocol must do."""

from __future__ import annotations

import json

from qitos.core.decision import Decision
from qitos.testing._base import Conformance, assert_is_data
from qitos.testing._parsers import NOTE_SPEC, assert_reads_back, written_by
from qitos.testing._runs import ANSWER, ProbeAgent, assert_reruns, run_cleanly
from qitos.testing._scripted import ScriptedModel


class ProtocolConformance(Conformance):
    """The rules of ``PromptProtocol``. Its parser has a suite of its own."""

    kind = "protocol"

    def test_it_tells_the_model_all_that_it_needs(self) -> None:
        protocol = self.make()
        name = getattr(protocol, "id", None)
        assert isinstance(name, str) and name, "It needs an id, which traces record."
        assert isinstance(protocol.contract, str), "Its contract must be text."
        tools, turn = protocol.describe_tools([NOTE_SPEC]), protocol.write_results(["oak", "elm"])
        assert isinstance(tools, str), "describe_tools must give text."
        assert not tools or NOTE_SPEC.name in tools, "describe_tools must name each tool."
        assert isinstance(turn, str) and 0 <= turn.find("oak") < turn.find("elm"), (
            f"write_results must give text with each result, in order, not {turn!r:.80}."
        )

    def test_its_parser_reads_what_it_writes(self) -> None:
        protocol = self.make()
        parser = protocol.parser()
        assert hasattr(parser, "parse") and not isinstance(parser, type), (
            f"parser() must give a parser, not {parser!r:.80}."
        )
        assert_reads_back(parser, written_by(protocol))

    def test_it_has_a_schema_only_if_its_replies_are_json(self) -> None:
        protocol = self.make()
        if (schema := protocol.response_schema([NOTE_SPEC])) is None:
            return
        assert isinstance(schema, dict), "response_schema must give a dict or None."
        assert_is_data(schema, "The response schema")
        for text in written_by(protocol):
            try:
                reply = json.loads(text)
            except ValueError:
                raise AssertionError(f"It has a JSON schema, and writes {text!r}.") from None
            lacking = [key for key in schema.get("required", ()) if key not in reply]
            assert not lacking, f"Its schema requires {lacking}, which its own {text} lacks."

    def test_a_run_in_it_can_be_rerun(self) -> None:
        def agent() -> ProbeAgent:
            protocol = self.make()
            model = ScriptedModel([protocol.write(Decision.final(ANSWER))] * 2)
            return ProbeAgent(llm=model, model_protocol=protocol)

        assert_reruns(run_cleanly(agent(), max_steps=2), agent())
