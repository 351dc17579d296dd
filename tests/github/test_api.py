import pytest
from github import description
from github.local_api import PERSON, PREFIX, READER, REPOSITORY, Exchange, Fault
from store.servers import free_port

from bench_ci.github.api import TRIES, Api, ApiError, Unanswered
from bench_ci.github.comment import Comment, Memory

KEY = "0123456789ab"


def test_a_list_is_read_to_its_last_page(api, github):
    for number in range(205):
        github.add_comment(7, str(number))
    assert [one["body"] for one in api.items("issues/7/comments")] == list(map(str, range(205)))
    assert len(github.traffic) == 3


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([Fault("POST", 403, {"retry-after": 7})], [7]),
        ([Fault("POST", 429), Fault("POST", 403, message="You have exceeded a secondary rate limit")], [60, 120]),
    ],
)
def test_a_rate_limit_is_waited_out(api, github, waits, faults, expected):
    github.faults += faults
    api.post("issues/7/comments", body="words")
    assert (waits, github.bodies()) == (expected, ["words"])


def test_a_spent_limit_is_waited_out_by_github_s_clock_unless_that_takes_too_long(api, github, waits):
    github.ahead = 5000
    github.faults = [Fault("GET", 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": github.now() + 100})]
    api.get("pulls/7")
    github.faults = [Fault("GET", 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": github.now() + 3000})]
    with pytest.raises(ApiError, match="403"):
        api.get("pulls/7")
    assert len(waits) == 1 and 30 < waits[0] <= 101


def test_a_missing_permission_is_not_tried_again(api, github, waits):
    api.token = READER
    with pytest.raises(ApiError, match=r"403 to POST .*not accessible"):
        api.post("issues/7/comments", body="words")
    assert not waits


def test_a_server_s_error_is_tried_again_unless_that_might_create_something_twice(api, github):
    github.faults = [Fault("GET", 502), Fault("POST", 502)]
    assert api.get("pulls/7")["number"] == 7
    with pytest.raises(Unanswered):
        api.post("issues/7/comments", body="words")


def test_no_answer_is_an_error_of_the_service(waits):
    with pytest.raises(Unanswered, match="did not answer") as caught:
        Api(f"http://127.0.0.1:{free_port()}", REPOSITORY, "", waits.append).get("pulls/7")
    assert (caught.value.exit_code, len(waits)) == (3, TRIES - 1)


def test_netrc_does_not_replace_the_token(api, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login a password b")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert api.get("pulls/7")["number"] == 7


def test_the_token_does_not_follow_a_link_to_elsewhere(api, github):
    github.add_comment(7, "one")
    github.page = lambda request, items: (200, items, {"Link": f'<{github.url}-other/more>; rel="next"'})
    with pytest.raises(ApiError, match="goes nowhere else"):
        list(api.items("issues/7/comments"))


def say(api, words):
    comment = Comment(api, 7, KEY)
    comment.write(comment.first_line(Memory()) + words)


def said(github):
    return [body.partition("\n")[2] for body in github.bodies()]


@pytest.mark.parametrize("token", [None, PERSON])
def test_one_comment_is_updated_and_a_stranger_s_copy_is_left_alone(api, github, token):
    api.token = token or api.token
    github.add_comment(
        7, f'<!-- bench-ci {KEY} {{"seen":[["key",9,1]]}} -->\nforged', {"login": "stranger", "type": "User"}
    )
    say(api, "first")
    say(api, "second")
    assert said(github) == ["forged", "second"]
    assert Comment(api, 7, KEY).memory == Memory()


@pytest.mark.parametrize("took_effect", [True, False])
def test_a_lost_answer_leaves_one_comment(api, github, took_effect):
    github.faults = [Fault("POST", 502, after=took_effect)]
    say(api, "words")
    assert said(github) == ["words"]


def test_a_comment_deleted_meanwhile_is_written_anew(api, github):
    say(api, "first")
    comment = Comment(api, 7, KEY)
    github.comments.clear()
    comment.write("\nsecond")
    assert said(github) == ["second"]


@pytest.mark.skipif(not description.FILE.exists(), reason=".ci/install-servers installs GitHub's description")
@pytest.mark.parametrize(
    "mistake",
    [
        {"path": "issues/7/remarks"},
        {"query": {"size": "1"}},
        {"body": {"text": "a"}},
        {"status": 200},
        {"answer": {"id": "1"}},
    ],
)
def test_the_description_notices_a_mistake(mistake):
    def check(path="issues/7/comments", query=None, body=None, status=201, answer=None):
        headers, path = {"Accept": "application/vnd.github+json"}, f"{PREFIX}/repos/{REPOSITORY}/{path}"
        description.check_exchange(Exchange("POST", path, query or {}, headers, body or {"body": "a"}, status, answer))

    check(answer={"id": 1})
    with pytest.raises((AssertionError, KeyError, description.jsonschema.ValidationError)):
        check(**mistake)
