"""A frozen base policy, with the small adapter that `refine` trained."""

from dataclasses import replace
from typing import Any

from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import works_outside


def attach_adapter(base: LoadedPolicy, config: dict[str, Any]) -> LoadedPolicy:
    """Give a policy a new adapter, which changes no action yet.

    Args:
        base: The policy to refine, which is left as it is.
        config: The adapter's checkpoint configuration. Its `model` is "residual" or "lora".

    Returns:
        A policy whose `source` is a `Refined`. It keeps the base's guards outside the adapter.

    Raises:
        UsageError: If the configuration's `method` does not fit the policy.
    """
    from vlashift.agents.refined.methods import check_method

    if not works_outside(config):
        check_method(base, config["method"])
    adapter_class: type
    if config["model"] == "lora":
        from vlashift.agents.refined.lora import Lora, copy_with_own_layers

        adapter_class = Lora
        base = copy_with_own_layers(base)
    else:
        from vlashift.agents.refined.corrected import CorrectedResidual
        from vlashift.agents.refined.residual import Residual
        from vlashift.agents.refined.steering import Steering

        adapter_class = {"dagger": CorrectedResidual, "dsrl": Steering}.get(config["method"], Residual)

    defaults = replace(
        base.defaults,
        control=config["control"],
        preset=config["preset"],
        image_size=base.defaults.image_size or config["image_size"],
        actions_per_query=config["actions_per_query"],
    )
    if config.get("grounder"):
        from vlashift.agents.refined.sight import add_own_needs

        defaults = add_own_needs(defaults)
    refined = base.with_source(adapter_class(replace(base, guards=()), config))
    return replace(refined, defaults=defaults, base=base, shares_model=base.shares_model or bool(base.act_batch))
