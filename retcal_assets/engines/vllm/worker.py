"""What retcal does inside vLLM's workers, where the weights are."""

from typing import Any

import vllm
from vllm.lora.ops.triton_ops import utils as lora_kernels

# The LoRA kernel adds its partial sums in whatever order they finish, so reruns differ. Before there was
# an option, only this flag kept it to one sum. Every worker imports this module, for `Probe`.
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
        packed = {
            name: each.cpu_linear for name, each in model.named_modules() if hasattr(each, "cpu_linear")
        }
        # The worker's own method, which sets the config that some layers read as they load.
        self.reload_weights(weights_path=folder)
        return [
            *(name for name, weight in model.named_parameters() if weight.isnan().any()),
            *(name for name, old in packed.items() if model.get_submodule(name).cpu_linear is old),
        ]
