"""Time every control algorithm and option against QRC, on Mountain Car at 32×32."""

from functools import partial

from timing import best_in_turns, microseconds_in_run, pin_to_one_core

from biconjugate.control.algorithms import ALGORITHMS

OPTIONS = [
    {"temperature": 0.1},
    {"target_refresh": 50},
    {"loss": "absolute"},
    {"n_step": 3},
    {"reserved_units": 16},
    {"priority": "h"},
    {"priority": "td-error"},
    {"layer_norm": True},
    {"activation": "leaky-relu"},
    {"diagnostics": True},
    {"hidden": [64, 64]},
    {"preset": None},  # Our defaults.
]

pin_to_one_core()
cases = [(name, {}) for name in ALGORITHMS] + [("qrc", option) for option in OPTIONS]
runs = [
    partial(microseconds_in_run, algorithm, "mountain-car", 100_000, seed, **settings)
    for algorithm, settings in cases
    for seed in range(2)
]
costs = best_in_turns(*runs, rounds=6).reshape(len(cases), -1).mean(axis=1)
for (algorithm, settings), cost in zip(cases, costs, strict=True):
    label = " ".join([algorithm, *(f"{name}={value}" for name, value in settings.items())])
    print(f"{label:30} {cost:6.2f} µs {cost / costs[0]:5.2f}×")
