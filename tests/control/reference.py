"""The equations of docs/algorithms.md, differentiated by PyTorch in float64.

Nothing here comes from the package. The reference keeps its own transitions, statistics, target
network, traces, priorities and optimizer moments. From the engine it takes only the weights before
each step, so that rounding does not build up, and the slots that were drawn.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional

SEMI_GRADIENT = ("q-learning", "dqn", "double-dqn")
NAMED_SETTINGS = {
    "qrc-huber": {"loss": "huber"},
    "qc": {"beta": 0.0},
    "qc-ll": {"beta": 0.0},
    "double-dqn": {"double": True},
    "sbeed": {"beta": 0.0},
    "sbeed-mellowmax": {"beta": 0.0},
    "qrc-lambda": {"batch_size": 1, "buffer_size": 1},
}
PLAIN_SETTINGS = {
    "loss": "square",
    "double": False,
    "n_step": 1,
    "priority": "uniform",
    "reserved_units": 0,
    "updates_per_step": 1.0,
}
KINK = 1e-6  # Nearer than this to a ReLU's corner or a tie, float32 may fall on the other side.


@dataclass
class Transition:
    observation: np.ndarray
    mask: np.ndarray
    action: int
    reward: float
    next_observation: np.ndarray
    next_mask: np.ndarray
    terminated: bool
    ends: bool


def tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float64)


def gradient(scalar, weights, **options):
    found = torch.autograd.grad(
        scalar, list(weights.values()), retain_graph=True, materialize_grads=True, **options
    )
    return dict(zip(weights, found, strict=True))


class Reference:
    """Observations are as the network sees them before standardising; images have channels last."""

    def __init__(self, algorithm, settings, state, real_inputs):
        self.algorithm, self.real_inputs = algorithm, real_inputs
        self.s = s = SimpleNamespace(
            **PLAIN_SETTINGS | NAMED_SETTINGS.get(algorithm, {}) | settings
        )
        self.weights = {}
        for key, array in state.items():
            group, found, name = key.partition(".weights.")
            if found:
                self.weights.setdefault(group, {})[name] = tensor(array).requires_grad_()
        self.optimizers = {group: self._optimizer(group) for group in self.weights}
        self.target = self._copy() if s.target_refresh > 1 else None
        self.transitions, self.seen, self.returns, self.priorities = [], [], [], []
        self.largest_priority, self.updates, self.met_kink = None, 0, False
        self.traces = None

    def load(self, state):
        for name, weights in self.named_weights().items():
            weights.data.copy_(tensor(state[name]))

    def named_weights(self):
        return {
            f"{group}.weights.{name}": array
            for group, weights in self.weights.items()
            for name, array in weights.items()
        }

    def begin(self, observation):
        self.seen.append(observation)
        self.traces, self.reward_trace = None, 0.0

    def record(self, transition):
        if self.algorithm == "qrc-lambda":
            values = self.action_values(transition.observation).numpy()
            self.was_greedy = values[transition.action] >= values[transition.mask].max()
        self.transitions.append(transition)
        self.seen.append(transition.next_observation)
        self.priorities.append(self.largest_priority or 1.0)
        self.reward_trace = self.s.discount * self.reward_trace + transition.reward
        self.returns.append(self.reward_trace)

    def update_is_due(self):
        s = self.s
        idle = 0 if self.algorithm == "qrc-lambda" else max(s.batch_size, s.warmup_steps)
        return self.updates + 1 <= (len(self.transitions) - idle) * s.updates_per_step

    @torch.no_grad()
    def action_values(self, observation):
        x = self._inputs([observation])
        values = self._network(self.weights["value"], x)[0]
        if self.algorithm == "sbeed":
            logits = self._network(self.weights["policy"], x)[0]
            values = values + self.s.temperature * logits.log_softmax(0)
        return values / self.reward_factor

    @property
    def reward_factor(self):
        size = math.sqrt(np.mean(np.square(self.returns))) if self.returns else 0
        return self.s.value_scale / size if self.s.value_scale and size else 1.0

    def update(self, drawn):
        """Learn from the transitions with these indices."""
        s, batch = self.s, self._batch(drawn)
        directions = self._directions(batch)
        for group, weights in self.weights.items():
            beta = s.beta if group.startswith("h") else 0.0
            for name, array in weights.items():
                array.grad = (directions[group][name] - beta * array).detach()
            self.optimizers[group].step()
        self.updates += 1
        if self.target and self.updates % s.target_refresh == 0:
            self.target = self._copy()
        if s.priority != "uniform":
            sizes = (self.h if s.priority == "h" else self.delta).abs().numpy()
            found = (sizes + 0.001) ** s.priority_exponent
            self.largest_priority = max(self.largest_priority or 0, found.max())
            for index, priority in zip(drawn, found, strict=True):
                self.priorities[index] = priority

    # The updates

    def _directions(self, batch):
        s, w, share = self.s, self.weights["value"], batch.shares
        hidden = self._hidden(w, batch.x)
        outputs = self._head(w, hidden[-1])
        q = outputs[:, 0] if self.algorithm == "sbeed" else outputs[batch.taken]
        y = batch.rewards + batch.discounts * self._next_values(batch)
        if self.algorithm == "sbeed":
            logits = self._network(self.weights["policy"], batch.x)
            log_policy = logits.masked_fill(~batch.masks, -math.inf).log_softmax(1)
            y = y - s.temperature * log_policy[batch.taken]
        self.q, self.delta = q.detach(), (y - q).detach()
        delta = self.delta

        if self.algorithm in SEMI_GRADIENT:
            loss = {
                "square": lambda error: error**2 / 2,
                "huber": lambda error: functional.huber_loss(
                    error, 0 * delta, reduction="none", delta=s.threshold
                ),
                "absolute": torch.abs,
            }[s.loss](y.detach() - q)
            return {"value": gradient(-share @ loss, w)}

        h = self._secondary(batch, hidden, q)
        self.h = h.detach()
        if self.algorithm == "qrc-lambda":
            return self._traced_directions(q, y, h)
        if self.algorithm.startswith("sbeed"):
            dual, self.h = h, self.h - self.q
            for_values = -share @ ((y - q) ** 2 - s.eta * (y - dual.detach()) ** 2) / 2
            for_h = -share @ (y.detach() - dual) ** 2 / 2
        else:
            bounded = self._bounded(self.h)
            if self.algorithm.startswith("gq"):
                for_values = share @ (bounded * (q - y))
            else:
                for_values = share @ (delta * q - bounded * y)
            if self.algorithm == "qc-ll":  # The gradient of h = θ·∇q is the Hessian times θ.
                for_values = for_values - share @ ((delta - self.h) * h)
            for_h = -share @ (delta - h) ** 2 / 2
        return {
            group: gradient(for_values if group in ("value", "policy") else for_h, weights)
            for group, weights in self.weights.items()
        }

    def _traced_directions(self, q, y, h):
        s, w, theta = self.s, self.weights["value"], self.weights["h"]
        of_q, of_delta, of_h = gradient(q[0], w), gradient((y - q)[0], w), gradient(h[0], theta)
        z_w, z_theta, z_h = self.traces or (dict.fromkeys(w, 0), dict.fromkeys(w, 0), 0)
        decay, delta, h = s.discount * s.trace_decay, self.delta[0], self.h[0]
        z_w = {name: decay * z_w[name] + of_q[name] for name in w}
        z_theta = {name: decay * z_theta[name] + of_h[name] for name in w}
        z_h = decay * z_h + h
        self.traces = (z_w, z_theta, z_h) if self.was_greedy else None
        return {
            "value": {k: delta * z_w[k] - h * of_q[k] - z_h * of_delta[k] for k in w},
            "h": {k: delta * z_theta[k] - h * of_h[k] for k in w},
        }

    def _bounded(self, h):
        if self.s.loss == "absolute":
            return self._watched(h).sign()
        return h.clamp(-self.s.threshold, self.s.threshold) if self.s.loss == "huber" else h

    def _secondary(self, batch, hidden, q):
        w, theta = self.weights["value"], self.weights["h"]
        if self.algorithm in ("qrc-sep", "qrc-lambda"):
            return self._network(theta, batch.x)[batch.taken]
        if self.algorithm in ("qc-ll", "gq-grad", "qrc-grad"):
            if self.algorithm == "qrc-grad":
                last = f"layer{len(hidden) - 2}"
                w = {name: w[name.replace("layer", last)] for name in theta}
            # θ·∇(Σ uᵢqᵢ) is linear in u, and its derivative by uᵢ is θ·∇qᵢ.
            u = torch.ones_like(q, requires_grad=True)
            of_q = gradient(u @ q, w, create_graph=True)
            total = sum((of_q[name] * theta[name]).sum() for name in theta)
            return gradient(total, {"u": u}, create_graph=True)["u"]
        h = self._head(theta, hidden[-1].detach())
        if self.s.reserved_units:
            units = self._dense(self.weights["reserved"], "layer", hidden[-2].detach())
            h = h + units @ self.weights["h.reserved"]["head.matrix"].T
        return h[batch.taken]

    def _next_values(self, batch):
        """Return V′: the target network's number, if there is one, with the online gradient."""
        online = self._network(self.weights["value"], batch.next_x)
        value = self._maximum(online, batch.next_masks)
        if not self.target:
            return value
        frozen = self._network(self.target, batch.next_x)
        if self.s.double:
            policy = gradient(value.sum(), {"q": online})["q"]
            return value + (policy * (frozen - online)).sum(1).detach()
        return value + (self._maximum(frozen, batch.next_masks) - value).detach()

    def _maximum(self, values, masks):
        if self.algorithm == "sbeed":
            return values[:, 0]
        values, temperature = values.masked_fill(~masks, -math.inf), self.s.temperature
        if temperature:
            return temperature * ((values / temperature).logsumexp(1) - masks.sum(1).double().log())
        best = values.max(1).values
        self._watched(values - best[:, None])
        return best

    # The data

    def _batch(self, drawn):
        s, rows = self.s, []
        for index in drawn:
            run = []
            for transition in self.transitions[index : index + s.n_step]:
                run.append(transition)
                if transition.ends:
                    break
            reward = sum(s.discount**k * each.reward for k, each in enumerate(run))
            rows.append(
                (run[0], run[-1], reward, s.discount ** len(run) * (not run[-1].terminated))
            )
        firsts, lasts, rewards, discounts = zip(*rows, strict=True)
        importance = np.ones(len(drawn))
        if s.priority != "uniform":
            importance = np.array(self.priorities)[drawn] ** -s.importance_exponent
        return SimpleNamespace(
            x=self._inputs([each.observation for each in firsts]),
            masks=tensor([each.mask for each in firsts]).bool(),
            taken=(torch.arange(len(drawn)), torch.tensor([each.action for each in firsts])),
            next_x=self._inputs([each.next_observation for each in lasts]),
            next_masks=tensor([each.next_mask for each in lasts]).bool(),
            rewards=tensor(rewards) * self.reward_factor,
            discounts=tensor(discounts),
            shares=tensor(importance / importance.max() / len(drawn)),
        )

    def _inputs(self, observations):
        x = np.array(observations, dtype=float)
        if self.s.standardise:
            seen = np.array(self.seen, dtype=float).reshape(len(self.seen), -1)
            real = x.reshape(len(x), -1)[:, : self.real_inputs]
            seen = seen[:, : self.real_inputs]
            deviation = np.where(seen.std(0) > 0, seen.std(0), np.inf)
            real[:] = np.clip((real - seen.mean(0)) / deviation, -10, 10)
        return tensor(x)

    # The networks

    def _network(self, weights, x):
        return self._head(weights, self._hidden(weights, x)[-1])

    def _head(self, weights, features):
        return features @ weights["head.matrix"].T + weights["head.bias"]

    def _hidden(self, weights, x):
        """Return the input and each hidden layer's output, flattened."""
        s, layers = self.s, [x.flatten(1)]
        for index, filters in enumerate(s.convolutions):
            matrix, bias = weights[f"layer{index}.matrix"], weights[f"layer{index}.bias"][0]
            kernel = matrix.reshape(s.kernel_size, s.kernel_size, -1, filters).permute(3, 2, 0, 1)
            sums = functional.conv2d(x.permute(0, 3, 1, 2), kernel.contiguous(), bias, s.stride)
            x = self._activate(sums.permute(0, 2, 3, 1))
            layers.append(x.flatten(1))
        for index in range(len(s.hidden)):
            layers.append(self._dense(weights, f"layer{len(s.convolutions) + index}", layers[-1]))
        return layers

    def _dense(self, weights, name, x):
        return self._activate(x @ weights[f"{name}.matrix"] + weights[f"{name}.bias"])

    def _activate(self, sums):
        if self.s.layer_norm:
            # PyTorch's own layer_norm cannot be differentiated three times, as QC-LL's h needs.
            axes = tuple(range(1, sums.ndim))
            centred = sums - sums.mean(axes, keepdim=True)
            sums = centred / (centred.square().mean(axes, keepdim=True) + 1e-5).sqrt()
        slope = 0.01 if self.s.activation == "leaky-relu" else 0.0
        return functional.leaky_relu(self._watched(sums), slope)

    def _watched(self, values):
        self.met_kink |= bool(((values != 0) & (values.abs() < KINK)).any())
        return values

    def _copy(self):
        return {name: array.detach().clone() for name, array in self.weights["value"].items()}

    def _optimizer(self, group):
        s, weights = self.s, list(self.weights[group].values())
        ratio = 1.0
        if group == "policy":
            ratio = s.policy_ratio
        elif group != "value" and not self.algorithm.startswith("sbeed"):
            ratio = s.eta
        shared = {"lr": ratio * s.stepsize, "maximize": True}
        if s.optimizer == "sgd":
            return torch.optim.SGD(weights, **shared)
        shared["eps"] = s.optimizer_epsilon
        if s.optimizer == "adagrad":
            return torch.optim.Adagrad(weights, **shared)
        if s.optimizer == "rmsprop":
            return torch.optim.RMSprop(weights, alpha=s.square_decay, centered=s.centred, **shared)
        return torch.optim.Adam(weights, betas=(s.momentum, s.square_decay), **shared)
