"""What the scorers numeric, choice, math and humaneval take an answer to say."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from qitos import Task
from qitos.bench import Sample, Submission
from qitos.plugins import create

COMMA = {"use": "numeric", "decimal": ","}
PETS = "Which one swims?\nA. a hen\nB. an eel\nC. an eel or a hen\nD. 12\n\nPick one."


def passing(spec, expected, answers, objective="How much?"):
    scorer, sample = create("scorer", spec), Sample(Task("t", objective), expected)
    scorer.check(sample)
    scores = [scorer.score(Submission(sample, answer)) for answer in (*answers, None)]
    return [a for a, s in zip((*answers, None), scores, strict=True) if getattr(s, "success", s)]


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("0.75", [r"\frac34", r"\tfrac{3}{4}", r"\frac 3{4}", "¾", "3 / 4", "75%", "75 percent"]),
        ("-3.5", [r"-\dfrac{7}{2}", r"\frac{-7}{2}", r"-3\frac12", "-3 1/2", "–3½", r"-\$3.50"]),
        ("4.5e-7", [r"4.5 \cdot 10^{-7}", "4.5*10^-7", "4.5 × 10⁻⁷", "4.5x10^(-7)", "4.5*10**-7"]),
        ("1000", ["10^3", "$10^{3}$", "1e+3", "1 thousand", r"1,\!000", r"1\,000", "1\u00a0000"]),
        ("2500000", ["2.5 million", "25,00,000", "2{,}500{,}000", "2'500'000", "2 500 000"]),
        ("9.8", ["9.8 m/s^2", r"9.8\,\mathrm{m\,s^{-2}}", "9.8 cm³", r"9.8\mbox{ inches}^2"]),
        ("45", [r"45^\circ", r"45^{\circ}", "45°C", r"\$45", "x = 45", r"\textbf{45}", "45kg"]),
        ("7", [r"\boxed{6}, no: \boxed{\text{7 days}} of 30", r"\boxed{7} in \boxed{}", "+7"]),
    ],
)
def test_a_number_is_read_however_it_is_written(expected, spellings):
    assert passing("numeric", expected, spellings) == spellings
    for spelling in spellings:
        assert passing("numeric", spelling, [expected, "2", "3"]) == [expected], spelling


def test_a_number_in_prose_is_still_a_value():
    answers = [
        *("1 + 4 = 5", "It is 5!", "- 5", "* 5 apples", "*5*", "_5_", "Step 2: 5", "(5)", "-> 5"),
        *('{"answer": 5}', "<answer>5</answer>", "$5/month", "5 a day", "days 2-5", "| 5 |"),
        *(
            r"\(\frac{10}{2} = 5\)",
            "<<10/2=5>>5",
            "the 5th",
            "Answer - 5",
            "5 - the total",
            "是5。",
        ),
        *(
            "The total (5 pens).",
            "first 4, then 5",
            r"\boxed{n_1 = 2 + 3 = 5}",
            "So...5",
            "**Total:** $5.00",
            "5 times",
        ),
    ]
    assert passing("numeric", 5, answers) == answers


def test_a_piece_of_an_expression_is_not_its_value():
    answers = [
        *(r"\sqrt5", "√5", "sqrt(5)", r"\sqrt[3]{5}", r"2\sqrt{5}", r"5\sqrt{x}", "5π", "5 pi"),
        *("2^5", "2^{5}", "2⁵", "2**5", "5²", "e^5", "x^5", "5x", "5i", "5^n", r"\ln 5", "f(5)"),
        *("1 + 5", "1+5", "9 - 5", "9-5", "x - 5", "2 * 5", "2 x 5", r"2 \times 5", "5 + x", "x/5"),
        *(
            r"\frac{x}{5}",
            r"\frac{5}{\pi}",
            r"\frac{\sqrt{3}}{5}",
            r"\binom{9}{5}",
            "(2, 5)",
            "3:5",
        ),
        *(r"\pm 5", "x > 5", "3,5", "5 million", r"5.\overline{x}", "a_5", "1.2.5", "2(5)"),
        *(r"\boxed{5!}", r"\boxed{4, 5}", r"\boxed{5 x}", r"\boxed{2-5}", r"\boxed{y} or 5"),
    ]
    assert passing("numeric", 5, answers) == []


@pytest.mark.parametrize(
    "expected", [r"5\pi", r"\sqrt{5}", "5x", "(1, 5)", "2^5", "4 or 5", "1/0", "x+y=5"]
)
def test_an_expected_expression_is_left_to_math(expected):
    with pytest.raises(ValueError, match="use the scorer math"):
        passing("numeric", expected, [])


def test_percentages_and_the_decimal_comma():
    assert passing("numeric", r"40\%", ["40", ".4", "40 %", "0.4%", "4000"]) == ["40", ".4", "40 %"]
    assert passing(COMMA, "2,25", ["2,25 €", "2.25", "2{,}25", "25"]) == [
        "2,25 €",
        "2.25",
        "2{,}25",
    ]
    assert passing(COMMA, "25", ["2,25", "2.25", "25,0"]) == ["25,0"]
    assert passing(COMMA, "1.200,5", ["1.200,5", "1 200,5", "5"]) == ["1.200,5", "1 200,5"]


@pytest.mark.parametrize("scorer", ["exact", "contains", "numeric", "math"])
def test_a_worked_answer_expects_its_result(scorer):
    worked = "She owes 3 * 700 = <<3*700=2100>>2100.\n#### -2,100"
    assert passing(scorer, worked, ["-2100", "-2,100", "2100", "700"]) == ["-2100", "-2,100"]


def test_numeric_scores_the_file_of_gsm8k():
    if not (data := os.environ.get("QITOS_TEST_DATA")):
        pytest.skip("QITOS_TEST_DATA is not set")
    scorer, path = create("scorer", "numeric"), str(Path(data, "gsm8k", "test.jsonl"))
    samples = list(create("benchmark", {"use": "file", "path": path}).samples())
    assert sum(scorer.score(Submission(s, s.expected)) for s in samples) == len(samples) == 1319


@pytest.mark.parametrize("expected", ["B", "(b)", "an eel", "B. an eel"])
def test_a_choice_is_read(expected):
    right = [
        *("b", "**B**", "B) an eel", "b) an eel", "An eel.", "Answer: (b)", "ANSWER: $B$"),
        *(r"A hen cannot, so \boxed{\text{B}}", "The answer is A. No, the answer is **B**."),
        *("A hen is a bird. I think B fits.", "B is correct, and C is not.", "Not A but B"),
        *("B. Unlike A, it has fins.", '{"answer": "B"}', "It must be an eel, I think"),
        *("A. no\nB. yes\nC. no\nThe correct option is B", "The answer is:\n\nB", "答案是B"),
    ]
    wrong = [
        *("A", "A or B", "The answer is B or C.", "The answer is B, C", "an eel or a hen", "", "E"),
        *("Both", "The answer is not B.", "A. no\nB. yes", "The answer is a hen. B is wrong."),
    ]
    assert passing("choice", expected, right + wrong, PETS) == right


def test_options_may_name_each_other_or_share_a_line():
    both = "Which?\nA) up\nB) down\nC) both (A) and (B) hold"
    assert passing("choice", "C", ["C", "A"], both) == ["C"]
    assert passing("choice", "down", ["B", "A"], "Which? A) up B) down") == ["B"]


def test_an_article_is_no_choice():
    answers = ["A", "A hen", "A fish, so B", "The answer is a fish", "A good one is an eel"]
    assert passing("choice", "A", answers, PETS) == ["A", "A hen"]


@pytest.mark.parametrize("expected", ["E", "a cow", 1])
def test_an_expected_answer_that_is_no_option_is_refused(expected):
    with pytest.raises(ValueError, match="not the letter or the text of an option"):
        passing("choice", expected, [], PETS)


def test_math_compares_expressions_on_any_thread():
    cases = [
        (r"\frac{\sqrt{2}}{2}", [r"So $\boxed{\frac{1}{\sqrt2}}$.", r"1/\sqrt{2}"], ["2", "0.7"]),
        ("3", ["It takes 3 days.", 3.0], [r"3\pi", r"The answer is 3\sqrt{2}.", ""]),
        ("(x+1)^2", ["x^2 + 2x + 1"], ["x^2 + 1"]),
        (r"We get $\boxed{[2, 5)}$ from 7.", [r"\([2,5)\)"], ["$[2,5]$", "7"]),
        ([r"\text{Evelyn}", 1e-3], [r"\boxed{\text{Evelyn}}", "1/1000"], [r"\boxed{\text{Carla}}"]),
    ]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda case: passing("math", case[0], case[1] + case[2]), cases))
    assert found == [right for _, right, _ in cases]


def test_math_gives_up_on_an_endless_comparison():
    sample = Sample(Task("t", "How much?"), "1")
    scorer = create("scorer", {"use": "math", "timeout": 0.5})
    score = scorer.score(Submission(sample, r"\boxed{9^{9^{9^{9}}} + \sin(9^{9^{99}})}"))
    assert not score.success and "took over 0.5 seconds" in score.explanation
    assert passing("math", "1", ["2/2"]) == ["2/2"]


@pytest.mark.parametrize(
    "blocks",
    [
        ["STEP = 2", "def up(n):\n    return n + STEP", "def f(n):\n    return up(n)"],
        ["def f(n):\n    return up(n)", "def up(n):\n    return n + 2", "n = f(1)\nassert n == 0"],
        ["pip install it", "from operator import add\nexit()", "def f(n):\n    return add(n, 2)"],
        [
            "def f(n):\n    return up(1)\ndef up(n):\n    return n + 2",
            "def f(n):\n    return up(n)",
        ],
        ["def up(n):\n    return n + 2", "    return up(n)"],
    ],
    ids=json.dumps,
)
def test_humaneval_takes_helpers_from_every_block_and_runs_no_example(blocks):
    test = "def check(f):\n    assert f(5) == 7\n"
    problem = {"prompt": 'def f(n):\n    """Add two."""\n', "test": test, "entry_point": "f"}
    answer = "\nAnd:\n".join(f"```\n{block}\n```" for block in blocks)
    assert passing({"use": "humaneval", "env": "host"}, problem, [answer]) == [answer]
