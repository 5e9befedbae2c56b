"""What would more discounts be worth to a subscription business? Ask a log, then check the answer.

Each month a customer is happy, wavering or unhappy, and may be offered a discount. The log comes
from offering one at random, and stops after a year. The question is about a policy never run.
"""

import numpy as np
import polars as pl

import biconjugate as bc

MOODS, MONTHS, DISCOUNT = ["happy", "wavering", "unhappy"], 12, 0.95
PAYMENT = np.array([10.0, 7.0])  # Without an offer, and with one.
# By offer and mood: the chances of each next mood, and of leaving.
MOVES = np.array(
    [
        [[0.75, 0.20, 0.00, 0.05], [0.10, 0.40, 0.35, 0.15], [0.00, 0.10, 0.40, 0.50]],
        [[0.85, 0.10, 0.00, 0.05], [0.45, 0.40, 0.10, 0.05], [0.10, 0.45, 0.30, 0.15]],
    ]
)
LOGGED_OFFERS = np.array([0.4, 0.4, 0.4])
PLANNED_OFFERS = np.array([0.1, 0.8, 0.8])

random, rows = np.random.default_rng(0), []
for customer in range(3000):
    mood = 0
    for _ in range(MONTHS):
        offer = int(random.random() < LOGGED_OFFERS[mood])
        chances = [p[mood] if offer else 1 - p[mood] for p in (LOGGED_OFFERS, PLANNED_OFFERS)]
        following = random.choice(4, p=MOVES[offer, mood])
        rows.append((customer, MOODS[mood], PAYMENT[offer], bool(following == 3), *chances))
        if (mood := following) == 3:
            break
columns = ["episode", "mood", "reward", "terminated", "behaviour_prob", "target_prob"]
pl.DataFrame(rows, schema=columns, orient="row").write_csv("customers.csv")

# The same as: biconjugate estimate customers.csv --features mood --discount 0.95
result = bc.estimate("customers.csv", ["mood"], discount=DISCOUNT)
print(result)

policy = np.stack([1 - PLANNED_OFFERS, PLANNED_OFFERS])
moves = np.einsum("om,omn->mn", policy, MOVES[..., :3])
true_values = np.linalg.solve(np.eye(3) - DISCOUNT * moves, PAYMENT @ policy)
truth = true_values[0]
print(f"\nThe true value is {truth:.2f}.")
print(
    pl.DataFrame(
        {"mood": MOODS, "fitted": result.model.predict({"mood": MOODS}), "true": true_values}
    )
)
