import random
import statistics

from bench_ci.stats.bisection import CERTAIN, Posterior, needs_totals, timing_evidence


def search(last, evidence, skipped=()):
    posterior, visits = Posterior(last), 0
    while (step := posterior.next_step()) is not None and visits < 60:
        visits += 1
        posterior.skipped.add(step) if step in skipped else posterior.add(step, evidence(step))
    return posterior.likeliest(), visits


def test_exact_evidence_halves_the_range_wherever_the_change_is():
    for culprit in range(1, 33):
        assert search(32, lambda step, at=culprit: CERTAIN if step >= at else -CERTAIN) == ((culprit - 1, culprit), 5)


def test_neighbours_need_no_reading():
    assert search(1, None) == ((0, 1), 0)


def test_skipped_steps_widen_the_answer_only_beside_the_change():
    def evidence(step):
        return CERTAIN if step >= 10 else -CERTAIN

    assert search(32, evidence, skipped={16, 8, 12})[0] == (9, 10)
    assert search(32, evidence, skipped={9, 10})[0] == (8, 11)


def test_more_noise_costs_more_visits_and_not_the_answer():
    def trial(noise, seed):
        draw = random.Random(seed)
        culprit, ends = draw.randint(1, 32), [draw.gauss(0.05, noise) for _ in range(12)]
        gap, visits = search(
            32, lambda step: timing_evidence([draw.gauss(0.05 * (step >= culprit), noise) for _ in range(2)], ends)
        )
        return gap[1] == culprit, visits

    (quiet_found, quiet_visits), (noisy_found, noisy_visits) = (
        map(statistics.fmean, zip(*(trial(noise, seed) for seed in range(200)), strict=True)) for noise in (0.01, 0.03)
    )
    assert quiet_found >= 0.99
    assert noisy_found >= 0.9
    assert noisy_visits > 1.3 * quiet_visits


def test_a_cleared_step_sends_the_search_back():
    posterior = Posterior(8, evidence={4: 6.0, 3: -6.0}, cleared={4})
    assert posterior.likeliest() != (3, 4)


def test_totals_are_followed_for_uneven_cost_and_not_for_their_noise():
    # Both as read on a busy machine, from a change that slows every call.
    typical, scattered = [0.292, 0.234, 0.299, 0.32], [0.735, 1.742, 0.458, 0.377]
    assert not needs_totals(typical, scattered, 0.03)
    assert needs_totals(typical, [0.9, 1.0, 0.95, 0.92], 0.03)
    assert needs_totals([0.016, 0.01, 0.02, 0.012], scattered, 0.03)
