"""A graph that can be called, and how one is made from a function."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from opwright import _core
from opwright._call.boxed import Type, type_of
from opwright._call.modes import AUTOCAST, Mode, autocast, enable_grad, no_grad
from opwright._core import Tensor
from opwright._tensor.dot import Dot
from opwright.ir import _decomposition, _nesting, _printing
from opwright.ir._graph import Graph, Operation, Value
from opwright.ir._nesting import HOLE
from opwright.ir._replay import compile_graph, retrace
from opwright.ir._tracing import Tracer
from opwright.ir._watching import Watcher

_CONSTANTS = (type(None), bool, int, float, str)


class Program:
    """A typed graph of ops in single-assignment form. `trace` makes one."""

    def __init__(self, graph: Graph, takes: tuple[Any, ...], returns: Any) -> None:
        self._graph = graph
        self._takes = takes
        self._returns = returns
        self._takes_flat = all(each is HOLE for each in takes)
        self._returns_flat = type(returns) is tuple and all(each is HOLE for each in returns)

    def __call__(self, *inputs: Any) -> Any:
        """Runs the ops, and returns what the traced function would."""
        derived = self._graph.derived
        replay = derived.get("replay")
        if replay is None:
            replay = derived["replay"] = compile_graph(self._graph)
        if not self._takes_flat:
            found: list[Any] = []
            _nesting.gather(self._takes, inputs, found)
            inputs = tuple(found)
        results = replay.run(inputs)
        if self._returns_flat:
            return results
        return results[0] if self._returns is HOLE else _nesting.fill(self._returns, iter(results))

    @property
    def ops(self) -> list[Operation]:
        """In the order in which they run. It is a snapshot, so a loop over it may edit."""
        derived = self._graph.derived
        if "ops" not in derived:
            derived["ops"] = list(self._graph)
        return list(derived["ops"])

    @property
    def inputs(self) -> tuple[Value, ...]:
        """One for each tensor that it is called with."""
        return tuple(self._graph.inputs)

    @property
    def outputs(self) -> tuple[Value, ...]:
        """One for each tensor that it returns."""
        return self._graph.end.inputs

    def insert(
        self,
        function: Callable[..., Any],
        /,
        *args: Any,
        before: Operation | None = None,
        after: Operation | None = None,
        **keywords: Any,
    ) -> Any:
        """Adds the ops of `function(*args, **keywords)`, which takes and gives Values for tensors.

        `function` is an op, or any function of ops. They go `before` or `after` an op, or else at
        the end, and are recorded if that op is.
        """
        if before is not None and after is not None:
            raise TypeError("insert: give before or after, not both")
        if not callable(function):
            raise TypeError(
                f"insert: function must be callable, such as ops.exp, but is {function!r}"
            )
        anchor = next(each for each in (before, after, self._graph.end) if each is not None)
        if not isinstance(anchor, Operation):
            raise TypeError(f"insert: the place must be an op, but is {type(anchor).__name__}")
        anchor._expect_alive()
        if anchor._graph is not self._graph or after is self._graph.end:
            raise ValueError(f"insert: that {anchor.name} is not among this program's ops")
        following = anchor._next if after else anchor
        tracer = Tracer(self._graph, following)

        def to_tensor(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            leaf._expect_defined_before(following)
            return tracer.tensor_for(leaf)

        args, keywords = _nesting.map_leaves(to_tensor, (args, keywords))
        recording = enable_grad() if anchor.recorded else no_grad()
        watcher = tracer.watcher = Watcher(self._graph)
        with tracer.active(), recording, autocast(None):
            template, tensors = _nesting.split(function(*args, **keywords))
            values = [tracer.value_of(each) for each in tensors]
        watcher.finish()
        return _nesting.fill(template, iter(values))

    def copy(self) -> Program:
        """One that can be edited apart from this. Constants are shared."""
        return self._rebuilt(retrace)

    def decompose(self) -> Program:
        """A program with composite ops, and gradients that have a rule or formula, written out.

        Warns of the gradient ops that are left; `non_primitives` names all that is.
        """
        program = self._rebuilt(_decomposition.run_decomposed)
        remove_unused(program._graph)
        left = {
            op._qualified_name
            for op in program._graph
            if _decomposition.is_gradient(op) and not _decomposition.is_primitive(op)
        }
        if left:
            warnings.warn(f"decompose: no rule replaces {', '.join(sorted(left))}", stacklevel=2)
        return program

    def non_primitives(self) -> list[str]:
        """The names of its ops that `primitive.yaml` does not list."""
        ops = (op for op in self._graph if not _decomposition.is_primitive(op))
        return sorted({op._qualified_name for op in ops})

    def to_dot(self) -> Dot:
        """A picture, as Graphviz's DOT text, which notebooks draw."""
        return _printing.to_dot(self._graph)

    def __repr__(self) -> str:
        return _printing.to_text(self._graph)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        # It shares the constants, as a deep copy of the function would share its closure.
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a program cannot be pickled; pickle its function, and trace that again")

    def _rebuilt(self, run: Callable[[Graph, Tracer, Sequence[Tensor]], list[Tensor]]) -> Program:
        def body(tracer: Tracer, inputs: list[Tensor]) -> Any:
            with as_traced():
                return _nesting.fill(self._returns, iter(run(self._graph, tracer, inputs)))

        return build(self._takes, [value._type for value in self.inputs], body)


