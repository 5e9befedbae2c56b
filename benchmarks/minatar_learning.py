"""Train QRC on a MinAtar game with the thesis preset, and compare it with random actions."""

import argparse
import time

import gymnasium
import numpy as np

import biconjugate as bc


def random_returns(game: str, episodes: int) -> np.ndarray:
    env = gymnasium.make(game)
    env.reset(seed=0)
    env.action_space.seed(0)
    returns = np.zeros(episodes)
    for episode in range(episodes):
        env.reset()
        terminated = False
        while not terminated:
            _, reward, terminated, _, _ = env.step(env.action_space.sample())
            returns[episode] += reward
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="MinAtar/Breakout-v0")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    agent = bc.Agent("qrc", options.game, seed=options.seed, preset="thesis")
    print(f"random actions, 1000 episodes: {random_returns(options.game, 1000).mean():.2f}")
    started = time.process_time()
    for _ in range(6):
        agent.learn(options.steps // 6)
        recent = agent.episode_returns[-200:].mean()
        print(f"{agent.steps:>9,} steps, last 200 training episodes: {recent:.2f}", flush=True)
    cost = (time.process_time() - started) / agent.steps * 1e6
    print(f"greedy, 100 episodes: {agent.evaluate(100).mean():.2f}")
    print(f"{cost:.0f} µs of processor time a step, game included")


if __name__ == "__main__":
    main()
