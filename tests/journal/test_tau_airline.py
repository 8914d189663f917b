import qitos
from support import tau
from support.http import serve


def test_every_conversation_plays_as_recorded_and_reruns_with_the_server_off(tau_airline):
    mismatches = []
    with serve(tau.recorded_server(tau_airline, mismatches)) as server:
        agents = [tau.build_agent(c, number, server.url) for number, c in enumerate(tau_airline)]
        played = [tau.play(agent, c, "runs") for agent, c in zip(agents, tau_airline, strict=True)]
    assert (len(played), len(server.requests), mismatches) == (200, 2454, [])
    for agent, run_dirs in zip(agents, played, strict=True):
        for run_dir in run_dirs:
            report = qitos.rerun(run_dir, agent)
            assert report.matched, report.divergence
