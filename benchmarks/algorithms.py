"""Time every control algorithm and option against QRC, on Mountain Car at 32×32."""

from timing import microseconds_per_step, pin_to_one_core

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
]

pin_to_one_core()
qrc = None
for algorithm, settings in [(name, {}) for name in ALGORITHMS] + [("qrc", o) for o in OPTIONS]:
    cost = microseconds_per_step(algorithm, "mountain-car", 100_000, **settings)
    qrc = qrc or cost
    label = " ".join([algorithm, *(f"{name}={value}" for name, value in settings.items())])
    print(f"{label:30} {cost:6.2f} µs {cost / qrc:5.2f}×", flush=True)
