"""Loaded methods, alone or in groups."""

from typing import Any

from ._errors import InvalidInputError, NotFoundError
from ._meta import MethodMeta
from ._native import Runner, Snapshot


class _Stateful:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def _run(self, index: int, inputs: tuple[object, ...]) -> list[Any]:
        try:
            return self._runner.run(index, inputs, False)
        except InvalidInputError as error:
            # ExecuTorch takes one list of inputs, and habit carries that over.
            only = inputs[0] if len(inputs) == 1 else None
            if isinstance(only, list | tuple) and any(hasattr(item, "__dlpack__") for item in only):
                error.args = (f"{error}; if this is a list of inputs, unpack it: `method(*inputs)`",)
            raise

    def reset(self) -> None:
        """Puts the state, such as a KV cache, back to what it was after loading.

        It is needed after a run that failed having written state, and withdraws a `cancel` that came late.
        """
        self._runner.reset()

    def snapshot(self) -> Snapshot:
        """Copies the state. Activations are left out."""
        return self._runner.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to a snapshot of this instance, or of another that was loaded alike."""
        self._runner.restore(snapshot)


class Method(_Stateful):
    """One method with its own memory and state, from `Program.method`.

    Threads that share one take turns. To run side by side, load one for each thread.
    """

    def __init__(self, runner: Runner, meta: MethodMeta) -> None:
        super().__init__(runner)
        self.meta = meta

    def __call__(self, *inputs: object) -> list[Any]:
        """Runs the method, with the GIL released.

        The outputs are copies: torch tensors if any input is one, and else NumPy arrays.
        """
        return self._run(0, inputs)

    def cancel(self) -> None:
        """Makes the run in progress on another thread, or else the next one, raise `CancelledError`."""
        self._runner.cancel()

    def __repr__(self) -> str:
        return f"<pteron.Method {self.meta}>"


class MethodGroup(_Stateful):
    """Methods over one copy of their mutable buffers, from `Program.method_group`."""

    def __init__(self, runner: Runner, names: tuple[str, ...]) -> None:
        super().__init__(runner)
        self.names = names

    def run(self, name: str, *inputs: object) -> list[Any]:
        """Runs one of the methods, as calling a `Method` does."""
        if name not in self.names:
            raise NotFoundError(f"the group has no `{name}` (it has: {', '.join(self.names)})")
        return self._run(self.names.index(name), inputs)

    def __repr__(self) -> str:
        return f"<pteron.MethodGroup of {', '.join(self.names)}>"
