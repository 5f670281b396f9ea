from typing import Any, final

from typing_extensions import Buffer

_Place = tuple[object, int]
_Operand = tuple[Memory | int, int, int, int]
_View = tuple[int, int, tuple[int, ...], tuple[int, ...]]

tolerated_errors: tuple[float, int]
most_growth: int
cpu_plugin: object
cuda_version: int

@final
class Memory:
    def __init__(self, place: _Place, size: int, /) -> None: ...
    @property
    def closed(self) -> bool: ...
    @property
    def ordinal(self) -> int: ...
    @property
    def address(self) -> int: ...
    def close(self) -> None: ...
    def share(self) -> Memory: ...
    def expose(self) -> None: ...
    def upload(self, array: Buffer, /) -> None: ...
    def download(self, array: Buffer, /) -> None: ...

@final
class Handle:
    def __init__(self, place: _Place, kind: int, /) -> None: ...
    @property
    def closed(self) -> bool: ...
    def close(self) -> None: ...
    def set_stream(self, stream: int, /) -> None: ...
    def set_index_base(self, base: int, /) -> None: ...

@final
class Tree:
    def __init__(self, indptr: Any, indices: Any, method: int, long_row: int, order: Any, /) -> None: ...
    def elimination_order(self, out: Any, /) -> None: ...
    def picture(self, out: Any, /) -> None: ...
    def counts(self) -> tuple[int, int]: ...
    def fronts(self) -> bytes: ...

@final
class QRPlan:
    def __init__(self, tree: Tree, damped: bool, /) -> None: ...
    def counts(self) -> tuple[bool, float, int, int]: ...
    def memory(self, dtype: int, /) -> int: ...
    def factor(
        self, place: _Place, resident: Resident | None, given: tuple[Any, ...], tol: float, left: Any, /
    ) -> Factors: ...

@final
class SquarePlan:
    def __init__(self, tree: Tree, kind: int, /) -> None: ...
    def counts(self) -> tuple[int, float, int]: ...
    def memory(self, dtype: int, /) -> int: ...
    def factor(
        self,
        place: _Place,
        resident: Resident | None,
        given: tuple[Any, ...],
        transposes: bool,
        lift: float,
        reports: Any,
        /,
    ) -> Factors: ...
    def read_pivots(
        self, factors: Factors, pivots: Any, exchange: Any, row_exponents: Any, column_exponents: Any, /
    ) -> None: ...

@final
class InversePlan:
    def __init__(self, factors: Factors, rows: Any, cols: Any, reached: Any, /) -> None: ...
    def invert(self, factors: Factors, out: Any, seed: float = ..., /) -> None: ...
    def nbytes(self) -> int: ...

@final
class Resident:
    def __init__(self, factors: Factors, /) -> None: ...

@final
class Factors:
    def solve(
        self,
        mode: int,
        b: Any,
        x: Any,
        verdicts: Any,
        scaled: bool,
        rounded: bool,
        norms: bool,
        plain: bool,
        /,
    ) -> bool: ...
    def read_diagonal(self, values: Any, exponents: Any, /) -> None: ...
    def read_triangle(self, indptr: Any, indices: Any, values: Any, /) -> None: ...
    def solve_triangle(self, b: Any, x: Any, adjoint: bool, /) -> None: ...
    def nbytes(self) -> int: ...
    def smallest(self) -> bytearray: ...

