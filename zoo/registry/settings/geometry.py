"""The settings that choose between upright and rotated boxes."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ..checks import Positive
from .base import PartSettings, setting

if TYPE_CHECKING:
    from ..outputs import Output

ORIENTED = "oriented"  # the family of the models with rotated boxes
ProposalAngles = Literal["portrait", "le90", "le135", "from_0_to_90", "from_minus_90_to_0", "none"]


@dataclass(frozen=True)
class GeometrySettings(PartSettings):
    """Whether boxes are rotated. If they are not, the other settings have no effect."""

    is_rotated: bool = setting(False, "rotated_boxes")
    # How a proposal is spelled, and so which way up the box head sees it. With "none", proposals are upright.
    proposal_angles: ProposalAngles = "portrait"
    angle_weight: Positive = setting(10.0, "bbox_angle_weight")  # the fifth of bbox_reg_weights, for radians
    clips_centres: bool = setting(False, "clip_centres")  # to the image, as mmrotate does

    @property
    def has_rotated_proposals(self) -> bool:
        return self.is_rotated and self.proposal_angles != "none"

    @property
    def outputs(self) -> list["Output"]:
        from ..outputs import RotatedBoxes

        return [RotatedBoxes("rotated_boxes", (5,))] if self.is_rotated else []
