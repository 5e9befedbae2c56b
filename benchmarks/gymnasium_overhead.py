"""What `Agent` costs around its kernels: Gymnasium steps, acting, short calls, files and memory."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from timing import least_seconds

import biconjugate as bc

STEPS, ROUNDS = 5_000, 25
SETTINGS = {"preset": "thesis", "hidden": [64, 64]}
TRANSITIONS = 1_000_000


def repeated(job: Callable[[], object], times: int = STEPS) -> Callable[[], None]:
    def run() -> None:
        for _ in range(times):
            job()

    return run


def step_costs() -> None:
    through = bc.Agent("qrc", "CartPole-v1", **SETTINGS).learn(30_000)
    compiled = bc.Agent("qrc", "cartpole", **SETTINGS).learn(30_000)
    # The bare environment repeats a trained agent's actions, so it resets about as often.
    env, actions = gymnasium.make("CartPole-v1", disable_env_checker=True), []
    observation, _ = env.reset(seed=0)
    for _ in range(STEPS):
        actions.append(through.act(observation))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            observation, _ = env.reset()

    def bare() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    batch = np.tile(observation, (STEPS, 1))
    jobs = {
        "A QRC step through CartPole-v1, 64×64": lambda: through.learn(STEPS),
        "  the environment alone": bare,
        "  the kernel alone (the compiled cartpole)": lambda: compiled.learn(STEPS),
        "act": repeated(lambda: through.act(observation)),
        "act, per row of a batch": lambda: through.act(batch),
        "q_values": repeated(lambda: through.q_values(observation)),
        "learn(1) on the compiled cartpole": repeated(lambda: compiled.learn(1)),
    }
    costs = least_seconds(*jobs.values(), rounds=ROUNDS) / STEPS * 1e6
    lines = list(zip(jobs, costs, strict=True))
    lines.insert(3, ("  beyond those two", costs[0] - costs[1] - costs[2]))
    for name, cost in lines:
        print(f"{name:<46}{cost:8.2f} µs")


def file_costs(name: str, agent: bc.Agent, env: object, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "agent.safetensors")
        jobs = (lambda: agent.save(path), lambda: bc.Agent.load(path, env))
        save, load = least_seconds(*jobs, rounds=rounds) * 1e3
        size = path.stat().st_size / 1e6
    print(f"{name}: {size:,.1f} MB, save {save:,.0f} ms, load {load:,.0f} ms")


def minatar_memory() -> None:
    """Fill a buffer by playing at random, and see how much the process has grown."""
    game, process = "MinAtar/Breakout-v0", psutil.Process()
    bc.Agent("qrc", game, preset="thesis").learn(100)  # Loads the libraries and the kernels.
    before = process.memory_info().rss
    # The network is tiny and never updated, which leaves the buffer as all that is measured.
    network = {"convolutions": [], "hidden": [], "warmup_steps": TRANSITIONS}
    agent = bc.Agent("qrc", game, preset="thesis", buffer_size=TRANSITIONS, **network)
    agent.learn(TRANSITIONS)
    grown, cells = process.memory_info().rss - before, TRANSITIONS * 10 * 10 * 4
    print(f"A million Breakout transitions: {grown / 1e6:.0f} MB, {grown / cells:.3f} bytes a cell")
    file_costs("Their agent file", agent, game, rounds=1)


if __name__ == "__main__":
    step_costs()
    file_costs("A 64×64 agent", bc.Agent("qrc", "cartpole", **SETTINGS).learn(5000), None, 5)
    minatar_memory()
