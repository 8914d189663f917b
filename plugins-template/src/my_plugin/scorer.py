"""A scorer judges one trial. It raises only if scoring itself fails, never for a bad answer."""

from qitos.bench import Sample, Score, Scorer, Submission


class SameItems(Scorer):
    """The answer lists the expected items, with commas between them, in any order."""

    def check(self, sample: Sample) -> None:
        if not isinstance(sample.expected, str):
            raise ValueError("the expected answer must be text, such as: red, green")

    def score(self, submission: Submission) -> Score:
        if not isinstance(submission.prediction, str):  # None, if the agent gave no answer
            return Score(False, "There is no answer in text.")
        wrong = _items(submission.prediction) ^ _items(submission.sample.expected)
        return Score(not wrong, f"Missing or extra: {', '.join(sorted(wrong))}" if wrong else "")


def _items(text: str) -> set[str]:
    return {item.strip().casefold() for item in text.split(",")} - {""}
