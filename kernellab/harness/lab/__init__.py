"""A lab: one operation, its reference, and a ladder of variants that compute it."""

from __future__ import annotations

import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, TypeVar, overload

Parameters = Mapping[str, Any]
"""The keyword arguments of one call of a lab's `inputs`."""
Workloads = Sequence[Parameters] | Mapping[str, Sequence[Parameters]]
"""One list for every back end, or a list each for "cuda" and "cpu"."""
Config = dict[str, Any]

PEER_MODULES = {"torch": "torch", "cupy": "cupy", "opencv": "cv2", "numpy": "numpy"}
COMPILED_TORCH = "torch.compile"
MAX_CONFIGS = 1_000_000
"""The most configs in the product of a variant's values, before `where` prunes it."""
HARD_INPUTS = ("large", "negative", "outliers", "tiny", "offset", "zeros", "ties")

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Variant:
    """One variant, called as `function(*outputs, *inputs, **config)`."""

    name: str
    function: Callable[..., Any]
    backend: str
    space: Mapping[str, Sequence[Any]]
    where: Callable[..., bool] | None
    default: Config | None
    applies: Callable[..., bool] | None
    inaccurate: bool
    needs: str | None = None

    def __post_init__(self) -> None:
        if self.backend not in ("cuda", "cpu"):
            raise ValueError(f"a variant's backend is 'cuda' or 'cpu', not {self.backend!r}")
        _require_callables(function=self.function, where=self.where, applies=self.applies)
        if self.needs is not None and not re.fullmatch(r"sm_\d{2,3}a?", self.needs):
            raise ValueError(f'needs names a GPU, as in "sm_80" or "sm_90a", not {self.needs!r}')
        if self.default is not None and not isinstance(self.default, Mapping):
            raise TypeError(f"default must be a config, such as {{}}, not {self.default!r}")
        if (count := math.prod(map(len, self.space.values()))) > MAX_CONFIGS:
            raise ValueError(f"{self.name} has {count:,} configs; the most is {MAX_CONFIGS:,}")
        try:
            inspect.signature(self.function).bind_partial(**dict.fromkeys(self.setting_names))
        except TypeError as error:
            raise TypeError(f"{self.name} cannot be called with its configs: it {error}") from None

    @property
    def setting_names(self) -> list[str]:
        return list(dict.fromkeys([*self.space, *(self.default or ())]))

    @property
    def is_tunable(self) -> bool:
        return bool(self.space) and not self.inaccurate

    def runs_on(self, architecture: str) -> bool:
        """Whether a GPU has what the variant needs. Anything else, such as the emulator, has."""
        if self.needs is None or not architecture.startswith("sm_"):
            return True
        has, needs = (int(re.sub(r"\D", "", name)) for name in (architecture, self.needs))
        return has == needs if self.needs.endswith("a") else has >= needs

    def configs(self) -> list[Config]:
        """The default config, then the rest of the space that `where` allows."""
        product = itertools.product(*self.space.values())
        every = (dict(zip(self.space, values, strict=True)) for values in product)
        allowed = [config for config in every if self.where is None or self.where(**config)]
        if self.default is None:
            if not allowed:
                raise ValueError(f"where= allows none of {self.name}'s configs")
            return allowed
        return [self.default, *(config for config in allowed if config != self.default)]


