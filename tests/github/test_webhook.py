"""Each new and each recovered alert reaches a webhook once. The server is on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from github.test_alert_steps import consumer, empty  # noqa: F401
from github.test_alerts import many, nightly, one_series, slowed  # noqa: F401

from bench_ci.github.alerts.webhook import Undelivered, Webhook

# ruff: noqa: F811
SECRET = "T000/B000/dummy-path"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = served.statuses.pop(0) if served.statuses else 200
            served.texts += [body["text"]] * (status in (200, None))
            if status:
                self.send_response_only(status)
                self.send_header("Retry-After", "7")
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.statuses, served.texts, served.waits = [], [], []
        served.webhook = Webhook(f"http://127.0.0.1:{served.server_port}/{SECRET}", served.waits.append)
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def tell(reporting, server):
    reporting.tell(server.webhook)
    return [str(error) for error in reporting.errors]


def test_a_new_and_a_recovered_alert_are_told_once_each(slowed, server):
    for factor in (1.5, 1.5, 1, 1):
        slowed.measure(3, factor)
        assert not tell(slowed.alert(), server)
        assert not tell(slowed.report(slowed.answers), server)  # as when the job is run again
    link = "https://github.com/acme/kernels/issues/101"
    assert server.texts == [f"{event}: `{slowed.issues[0]['title']}`\n{link}" for event in ("New alert", "Recovered")]


@pytest.mark.parametrize(("statuses", "errors"), [([429], 0), ([500], 1), ([302], 1), ([429] * 3, 1), ([None], 1)])
def test_what_was_refused_is_sent_on_the_next_run_and_what_may_have_arrived_is_not(slowed, server, statuses, errors):
    server.statuses += statuses
    said = tell(slowed.alert(), server)
    assert len(said) == errors and SECRET not in str(said) and set(server.waits) <= {7}
    for _ in range(2):
        assert not tell(slowed.alert(), server)
    assert len(server.texts) == len(slowed.issues) == 1


def test_the_step_fails_on_a_refusal_and_shows_the_address_nowhere(step, github, empty, server):
    server.statuses.append(404)
    inputs = empty | {"worklist": step("candidates", "schedule", **empty).outputs["file"]}
    inputs["webhook"] = f"http://127.0.0.1:{server.server_port}/{SECRET}"
    refused, sent = (step("report", "schedule", **inputs) for _ in range(2))
    assert (refused.code, sent.code, len(server.texts)) == (3, 0, 1) and "the webhook answered 404" in refused.summary
    assert SECRET not in str([refused.out, refused.summary, sent.out, github.issues.all])


def test_a_name_stays_text(one_series, server):
    tell(one_series.alert(worklist=many(one_series, 1, "<!channel> @here `*b*` & <https://x.example|a>\n{}")), server)
    words, _ = server.texts[0].split("\n")
    assert words.count("`") == 2 and not [one for one in ("<", ">", "@here", "://", "& ") if one in words]


def test_a_wrong_address_is_named_but_not_shown():
    with pytest.raises(Undelivered, match="the secret `webhook` is not an address") as raised:
        Webhook(SECRET).send({})
    assert SECRET not in str(raised.value)
