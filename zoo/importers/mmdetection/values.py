"""Readers that several parts of an mmdetection configuration share."""

from ..configs.sections import REQUIRED, Section

NORMS = {"BN": "batch", "BN2d": "batch", "SyncBN": "batch", "MMSyncBN": "batch", "GN": "group"}
NORMS |= {"BatchNorm2d": "batch", "SyncBatchNorm": "batch", "GroupNorm": "group"}
SCOPES = ("mmdet.", "mmrotate.", "mmpretrain.", "mmcls.", "mmcv.", "torch.nn.")


def read_type(section: Section, *supported: str, default: str = REQUIRED) -> str:
    """Return a section's type without its package, and raise if it is unsupported. Ignore initialisation keys."""
    section.ignore("init_cfg", "pretrained", "_scope_")
    name = strip_scope(str(section.get("type", default)))
    if name not in supported:
        raise section.unsupported("type", f"only {' or '.join(supported)} is")
    return name


def read_container_type(section: Section, *supported: str) -> str:
    """Return the type of a section that holds parts. An unsupported one is reported, and its parts still read."""
    name = strip_scope(str(section.get("type")))
    if name not in supported:
        section.report_unsupported("type", f"only {' or '.join(supported)} is")
    section.ignore("init_cfg", "pretrained", "_scope_")
    return name


def strip_scope(name: str) -> str:
    # The dump of a configuration that imports its classes has their full paths.
    return name.rpartition(".")[2] if name.startswith(SCOPES) else name


def read_part(parent: Section, key: str, *supported: str) -> Section:
    """Return the section under `key`, which must have one of the supported types."""
    section = parent.section(key)
    read_type(section, *supported)
    return section


def read_norm(owner: Section, default: dict | None = None) -> str:
    """Return our name for the `norm_cfg` of a section."""
    if owner.get("norm_cfg", default) is None:
        return "none"
    norm = owner.section("norm_cfg", default)
    kind = NORMS[read_type(norm, *NORMS)]
    norm.require(eps=1e-5, num_groups=32)
    norm.ignore("requires_grad", "momentum", "stats_mode")
    return kind