@dataclass(eq=False)
class Lab:
    """What to compute, how to tell that it is right, and on what to time it."""

    name: str
    _: KW_ONLY
    inputs: Callable[..., Any]
    """`inputs(rng, **parameters)` gives the arguments. Those that are not arrays pass unchanged;
    arrays may lie in lists, tuples, dicts and dataclasses. If it gives tensors, the lab's other
    functions get them."""
    reference: Callable[..., Any]
    """`reference(*inputs)` gives the output, or a tuple of them. For the values it is called
    with floating arrays widened to float64."""
    checks: Sequence[Parameters] = ()
    """What `verify` runs."""
    workloads: Workloads = ()
    """What `bench --all` and `tune` run."""
    headline: Workloads | None = None
    """What a plain `bench` runs. The default is every workload."""
    outputs: Callable[..., Any] | None = None
    """`outputs(*inputs)` gives arrays, such as `np.empty`'s, whose shape, dtype and strides the
    outputs take. The default asks the reference, on the inputs as they are."""
    inplace: Sequence[int] = ()
    """Positions of the inputs that a variant overwrites. The reference gives their new values
    after any outputs."""
    check: Callable[..., str | None] | None = None
    """`check(*outputs, *inputs)` replaces the comparison: it says what is wrong, or gives None."""
    tolerance: float | Callable[..., float | None] | None = None
    """The error allowed, relative to the result's scale, or `tolerance(*inputs)` giving it.
    The default follows the output's dtype."""
    slices: Callable[..., Iterable[tuple[Sequence[Any], Any]]] | None = None
    """For large workloads, `slices(rng, *inputs)` yields pairs: smaller inputs, cut by indexing,
    and the index of the part of the output that the reference gives for them."""
    bytes: Callable[..., int] | None = None
    """`bytes(*outputs, *inputs)` that must move. The default counts every array once."""
    flops: Callable[..., int] | None = None
    """`flops(*outputs, *inputs)`; with it, the limit is the roofline."""
    peers: Mapping[str, Callable[..., Callable[[], Any] | None]] = field(default_factory=dict)
    """By any name: `peer(*inputs)` returns the call to time, or None if it cannot do this workload.
    It gets the arrays of the library that it names, else of the inputs' kind. A peer with a
    parameter named `device` also gets "cuda" or "cpu"."""
    label: Callable[..., str] | None = None
    """`label(**parameters)` names a workload in tables."""
    host_timed: bool = False
    """Show the host's time for a whole call, waiting included, beside the device's."""
    hard_inputs: Any = True
    """Which of `HARD_INPUTS` are derived from the checks: all, none, or a list of their names."""
    leave_alone: Sequence[int | str] = ()
    """Inputs that hard inputs keep as they are, by position or by their name in `reference`."""
    variants: dict[str, Variant] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise TypeError(f"a lab's first argument is its name, not {self.name!r}")
        if self.inputs is None or self.reference is None:
            raise TypeError("a lab needs both inputs= and reference=")
        functions = ("inputs", "reference", "outputs", "check", "slices", "bytes", "flops", "label")
        _require_callables(**{name: getattr(self, name) for name in functions})
        self.checks = _parameter_list("checks", self.checks)
        self.workloads = _workloads("workloads", self.workloads)
        self.headline = None if self.headline is None else _workloads("headline", self.headline)
        self.inplace = (self.inplace,) if isinstance(self.inplace, int) else tuple(self.inplace)
        if not all(type(position) is int and position >= 0 for position in self.inplace):
            raise TypeError(f"inplace lists positions of inputs, from 0, not {self.inplace}")
        if not (self.tolerance is None or callable(self.tolerance)):
            check_tolerance(self.tolerance)
        self.hard_inputs = _hard_inputs(self.hard_inputs)
        alone = self.leave_alone
        self.leave_alone = (alone,) if isinstance(alone, int | str) else tuple(alone)
        self.peers = {_peer_name(name): peer for name, peer in self.peers.items()}
        _require_callables(**self.peers)

    @overload
    def variant(self, function: Function, /) -> Function: ...

    @overload
    def variant(
        self,
        /,
        *,
        configs: Mapping[str, Sequence[Any]] | None = None,
        where: Callable[..., bool] | None = None,
        default: Config | None = None,
        backend: str = "cuda",
        applies: Callable[..., bool] | None = None,
        inaccurate: bool = False,
        needs: str | None = None,
        name: str | None = None,
    ) -> Callable[[Function], Function]: ...

    def variant(
        self,
        function: Function | None = None,
        /,
        *,
        configs: Mapping[str, Sequence[Any]] | None = None,
        where: Callable[..., bool] | None = None,
        default: Config | None = None,
        backend: str = "cuda",
        applies: Callable[..., bool] | None = None,
        inaccurate: bool = False,
        needs: str | None = None,
        name: str | None = None,
    ) -> Function | Callable[[Function], Function]:
        """Add a variant, or replace the one of the same name.

        `configs` lists the values of each keyword argument, and `where(**config)` prunes their
        product. `default` is the config that stands for the variant in the ladder; without it the
        fastest does. `backend` is "cuda" (which includes the emulator) or "cpu".
        `applies(*inputs)` limits it to some cases. An `inaccurate` variant is wrong on purpose.
        `needs` is "sm_80" for that GPU and later ones, or "sm_90a" for that one alone.
        """
        if not (function is None or callable(function)):
            raise TypeError(f"variant takes keywords, such as name= or configs=, not {function!r}")
        if not isinstance(configs, Mapping | None):
            raise TypeError(
                'configs maps each name to its values, as in {"BLOCK": [64, 128]}, and where= '
                "prunes their product"
            )
        space = {key: _values(key, values) for key, values in (configs or {}).items()}

        def add(function: Function) -> Function:
            key = name or function.__name__
            kind, gpu = variant_backend(backend), needs and str(needs).strip().lower()
            self.variants[key] = Variant(
                key, function, kind, space, where, default, applies, inaccurate, gpu
            )
            return function

        return add if function is None else add(function)


