from pathlib import Path

import pytest

from bench_ci import protocol
from bench_ci.model.case import Settings
from bench_ci.worker import handlers


def test_a_message_comes_back_whole_whatever_text_it_holds():
    test = protocol.PytestTest("test_a[\n]", ["-k", "\udce9"])
    build = protocol.Build(
        Path("caf\udce9.py"), "a", Settings().for_worker(), {"Path": 1.5}, {"options": {}}, test=test
    )
    line = protocol.encode(build)
    assert line.count(b"\n") == 1 and protocol.decode(line) == build


def test_only_the_protocol_s_own_classes_can_be_named():
    with pytest.raises(KeyError):
        protocol.decode(b'{"\\u0000": "TypeVar", "name": "T"}')


def test_every_request_has_its_handler():
    of_the_server = {protocol.Fork, protocol.Signal, protocol.End}
    assert set(protocol.Request.__subclasses__()) - of_the_server - {protocol.Leave} == set(handlers._HANDLERS)


def test_a_user_s_object_fails_in_the_worker_and_not_in_the_controller():
    with pytest.raises(TypeError, match="not a Settings"):
        protocol.encode(protocol.Check("pass", Settings()))


def test_one_rank_s_pass_does_not_cover_another_s_unchecked_output():
    passed, absent = protocol.Check("pass", 0.1), protocol.Check("unchecked", None, protocol.NO_OUTPUT)
    assert protocol.Check.of_ranks([passed, absent]) == passed
    found = protocol.Check.of_ranks([passed, absent, protocol.Check("unchecked", None, "it differs on base too")])
    assert (found.status, found.reason) == ("unchecked", "on rank 2, it differs on base too")
