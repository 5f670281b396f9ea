from typing import Any, final

from typing_extensions import Buffer

_Place = tuple[object, int]
_Operand = tuple[Memory | int, int, int, int]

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

def element_type(array: Buffer, /) -> int: ...
def device_count(place: _Place, /) -> int: ...
def describe(place: _Place, /) -> tuple[str, tuple[int, int], int]: ...
def memory_info(place: _Place, /) -> tuple[int, int, int, int]: ...
def free_memory() -> None: ...
def live_allocations() -> int: ...
def fail_allocation(nth: int, /) -> int: ...
def load_library(name: str, only_if_loaded: bool = ..., /) -> str: ...
def driver_version(name: str, /) -> int: ...
def bind_lapack(capsules: dict[str, object], /) -> None: ...
def lu_bytes(dtype: int, count: int, rows: int, cols: int, /) -> int: ...
def dense(
    place: _Place,
    dtype: int,
    condition: int,
    a: Any = ...,
    b: Any = ...,
    x: Any = ...,
    vendor_only: bool = ...,
    band: tuple[int, int, int] | None = ...,
    trans: int = ...,
    resident: tuple[Memory, int, int, int, int, int, int] | tuple[Any, ...] | None = ...,
    pivots: Any = ...,
    norms: Any = ...,
    factors_out: Any = ...,
    pivots_out: Any = ...,
    norms_out: Any = ...,
    determinants_out: Any = ...,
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
def csrlsvqr(
    place: _Place,
    dtype: int,
    indptr: Any,
    indices: Any,
    data: Any,
    b: Any,
    x: Any,
    tol: float,
    reorder: int,
    /,
) -> int: ...
