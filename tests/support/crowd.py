"""``crowd.py RUNS FILES URL``: so many runs at once, in a process that may open so many files."""

import resource
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from qitos.kit import ReActAgent

if __name__ == "__main__":
    runs, files, url = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    model = {"use": "openai-compatible", "model": "m", "base_url": url, "max_retries": 0}
    agents = [ReActAgent(llm=model, toolset=["math"]) for _ in range(runs)]
    with ThreadPoolExecutor(runs) as pool:
        answers = pool.map(lambda agent: agent.run("Add 1, 2.", protocol="react_text_v1"), agents)
        print(dict(Counter(answers)))
