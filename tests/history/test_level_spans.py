import pytest
from made_up import record
from made_up_nights import analysed, night, noisy

from bench_ci.history.level_spans import levels


def level_of_each_night(values):
    analysis = analysed([night(number, record(latency=value)) for number, value in enumerate(values)])
    spans = levels(analysis.timelines[0], 0, analysis.findings[0])
    return [next((one.value for one in spans if one.start <= at < one.end), None) for at in range(len(values))]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "steps",
    [
        pytest.param({"at20": 0.25, "at35": -0.2}, id="fixed"),
        pytest.param({"at20": 0.25, "at24": -0.2}, id="fixed soon"),
        pytest.param({"at20": 0.25, "at30": 0.2, "at45": -1 / 3}, id="two fixed at once"),
        pytest.param({"at20": 0.5, "at35": -0.2}, id="fixed in part"),
        pytest.param({"at20": 0.25, "at35": -0.3}, id="more than fixed"),
        pytest.param({"at15": 0.25, "at30": -0.2, "at45": 0.5}, id="broken again"),
        pytest.param({"at20": -0.2, "at40": 0.25}, id="a gain that is lost"),
    ],
)
def test_two_nights_share_a_level_exactly_where_their_true_values_are_equal(steps, seed):
    truth, found = noisy(sigma=0, **steps).round(6).tolist(), level_of_each_night(noisy(seed=seed, **steps))
    assert found == pytest.approx(truth, rel=0.03)
    assert len(set(zip(truth, found, strict=True))) == len(set(truth)) == len(set(found))
