"""Time Stable-Baselines3's DQN, with one gradient step per environment step, on one thread."""

import argparse
import json
import time

import stable_baselines3
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", default="MountainCar-v0", help="a Gymnasium id")
    parser.add_argument("--hidden", type=int, nargs="+", default=[32, 32])
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=2000, help="in each repeat")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    model = stable_baselines3.DQN(
        "MlpPolicy",
        options.environment,
        learning_rate=2**-9,
        buffer_size=4000,
        learning_starts=options.batch_size,
        batch_size=options.batch_size,
        train_freq=1,
        gradient_steps=1,
        target_update_interval=50,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={"net_arch": options.hidden},
        device="cpu",
        seed=0,
    )
    model.learn(options.batch_size + 200)
    seconds = []
    for _ in range(options.repeats):
        started = time.perf_counter()
        model.learn(options.steps, reset_num_timesteps=False)
        seconds.append(time.perf_counter() - started)
    cost = min(seconds) / options.steps * 1e6
    print(json.dumps({"microseconds_per_step": cost, "version": stable_baselines3.__version__}))


if __name__ == "__main__":
    main()
