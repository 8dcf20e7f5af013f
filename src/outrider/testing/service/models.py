"""The models that the stand-in lists."""

from outrider.testing.service.agents_and_runs import Json
from outrider.testing.service.refusals import Refusal

_SWITCH = ["false", "true"]
_EFFORTS = ["low", "medium", "high"]


def _model(id: str, name: str, aliases: list[str], unlisted: Json, **choices: list[str]) -> Json:
    """Describe a model. Each parameter defaults to its last choice; the `unlisted` are only in the variant."""
    defaults = {parameter: values[-1] for parameter, values in choices.items()} | unlisted
    params = [{"id": parameter, "value": value} for parameter, value in defaults.items()]
    parameters = []
    for parameter, values in choices.items():
        parameters.append({"id": parameter, "values": [{"value": value} for value in values]})
    variants = [{"params": params, "displayName": name, "isDefault": True}]
    model = {
        "id": id,
        "displayName": name,
        "aliases": aliases,
        "parameters": parameters,
        "variants": variants,
    }
    return {key: value for key, value in model.items() if value}


MODELS = [
    _model("default", "Auto", ["auto"], {}),
    _model("composer-2.5", "Composer 2.5", ["composer"], {}, fast=_SWITCH),
    _model("grok-4.5", "Grok 4.5", [], {}, effort=_EFFORTS, fast=_SWITCH),
    _model(
        "claude-opus-4-8",
        "Opus 4.8",
        ["opus"],
        {"cyber": "false"},
        thinking=_SWITCH,
        context=["300k", "1m"],
        effort=[*_EFFORTS, "xhigh", "max"],
    ),
    _model("gpt-5.5", "GPT-5.5", [], {}),
]


def check_model(id: str, params: list[tuple[str, str]]) -> None:
    model = next((model for model in MODELS if id in (model["id"], *model.get("aliases", ()))), None)
    if model is None:
        raise Refusal(400, "invalid_model", f"Model {id!r} is not available.")
    known = set()
    for parameter in model.get("parameters", ()):
        known |= {(parameter["id"], choice["value"]) for choice in parameter["values"]}
    for variant in model["variants"]:
        known |= {(parameter["id"], parameter["value"]) for parameter in variant["params"]}
    for name, value in params:
        if (name, value) not in known:
            raise Refusal(400, "invalid_model", f"Model {id!r} does not take {name}={value}.")
