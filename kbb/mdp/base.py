"""What finite and continuous MDPs share."""

from __future__ import annotations

from dataclasses import dataclass, fields

from kbb.errors import LimitError
from kbb.mdp.specs import MdpInfo, SpecLimits
from kbb.models import artifact


@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    """A spec that has been checked and built."""

    info: MdpInfo

    def __repr__(self) -> str:
        return f"Mdp({self.info})"

    def to_bytes(self) -> bytes:
        """Arrays and JSON, which `kbb.mdp.load` reads back."""
        contents = {field.name: getattr(self, field.name) for field in fields(self)}
        return artifact.pack(contents | {"info": self.info.model_dump()})


def check_size(limits: SpecLimits, **sizes: int) -> None:
    """Refuse any size that is over the limit of the same name."""
    for name, size in sizes.items():
        if size > (limit := getattr(limits, name)):
            counted = "state-action pairs" if name == "pairs" else name
            raise LimitError(
                "spec_too_large",
                f"The spec has {size:,} {counted}, and the limit is {limit:,}. Make it smaller, or raise the limit.",
            )
