"""`Predictor`: values from a stream or arrays of transitions."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from biconjugate.environments.features import MAX_FEATURES, Active
from biconjugate.exact import checks
from biconjugate.foundation.errors import DivergenceError, InputError
from biconjugate.foundation.files import PathLike, load_arrays, save_arrays
from biconjugate.foundation.program import Program
from biconjugate.foundation.settings import whole_number
from biconjugate.prediction import linear, transitions
from biconjugate.prediction.inbox import Inbox
from biconjugate.prediction.linear_model import LinearModel
from biconjugate.prediction.settings import LearnerSettings, settings_in_use
from biconjugate.prediction.transitions import BEGIN, END, NOT_FINITE, TROUBLE, Transitions

FORMAT_VERSION = 1
_WORK_PER_CALL = 50_000_000  # Multiplications, roughly, between two returns to Python.


class PredictorSettings(LearnerSettings):
    hidden: list[Annotated[int, Field(ge=1, le=8192, strict=True)]] = Field(
        [], max_length=16, description="The widths of a network's layers. Without any, linear."
    )
    batch_size: int = Field(32, ge=1, le=65_536, description="A network's batch in `fit`.")


class Predictor:
    """Learns a policy's values from transitions, on-policy or off.

    `features` is the length of a feature vector. With `outputs`, that many value functions learn
    from the same stream, each with its own reward, discount and importance ratio. Settings are
    keywords. `seed` decides a network's first weights and how `fit` shuffles.
    """

    def __init__(
        self,
        algorithm: str,
        features: int,
        *,
        outputs: int | None = None,
        discount: ArrayLike = 0.99,
        initial_weights: ArrayLike | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        parsed = PredictorSettings.parse(settings)
        if parsed.hidden and "optimizer" not in settings:
            parsed = parsed.model_copy(update={"optimizer": "adam"})
        self._settings = dict(settings_in_use(algorithm, parsed, settings))
        self.algorithm, self.seed = algorithm, whole_number("seed", seed)
        self.features = size = whole_number("features", features, 1, MAX_FEATURES)
        self.outputs = None if outputs is None else whole_number("outputs", outputs, 1)
        self._count = count = self.outputs or 1
        if max(size, *parsed.hidden, 1) * max(count, *parsed.hidden[:1], 1) > MAX_FEATURES:
            raise InputError(f"A predictor holds up to {MAX_FEATURES:,} weights in a layer.")
        self._discount = checks.fractions("discount", discount, (), (count,)).tolist()
        self._method = method = linear.method_of(algorithm, self._settings)
        self._model: Any
        if parsed.hidden:
            if method.trace_decay or method.emphatic or initial_weights is not None:
                raise InputError("Traces, emphasis and initial_weights need a linear predictor.")
            from biconjugate.prediction.neural_model import NeuralModel

            shape = (size, count, parsed.hidden, parsed.batch_size)
            self._model = NeuralModel(method, *shape, self.seed)
        else:
            if "batch_size" in settings:
                raise InputError("batch_size needs hidden layers: a linear predictor has none.")
            del self._settings["batch_size"]
            initial = 0 if initial_weights is None else initial_weights
            initial = checks.numbers("initial_weights", initial, (), (size,), (count, size))
            self._model = LinearModel(method, size, count, initial)
        self._progress, self._errors = np.zeros(3, dtype=np.int64), np.zeros(count)
        self._trouble, self._error = self._progress[TROUBLE:].data, self._errors.data
        self._shuffles = np.zeros(1, dtype=np.int64)
        self._dense: Inbox | None = None
        self._sparse: Inbox | None = None

    def __repr__(self) -> str:
        return f"<Predictor {self.algorithm!r} on {self.features} features>"

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in use."""
        return dict(self._settings)

    @property
    def stepsize(self) -> float:
        """α. Assign to it between calls to follow a schedule."""
        return self._method.stepsize

    @stepsize.setter
    def stepsize(self, stepsize: float) -> None:
        parsed = LearnerSettings.parse({"stepsize": stepsize})
        self._settings["stepsize"] = parsed.stepsize or self.stepsize
        self._method = linear.method_of(self.algorithm, self._settings)
        self._dense = self._sparse = None

    @property
    def weights(self) -> np.ndarray:
        """A copy of a linear predictor's w, with a row for each output if there are `outputs`."""
        return self._per_output(self._linear().weights.copy())

    @property
    def secondary_weights(self) -> np.ndarray:
        """A copy of a linear predictor's θ, the weights of h."""
        return self._per_output(self._linear().secondary_weights())

    def update(
        self,
        x: Any,
        reward: Any,
        x_next: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        ratio: Any = 1.0,
        discount: Any = None,
    ) -> Any:
        """Learn from one transition, and return its TD error.

        Features are arrays, `Active` entries or SciPy sparse rows. `ratio` is the target policy's
        probability of the action over the behaviour's. A terminated transition does not bootstrap;
        a truncated one does. `discount` replaces the predictor's own for this transition.
        """
        discount = self._discount if discount is None else discount
        # The common cases are only copied to compiled code, which checks them. Anything else,
        # and anything that fails, takes the general way below.
        try:
            if type(x) is Active and type(x_next) is Active:
                inbox = self._sparse_inbox(max(len(x[0]), len(x_next[0])))  # type: ignore[arg-type]
                inbox.put_active(0, *x)
                inbox.put_active(1, *x_next)
            elif len(x) == len(x_next) == self.features:
                inbox = self._dense or self._dense_inbox()
                inbox.x[...], inbox.x_next[...] = x, x_next
            else:
                raise ValueError
            numbers = inbox.numbers
            if self.outputs is None:
                numbers[0], numbers[1], numbers[2] = reward, discount, ratio
            else:
                for row, signal in zip(inbox.signals, (reward, discount, ratio), strict=True):
                    if np.shape(signal) not in ((), row.shape):
                        raise ValueError
                    row[...] = signal
            numbers[-2], numbers[-1] = terminated, truncated
        except TypeError, ValueError:
            pass
        else:
            inbox.run()
            if not self._trouble[0]:
                return self._error[0] if self.outputs is None else self._errors.copy()
            self._check_divergence()
        if self._is_sparse_row(x) and self._is_sparse_row(x_next):
            x, x_next = Active(x.indices, x.data), Active(x_next.indices, x_next.data)
            return self.update(
                x, reward, x_next, terminated, truncated, ratio=ratio, discount=discount
            )
        given = {"x": x, "reward": reward, "x_next": x_next, "ratio": ratio, "discount": discount}
        given |= {"terminated": terminated, "truncated": truncated}
        transition = transitions.checked(self.features, self._count, True, given)
        self._learn(self._learning(transition, np.zeros(1, dtype=np.int64)), 0, 1)
        return self._error[0] if self.outputs is None else self._errors.copy()

    def fit(
        self,
        x: Any,
        reward: ArrayLike,
        x_next: Any,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        ratio: ArrayLike = 1.0,
        discount: ArrayLike | None = None,
        passes: int = 1,
        shuffle: bool = False,
    ) -> Self:
        """Go on learning, from the arguments of `update` with a row for each transition.

        A linear predictor ends exactly where the same updates would leave it. A network learns
        from batches. Every row is checked before any is used.
        """
        passes = whole_number("passes", passes, 1)
        if shuffle and (self._method.trace_decay or self._method.emphatic):
            raise InputError("Traces and emphasis need transitions in order, so do not shuffle.")
        given = {"x": x, "reward": reward, "x_next": x_next, "ratio": ratio}
        given["discount"] = (
            np.full((1, self._count), self._discount) if discount is None else discount
        )
        given |= {"terminated": terminated, "truncated": truncated}
        data = transitions.checked(self.features, self._count, False, given)
        order = np.arange(len(data.ends), dtype=np.int64)
        program = self._learning(data, order)
        batch = self._settings.get("batch_size", 1)
        cost = self._model.cost + self._count * len(data.x.values) // max(len(order), 1)
        span = batch * (_WORK_PER_CALL // (batch * (cost + 10)) + 1)
        for index in range(passes):
            if index > 0:
                self._model.end_episode()
            if shuffle:
                random = np.random.default_rng([self.seed, self._shuffles[0]])
                order[:] = random.permutation(len(order))
                self._shuffles += 1
            for begin in range(0, len(order), span):
                self._learn(program, begin, min(begin + span, len(order)))
        for array in self._model.state().values():
            self._check_finite(array)
        return self

    def predict(self, x: Any) -> Any:
        """Return the value of one feature vector, or of each row of a matrix."""
        return self._evaluate(x, secondary=False)

    def expected_error(self, x: Any) -> Any:
        """Return h, the estimate of the TD error's mean, before any loss bounds it."""
        return self._evaluate(x, secondary=True)

    def save(self, path: PathLike) -> None:
        """Write all that further learning depends on. The file holds no code."""
        save_arrays(path, "predictor", FORMAT_VERSION, *self.__getstate__())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        predictor = cls.__new__(cls)
        predictor.__setstate__(load_arrays(path, "predictor", FORMAT_VERSION))
        return predictor

    # Compiled code is bound to this predictor's memory, so a copy must be built anew.
    def __getstate__(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arguments = {"algorithm": self.algorithm, "features": self.features, "seed": self.seed}
        arguments |= {"outputs": self.outputs, "discount": self._discount}
        return arguments | self._settings, {"shuffles": self._shuffles, **self._model.state()}

    def __setstate__(self, state: tuple[Mapping[str, Any], Mapping[str, np.ndarray]]) -> None:
        arguments, arrays = state
        Predictor.__init__(self, **arguments)
        for name, array in self.__getstate__()[1].items():
            if name not in arrays or arrays[name].shape != array.shape:
                raise InputError(f"The saved predictor's {name!r} does not fit its settings.")
            array[...] = arrays[name]

    def _evaluate(self, x: Any, secondary: bool) -> Any:
        if isinstance(x, Active) and isinstance(self._model, LinearModel):
            indices, values = transitions.active_entries("x", x, self.features)
            answers = self._model.evaluate(values[None], secondary, indices)
        else:
            matrix = transitions.feature_matrix("x", x, self.features)
            answers = self._model.evaluate(matrix, secondary)
        answers = self._per_output(answers.T).T
        return answers[0] if isinstance(x, Active) or np.ndim(x) == 1 else answers

    def _is_sparse_row(self, x: Any) -> bool:
        shapes = ((self.features,), (1, self.features))
        return getattr(x, "format", None) == "csr" and x.shape in shapes

    def _per_output(self, rows: np.ndarray) -> np.ndarray:
        self._check_finite(rows)
        return rows[0] if self.outputs is None else rows

    def _check_finite(self, array: np.ndarray) -> None:
        if not np.isfinite(array).all():
            raise self._divergence()

    def _linear(self) -> LinearModel:
        if not isinstance(self._model, LinearModel):
            raise AttributeError("Only a linear predictor has a vector of weights.")
        return self._model

    def _learning(self, data: Transitions, order: np.ndarray) -> Program:
        return self._model.learning(self._method, data, order, self._progress, self._errors)

    def _learn(self, program: Program, begin: int, end: int) -> None:
        self._progress[[BEGIN, END, TROUBLE]] = begin, end, 0
        program.run()
        self._check_divergence()

    def _dense_inbox(self) -> Inbox:
        self._dense = Inbox(self.features, self._count, None, self._learning, self._progress)
        return self._dense

    def _sparse_inbox(self, active: int) -> Inbox:
        if self._sparse is None or active > (self._sparse.capacity or 0):
            shape = (self.features, self._count, 2 * active + 1)
            self._sparse = Inbox(*shape, self._learning, self._progress)
        return self._sparse

    def _check_divergence(self) -> None:
        if self._trouble[0] == NOT_FINITE:
            raise self._divergence()

    def _divergence(self) -> DivergenceError:
        return DivergenceError(
            f"{self.algorithm} has diverged with stepsize {self.stepsize:g}: its values are no "
            "longer finite. Start again with a smaller stepsize, or with smaller features."
        )
