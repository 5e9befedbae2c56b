"""A prediction problem of your own: what is a machine worth if it is repaired only when worn?

Run this file, or name "examples/own_problem.py:machine" as an environment in a sweep.
"""

import numpy as np

import biconjugate as bc

RUN, REPAIR = range(2)
WEAR = np.linspace(0, 1, 8)  # The states, from new to worn out.


def machine():
    states = len(WEAR)
    transitions = np.zeros((states, 2, states))
    # Running wears the machine by a step, half of the time. The last row sums to a half, so a
    # worn-out machine may break for good, which ends the episode.
    transitions[:, RUN] = (np.eye(states) + np.eye(states, k=1)) / 2
    transitions[:, REPAIR, 0] = 1
    rewards = np.column_stack([1 - WEAR, np.full(states, -2)])
    repairs = np.where(WEAR > 0.5, 0.4, 0.02)
    return bc.exact.Problem(
        bc.exact.MDP(transitions, rewards, discount=0.95, start=0),
        features=np.column_stack([1 - WEAR, WEAR]),
        target=np.column_stack([1 - repairs, repairs]),
        behaviour=[0.85, 0.15],  # The data come from repairs at random times.
        name="machine",
    )


if __name__ == "__main__":
    problem = machine()
    value_error = problem.objective(error="value")
    for label, objective in {
        "best possible": value_error,
        "Bellman error": problem.objective(),
        "Huber Bellman error": problem.objective(loss="huber"),
        "projected error": problem.objective(dual="features"),
    }.items():
        print(f"{label:20} leaves a value error of {value_error(objective.minimiser()):.3f}")
    for algorithm in ("td", "gtd2", "tdrc"):
        print(f"{algorithm:5} is stable: {bc.exact.stability(problem, algorithm).stable}")