def graph_of(program: Program, function: str) -> Graph:
    if not isinstance(program, Program):
        raise TypeError(
            f"{function}: program must come from trace, but is {type(program).__name__}"
        )
    return program._graph


def as_traced() -> Mode:
    """A program's ops are traced again as they stand, whatever modes the caller has on."""
    return Mode(AUTOCAST | _core.COMPOSITE_GRADIENTS, 0)


def remove_unused(graph: Graph) -> int:
    count = 0
    for op in reversed(list(graph)):
        if op._is_unused and not op._updates_state:
            op.erase()
            count += 1
    return count


def build(
    takes: tuple[Any, ...], types: Sequence[Type], body: Callable[[Tracer, list[Tensor]], Any]
) -> Program:
    graph = Graph()
    graph.inputs = [Value(graph, each) for each in types]
    tracer = Tracer(graph)
    with tracer.active():
        returns, results = _nesting.split(body(tracer, list(map(tracer.tensor_for, graph.inputs))))
        _nesting.map_leaves(_expect_returnable, returns)
        graph.end._connect(tuple(map(tracer.value_of, results)))
        results.clear()
    tracer.drop_unused_expansions()
    if tracer.watcher:
        tracer.watcher.finish()
    return Program(graph, takes, returns)


def trace(fn: Callable[..., Any], *example_inputs: Any) -> Program:
    """The ops that `fn` calls for inputs with the shapes and dtypes of these.

    Inputs and results are tensors, or tuples, lists and dicts of them. No kernel runs, and other
    tensors that `fn` uses become constants, by reference.
    """
    if not callable(fn):
        raise TypeError(f"trace: fn must be callable, but is {type(fn).__name__}")
    takes, examples = _nesting.split(example_inputs)
    _nesting.map_leaves(_expect_input, takes)

    trainable = {position for position, each in enumerate(examples) if each.requires_grad}

    def body(tracer: Tracer, inputs: list[Tensor]) -> Any:
        for position in trainable:
            inputs[position].requires_grad = True
        tracer.graph.trainable_examples = trainable
        tracer.watcher = Watcher(tracer.graph)
        return fn(*_nesting.fill(takes, iter(inputs)))

    return build(takes, list(map(type_of, examples)), body)


def _expect_input(leaf: Any) -> None:
    if leaf is not HOLE and leaf is not None:
        raise TypeError(
            f"trace: inputs must be tensors, but one is {type(leaf).__name__}; "
            "bind other arguments with functools.partial"
        )


def _expect_returnable(leaf: Any) -> None:
    if leaf is not HOLE and not isinstance(leaf, _CONSTANTS):
        raise TypeError(
            "trace: fn must return tensors, numbers or strings, or tuples, lists and dicts of "
            f"them, but returned {type(leaf).__name__}"
        )
