"""Time QRC and DQN beside JAX, rejax and Stable-Baselines3, on one core, in one run.

Network, batch and updates are equal. Install `baselines/requirements.txt` in an environment of its
own, and give that environment's Python as the argument. Takes about six minutes.
"""

import argparse

from timing import microseconds_per_step, peak_multiply_adds, pin_to_one_core, rival

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python", help="the interpreter that has the rivals")
python = parser.parse_args().python
pin_to_one_core()


def show(case, ours, name, theirs):
    print(f"{case:36}{ours:7.2f} µs  {name:33} {theirs:8.1f} µs {theirs / ours:6.1f}×", flush=True)


for env, width in (("mountain-car", 32), ("mountain-car", 64), ("cartpole", 64)):
    ours = microseconds_per_step("qrc", env, 100_000, 5, hidden=[width, width])
    shape = ("--environment", env, "--hidden", width, width, "--seeds", 1, 8, 32)
    for name, flags in (("JAX, gradients by hand", ()), ("JAX, autodiff", ("--autodiff",))):
        theirs = rival(python, "jax_qrc.py", *shape, *flags)["microseconds_per_step"]
        show(f"QRC {width}×{width} {env}", ours, name, theirs)

case, ours = "DQN 32×32 mountain-car", microseconds_per_step("dqn", "mountain-car", 100_000, 5)
found = rival(python, "rejax_dqn.py")
show(case, ours, "rejax", found["microseconds_per_step"])
show(case, ours, "rejax, with replacement", found["microseconds_per_step_with_replacement"])
show(case, ours, "Stable-Baselines3", rival(python, "sb3_dqn.py")["microseconds_per_step"])

theirs = rival(python, "sb3_dqn.py", "--environment", "CartPole-v1", "--hidden", 64, 64)
for algorithm in ("dqn", "qrc"):
    ours = microseconds_per_step(algorithm, "CartPole-v1", 50_000)
    case = f"{algorithm.upper()} 64×64 CartPole-v1"
    show(case, ours, "Stable-Baselines3 DQN", theirs["microseconds_per_step"])

ours = microseconds_per_step(
    "qrc", "MinAtar/Breakout-v0", 30_000, 1, warmup_steps=0, optimizer="adam"
)
theirs = rival(python, "jax_minatar_update.py")["microseconds_per_step"]
show("QRC MinAtar Breakout, with the game", ours, "JAX update alone, by hand", theirs)

peak = peak_multiply_adds()
print(f"Peak: {peak / 1e9:.0f} G multiply-adds a second")
for width, batch, steps in ((32, 32, 100_000), (256, 128, 3000)):
    # Forward, input gradient and weight gradient of the hidden layer, for s and s′.
    floor = 6 * batch * width**2 / peak * 1e6
    for activation in ("relu", "leaky-relu"):  # Leaky units never die, so nothing is skipped.
        settings = {"hidden": [width, width], "batch_size": batch, "activation": activation}
        ours = microseconds_per_step("qrc", "mountain-car", steps, **settings)
        case = f"QRC {width}×{width}, batch {batch}, {activation}"
        print(f"{case:40} {ours:7.2f} µs: {ours / floor:.2f} × the {floor:.2f} µs of dense work")
