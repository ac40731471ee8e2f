"""An ONNX file from a model's tensors and a template of its architecture. Needs no torch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checkpoints.state_dicts import State
from ..checkpoints.tensor_checks import check_fit
from ..errors import require
from ..graph.contract import Contract, top_k_warnings, unvalidated_report
from ..graph.onnx_files import write_onnx_with_tensors
from ..graph.template_index import Template, template_for
from ..registry.presets import NATIVE_OPSET, Preset
from ..registry.spec import Spec
from ..registry.state_hash import as_array, state_hash
from ..resolving.resolve import ResolvedModel
from ..version import __version__

if TYPE_CHECKING:
    import onnx

    from ..graph.templates import Layout

OTHER_WEIGHTS = (
    "Only the graph was validated, and with other weights or settings. With torch, `rcnn-zoo validate FILE` checks "
    "this very file."
)


def why_not_fillable(model: ResolvedModel) -> str | None:
    if not model.tensors or model.changed_counts or model.card.reset_layers:
        return "some of its layers may be untrained"
    if template_for(model.card.spec) is None:
        return "no graph of its architecture comes with the package"
    return None


def write_filled(model: ResolvedModel, path: Path, cpu_graph: dict[str, Any] | None = None) -> None:
    """Writes the default preset's file for a model that is fillable. `cpu_graph` is that entry of its report."""
    require("An ONNX file", "", "onnx", "onnxruntime")
    template = template_for(model.card.spec)
    assert template is not None
    proto, layout = _fitting_template(template, model)
    own = {key: model.tensors[key] for key in layout.shapes if key in model.tensors}
    contract = Contract(model.card, Preset(opset=NATIVE_OPSET), state_hash(own))
    contract = _with_report(contract, template.validated[model.card.spec.family], cpu_graph)
    write_from_template(proto, layout, own, contract, path)


def check_shapes(model: ResolvedModel) -> None:
    """Refuses tensors that do not fit the model's settings, if a template says what those need."""
    if template := template_for(model.card.spec):
        _fitting_template(template, model)


def write_from_template(
    proto: "onnx.ModelProto", layout: "Layout", state: State, contract: Contract, path: Path
) -> None:
    from ..graph import templates

    tensors = {key: as_array(values) for key, values in state.items()}
    templates.fold_norms(tensors, layout, contract.card.spec)
    lacking = templates.set_up(proto, contract)
    write_onnx_with_tensors(proto, contract, {name: tensors[name] for name in lacking}, path)


def _fitting_template(template: Template, model: ResolvedModel) -> tuple["onnx.ModelProto", "Layout"]:
    import onnx

    from ..graph.templates import layout_for

    proto = onnx.load_model_from_string(template.content())
    layout = layout_for(proto, model.card.spec)
    check_fit(layout.shapes, model.tensors, model.source, model.misfit_hint)
    return proto, layout


def _with_report(contract: Contract, validated: dict[str, Any], cpu_graph: dict[str, Any] | None) -> Contract:
    # A file has the template's own report only if it is the very file that was validated when that was made.
    report = validated["validation"]
    spec = contract.card.spec
    if (contract.checkpoint_sha256, spec) != (validated["checkpoint_sha256"], Spec.from_dict(validated["spec"])):
        warnings = [OTHER_WEIGHTS, *top_k_warnings(spec.rpn.pre_nms_top_n_test)]
        report = unvalidated_report(report["runtime"], warnings)
    if cpu_graph:
        report = report | {"cpu_graph": cpu_graph}
    return replace(contract, versions=validated["versions"] | {"rcnn-zoo": __version__}, validation=report)