def check_tolerance(tolerance: Any) -> None:
    if not isinstance(tolerance, Real):
        raise TypeError(f"tolerance is one number, such as 1e-4, not {tolerance!r}")
    if not 0 <= float(tolerance) < math.inf:
        raise ValueError(f"tolerance must be zero or more, and finite, not {tolerance}")


def _hard_inputs(given: Any) -> tuple[str, ...]:
    if not isinstance(given, Iterable):
        return HARD_INPUTS if given else ()
    listed = [given] if isinstance(given, str) else given
    names = tuple(str(name).strip().lower() for name in listed)
    if unknown := [name for name in names if name not in HARD_INPUTS]:
        raise ValueError(f"{unknown[0]!r} is no hard input; choose from {', '.join(HARD_INPUTS)}")
    return names


def _peer_name(given: Any) -> str:
    if not isinstance(given, str) or not given.strip():
        raise TypeError(f"peers maps a name to each function, not {given!r}")
    plain = given.strip().lower()
    return plain if plain in (*PEER_MODULES, COMPILED_TORCH) else given.strip()


def variant_backend(backend: str) -> str:
    """What the variants declare that run on, or are compiled by, the back end of this name."""
    name = str(backend).strip().lower()
    return {"gpu": "cuda", "emulator": "cuda", "nvrtc": "cuda"}.get(name, name)


def _require_callables(**functions: object) -> None:
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")


def _values(key: str, values: Any) -> Sequence[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"configs lists the values to try, as in {{{key!r}: [{values!r}]}}")
    listed = values if isinstance(values, range) else list(values)
    if not listed:
        raise ValueError(f"configs gives {key} no values")
    return listed


def _parameter_list(what: str, given: Any) -> list[Parameters]:
    listed = list(given) if isinstance(given, Iterable) else [given]
    for parameters in listed:
        if not isinstance(parameters, Mapping):
            raise TypeError(
                f"{what} must be a list of dicts, such as [dict(n=33)]; got {parameters!r}"
            )
    return listed


def _workloads(what: str, given: Any) -> Workloads:
    if isinstance(given, Mapping) and {variant_backend(key) for key in given} <= {"cuda", "cpu"}:
        return {
            variant_backend(key): _parameter_list(what, listed) for key, listed in given.items()
        }
    return _parameter_list(what, given)
