"""What the dense factors that stay on their device have in common."""

from __future__ import annotations

import math
import operator
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cusolvepy import _core
from cusolvepy._arrays import CODES, DType, real_dtype
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import ESTIMATE, SKIP
from cusolvepy._display import size_text
from cusolvepy._factor_object import FactorObject, Lock
from cusolvepy._gpu.array import Home
from cusolvepy._runtime.devices import Place

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class ResidentFactors(FactorObject):
    """The factors of a matrix or a stack. As a sequence of two, they are SciPy's pair."""

    _KIND: ClassVar[int]  # cs_dense_job.kind in src/dense/dense.h

    _home: Home | None  # of the array that was factored
    _memory: _core.Memory
    _span: tuple[int, int]  # the items that the memory holds, and the first of ours
    _method: int
    _findings: Findings
    _lock: Lock
    _pair: tuple[Any, Any] | None = None

    @abstractmethod
    def solve(self, b: Any, trans: int | str = "N") -> Any: ...

    @abstractmethod
    def _as_pair(self) -> tuple[Any, Any]: ...

    @classmethod
    def _make(
        cls,
        place: Place,
        home: Home | None,
        memory: _core.Memory,
        shape: tuple[int, ...],
        dtype: DType,
        method: int,
    ) -> Self:
        self = object.__new__(cls)
        self._place, self._home, self._memory = (place[0], memory.ordinal), home, memory
        self._shape, self._dtype, self._method = shape, dtype, method
        self._span = (math.prod(shape[:-2]), 0)
        self._lock = Lock()
        return self

    @classmethod
    def _allocate(
        cls, place: Place, home: Home | None, shape: tuple[int, ...], dtype: DType, method: int
    ) -> Self:
        size = _core.lu_bytes(CODES[dtype], math.prod(shape[:-2]), *shape[-2:])
        return cls._make(place, home, _core.Memory(place, size), shape, dtype, method)

    def _resident(self) -> tuple[Any, ...]:
        """The factors, as _core takes them."""
        (total, first), shape = self._span, self._shape
        return self._memory, CODES[self._dtype], total, shape[-2], shape[-1], first, math.prod(shape[:-2])

    def _run(self, dtype: DType, check: int = SKIP, **stages: Any) -> bytes:
        self._require_open()
        if 0 in self._shape:
            return b""
        stages.update(resident=self._resident(), method=self._method, kind=self._KIND)
        return _core.dense(self._place, CODES[dtype], check, **stages)

    def _require_open(self) -> None:
        if self._memory.closed:
            raise ValueError(f"the {type(self).__name__} factorization has been closed")

    def _require_square(self, what: str) -> None:
        self._require_open()
        if self._shape[-1] != self._shape[-2]:
            raise ValueError(f"{what} needs a square matrix, but these factors have shape {self._shape}")

    @property
    def nbytes(self) -> int:
        """The memory that the factors take on their device; 0 once closed."""
        if self._memory.closed:
            return 0
        return _core.lu_bytes(CODES[self._dtype], math.prod(self._shape[:-2]), *self._shape[-2:])

    def rcond(self) -> Any:
        """An estimate of 1 / (‖A‖₁‖A⁻¹‖₁) for each matrix. It is seldom over three times too large."""
        self._require_square("a condition number")
        found = Findings(self._run(self._dtype, ESTIMATE), self._dtype, self._shape[:-2])
        values = found.spread(found.records, "rcond", 1, real_dtype(self._dtype))
        values[self._findings.mask(self._findings.singular)] = 0
        values[self._findings.mask(self._findings.nonfinite)] = math.nan
        return values[()]

    def aslinearoperator(self) -> LinearOperator[Any]:
        """The inverse as a SciPy operator, for `M` in `gmres` or `OPinv` in `eigs`."""
        from cusolvepy._operator import Inverse

        self._require_square("an inverse")
        return Inverse(self)

    def _position(self, index: int | tuple[int, ...]) -> int:
        """That of an item among ours."""
        self._require_open()
        stack = self._shape[:-2]
        lengths, indices = (stack, index) if isinstance(index, tuple) else ((math.prod(stack),), (index,))
        if len(indices) != len(lengths) or not all(
            -n <= operator.index(i) < n for i, n in zip(indices, lengths, strict=True)
        ):
            raise IndexError(f"index {index} is out of range for a stack of shape {stack}")
        position = 0
        for i, length in zip(indices, lengths, strict=True):
            position = position * length + operator.index(i) % length
        return position

    def _sharing(self, shape: tuple[int, ...], first: int, findings: Findings) -> Self:
        part = self._make(self._place, self._home, self._memory.share(), shape, self._dtype, self._method)
        part._span, part._findings = (self._span[0], self._span[1] + first), findings
        return part

    def __copy__(self) -> Self:
        """Factors never change, so a copy shares their memory, as an `item` does."""
        self._require_open()
        twin = self._sharing(self._shape, 0, self._findings)
        twin._source = self._source
        return twin

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Any:
        return self._as_pair()[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._as_pair())

    def close(self) -> None:
        """Frees the factors, once any solve that is using them has ended. It may be called again."""
        self._memory.close()
        self._pair = self._source = None

    def _state_text(self) -> str:
        return "closed" if self._memory.closed else size_text(self.nbytes)
