"""What LATS sends back to the model of its earlier steps and failures."""

import qitos
from qitos import ModelResponse
from qitos.recipes import LATSAgent
from support.agents import Recorder, run


def is_right(task, answer):
    return answer == "42"


def test_a_failed_path_stands_beside_its_reflection_in_sampling_and_scoring():
    replies = ["Final Answer: 41", "Add properly.", "Action: add(a=40, b=2)", "Score: 1"]
    model = Recorder(*replies, "Final Answer: 42")
    assert LATSAgent(model, samples=1, evaluator=is_right, toolset=["math"]).run("Add.") == "42"
    for request in model.requests[2:]:
        assert "Answer:\n41\nReflection: Add properly." in request[0]["content"]


def test_a_native_call_goes_back_with_its_id_signature_and_reasoning():
    function = {"name": "add", "arguments": '{"a":40,"b":2}'}
    call = {"id": "add:0", "type": "function", "function": function, "extra_content": {"sig": "x"}}
    thought = {"reasoning_content": "Add them."}
    model = Recorder(ModelResponse(tool_calls=[call], extra=thought), "Score: 1", "42")
    options = {"toolset": ["math"], "model_protocol": "native_tools_v1"}
    result = run(agent := LATSAgent(model, samples=1, evaluator=is_right, **options))
    *_, said, answered = model.requests[2]
    assert said == {"role": "assistant", "content": None, "tool_calls": [call], **thought}
    assert (answered["tool_call_id"], result.final_result) == ("add:0", "42")
    assert qitos.rerun(result.run_dir, agent).matched
