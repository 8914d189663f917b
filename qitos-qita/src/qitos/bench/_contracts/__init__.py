"""What a benchmark, a scorer and an executor are, for those who write one."""

from qitos.bench._contracts.files import Files as Files
from qitos.bench._contracts.jobs import Executor as Executor
from qitos.bench._contracts.jobs import Job as Job
from qitos.bench._contracts.jobs import Worker as Worker
from qitos.bench._contracts.jobs import WorkerLost as WorkerLost
from qitos.bench._contracts.jobs import hiding as hiding
from qitos.bench._contracts.samples import Benchmark as Benchmark
from qitos.bench._contracts.samples import Sample as Sample
from qitos.bench._contracts.samples import Script as Script
from qitos.bench._contracts.samples import Solution as Solution
from qitos.bench._contracts.scores import Score as Score
from qitos.bench._contracts.scores import Scorer as Scorer
from qitos.bench._contracts.scores import Submission as Submission
