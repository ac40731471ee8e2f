"""The values that several parts of a configuration share."""

from ..configs.sections import REQUIRED, Section

NORMS = {"BN": "batch", "BN2d": "batch", "SyncBN": "batch", "MMSyncBN": "batch", "GN": "group"}
NORMS |= {"BatchNorm2d": "batch", "SyncBatchNorm": "batch", "GroupNorm": "group"}
SCOPES = ("mmdet.", "mmpretrain.", "mmcls.", "mmcv.", "torch.nn.")


def type_of(section: Section, *supported: str, default: str = REQUIRED) -> str:
    """Gives a section's type without its package. Keys that only say how to start training are passed over."""
    section.ignore("init_cfg", "pretrained", "_scope_")
    name = _plain_name(str(section.get("type", default)))
    if name not in supported:
        raise section.refusal("type", f"only {' or '.join(supported)} is")
    return name


def container_type(section: Section, *supported: str) -> str:
    """Gives the type of a section that holds parts. For one that is refused, the parts are still read."""
    name = _plain_name(str(section.get("type")))
    if name not in supported:
        section.refuse("type", f"only {' or '.join(supported)} is")
    section.ignore("init_cfg", "pretrained", "_scope_")
    return name


def _plain_name(name: str) -> str:
    # The dump of a configuration that imports its classes has their whole paths.
    return name.rpartition(".")[2] if name.startswith(SCOPES) else name


def part(parent: Section, key: str, *supported: str) -> Section:
    section = parent.section(key)
    type_of(section, *supported)
    return section


def norm_of(owner: Section, default: dict | None = None) -> str:
    if owner.get("norm_cfg", default) is None:
        return "none"
    norm = owner.section("norm_cfg", default)
    kind = NORMS[type_of(norm, *NORMS)]
    norm.require(eps=1e-5, num_groups=32)
    norm.ignore("requires_grad", "momentum", "stats_mode")
    return kind