def square_tree(
    indptr: Any, indices: Any, method: int, symmetric: bool, matched: Any, order: Any, row_order: Any, /
) -> Tree: ...
def element_type(array: Buffer, /) -> int: ...
def device_count(place: _Place, /) -> int: ...
def current_device(place: _Place, /) -> int: ...
def describe(place: _Place, /) -> tuple[str, tuple[int, int], int]: ...
def visit(place: _Place, /) -> int: ...
def memory_info(place: _Place, /) -> tuple[int, int, int, int]: ...
def free_memory() -> None: ...
def live_allocations() -> int: ...
def fail_allocation(nth: int, /) -> int: ...
def load_library(name: str, only_if_loaded: bool = ..., /) -> str: ...
def driver_version(name: str, /) -> int: ...
def bind_lapack(capsules: dict[str, object], /) -> None: ...
def adopt(place: _Place, name: str, address: int, size: int, stream: int, /) -> tuple[int, bool]: ...
def convert(
    place: _Place,
    home: Memory | None,
    to: _View,
    source: _View,
    format: int,
    weights: _View | None,
    conjugate: bool,
    mark: bool,
    axis: int,
    to_offsets: Any,
    from_offsets: Any,
    runs: Any,
    /,
) -> None: ...
def read_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None]: ...
def export_dlpack(
    memory: Memory,
    device: tuple[int, int],
    element: tuple[int, int],
    shape: tuple[int, ...],
    versioned: bool,
    copied: bool,
    /,
) -> object: ...
def bind_numpy() -> None: ...
def quick_solve(where: Any, empty: Any, a: Any, b: Any, vector: bool, transposed: bool, /) -> Any: ...
def quick_inverse(where: Any, empty: Any, a: Any, /) -> Any: ...
def quick_determinant(where: Any, empty: Any, a: Any, logarithm: bool, /) -> Any: ...
def quick_solve_with(
    place: _Place,
    empty: Any,
    b: Any,
    resident: tuple[Any, ...],
    kind: int,
    stacked: bool,
    vector: bool,
    trans: int,
    /,
) -> Any: ...
def lu_bytes(dtype: int, count: int, rows: int, cols: int, /) -> int: ...
def dense(
    place: _Place,
    dtype: int,
    condition: int,
    a: Any = ...,
    b: Any = ...,
    x: Any = ...,
    method: int = ...,
    band: tuple[int, int, int] | None = ...,
    trans: int = ...,
    resident: tuple[Memory, int, int, int, int, int, int] | tuple[Any, ...] | None = ...,
    pivots: Any = ...,
    norms: Any = ...,
    factors_out: Any = ...,
    pivots_out: Any = ...,
    norms_out: Any = ...,
    determinants_out: Any = ...,
    loaded: bool = ...,
) -> bytes: ...
def vendor_lu(
    routine: int,
    handle: Handle,
    dtype: int,
    m: int,
    n: int,
    a: _Operand,
    lda: int,
    *,
    workspace: _Operand = ...,
    pivots: _Operand = ...,
    info: _Operand = ...,
    trans: int = ...,
    nrhs: int = ...,
    b: _Operand = ...,
    ldb: int = ...,
) -> int: ...
def vendor_csrlsvqr(
    handle: Handle,
    dtype: int,
    m: int,
    nnz: int,
    descriptor: Handle,
    values: _Operand,
    row_starts: _Operand,
    columns: _Operand,
    b: _Operand,
    tol: float,
    reorder: int,
    x: _Operand,
    /,
) -> int: ...
def csrlsvqr_prepare(
    place: _Place, n: int, indptr: Any, indices: Any, given: tuple[Any, ...], tol: float, reorder: int, /
) -> Factors: ...

# Sparse input and ordering.
def canonical_pattern(
    layout: int,
    shape: tuple[int, int],
    outer: Any,
    inner: Any,
    indptr: Any,
    indices: Any,
    source: Any,
    first: Any,
    /,
) -> tuple[int, bool, bool, bool]: ...
def peel(
    indptr: Any, indices: Any, values: Any, most_growth: float, pivots: Any, degree: Any, /
) -> float: ...
def match_heaviest(
    indptr: Any, indices: Any, logs: Any, rows: Any, row_logs: Any, column_logs: Any, /
) -> None: ...
def match(indptr: Any, indices: Any, logs: Any, rows: Any, /) -> None: ...
def equilibrate(indptr: Any, indices: Any, logs: Any, kind: int, rows: Any, columns: Any, /) -> None: ...
def gather(to: Any, values: Any, source: Any | None, /) -> None: ...
def survey(
    order: int, indptr: Any, indices: Any, values: Any, tolerance: float, /
) -> tuple[int, int, int, int, int]: ...
def equal_indices(first: Any, second: Any, /) -> bool: ...
def all_finite(values: Any, /) -> bool: ...
def eliminate(
    shape: tuple[int, int],
    indptr: Any,
    indices: Any,
    method: int,
    order: Any,
    parent: Any,
    count: Any,
    leftmost: Any,
    /,
) -> int: ...

fit_range: int

def fit(
    place: _Place, shortest: bool, m: Any, b: Any, x: Any, reduced: Any, gauges: Any, residues: Any, /
) -> None: ...
def fit_pass(
    place: _Place,
    doubled: bool,
    m: Any,
    x: Any = None,
    b: Any = None,
    c: Any = None,
    sum: Any = None,
    defect: Any = None,
) -> None: ...
def solve_gram(place: _Place, triangle: Any, x: Any, /) -> None: ...
