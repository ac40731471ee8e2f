"""Read the neck of an mmdetection configuration."""

from ..configs.sections import Section
from ..conventions import Settings
from .values import read_norm, read_type

EXTRA_SOURCES = {False: "pool", True: "backbone", "on_input": "backbone", "on_output": "pyramid"}


def read_neck(model: Section, stages: list[int] | None) -> Settings:
    """Read the neck's settings. `stages` numbers the stages that the backbone returns, if that is known."""
    if model.get("neck", None) is None:
        if stages and len(stages) > 1:
            model.report_unsupported("neck", "without one, only a backbone that returns one feature map is")
        return {"neck": "none"}
    if isinstance(model.get("neck"), list):
        raise model.unsupported("neck", "only one neck is")
    neck = model.section("neck")
    kind = read_type(neck, "FPN", "PAFPN", "HRFPN")
    neck.require(conv_cfg=None)
    num_inputs = len(neck.get("in_channels"))
    settings = {"neck": kind.lower(), "fpn_channels": neck.get("out_channels")}
    if kind == "HRFPN":
        neck.require(num_outs=num_inputs + 1, pooling_type="AVG", stride=1)
        neck.ignore("with_cp", "norm_cfg")  # it builds no norm
        return settings

    neck.one_of("end_level", [-1, num_inputs - 1], -1)
    neck.require(no_norm_on_lateral=False, act_cfg=None, upsample_cfg={"mode": "nearest"})
    start = neck.get("start_level", 0)
    num_extra = neck.get("num_outs") - (num_inputs - start)
    settings |= {"fpn_norm": read_norm(neck), "fpn_extra_levels": num_extra}
    stages = stages or list(range(1, num_inputs + 1))
    settings["returned_layers"] = stages[start:]
    source = EXTRA_SOURCES[neck.one_of("add_extra_convs", list(EXTRA_SOURCES), False)]
    has_relu = neck.get("relu_before_extra_convs", False)
    if source == "pool" or not num_extra:
        return settings
    if settings["fpn_norm"] != "none":
        neck.report_unsupported("add_extra_convs", "it cannot be combined with norm_cfg")
    return settings | {"fpn_extra_source": source, "fpn_extra_relu": has_relu}
