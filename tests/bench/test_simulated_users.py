"""Experiments in which a model plays the user."""

import json
from pathlib import Path

import pytest

from support.http import Reply, completion

PRICES = {"input_price": 1000, "output_price": 1000}


@pytest.fixture
def talks(experiment, server):
    """The agent doubles a number, and the user then asks for the one in its persona."""

    def play_the_user(request):
        if request.json["model"] != "customer":
            return None
        system, *talk = (message["content"] for message in request.json["messages"])
        reply = system.partition("Then ask: ")[2].partition("\n")[0] if len(talk) == 3 else None
        usage = {"prompt_tokens": 5, "completion_tokens": 2}
        return completion(reply or "###STOP###", usage=usage)

    def write(user_model=PRICES, persona=None, **keys):
        model = {"base_url": server.url, "model": "customer", "max_retries": 0, **user_model}
        benchmark = {"path": "tasks.csv", "fields": {"persona": "who"}}
        config = {"user": {"model": model} | ({"persona": persona} if persona else {})}
        path = experiment(model=PRICES, config=config, benchmark=benchmark, retries=0, **keys)
        Path("tasks.csv").write_text("question,who,answer\nDouble 1,Then ask: Double 4,8\n")
        return path

    server.intercept = play_the_user
    return write


def users_requests(server):
    return [request.json for request in server.requests if request.json["model"] == "customer"]


def test_the_users_tokens_and_cost_are_reported_apart(talks, bench, rows):
    assert "cost 0.2140" in bench("run", talks(), "--output", "out").stderr
    (row,) = rows()
    assert (row["success"], row["token_usage"], row["cost"]) == (True, 200, pytest.approx(0.2))
    assert row["metadata"]["user_tokens"] == 14
    arm = json.loads(bench("report", "out", "--json").stdout)["arms"]["default"]
    assert (arm["total_cost"], arm["user_cost"]) == pytest.approx((0.2, 0.014))
    table = bench("report", "out").stdout
    assert "User's cost" in table and "0.0140" in table


def test_a_configs_persona_follows_the_tasks_and_each_epoch_has_its_seed(talks, bench, server):
    bench("run", talks({"seed": 5}, "You are curt.", epochs=2), "--output", "out")
    requests = users_requests(server)
    assert "Then ask: Double 4\n\nYou are curt." in requests[0]["messages"][0]["content"]
    assert {request["seed"] for request in requests} == {5, 6}


def test_the_users_outage_is_no_wrong_answer_and_the_talk_goes_on(talks, bench, rows, server):
    play_the_user, path = server.intercept, talks()
    server.intercept = lambda request: play_the_user(request) and Reply(status=500)
    bench("run", path, "--output", "out", status=1)
    assert rows()[0]["metadata"]["status"] == "error"
    server.intercept = play_the_user
    bench("run", path, "--output", "out")
    assert rows()[0]["success"] and len(server.requests) - len(users_requests(server)) == 4


def test_arms_that_share_replies_share_the_users(talks, bench, rows, server):
    path = talks(share_replies=True, arms={"a": {}, "b": {"max_steps": 9}})
    assert "cost 0.2140" in bench("run", path, "--output", "out").stderr
    assert [row["metadata"]["user_tokens"] for row in rows()] == [14, 14]
    assert len(users_requests(server)) == 2


def test_a_changed_persona_is_a_changed_task(talks, bench):
    bench("run", path := talks(), "--output", "out")
    Path("tasks.csv").write_text("question,who,answer\nDouble 1,Then ask: Twice 4,8\n")
    assert "tasks are not the same" in bench("run", path, "--output", "out", status=2).output


def test_a_cost_limit_needs_the_users_prices(talks, bench):
    refused = bench("run", talks({}, max_total_cost=1), "--output", "out", status=2)
    assert "needs the user model's prices" in refused.output
