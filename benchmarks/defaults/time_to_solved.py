"""Seconds of training until 20 greedy episodes first average the task's target.

Run it once with our interpreter and `--library biconjugate`, and once with one that has
Stable-Baselines3 and `--library sb3`. It counts one thread's processor time while learning, and
leaves out imports, compilation and the evaluations, which come every 5,000 steps.
"""

import argparse
import time
from collections.abc import Iterator

import gymnasium
from contenders import ZOO, ZOO_STEPS
from tasks import TARGETS

EVERY = 5000
Check = tuple[int, float, float]  # Steps, seconds of learning so far, and the greedy return.


def ours(name: str, seed: int) -> Iterator[Check]:
    import biconjugate as bc

    bc.Agent("qrc", name).learn(100)
    agent, seconds = bc.Agent("qrc", name, seed=seed), 0.0
    while agent.steps < TARGETS[name].steps:
        started = time.process_time()
        agent.learn(EVERY)
        seconds += time.process_time() - started
        yield agent.steps, seconds, agent.evaluate(20).mean()


def stable_baselines(name: str, seed: int) -> Iterator[Check]:
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    torch.set_num_threads(1)
    network = {"net_arch": [256, 256]}
    model = DQN("MlpPolicy", name, policy_kwargs=network, seed=seed, device="cpu", **ZOO[name])
    env, checks = Monitor(gymnasium.make(name)), []
    env.reset(seed=seed + 1_000_000)
    started = time.process_time()

    def check(*_: object) -> bool:
        nonlocal started
        if model.num_timesteps % EVERY:
            return True
        paused = time.process_time()
        score = evaluate_policy(model, env, n_eval_episodes=20)[0]
        checks.append((model.num_timesteps, paused - started, score))
        started += time.process_time() - paused
        return score < TARGETS[name].target

    # Its schedule of ε depends on the length of the call, so there can be only one.
    model.learn(ZOO_STEPS[name], callback=check)
    yield from checks


def main() -> None:
    libraries = {"biconjugate": ours, "sb3": stable_baselines}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=libraries, default="biconjugate")
    parser.add_argument("--tasks", nargs="+", choices=ZOO, default=list(ZOO))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    for seed in options.seeds:
        for name in options.tasks:
            for steps, seconds, score in libraries[options.library](name, seed):
                outcome = f"after {steps:,} steps and {seconds:.2f} s, with {score:.1f}"
                if solved := score >= TARGETS[name].target:
                    break
            print(
                f"{name}, seed {seed}: {'solved' if solved else 'UNSOLVED'} {outcome}", flush=True
            )


if __name__ == "__main__":
    main()
