"""A benchmark gives the same samples in the same order each time, so an experiment can go on."""

import random
from collections.abc import Iterator

from qitos import Task
from qitos.bench import Benchmark, Sample


class Products(Benchmark):
    """Products of two numbers, made from a seed.

    Args:
        count: How many tasks there are.
        digits: The length of each number.
        seed: Another seed gives other tasks.
    """

    name = "my-plugin-products"
    scorer = "numeric"

    def __init__(self, count: int = 20, digits: int = 3, seed: int = 0) -> None:
        self.count, self.digits, self.seed = count, digits, seed

    def samples(self) -> Iterator[Sample]:
        dice = random.Random(self.seed)
        for number in range(self.count):
            a, b = (dice.randrange(10 ** (self.digits - 1), 10**self.digits) for _ in range(2))
            yield Sample(Task(f"product-{number}", f"What is {a} times {b}?"), a * b)
