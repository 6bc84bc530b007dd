"""What retcal does inside vLLM's workers, where the weights are. All of it rests on private parts of vLLM.

`make test-vllm` fails if one moves, and the `vllm` extra allows only the series that has passed it.
"""

from typing import Any

import vllm
from vllm.lora.ops.triton_ops import utils as lora_kernels

# The LoRA kernel adds its partial sums in whatever order they finish, so reruns differ. This flag keeps it
# to one sum. VLLM_BATCH_INVARIANT would set it too, but replaces every other kernel with a slower one.
# Every worker imports this module, for `Probe`.
if not hasattr(vllm.EngineArgs, "lora_split_k_reduction"):
    lora_kernels.is_batch_invariant = True


class Probe:
    """Mixed into vLLM's workers, which ignore weights that have no place, and keep those not replaced."""

    model_runner: Any
    reload_weights: Any

    def retcal_ignored_modules(self, adapter_id: int) -> list[str]:
        """The adapter's modules that none of this worker's gets, by vLLM's own look-up."""
        manager = self.model_runner.lora_manager._adapter_manager
        adapter = manager.get_adapter(adapter_id)
        # peft saves the first of two stacked expert weights as the second's base_layer.
        places = [*manager.modules, *(f"{name}.base_layer" for name in manager.modules)]
        applied = {id(manager._get_lora_layer_weights(adapter, place)) for place in places}
        return [name for name, weights in adapter.loras.items() if id(weights) not in applied]

    def retcal_reload(self, folder: str) -> list[str]:
        """Load other weights, and name those that were not replaced. Each is spoilt first, so that it shows."""
        model = self.model_runner.get_model()
        for weight in model.parameters():
            weight.data.fill_(float("nan"))
        # On a CPU, a matrix lives on only inside such a function.
        packed = {}
        for name, module in model.named_modules():
            if hasattr(module, "cpu_linear"):
                packed[name] = module.cpu_linear
        # The worker's own method, which sets the config that some layers read as they load.
        self.reload_weights(weights_path=folder)
        spoilt = [name for name, weight in model.named_parameters() if weight.isnan().any()]
        stale = [name for name in packed if model.get_submodule(name).cpu_linear is packed[name]]
        return spoilt + stale
