"""The envelope of every pickle. docs/ecosystem.md gives the formats, which later releases must still read."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 3  # which added the dense Cholesky, and changed no field
# By class, the fields that format 2 added, as they are for what format 1 could hold.
_ADDED_IN_2: dict[str, dict[str, Any]] = {"Analysis": {"elimination": None}, "QR": {"on_singular": "raise"}}


def sealed(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, **fields}


def opened(state: dict[str, Any], owner: object) -> dict[str, Any]:
    """The fields, in the current format. This is the place for migrations from older ones."""
    fields = dict(state)
    version = fields.pop("format", None)
    if version == 1:
        return _ADDED_IN_2.get(type(owner).__name__, {}) | fields
    if version not in range(2, FORMAT + 1):
        import pickle  # which importing the package need not wait for

        raise pickle.UnpicklingError(
            f"this {type(owner).__name__} was stored in format {version}, but this release of cusolvepy "
            f"reads only up to format {FORMAT}: upgrade it"
        )
    return fields


class VersionedError(Exception):
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, sealed(attributes=vars(self))

    def __setstate__(self, state: dict[str, Any] | None, /) -> None:
        vars(self).update(opened(state or {}, self)["attributes"])
