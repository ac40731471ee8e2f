"""The neck."""

from ..configs.sections import Section
from ..conventions import Settings
from .values import norm_of, type_of

EXTRA_SOURCES = {False: "pool", True: "backbone", "on_input": "backbone", "on_output": "pyramid"}


def read_neck(model: Section, maps: list[int] | None) -> Settings:
    """`maps` are the numbers of those that the backbone gives, if that is known."""
    if model.get("neck", None) is None:
        if maps and len(maps) > 1:
            model.refuse("neck", "without one, only a backbone that gives one map is")
        return {"neck": "none"}
    if isinstance(model.get("neck"), list):
        raise model.refusal("neck", "only one neck is")
    neck = model.section("neck")
    kind = type_of(neck, "FPN", "PAFPN", "HRFPN")
    neck.require(conv_cfg=None)
    count = len(neck.get("in_channels"))
    settings = {"neck": kind.lower(), "fpn_channels": neck.get("out_channels")}
    if kind == "HRFPN":
        neck.require(num_outs=count + 1, pooling_type="AVG", stride=1)
        neck.ignore("with_cp", "norm_cfg")  # it builds no norm
        return settings

    neck.one_of("end_level", [-1, count - 1], -1)
    neck.require(no_norm_on_lateral=False, act_cfg=None, upsample_cfg={"mode": "nearest"})
    start = neck.get("start_level", 0)
    extra = neck.get("num_outs") - (count - start)
    settings |= {"fpn_norm": norm_of(neck), "fpn_extra_levels": extra}
    settings["returned_layers"] = (maps or list(range(1, count + 1)))[start:]
    source = EXTRA_SOURCES[neck.one_of("add_extra_convs", list(EXTRA_SOURCES), False)]
    has_relu = neck.get("relu_before_extra_convs", False)
    if source == "pool" or not extra:
        return settings
    if settings["fpn_norm"] != "none":
        neck.refuse("add_extra_convs", "it does not go with a norm")
    return settings | {"fpn_extra_source": source, "fpn_extra_relu": has_relu}
